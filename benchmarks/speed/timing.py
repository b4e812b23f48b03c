"""Timing helpers, table output, and the rendered parts that the speed benchmarks share."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from partsight import Recognizer
from partsight.synthesis.studio import Design, Studio

COMMAND = [sys.executable, "-m", "partsight"]
PART_DESIGNS = {
    "screw": Design("screw", 1, 75),
    "nut": Design("nut", 1, 40),
    "chip": Design("chip", 0, 60),
    "gear": Design("gear", 0, 50),
    "board": Design("board", 3, 80),
}
# A child's peak memory starts at its parent's, so a small process starts the command.
_PEAK_MEMORY_PROGRAM = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL, check=True); "
_PEAK_MEMORY_PROGRAM += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"


def measure_median_ms(function: Callable[[], object], repeats: int = 7) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def run_command(*arguments: object) -> None:
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)


def measure_peak_megabytes(*arguments: object) -> float:
    command = [sys.executable, "-c", _PEAK_MEMORY_PROGRAM, *COMMAND, *map(str, arguments)]
    return int(subprocess.check_output(command, stderr=subprocess.DEVNULL)) * 1024 / 1e6


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:,.{int(cell < 100)}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def create_taught_catalog(path: Path, studio: Studio) -> Recognizer:
    recognizer = Recognizer(path)
    for index, (name, design) in enumerate(PART_DESIGNS.items()):
        recognizer.teach(name, [studio.render_image([design], 900 + 10 * index + number) for number in range(5)])
    return recognizer


def save_phone_jpeg(pixels: np.ndarray, size: tuple[int, int], path: Path) -> Path:
    """Save `pixels` upscaled to `size` with sensor noise, so that it decodes as slowly as a real phone photo."""
    noise = np.random.default_rng(0).integers(0, 9, (*size[::-1], 1), np.uint8).repeat(3, axis=2)
    large = cv2.add(cv2.resize(pixels[..., ::-1], size, interpolation=cv2.INTER_CUBIC), noise)
    cv2.imwrite(path, large, [cv2.IMWRITE_JPEG_QUALITY, 92])
    return path
