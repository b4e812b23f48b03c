"""The client of Niryo's protocol, against a mock."""

import itertools
import json
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from robot_cell import NIRYO_CELL, SimulatedNiryo
from servers import encode_jpeg
from typer.testing import CliRunner

from partsight import PartsightError
from partsight.cli import app
from partsight.robot.arm import Pick
from partsight.robot.cell import Cell
from partsight.robot.niryo import NiryoArm

PYNIRYO = Path(__file__).parents[2] / ".venv/pyniryo"


@contextmanager
def open_niryo_arm(niryo, timeout=20):
    Path("cell.toml").write_text(NIRYO_CELL.format(port=niryo.port, timeout=timeout))
    cell = Cell.load(Path("cell.toml"))
    with closing(NiryoArm(cell, cell.robot, (194, 194))) as client:
        yield client


@pytest.mark.parametrize(
    ("rejected_height", "target_name", "tool_events"),
    [
        (52, "the pose above the part", []),
        (2, "the part", [("release", 52)]),
        (150, "the pose above the bin for nut", [("release", 52), ("grasp", 2)]),
        (100, "the bin for nut", [("release", 52), ("grasp", 2)]),
    ],
)
def test_rejected_niryo_move_raises_before_the_tool_is_actuated(arm, rejected_height, target_name, tool_events):
    with SimulatedNiryo(arm) as niryo, open_niryo_arm(niryo) as client:
        niryo.is_rejected = lambda position_mm: position_mm[2] == rejected_height
        with pytest.raises(PartsightError, match=f"rejected or aborted the move to {target_name},"):
            client.execute_pick(Pick("nut", 1, 60, 120, 0, 27))
    assert niryo.tool_events == tool_events


def test_niryo_collision_is_reported_and_cleared_only_on_request(arm):
    with SimulatedNiryo(arm) as niryo:
        niryo.is_collision = lambda position_mm: position_mm[2] == 2
        with open_niryo_arm(niryo) as client, pytest.raises(PartsightError, match="detected a collision"):
            client.execute_pick(Pick("nut", 1, 60, 120, 0, 27))
        with open_niryo_arm(niryo) as client, pytest.raises(PartsightError, match="detected a collision"):
            client.initialize_arm()
        assert not {"GRASP_WITH_TOOL", "CALIBRATE", "CLEAR_COLLISION_DETECTED"} & set(niryo.commands)
        assert CliRunner().invoke(app, ["sort", "cell.toml", "--clear-collision"]).exit_code == 0
        with open_niryo_arm(niryo) as client:
            client.move_to_observation_pose()
    assert niryo.pose[:3] == [0.18, 0, 0.35]


def test_repeated_niryo_frame_means_a_stopped_camera(arm):
    dark, bright = (encode_jpeg(np.full((48, 64, 3), level, np.uint8)) for level in (0, 255))
    frames = itertools.chain([dark] * 3, itertools.repeat(bright))
    with SimulatedNiryo(arm, GET_IMAGE_COMPRESSED=frames.__next__) as niryo, open_niryo_arm(niryo, 1) as client:
        assert client.capture_image().min() == 255
        with pytest.raises(PartsightError, match="its camera has stopped"):
            client.capture_image()


def test_requests_equal_those_of_pyniryo(arm):
    if not PYNIRYO.is_dir():
        pytest.skip("pyniryo is GPL, so not a dependency; `make test` installs it separately")
    program = """
import math, sys
sys.path.insert(0, sys.argv[1])
import pyniryo
pyniryo.api.tcp_client.TCP_PORT = int(sys.argv[2])
robot = pyniryo.NiryoRobot("127.0.0.1")
def move(x, y, z, *orientation):
    robot.move(pyniryo.PoseObject(x, y, z, *orientation))
    robot.collision_detected
    robot.get_pose()
robot.get_camera_intrinsics()
robot.clear_collision_detected()
robot.get_target_pose_from_rel("mat", 0.002, 0, 0, 0)
robot.collision_detected
robot.calibrate_auto()
robot.update_tool()
move(0.18, 0, 0.35, 0, math.pi / 2, 0)
robot.get_img_compressed()
robot.get_img_compressed()
x, y, z, *grasp_orientation = robot.get_target_pose_from_rel("mat", 0.002, 0.5, 0.25, math.radians(30)).to_list()
bin_orientation = 0, math.pi / 2, math.pi / 2
move(x, y, z + 0.05, *grasp_orientation)
robot.release_with_tool()
move(x, y, z, *grasp_orientation)
robot.grasp_with_tool()
move(x, y, z + 0.05, *grasp_orientation)
move(0, 0.2, 0.1 + 0.05, *bin_orientation)
move(0, 0.2, 0.1, *bin_orientation)
robot.release_with_tool()
move(0, 0.2, 0.1 + 0.05, *bin_orientation)
"""
    with SimulatedNiryo(arm) as niryo:
        subprocess.run([sys.executable, "-c", program, PYNIRYO, str(niryo.port)], check=True, timeout=60)
        expected_requests, niryo.requests = niryo.requests, []
        with open_niryo_arm(niryo) as client:
            for step in (
                client.read_lens,
                client.clear_collision,
                client.initialize_arm,
                client.move_to_observation_pose,
                client.capture_image,
            ):
                step()
            client.execute_pick(Pick("nut", 1, 97, 48.5, 30, 27))
    assert json.dumps(niryo.requests) == json.dumps(expected_requests)
