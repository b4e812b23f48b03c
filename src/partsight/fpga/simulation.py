"""Runs the emitted Verilog, compiled by Yosys's CXXRTL."""

import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from partsight.fpga.host import CORE_MODULE
from partsight.fpga.toolchain import compile_simulator, run_yosys

_FIRST, _RESET, _SETTINGS, _AWAIT, _STALLS = (1 << bit for bit in range(16, 21))  # as in driver.cc
RESET_RECORD = np.array([_RESET])


class Packet(NamedTuple):
    words: list[int]
    cycles: int  # from the first input beat to the first output word


def encode_beats(values: np.ndarray) -> np.ndarray:
    """Encode a descriptor or a frame, or a prefix of one, as driver records."""
    records = values.ravel().astype(np.uint32)
    records[0] |= _FIRST
    return records


def encode_settings(threshold: int, is_dark: bool) -> np.ndarray:
    return np.array([_SETTINGS | is_dark << 8 | threshold])


def encode_stalls(percent: int) -> np.ndarray:
    """Make each stream stall at `percent` of the following cycles."""
    return np.array([_STALLS | percent])


def encode_packet_wait(count: int) -> np.ndarray:
    """Make the driver wait until `count` packets have been output in total."""
    return np.array([_AWAIT | count % 2**16])


class Simulator:
    def __init__(self, sources: Iterable[Path], top: str, working_directory: Path) -> None:
        self._directory = working_directory.absolute() / top
        self._directory.mkdir()
        for source in (*sources, Path(__file__).with_name("driver.cc")):
            shutil.copyfile(source, self._directory / source.name)
        files = " ".join(sorted(path.name for path in self._directory.glob("*.v")))
        run_yosys(f"read_verilog {files}; hierarchy -top {top}; write_cxxrtl -g0 design.h", self._directory)
        defines = [f"-DTOP=p_{top.replace('_', '__')}", *["-DTAKES_FRAMES"] * (top == CORE_MODULE)]
        compile_simulator([*defines, "driver.cc", "-o", "driver.exe"], self._directory)

    def run_records(self, records: Iterable[np.ndarray]) -> list[Packet]:
        """Return the packets that were output before the end, a timeout or a handshake violation."""
        with (self._directory / "beats").open("wb") as file:
            for chunk in records:
                file.write(chunk.astype(np.uint32).tobytes())
        process = subprocess.run(
            [self._directory / "driver.exe", "beats"], cwd=self._directory, capture_output=True, check=True
        )
        rows = np.array(process.stdout.split(), np.int64).reshape(-1, 3)
        return [
            Packet(packet_rows[:, 0].tolist(), int(packet_rows[0, 2]))
            for packet_rows in np.split(rows, np.flatnonzero(rows[:, 1]) + 1)
            if len(packet_rows)
        ]
