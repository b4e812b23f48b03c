"""Input past each documented limit is rejected in a process with limited memory and CPU time."""

import io
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image

resource = pytest.importorskip("resource", reason="this system has no limits for a process")

_MAX_MEGABYTES, _MAX_CPU_SECONDS = 1500, 10


def write_sparse_file(path, megabytes):
    with path.open("wb") as file:
        file.truncate(megabytes * 10**6 + 1)


def write_png_with_declared_size(path, width, height):
    Image.new("1", (8, 8)).save(content := io.BytesIO(), "PNG")
    content = content.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_CPU, (_MAX_CPU_SECONDS, _MAX_CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEGABYTES * 10**6,) * 2)


@pytest.mark.parametrize(
    ("command_line", "megabytes", "message"),
    [
        ("find huge.png", 0, "170 megapixels"),
        ("count tray.png --expect big.csv", 10, "limit of 10 MB"),
        ("find tray.png --workspace big.workspace", 10, "limit of 10 MB"),
        ("sort big.toml", 10, "limit of 10 MB"),
        ("teach big.json", 4000, "limit of 500 MB"),
        ("teach big.stl", 4000, "limit of 200 MB"),
        ("classify big.onnx tray.png", 4000, "limit of 2000 MB"),
        (f"teach tray.png --name {'x' * 201}", 0, "1 to 200 characters"),
        (f"parts describe nut {'x' * 10_001}", 0, "up to 10000"),
        ("train . --out model --size 1025", 0, "less than or equal to 1024"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_input_past_a_limit_is_rejected_quickly(command_line, megabytes, message, working_directory):
    write_png_with_declared_size(working_directory / "huge.png", 14_000, 14_000)
    for argument in command_line.split():
        if argument.startswith("big."):
            write_sparse_file(working_directory / argument, megabytes)
    command = [sys.executable, "-m", "partsight", *command_line.split()]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", preexec_fn=set_resource_limits, check=False)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr[-300:]
