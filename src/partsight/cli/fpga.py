"""`partsight fpga`: generates Verilog for a contour classifier."""

from pathlib import Path
from typing import Annotated

import typer

from partsight.cli.options import ForceOption, parse_numbers
from partsight.cli.terminal import EXIT_CHECK_FAILED, print_message, print_result, print_table
from partsight.errors import require_extra
from partsight.io.outputs import OutputPolicy

_OUTPUT_PATTERNS = (
    *("partsight_core.v", "partsight_front_end.v", "partsight_network.v", "core.json", "report.json"),
    *("test_bench.v", "test_pixels.hex", "test_words.hex", "vivado.tcl", "zybo_z7_20.xdc"),
)


def generate_fpga_core(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help="A contour network from `partsight train`.")],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Where the Verilog, its test bench and the report go.")
    ],
    calibration_path: Annotated[
        Path, typer.Option("--calibrate", metavar="CROPS", help="Sets the scale of each layer.")
    ],
    verification_path: Annotated[
        Path | None, typer.Option("--verify", metavar="CROPS", help="Simulate the Verilog on these.")
    ] = None,
    synthesize: Annotated[bool, typer.Option("--synthesize", help="Count its cells with Yosys.")] = False,
    multipliers: Annotated[int, typer.Option("--multipliers", help="At most. Each is one DSP.")] = 116,
    pair: Annotated[
        bool, typer.Option("--pair/--no-pair", help="Two products in each DSP48E1, at 8 bits or fewer.")
    ] = True,
    bits: Annotated[int, typer.Option("--bits", help="Of weights and values.")] = 8,
    paper_formats: Annotated[bool, typer.Option("--paper-formats", help="The paper's formats of 16 bits.")] = False,
    frame: Annotated[str, typer.Option("--frame", metavar="WxH", help="The camera's pixels.")] = "640x480",
    frame_count: Annotated[
        int, typer.Option("--frames", min=1, max=1000, help="Whole frames that --verify simulates.")
    ] = 50,
    force: ForceOption = False,
) -> None:
    """Generate an FPGA core that names the part in a frame by its contour."""
    width, height = map(round, parse_numbers(frame, "--frame", "640x480", [2]))
    with require_extra("fpga", "generating a core"):
        from partsight.fpga.generator import CoreConfig, generate_core

        config = CoreConfig(
            multipliers=multipliers, pair=pair, bits=bits, paper_formats=paper_formats, frame=(width, height)
        )
        policy = OutputPolicy(force=force, inputs=[model_path, calibration_path, verification_path])
        with policy.open_directory(output_directory, _OUTPUT_PATTERNS):
            report = generate_core(
                model_path,
                output_directory,
                calibration_path,
                config,
                verify=verification_path,
                frame_count=frame_count,
                synthesize=synthesize,
                on_message=print_message,
            )
    accuracies = f"{report['float_accuracy']:.2%} in float, {report['fixed_accuracy']:.2%} in fixed point"
    print_result(f"accuracy on {verification_path or calibration_path}: {accuracies}")
    if report["cycles"] and report["frame_cycles"]:
        print_result(
            f"{report['cycles']:,} cycles from first radius to class, and {report['frame_cycles']:,} for a frame"
        )
    if verification_path:
        print_result(
            f"{report['mismatches']} mismatches in {report['samples']:,} descriptors and {report['frames']} frames"
        )
    if synthesize:
        modules = {"network": report, "front end": report["front_end"], "whole core": report["whole_core"]}
        rows = [(title, usage["luts"], usage["dsps"], float(usage["brams"])) for title, usage in modules.items()]
        print_table(["", "LUTs", "DSPs", "block RAMs"], rows)
    print_message(f"the Verilog, its test bench and report.json are in {output_directory}")
    if report["mismatches"]:
        raise typer.Exit(EXIT_CHECK_FAILED)
