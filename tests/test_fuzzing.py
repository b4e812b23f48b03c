"""Damaged files and messages: each gives a result or a `PartsightError`, and never another exception."""

import json
import re
import shutil
import struct
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from models import write_contour_model
from servers import MockNiryo

from partsight import Part, PartsightError, Scene
from partsight.classification.onnx_classifier import OnnxClassifier
from partsight.errors import RobotError
from partsight.fpga.host import Core
from partsight.fpga.layers import read_layers
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.kit_list import read_kit_list
from partsight.io.labels import read_labeled_dataset
from partsight.io.labels.drafts import DraftLabelWriter
from partsight.io.meshes import read_mesh
from partsight.robot.cell import Cell, NiryoConfig
from partsight.robot.niryo import NiryoArm
from partsight.workspace import Workspace
from partsight.workspace.calibration import CameraSetup, calibrate_from_points

ROOT = Path(__file__).parents[1]
PIXELS = np.full((480, 640, 3), 200, np.uint8)
LARGE_PIXELS = np.zeros((800, 2000, 3), np.uint8)
INVALID_TOKENS = [
    b"0",
    b"-1",
    b"1e308",
    b"1e-320",
    b"9" * 5000,
    b"NaN",
    b"nan",
    b"inf",
    b"null",
    b"true",
    b'""',
    b'"x"',
    b"[]",
    b"{}",
]
INVALID_TOKENS += [
    b"[[]]",
    b"[0, 0]",
    b"",
    b'"\\ud800"',
    b'"\\u0000"',
    b"\xff",
    b"\0",
    b"\n",
    b"[" * 2000,
    b'"../.."',
    b'"' + b"x" * 5000 + b'"',
]
TOKEN = re.compile(rb'-?\d[\d.e-]*|"[^"\n]*"|\[[^][]*\]|\{[^{}]*\}|[A-Za-z_]+')
CORE = Core(names=["a", "b"], width=640, height=480, score_scale=0.01, radius_bits=8)


def corrupt_content(content, draw):
    """Replaces one or two tokens, and sometimes truncates the result."""
    for _ in range(draw(st.integers(1, 2))):
        if spans := [match.span() for match in TOKEN.finditer(content)]:
            start, end = draw(st.sampled_from(spans))
            content = content[:start] + draw(st.sampled_from(INVALID_TOKENS)) + content[end:]
    return content[: draw(st.integers(0, len(content)))] if draw(st.integers(0, 9)) == 9 else content


def read_docs_example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)[1]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    scene = Scene("a.jpg", 640, 480, [Part("nut", 1, (9, 9, 20, 20), [[9, 9], [29, 9], [20, 29]], (19, 19), 0)])
    for layout in ("coco", "yolo", "voc"):
        draft = DraftLabelWriter(directory / layout, layout)
        draft.add_scene(PIXELS, scene)
        draft.write_labels(["nut"])
    shapes = [{"label": "nut", "points": [[9, 9], [29, 29]], "shape_type": kind} for kind in ("rectangle", "circle")]
    shutil.copy(next(directory.rglob("a.jpg")), directory)
    (directory / "a.json").write_text(
        json.dumps({"imagePath": "a.jpg", "imageWidth": 640, "imageHeight": 480, "shapes": shapes})
    )
    (directory / "cvat.xml").write_text(
        '<annotations><image name="a.jpg" width="640" height="480">'
        '<box label="nut" xtl="9" ytl="9" xbr="29" ybr="19" rotation="30"/>'
        '<polygon label="nut" points="9,9;29,9;20,29"/></image></annotations>'
    )
    (directory / "kit.csv").write_text("name,quantity\nM3 nut,4\nwasher,8\n")
    for name, page in (("points.json", "measuring.md"), ("cell.toml", "robots.md")):
        (directory / name).write_text(read_docs_example(page, name.split(".")[1]), encoding="utf-8")
    calibrate_from_points(directory / "points.json", None, CameraSetup(camera_height=300, heights={"*": 2})).save(
        directory / "desk.workspace"
    )
    (directory / "core.json").write_text(CORE.model_dump_json())
    write_contour_model(directory / "model.onnx", [("Conv", 1, 2, {"strides": [60]}), ("Relu",), ("MaxPool", 2)])
    trimesh.creation.box().export(directory / "box.obj")
    return directory


def assert_is_single_line(error):
    assert len(str(error).split("\n")) == 1


def read_labels(path):
    for image in read_labeled_dataset(path):
        image.validate_labels()


READERS = {
    "kit.csv": read_kit_list,
    "a.json": read_labels,
    "coco/**/*.json": read_labels,
    "cvat.xml": read_labels,
    "voc/**/*.xml": read_labels,
    "yolo/data.yaml": read_labels,
    "yolo/labels/**/a.txt": lambda path: read_labels(next(p for p in path.parents if p.name == "yolo")),
    "points.json": lambda path: calibrate_from_points(path, None, CameraSetup()),
    "desk.workspace": lambda path: (
        Workspace.load(path).locate_plane(ImagePyramid(LARGE_PIXELS)).compute_pixels_per_mm(640, 480)
    ),
    "cell.toml": Cell.load,
    "core.json": lambda path: Core.load(path.parent).scene([1, 99 << 16 | 99, 9999 << 8, 5, 7, *[200] * 180]),
    "model.onnx": lambda path: read_layers(OnnxClassifier(path).path),
    "box.obj": read_mesh,
}


@pytest.mark.parametrize("pattern", READERS)
@given(data=st.data())
def test_a_damaged_file_is_read_or_rejected_in_one_line(samples, pattern, data):
    path = next(samples.glob(pattern))
    READERS[pattern](path)
    original_content = path.read_bytes()
    try:
        path.write_bytes(corrupt_content(original_content, data.draw))
        READERS[pattern](path)
    except PartsightError as error:
        assert_is_single_line(error)
    finally:
        path.write_bytes(original_content)


@given(st.lists(st.integers(0, 2**32 - 1) | st.integers(0, 300), min_size=6, max_size=6))
def test_any_packet_of_the_right_length_gives_a_scene(words):
    scene = CORE.scene([*words[:5], *words[5:] * 180])
    assert len(json.loads(json.dumps(scene.to_dict(), allow_nan=False))["parts"]) <= 1


class FixedReplyNiryo(MockNiryo):
    def handle_connection(self, connection):
        stream = connection.makefile("rb")
        while header := stream.read(2):
            command = json.loads(stream.read(*struct.unpack("<H", header)))["command"]
            text = b'{"status": "OK"}' if command == "HANDSHAKE" else self.reply
            connection.sendall(struct.pack("<H", len(text)) + text + b"12345")


@pytest.fixture(scope="module")
def niryo():
    with FixedReplyNiryo() as server:
        yield server


def call_with_reply(niryo, method_name, reply):
    niryo.reply = reply
    config = NiryoConfig(
        kind="niryo", host="127.0.0.1", port=niryo.port, workspace="mat", look_pose=[0] * 6, timeout=0.2
    )
    with closing(NiryoArm(SimpleNamespace(grasp_height=1), config, (100, 100))) as arm:
        return getattr(arm, method_name)()


def encode_reply(**changes):
    return json.dumps({"status": "OK", "message": "", "payload_size": 5} | changes).encode()


CAMERA_MATRIX, DISTORTION = [500, 0, 320, 0, 500, 240, 0, 0, 1], [0.1, 0, 0, 0, 0]


@given(data=st.data())
def test_a_corrupted_niryo_lens_reply_gives_a_valid_lens_or_an_error(niryo, data):
    reply = corrupt_content(encode_reply(list_ret_param=[CAMERA_MATRIX, DISTORTION]), data.draw)
    try:
        lens = call_with_reply(niryo, "read_lens", reply)
    except RobotError as error:
        assert_is_single_line(error)
    else:
        assert np.isfinite(lens.opencv_matrix).all()
        assert (np.diag(lens.opencv_matrix) > 0).all()


@given(data=st.data())
def test_a_corrupted_niryo_pose_reply_is_accepted_only_with_a_valid_pose(niryo, data):
    reply = corrupt_content(encode_reply(list_ret_param=[0.1] * 6), data.draw)
    try:
        call_with_reply(niryo, "initialize_arm", reply)
    except RobotError as error:
        assert_is_single_line(error)
    else:
        content = json.loads(reply)
        assert content["status"] == "OK"
        assert np.isfinite(np.array(content["list_ret_param"], float).reshape(6)).all()


@given(data=st.data())
def test_a_niryo_reply_without_an_image_is_always_an_error(niryo, data):
    with pytest.raises(PartsightError):
        call_with_reply(niryo, "capture_image", corrupt_content(encode_reply(), data.draw))


@pytest.mark.parametrize(
    ("method_name", "reply"),
    [
        ("initialize_arm", b"{"),
        ("initialize_arm", encode_reply(status="KO", list_ret_param=[0.1] * 6)),
        ("initialize_arm", encode_reply(list_ret_param=[0.1] * 5)),
        ("initialize_arm", encode_reply(list_ret_param=[float("nan")] * 6)),
        ("initialize_arm", encode_reply(list_ret_param=[0.1] * 6, payload_size=-1)),
        ("read_lens", encode_reply(list_ret_param=[[0] * 9, DISTORTION])),
        ("read_lens", encode_reply(list_ret_param=[CAMERA_MATRIX])),
    ],
    ids=["truncated", "refused", "short pose", "NaN pose", "negative size", "zero focal length", "no distortion"],
)
def test_an_invalid_niryo_reply_stops_the_run(niryo, method_name, reply):
    with pytest.raises(RobotError, match=r"Niryo at 127\.0\.0\.1"):
        call_with_reply(niryo, method_name, reply)
