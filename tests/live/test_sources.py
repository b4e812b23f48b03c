"""Video files whose headers overstate their length, and damaged ones."""

import json
import struct
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from partsight.live import open_source
from partsight.live.sources import DamagedVideoError

FRAME_COUNT = 90


def write_video(path):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (96, 64))
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (64, 96, 3), np.uint8), (0, 0), 1)
    for index in range(FRAME_COUNT):
        video.write(np.roll(texture, index, axis=1))
    video.release()
    return bytearray(path.read_bytes())


def read_frames(path):
    with closing(open_source(str(path))) as source:
        return source.declared_frame_count, list(source)


def test_mp4_that_an_edit_list_trims_is_intact(tmp_path):
    content = write_video(path := tmp_path / "trimmed.mp4")
    duration_offset = content.index(b"elst") + 12
    (duration,) = struct.unpack_from(">I", content, duration_offset)
    struct.pack_into(">I", content, duration_offset, duration // 3)
    path.write_bytes(content)
    declared_count, frames = read_frames(path)
    assert (declared_count, len(frames)) == (FRAME_COUNT, FRAME_COUNT // 3)
    assert [(frame.is_last, frame.after_gap) for frame in frames[-2:]] == [(False, False), (True, False)]


def test_mkv_with_the_duration_of_a_longer_stream_is_intact(tmp_path):
    content = write_video(path := tmp_path / "audio.mkv")
    struct.pack_into(">d", content, content.index(b"\x44\x89\x88") + 3, 9000)
    path.write_bytes(content)
    declared_count, frames = read_frames(path)
    assert (declared_count, len(frames)) == (3 * FRAME_COUNT, FRAME_COUNT)


@pytest.mark.parametrize("suffix", [".mkv", ".avi"])
@pytest.mark.parametrize("is_zero_filled", [False, True])
def test_truncated_video_is_reported(tmp_path, suffix, is_zero_filled):
    content = write_video(path := tmp_path / f"cut{suffix}")
    half_size = len(content) // 2
    path.write_bytes(content[:half_size] + bytes((len(content) - half_size) * is_zero_filled))
    with pytest.raises(DamagedVideoError, match=r"cut\..*: is corrupt or truncated after [01]\.\d of its 3.0 seconds"):
        read_frames(path)


def test_total_of_a_truncated_video_has_a_warning(run_cli):
    content = write_video(Path("cut.mkv"))
    Path("cut.mkv").write_bytes(content[: len(content) // 5])
    result = run_cli("watch", "cut.mkv", "--format", "json", status=2)
    assert "incomplete" in json.loads(result.stdout.splitlines()[-1])["total"]["warnings"][0]
    assert "cut.mkv: is corrupt or truncated" in result.stderr
