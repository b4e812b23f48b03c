import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator as AmaranthSimulator
from hypothesis import given
from hypothesis import strategies as st
from models import CORNER_COUNTS, draw_polygon, write_contour_model, write_shape_dataset

from partsight.classification.onnx_classifier import OnnxClassifier
from partsight.errors import HardwareError
from partsight.fpga.generator import CoreConfig, generate_core
from partsight.fpga.hardware.network import NetworkEngine
from partsight.fpga.host import Core, PacketFlags
from partsight.fpga.layers import read_layers
from partsight.fpga.outline import extract_outline
from partsight.fpga.program import MultiplierArray, schedule_program
from partsight.fpga.quantization import quantize_network, quantize_to_paper_formats
from partsight.fpga.verification import THRESHOLD, GrayFrame, compute_expected_outputs, compute_expected_packet
from partsight.geometry.radii import compute_radii
from partsight.workspace import Workspace

RELU, POOL = ("Relu",), ("MaxPool", 2)
SMALL = [("Conv", 2, 5, {"strides": [3]}), RELU, ("MaxPool", 4), ("Gemm", 6), RELU]
ODD = [("Conv", 3, 4, {"pads": [2, 1], "strides": [5]}), ("MaxPool", 3), ("Conv", 2, 3, {"dilations": [2]}), RELU]
PAPER = [step for filters in (5, 8, 12, 25) for step in (("Conv", filters, 5, {}), RELU, POOL)]
PAPER += [("Gemm", 90), RELU, ("Gemm", 84), RELU]
RADII = np.random.default_rng(0).random((60, 180), np.float32)


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return write_shape_dataset(tmp_path_factory.mktemp("shapes"), images_per_class=4)


@pytest.fixture(scope="module")
def fixed_network(tmp_path_factory):
    return quantize_network(
        read_layers(write_contour_model(tmp_path_factory.mktemp("model") / "m.onnx", SMALL)), RADII, 8
    )


@pytest.mark.parametrize("layers", [SMALL, ODD, PAPER, []])
def test_integer_model_matches_onnx_model(layers, tmp_path):
    path = write_contour_model(tmp_path / "m.onnx", layers, gain=1.5)
    expected = np.log(OnnxClassifier(path).predict_probabilities(RADII))
    for network in (
        quantize_network(read_layers(path), RADII, 10),
        quantize_to_paper_formats(read_layers(path), RADII),
    ):
        errors = network.compute_scores(network.quantize_inputs(RADII)) * network.score_scale - expected
        assert np.ptp(errors, axis=1).mean() < 0.03 * np.ptp(expected, axis=1).mean()


def simulate_engine(program, inputs):
    core, words, rng = NetworkEngine(program), [], np.random.default_rng(0)

    async def send_inputs(context):
        for value in inputs.ravel().tolist():
            context.set(core.s_axis_tvalid, 0)
            for _ in range(rng.random() < 0.2):
                await context.tick()
            context.set(core.s_axis_tvalid, 1)
            context.set(core.s_axis_tdata, value)
            await context.tick().until(core.s_axis_tready)
        context.set(core.s_axis_tvalid, 0)

    async def receive_outputs(context):
        for _ in range(len(inputs) * (len(program.steps) + 200)):
            context.set(core.m_axis_tready, ready := bool(rng.random() < 0.6))
            *_, valid, word = await context.tick().sample(core.m_axis_tvalid, core.m_axis_tdata)
            words.extend([word] * (valid and ready))

    simulator = AmaranthSimulator(core)
    simulator.add_clock(1e-8)
    simulator.add_testbench(send_inputs, background=True)
    simulator.add_testbench(receive_outputs)
    simulator.run()
    return words


@pytest.mark.parametrize(
    ("layers", "bits", "array"),
    [
        (SMALL, 8, MultiplierArray(2, 5, True, 2)),
        (ODD, 7, MultiplierArray(4, 4, True, 1)),
        (ODD, None, MultiplierArray(3, 4, False)),
        ([], 8, MultiplierArray(1, 3, False)),
    ],
)
def test_no_input_overflows_the_engine(layers, bits, array, tmp_path):
    """Calibrate on small values, then apply the largest inputs, aligned with the signs of the first weights."""
    layers = read_layers(write_contour_model(tmp_path / "m.onnx", layers, "abcdefg"))
    network = quantize_network(layers, RADII / 4, bits) if bits else quantize_to_paper_formats(layers, RADII / 4)
    max_input = 2**network.input_bits - 1
    inputs = np.array(
        [
            network.quantize_inputs(RADII[0] / 4),
            max_input * np.resize(layers[0].weights[0] > 0, 180),
            np.full(180, max_input),
        ]
    )
    assert (
        simulate_engine(schedule_program(network, array), inputs)
        == np.ravel(compute_expected_outputs(inputs, network)).tolist()
    )


def test_paper_network_is_scheduled_within_step_budget(tmp_path):
    layers = read_layers(write_contour_model(tmp_path / "m.onnx", PAPER, list(map(str, range(19)))))
    for config, max_steps in ((CoreConfig(), 565), (CoreConfig(pair=False), 970)):
        program = config.build_program(layers, RADII)
        assert len(program.steps) <= max_steps
        assert program.array.multipliers <= 116


@given(st.sampled_from([3, 4, 7, 40]), st.floats(0, 7), st.floats(50, 90))
def test_front_end_matches_training_descriptor(fixed_network, corners, rotation, radius):
    mask = draw_polygon(corners, rotation, radius, 200)
    outline = extract_outline(mask, THRESHOLD, False, fixed_network)
    assert not outline.flags
    assert min(np.abs(np.roll(outline.radii, shift) / 256 - compute_radii(mask)).mean() for shift in range(180)) < 0.006


def test_packet_is_decoded_to_scene(fixed_network):
    core = Core(names=list(CORNER_COUNTS), width=200, height=200, score_scale=1, radius_bits=8)
    bar = np.zeros((200, 200), np.uint8)
    bar[40:160, 90:130] = 255
    packet = compute_expected_packet(GrayFrame(bar), fixed_network)
    (part,) = core.scene(np.array(packet, "<u4").tobytes()).parts
    assert (part.name, part.center) == (core.names[packet[0]], (110, 100))
    assert part.box == pytest.approx((90, 40, 40, 120), abs=2)
    assert part.angle == pytest.approx(90, abs=1)
    workspace = Workspace(homography=((0.5, 0, 0), (0, 0.5, 0), (0, 0, 1)), heights={"*": 0})
    pose_mm = core.scene(packet, workspace).parts[0].mm
    assert (pose_mm.x, pose_mm.y, pose_mm.length, pose_mm.width) == pytest.approx((55, 50, 60, 20), abs=1.5)
    assert core.scene(compute_expected_packet(GrayFrame(0 * bar), fixed_network)).parts == []
    bar[5:9, 5:9] = 255
    assert compute_expected_packet(GrayFrame(bar), fixed_network)[0] >> 16 == PacketFlags.SEVERAL
    for flagged_frame in (bar, bar | 255):
        scene = core.scene(compute_expected_packet(GrayFrame(flagged_frame), fixed_network))
        assert (scene.unknown, len(scene.warnings)) == (1, 1)
    with pytest.raises(HardwareError, match="has 744 bytes, not 8"):
        core.scene([1, 2])


@pytest.mark.parametrize(
    ("layers", "settings", "message"),
    [
        ([("Conv", 2, 5, {}), ("Tanh",)], {}, "m.onnx: cannot build the Tanh layer 'layer2'"),
        ([("Conv", 2, 5, {}), ("MaxPool", 3, 2)], {}, "MaxPool layer 'layer2': its stride"),
        ([("Gemm", 4000)], {}, "block RAMs of 36 kbit, and the XC7Z020 has 140"),
        (SMALL, {"multipliers": 221}, "221 DSPs, and the XC7Z020 has 220"),
        (SMALL, {"frame": (4000, 3000)}, "32 to 2047 pixels"),
    ],
)
def test_unsupported_core_is_rejected_with_cause(layers, settings, message, shapes, tmp_path):
    with pytest.raises(HardwareError, match=message):
        generate_core(
            write_contour_model(tmp_path / "m.onnx", layers), tmp_path / "core", shapes, CoreConfig(**settings)
        )
    assert not (tmp_path / "core").exists()


def test_generated_verilog_matches_integer_model(run_cli, working_directory, shapes):
    """With stalls, a reset in mid-frame, and a blank, a full and a noisy frame."""
    write_contour_model(working_directory / "m.onnx", SMALL, ['"); $finish; //', *CORNER_COUNTS])
    arguments = ["--multipliers", "4", "--frame", "96x80", "--frames", "6", "--synthesize"]
    run_cli("fpga", "m.onnx", "--out", "core", "--calibrate", shapes, "--verify", shapes, *arguments)
    report = json.loads((working_directory / "core" / "report.json").read_text())
    assert (report["mismatches"], report["samples"], report["frames"], report["dsps"]) == (0, 12, 9, 4)
    assert 180 < report["cycles"] < 96 * 80 < report["frame_cycles"]
    assert 100 < report["luts"] < report["whole_core"]["luts"]
    assert not any("finish" in path.read_text() for path in (working_directory / "core").glob("partsight_*.v"))
    assert Core.load(working_directory / "core").names[0] == '"); $finish; //'


@pytest.mark.skipif(not shutil.which("iverilog"), reason="Icarus Verilog is not installed")
def test_verilog_test_bench_passes_and_detects_a_wrong_word(shapes, tmp_path):
    config = replace(CoreConfig(), multipliers=4, frame=(40, 32))
    generate_core(write_contour_model(tmp_path / "m.onnx", SMALL), tmp_path, shapes, config)
    subprocess.run(["iverilog", "-o", "bench", *tmp_path.glob("*.v")], cwd=tmp_path, check=True)
    assert b"PASS" in subprocess.check_output(["vvp", "bench"], cwd=tmp_path)
    words = (tmp_path / "test_words.hex").read_text().split()
    (tmp_path / "test_words.hex").write_text("\n".join([*words[:4], "12345", *words[5:]]))
    assert b"1 were wrong" in subprocess.check_output(["vvp", "bench"], cwd=tmp_path)
