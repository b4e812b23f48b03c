"""Generates a directory with the Verilog, test bench and report of a core, from a model and crops."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from partsight.classification.onnx_classifier import OnnxClassifier
from partsight.classification.preprocessing import Preprocessor
from partsight.datasets.samples import CropDataset, load_dataset
from partsight.errors import HardwareError, prefix_errors
from partsight.fpga import resources
from partsight.fpga.fixed_point import FixedPointNetwork
from partsight.fpga.hardware.core import write_verilog
from partsight.fpga.host import CORE_MODULE, FRONT_END_MODULE, MANIFEST_FILENAME, MAX_FRAME_SIDE, NETWORK_MODULE, Core
from partsight.fpga.layers import Layer, read_layers
from partsight.fpga.program import Program, compute_pair_offset, find_fastest_program
from partsight.fpga.quantization import quantize_network, quantize_to_paper_formats
from partsight.fpga.verification import THRESHOLD, GrayFrame, compute_expected_packet, render_frame, verify_core
from partsight.io.outputs import translate_write_errors, write_text_file

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_REPORT_FILENAME = "report.json"
_BENCH_FRAME_COUNT = 2
_MIN_FRAME_SIDE = 32
_SILHOUETTE_PREPROCESSOR = Preprocessor("silhouette", 128)

type DirectoryPath = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class CoreConfig:
    multipliers: int = 116
    """The maximum number of DSP slices."""
    pair: bool = True
    """Compute two products in each multiplier if both fit its port."""
    bits: int = 8
    paper_formats: bool = False
    frame: tuple[int, int] = (640, 480)
    """Width and height in pixels."""

    def __post_init__(self) -> None:
        resources.check_resources_fit({"dsps": self.multipliers}, "give fewer --multipliers")
        if self.multipliers < 2 or not 4 <= self.bits <= 16:
            raise HardwareError(
                f"a core needs 2 multipliers or more and 4 to 16 bits, not {self.multipliers} and {self.bits}"
            )
        if not _MIN_FRAME_SIDE <= min(self.frame) <= max(self.frame) <= MAX_FRAME_SIDE:
            raise HardwareError(
                f"a frame's sides must have {_MIN_FRAME_SIDE} to {MAX_FRAME_SIDE} pixels, not {self.frame}"
            )

    def build_program(self, layers: list[Layer], radii: np.ndarray) -> Program:
        """Quantize `layers` with the (N, 180) calibration `radii`, and schedule them."""
        weight_count = sum(layer.weights.size for layer in layers)
        resources.check_weights_fit(weight_count * (16 if self.paper_formats else self.bits))
        if self.paper_formats:
            network = quantize_to_paper_formats(layers, radii)
        else:
            network = quantize_network(layers, radii, self.bits)
        is_paired = self.pair and compute_pair_offset(network) is not None
        program = find_fastest_program(network, self.multipliers, paired=is_paired)
        resources.check_program_fits(program)
        return program


def _render_frames(crops: DirectoryPath, size: tuple[int, int], count: int) -> list[GrayFrame]:
    masks, rng = load_dataset(crops, _SILHOUETTE_PREPROCESSOR).inputs, np.random.default_rng(0)
    return [render_frame(masks[index], size, rng) for index in np.linspace(0, len(masks) - 1, count).astype(int)]


def _write_test_bench(frames: list[GrayFrame], network: FixedPointNetwork, directory: Path) -> None:
    pixels = np.array([frame.pixels.ravel().astype(int) | frame.is_dark << 9 for frame in frames])
    words = np.array([compute_expected_packet(frame, network) for frame in frames])
    pixels[:, 0] |= 1 << 8  # s_axis_tuser
    words[:, -1] |= 1 << 32  # m_axis_tlast
    for name, values in (("pixels", pixels), ("words", words)):
        (directory / f"test_{name}.hex").write_text(
            "".join(map("{:x}\n".format, values.ravel().tolist())), encoding="ascii"
        )
    for template in _TEMPLATE_DIRECTORY.iterdir():
        text = template.read_text(encoding="utf-8")
        for key, value in (("pixels", pixels.size), ("words", words.size), ("threshold", THRESHOLD)):
            text = text.replace(f"@{key}", str(value))
        (directory / template.name).write_text(text, encoding="utf-8")


def compute_accuracies(dataset: CropDataset, model: OnnxClassifier, network: FixedPointNetwork) -> dict[str, float]:
    labels = dataset.remap_labels(model.class_names)
    scores = {
        "float": model.predict_probabilities(dataset.inputs),
        "fixed": network.compute_scores(network.quantize_inputs(dataset.inputs)),
    }
    return {f"{kind}_accuracy": float(np.mean(values.argmax(axis=1) == labels)) for kind, values in scores.items()}


def _write_sources(
    program: Program, frame_size: tuple[int, int], class_names: list[str], frames: list[GrayFrame], directory: Path
) -> None:
    write_verilog(program, frame_size, directory)
    _write_test_bench(frames, program.network, directory)
    core = Core(
        names=class_names,
        width=frame_size[0],
        height=frame_size[1],
        score_scale=program.network.score_scale,
        radius_bits=program.network.input_fraction_bits,
    )
    (directory / MANIFEST_FILENAME).write_text(core.model_dump_json(indent=1), encoding="utf-8")


def _describe_program(program: Program) -> dict[str, int]:
    return {
        "multipliers": program.array.multipliers,
        "lanes": program.array.lanes,
        "banks": program.array.banks,
        "paired": program.array.paired,
        "in_logic": program.array.logic_multipliers,
        "weight_bits": program.network.weight_bits,
    }


def generate_core(
    model: DirectoryPath,
    out: DirectoryPath,
    calibrate: DirectoryPath,
    config: CoreConfig | None = None,
    *,
    verify: DirectoryPath | None = None,
    frame_count: int = 50,
    synthesize: bool = False,
    on_message: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Write a core, its test bench and `report.json`, and return the report. Unmeasured values are None.

    Args:
        model: A contour network from `partsight train`.
        out: The output directory.
        calibrate: The crops that determine the quantization scales.
        config: The hardware parameters.
        verify: Crops on which to compare the simulated Verilog with the integer model.
        frame_count: The number of full frames to simulate with `verify`.
        synthesize: Count the cells with Yosys.
        on_message: Receives a description of each stage.
    """
    classifier, directory, config = OnnxClassifier(model), Path(out), config or CoreConfig()
    preprocessor = classifier.metadata.preprocessor
    with prefix_errors(classifier.path):
        if preprocessor.kind != "contour":
            raise HardwareError(
                f"cannot build {classifier.metadata.network}: the core's network input is a contour, "
                "and it has no 2-D Conv layer; train with --network contour-cnn"
            )
        layers = read_layers(classifier.path)
    calibration_set = load_dataset(calibrate, preprocessor)
    evaluation_set = calibration_set if verify is None else load_dataset(verify, preprocessor)
    with prefix_errors(classifier.path):
        program = config.build_program(layers, calibration_set.inputs)
    network = program.network
    frames = _render_frames(verify or calibrate, config.frame, frame_count if verify else _BENCH_FRAME_COUNT)
    report: dict[str, Any] = {
        **dict.fromkeys(("cycles", "frame_cycles", "luts", "dsps", "brams", "mismatches")),
        "samples": 0,
        **compute_accuracies(evaluation_set, classifier, network),
        "accuracy_of": "verify" if verify else "calibrate",
        **_describe_program(program),
    }

    on_message("writing the Verilog")
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / _REPORT_FILENAME).unlink(missing_ok=True)
        _write_sources(program, config.frame, classifier.class_names, frames[:_BENCH_FRAME_COUNT], directory)
    if verify:
        inputs = network.quantize_inputs(evaluation_set.inputs)
        on_message(
            f"simulating {len(inputs):,} descriptors and {len(frames)} frames; the first run also builds the tools"
        )
        report |= verify_core(directory, network, classifier, inputs, frames)
    if synthesize:
        on_message("counting cells with Yosys")
        cells = resources.synthesize_core(directory)
        report |= cells[NETWORK_MODULE] | {"front_end": cells[FRONT_END_MODULE], "whole_core": cells[CORE_MODULE]}
    write_text_file(directory / _REPORT_FILENAME, json.dumps(report, indent=1))
    resources.check_resources_fit(report.get("whole_core", {}), "give fewer --multipliers or --bits")
    return report
