"""Whole runs with a mock Niryo: from the cell file to a part in its bin."""

import json
import math
import re
import shlex
import time
from pathlib import Path

import numpy as np
import pytest
from robot_cell import KIT, NIRYO_CELL, SimulatedNiryo, create_placement

from partsight.robot.cell import Cell, Gripper
from partsight.robot.factory import open_sorting_system
from partsight.robot.simulated import SimulatedArm

ROOT = Path(__file__).parents[2]


def create_failing_handler(message):
    def raise_error(*_):
        raise RuntimeError(message)

    return raise_error


def drop_connection(*_):
    raise OSError


def test_documented_commands_sort_a_part(run_cli):
    guide, arm, rng = (ROOT / "docs/robots.md").read_text("utf-8"), SimulatedArm(Gripper()), np.random.default_rng(0)
    cell, commands = (re.search(f"```{kind}\n(.*?)```", guide, re.DOTALL)[1] for kind in ("toml", "sh"))
    photo, *rest = (shlex.split(line, comments=True)[1:] for line in commands.replace("174", "194").splitlines())
    Path("parts.catalog").unlink()
    with SimulatedNiryo(arm) as niryo:
        Path("cell.toml").write_text(re.sub("host = .*", f'host = "127.0.0.1"\nport = {niryo.port}', cell))
        for name in ("nut1.jpg", "nut2.jpg"):
            arm.place_parts(arm.mat.scatter_parts([KIT["nut"]] * 3, rng))
            run_cli(*photo[:-1], name)
        arm.place_parts([arm.parts[0]._replace(x=90, y=80)])
        messages = "".join(run_cli(*arguments).stderr for arguments in rest)
    assert not any(json.loads(Path("robot-lens.json").read_text())["distortion"])
    assert "that is much" not in messages
    assert arm.bins == {"nut": [KIT["nut"]]}


def test_niryo_sorts_with_its_built_in_camera(arm, run_cli):
    with SimulatedNiryo(arm, HANDSHAKE=create_failing_handler("Unknown command")) as niryo:
        Path("cell.toml").write_text(NIRYO_CELL.format(port=niryo.port, timeout=20))
        assert json.loads(run_cli("sort", "cell.toml", "--dry-run", "--format", "json").stdout)["name"] == "nut"
        assert {command[:3] for command in niryo.commands} == {"HAN", "GET"}
        run_cli("sort", "cell.toml")
    assert arm.bins == {"nut": [KIT["nut"]]}
    assert niryo.tool_events == [("release", 52), ("grasp", 2), ("release", 100)]


@pytest.mark.parametrize("workspace_key", ["", 'workspace = "cell.workspace"'], ids=["robot lens", "workspace lens"])
@pytest.mark.parametrize("k1", [0, -0.41], ids=["current firmware", "old firmware"])
def test_niryo_frames_are_undistorted_exactly_once(arm, k1, workspace_key):
    arm.place_parts([create_placement("nut", 97, 160)])
    with SimulatedNiryo(arm, k1) as niryo:
        Path("cell.toml").write_text(workspace_key + NIRYO_CELL.format(port=niryo.port, timeout=20))
        with open_sorting_system(Cell.load(Path("cell.toml")), Path("cell.catalog"), enable_motion=False) as system:
            system.sorter.plan_picks()
    (nut,) = system.sorter.scene.parts
    assert math.dist((nut.mm.x, nut.mm.y), (97, 160)) < 0.5


@pytest.mark.parametrize(
    ("handler", "message"),
    [
        (create_failing_handler("collision"), "refused GRASP_WITH_TOOL: collision"),
        (drop_connection, "disconnected during GRASP_WITH_TOOL"),
        (lambda: time.sleep(4), "did not answer GRASP_WITH_TOOL within 3 s"),
    ],
)
def test_niryo_failure_stops_the_run_without_a_retry(arm, run_cli, handler, message):
    with SimulatedNiryo(arm, GRASP_WITH_TOOL=handler) as niryo:
        Path("cell.toml").write_text(NIRYO_CELL.format(port=niryo.port, timeout=3))
        assert message in run_cli("sort", "cell.toml", status=2).stderr
    assert niryo.commands.index("GRASP_WITH_TOOL") == len(niryo.commands) - 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nut =", "nutt =", "not taught: 'nutt' is not in the catalog; did you mean 'nut'"),
        ("grasp_height", "grasp_hight", "valid cell file: grasp_hight: "),
        ("grasp_height = 2", "", "a real robot needs grasp_height"),
        ("camera =", 'workspace = "small.workspace"\ncamera =', "the workspace was made for 640x480"),
    ],
)
def test_invalid_cell_is_rejected_before_any_motion(arm, run_cli, old, new, message):
    arm.workspace.model_copy(update={"size": (640, 480)}).save("small.workspace")
    with SimulatedNiryo(arm) as niryo:
        Path("cell.toml").write_text(NIRYO_CELL.format(port=niryo.port, timeout=20).replace(old, new))
        assert message in run_cli("sort", "cell.toml", status=2).stderr
    assert set(niryo.commands) <= {"HANDSHAKE", "GET_IMAGE_COMPRESSED"}
