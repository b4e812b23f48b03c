"""Tells a truncated video file from one whose header merely overstates the number of frames.

The frame count is no evidence by itself: that of a trimmed MP4 includes the frames that its edit list hides, and that
of an MKV is estimated from the duration of its longest stream.
"""

import os
from pathlib import Path
from typing import BinaryIO

from partsight.io.files import open_binary_file

_EBML_SIGNATURE = b"\x1a\x45\xdf\xa3"
_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
_MAX_ELEMENT_COUNT = 100_000
_ZERO_TAIL_BYTES = 4096


def _measure_riff_chunk(header: bytes) -> int | None:
    size = int.from_bytes(header[4:8], "little")
    return 8 + size + size % 2 if header.startswith(b"RIFF") else None


def _measure_mp4_box(header: bytes) -> int | None:
    size = int.from_bytes(header[:4])
    if not header[4:8].isalnum():  # data that a camera has appended
        return None
    return int.from_bytes(header[8:16]) if size == 1 else size


def _measure_ebml_element(header: bytes) -> int | None:
    length = 9 - header[4].bit_length()
    mask = 2 ** (7 * length) - 1
    size = int.from_bytes(header[4 : 4 + length]) & mask
    return None if size == mask else 4 + length + size  # all ones: unknown, as in a live recording


def _exceeds_file(file: BinaryIO, file_size: int) -> bool:
    """Whether a top-level element ends after the file does. False for a container other than AVI, Matroska and MP4."""
    header = file.read(16)
    if header.startswith(b"RIFF"):
        measure_element = _measure_riff_chunk
    elif header.startswith(_EBML_SIGNATURE):
        measure_element = _measure_ebml_element
    elif header[4:8] in _MP4_FIRST_BOXES:
        measure_element = _measure_mp4_box
    else:
        return False
    offset = 0
    for _ in range(_MAX_ELEMENT_COUNT):
        if len(header) < 16 or not (size := measure_element(header)):
            break
        offset += size
        file.seek(min(offset, file_size))
        header = file.read(16)
    return offset > file_size


def is_truncated(path: Path) -> bool:
    """Whether the file is shorter than its container declares, or ends in the zeros of an unfinished download."""
    with open_binary_file(path) as file:
        file_size = os.fstat(file.fileno()).st_size
        if _exceeds_file(file, file_size):
            return True
        file.seek(max(file_size - _ZERO_TAIL_BYTES, 0))
        return not any(file.read())
