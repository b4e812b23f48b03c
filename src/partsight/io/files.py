"""Reads input files, with a size limit."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from partsight.errors import FormatError, format_error


@contextmanager
def open_binary_file(path: Path) -> Iterator[BinaryIO]:
    """Opens `path` for reading. An `OSError` in the block becomes a `FormatError` that names it."""
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise FormatError(f"{path}: cannot be read ({format_error(error)})") from error


def read_text(path: Path, *, max_megabytes: int) -> str:
    with open_binary_file(path) as file:
        return read_text_stream(file, str(path), max_megabytes=max_megabytes)


def _create_size_error(source_name: object, max_megabytes: int) -> FormatError:
    return FormatError(f"{source_name}: is larger than the limit of {max_megabytes} MB")


def read_bytes(path: Path, *, max_megabytes: int) -> bytes:
    with open_binary_file(path) as file:
        if (size := path.stat().st_size) > max_megabytes * 10**6:
            raise _create_size_error(path, max_megabytes)
        return file.read(size)


def read_text_stream(file: BinaryIO, source_name: str, *, max_megabytes: int) -> str:
    content = file.read(max_megabytes * 10**6 + 1)
    if len(content) > max_megabytes * 10**6:
        raise _create_size_error(source_name, max_megabytes)
    try:
        return content.decode(json.detect_encoding(content))  # UTF-8 or UTF-16, with or without a byte order mark
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise FormatError(
            f"{source_name}, line {line_number}: is not UTF-8; save it as UTF-8 (in Excel: CSV UTF-8)"
        ) from error
