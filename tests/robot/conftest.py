"""A taught catalog and a simulated arm."""

from pathlib import Path

import pytest
from robot_cell import KIT, create_placement

from partsight import Recognizer
from partsight.robot.cell import Gripper
from partsight.robot.simulated import UNKNOWN_DESIGNS, SimulatedArm


@pytest.fixture(scope="session")
def cell_recognizer(tmp_path_factory):
    arm = SimulatedArm(Gripper(), 0, KIT)
    with Recognizer(tmp_path_factory.mktemp("cell") / "cell.catalog", workspace=arm.workspace) as recognizer:
        arm.teach_kit(recognizer)
        yield recognizer


@pytest.fixture
def arm(cell_recognizer, working_directory):
    arm = SimulatedArm(Gripper(), 1, KIT)
    arm.place_parts([create_placement("nut", 60, 120), create_placement(UNKNOWN_DESIGNS[3], 130, 60)])
    Path("cell.catalog").write_bytes(cell_recognizer.catalog.path.read_bytes())
    arm.workspace.save("cell.workspace")
    return arm
