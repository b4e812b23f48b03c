"""Counts a rendered belt, and times `partsight watch` on rendered video. Run it on an idle Linux machine."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from timing import PART_DESIGNS, create_taught_catalog

from partsight.synthesis.belt import Belt
from partsight.synthesis.studio import Studio


def write_video(frames: Iterable[np.ndarray], path: Path) -> int:
    video, count = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (640, 480)), 0
    for frame in frames:
        video.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        count += 1
    video.release()
    return count


def start_watch(video: Path, *options: str) -> subprocess.Popen:
    arguments = ["watch", video, "--format", "json", "--catalog", video.with_name("parts.catalog"), *options]
    return subprocess.Popen([sys.executable, "-m", "partsight", *arguments], stdout=subprocess.PIPE)


def count_belt(directory: Path) -> None:
    names = np.random.default_rng(0).choice(list(PART_DESIGNS), 300).tolist()
    frames = write_video(Belt([PART_DESIGNS[name] for name in names], 1).iterate_frames(), directory / "belt.mp4")
    with start_watch(directory / "belt.mp4", "--line", "320,0,320,480") as process:
        crossed = json.loads(process.stdout.readlines()[-1])["crossed"]
    print(f"{frames} frames\ntruth:   {dict(sorted(Counter(names).items()))}\ncounted: {crossed}")


def time_video(directory: Path, frames: int) -> None:
    """Time a short video that FFmpeg repeats, without re-encoding, to a length of `frames`."""
    belt = Belt([*PART_DESIGNS.values()] * 48, 2, parts_per_view=20)
    length = write_video(list(belt.iterate_frames(6, vary_speed=False))[110:-110], directory / "short.mp4")
    repeat = ["-stream_loop", str(frames // length), "-i", directory / "short.mp4", "-frames:v", str(frames)]
    subprocess.run(["ffmpeg", "-v", "error", *repeat, "-c", "copy", directory / "long.mp4"], check=True)
    start_time, memory, part_count = time.perf_counter(), [], 0
    with start_watch(directory / "long.mp4") as process:
        for index, line in enumerate(process.stdout):
            part_count += line.count(b'"id"')
            if index % (frames // 10) == frames // 20:
                memory.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 // 10**6)
    frame_count, seconds = index + 1, time.perf_counter() - start_time
    print(f"{frame_count} frames of {part_count / frame_count:.1f} parts: {frame_count / seconds:.0f} a second")
    print(f"memory through the run, MB: {memory}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["belt", "speed"])
    parser.add_argument("--frames", type=int, default=50_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        create_taught_catalog(Path(temporary_directory) / "parts.catalog", Studio()).close()
        jobs = {"belt": count_belt, "speed": lambda directory: time_video(directory, options.frames)}
        jobs[options.job](Path(temporary_directory))


if __name__ == "__main__":
    main()
