"""Compares the simulated Verilog with the integer model, and the front end with the training descriptor."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from partsight.classification.onnx_classifier import OnnxClassifier
from partsight.fpga.fixed_point import FixedPointNetwork
from partsight.fpga.host import CORE_MODULE, NETWORK_MODULE
from partsight.fpga.outline import extract_outline
from partsight.fpga.simulation import (
    RESET_RECORD,
    Packet,
    Simulator,
    encode_beats,
    encode_packet_wait,
    encode_settings,
    encode_stalls,
)
from partsight.geometry.radii import compute_radii

THRESHOLD = 120
_STALL_PERCENT = 20
_TIMED_INPUT_COUNT = 2  # inputs that run without stalls, to count their cycles
_MIN_PART_EXTENT, _MAX_PART_EXTENT = 0.3, 0.95  # a part's extent relative to the frame


class GrayFrame(NamedTuple):
    pixels: np.ndarray
    is_dark: bool = False


def render_frame(mask: np.ndarray, size: tuple[int, int], rng: np.random.Generator) -> GrayFrame:
    """Render `mask` with random scale, position, noise and polarity. `size` is (width, height) in pixels."""
    x, y, width, height = cv2.boundingRect(mask)
    zoom = rng.uniform(_MIN_PART_EXTENT, _MAX_PART_EXTENT) * min(size[0] / max(width, 1), size[1] / max(height, 1))
    corner = (np.array(size) - zoom * np.array([width, height])) * rng.uniform(0.2, 0.8, 2) - zoom * np.array([x, y])
    foreground = cv2.warpAffine(mask, np.column_stack([zoom * np.eye(2), corner]), size) > 127
    is_dark = bool(rng.integers(2))
    return GrayFrame(
        (np.where(foreground ^ is_dark, 150, 10) + rng.integers(0, 80, foreground.shape)).astype(np.uint8), is_dark
    )


def compute_expected_outputs(inputs: np.ndarray, network: FixedPointNetwork) -> list[list[int]]:
    scores = network.compute_scores(inputs)
    return (np.column_stack([scores.argmax(axis=1), scores]) % 2**32).tolist()


def compute_expected_packet(frame: GrayFrame, network: FixedPointNetwork) -> list[int]:
    outline = extract_outline(frame.pixels, THRESHOLD, frame.is_dark, network)
    ((class_index, *scores),) = compute_expected_outputs(outline.radii[None], network)
    header = (
        class_index | outline.flags << 16,
        outline.center[0] | outline.center[1] << 16,
        outline.start_sector | outline.max_radius << 8,
    )
    return [*header, *scores, *outline.radii.tolist()]


def _encode_stimulus(items: Sequence[tuple[np.ndarray, ...]]) -> Iterator[np.ndarray]:
    """Each item is (values,) or (settings, values). After the timed items, a reset interrupts one input."""
    for index, (*settings, values) in enumerate(items):
        yield from (*settings, encode_beats(values))
        if index < _TIMED_INPUT_COUNT:
            yield encode_packet_wait(index + 1)
        if index == _TIMED_INPUT_COUNT - 1:
            yield from (encode_stalls(_STALL_PERCENT), encode_beats(values.ravel()[: values.size // 3]), RESET_RECORD)
            if values.ndim == 2:  # also send a truncated frame
                yield encode_beats(values.ravel()[: values.size // 2 + 7])
    yield encode_packet_wait(len(items))


def _count_mismatches(packets: list[Packet], expected: list[list[int]]) -> int:
    return sum(
        actual_words != expected_words
        for actual_words, expected_words in zip_longest((packet.words for packet in packets), expected)
    )


def _measure_agreement(
    frames: Sequence[GrayFrame], network: FixedPointNetwork, model: OnnxClassifier
) -> dict[str, float]:
    """Near-equal longest radii can give different start sectors, so the error is taken at the best rotation."""
    masks = [(((frame.pixels > THRESHOLD) ^ frame.is_dark) * 255).astype(np.uint8) for frame in frames]
    float_radii = np.array(list(map(compute_radii, masks)))
    fixed_radii = np.array([extract_outline(frame.pixels, THRESHOLD, frame.is_dark, network).radii for frame in frames])
    errors = [
        np.abs(np.roll(fixed_radii, shift, axis=1) / 2**network.input_fraction_bits - float_radii).mean(axis=1)
        for shift in range(fixed_radii.shape[1])
    ]
    fixed_classes = network.compute_scores(fixed_radii).argmax(axis=1)
    float_classes = model.predict_probabilities(float_radii).argmax(axis=1)
    return {
        "radius_error": float(np.min(errors, axis=0).mean()),
        "same_class": float((fixed_classes == float_classes).mean()),
    }


def verify_core(
    directory: Path, network: FixedPointNetwork, model: OnnxClassifier, inputs: np.ndarray, frames: Sequence[GrayFrame]
) -> dict[str, Any]:
    """Simulate the Verilog in `directory` on (N, 180) quantized `inputs` and on `frames`. Return report fields.

    An empty, a full and a random frame are added to `frames`.
    """
    blank = np.zeros_like(frames[0].pixels)
    noise = np.random.default_rng(0).integers(0, 256, blank.shape, np.uint8)
    all_frames = [GrayFrame(noise), *frames, GrayFrame(blank), GrayFrame(blank + 255)]  # the slowest first, to time it
    with tempfile.TemporaryDirectory() as temporary_directory, ThreadPoolExecutor() as pool:

        def simulate_module(top: str, items: Sequence[tuple[np.ndarray, ...]]) -> list[Packet]:
            return Simulator(directory.glob("partsight_*.v"), top, Path(temporary_directory)).run_records(
                _encode_stimulus(items)
            )

        core_future = pool.submit(
            simulate_module,
            CORE_MODULE,
            [(encode_settings(THRESHOLD, frame.is_dark), frame.pixels) for frame in all_frames],
        )
        network_packets, core_packets = (
            simulate_module(NETWORK_MODULE, [(values,) for values in inputs]),
            core_future.result(),
        )
    expected = [compute_expected_packet(frame, network) for frame in all_frames]
    return {
        "cycles": max((packet.cycles for packet in network_packets[:_TIMED_INPUT_COUNT]), default=None),
        "frame_cycles": max((packet.cycles for packet in core_packets[:_TIMED_INPUT_COUNT]), default=None),
        "samples": len(inputs),
        "frames": len(all_frames),
        "mismatches": _count_mismatches(network_packets, compute_expected_outputs(inputs, network))
        + _count_mismatches(core_packets, expected),
        "front_end_agreement": _measure_agreement(frames, network, model),
    }
