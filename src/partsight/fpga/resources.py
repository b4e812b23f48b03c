"""Counts the resources of a core on the XC7Z020, and rejects a core that does not fit."""

import json
import math
import shutil
import tempfile
from pathlib import Path

import numpy as np

from partsight.errors import HardwareError
from partsight.fpga.host import CORE_MODULE, FRONT_END_MODULE, NETWORK_MODULE
from partsight.fpga.program import Program
from partsight.fpga.toolchain import run_yosys

DEVICE_RESOURCES = {"luts": 53_200, "flip_flops": 106_400, "dsps": 220, "brams": 140}
_RESOURCE_NAMES = {"luts": "LUTs", "flip_flops": "flip-flops", "dsps": "DSPs", "brams": "block RAMs of 36 kbit"}
_SYNTHESIS_COMMAND = f"synth_xilinx -top {CORE_MODULE} -family xc7 -abc9 -noiopad -nowidelut"
_BRAM_BITS = 36 * 1024
# Distributed RAM and shift registers count as LUTs, as they do in Vivado.
_LUTS_PER_CELL = {f"LUT{inputs}": 1 for inputs in range(1, 7)} | {
    "INV": 1,
    "SRL16E": 1,
    "SRLC32E": 1,
    "RAM32X1D": 2,
    "RAM64X1D": 2,
}
_LUTS_PER_CELL |= {
    "RAM32M": 4,
    "RAM64M": 4,
    "RAM128X1D": 4,
    "RAM256X1S": 4,
    "RAM128X1S": 2,
    "RAM64X1S": 1,
    "RAM32X1S": 1,
}
_RESOURCES_PER_CELL: dict[str, dict[str, float]] = {
    "luts": dict(_LUTS_PER_CELL),
    "flip_flops": dict.fromkeys(("FDRE", "FDSE", "FDCE", "FDPE"), 1),
    "dsps": {"DSP48E1": 1},
    "brams": {"RAMB36E1": 1, "RAMB18E1": 0.5},
}


def check_resources_fit(usage: dict[str, float], advice: str) -> None:
    for kind, count in usage.items():
        if count > DEVICE_RESOURCES[kind]:
            required = f"{count:,g} {_RESOURCE_NAMES[kind]}"
            raise HardwareError(f"the core needs {required}, and the XC7Z020 has {DEVICE_RESOURCES[kind]:,}; {advice}")


def check_weights_fit(bits: int) -> None:
    check_resources_fit({"brams": math.ceil(bits / _BRAM_BITS)}, "use a smaller network, or fewer --bits")


def check_program_fits(program: Program) -> None:
    """Estimate the block RAMs without synthesis, from their configurations: 512 x 72 bits, 1,024 x 36 and so on."""
    row_count = len(np.unique([program.get_step_weights(step) for step in program.steps], axis=0))
    width = program.array.lanes * program.array.banks * program.network.weight_bits
    check_weights_fit(width * -(-row_count // 512) * 512)


def synthesize_core(directory: Path) -> dict[str, dict[str, float]]:
    """Return the resource usage by Verilog module. `CORE_MODULE` includes its submodules."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in (CORE_MODULE, FRONT_END_MODULE, NETWORK_MODULE):
            shutil.copyfile(directory / f"{name}.v", Path(temporary_directory) / f"{name}.v")
        read_command = f"read_verilog {CORE_MODULE}.v {FRONT_END_MODULE}.v {NETWORK_MODULE}.v"
        run_yosys(
            f"{read_command}; {_SYNTHESIS_COMMAND}; tee -q -o cells.json stat -json",
            Path(temporary_directory),
        )
        statistics = json.loads((Path(temporary_directory) / "cells.json").read_text(encoding="utf-8"))
    cells = {
        name: statistics["modules"][f"\\{name}"]["num_cells_by_type"] for name in (FRONT_END_MODULE, NETWORK_MODULE)
    }
    cells[CORE_MODULE] = statistics["design"]["num_cells_by_type"]
    return {
        name: {
            kind: sum(cost * cell_counts.get(cell, 0) for cell, cost in costs.items())
            for kind, costs in _RESOURCES_PER_CELL.items()
        }
        for name, cell_counts in cells.items()
    }
