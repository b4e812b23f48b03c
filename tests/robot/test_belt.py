"""Picking from a simulated belt."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from robot_cell import KIT, NIRYO_CELL, REMOTE_CELL, create_placement

from partsight import PartsightError
from partsight.live.sources import Frame
from partsight.robot.belt_sorter import BeltSorter
from partsight.robot.cell import BeltConfig, Cell, Gripper
from partsight.robot.simulated import UNKNOWN_DESIGNS
from partsight.robot.simulated_belt import REACH, SimulatedBelt
from partsight.robot.trajectory import Trajectory

CONFIG = BeltConfig(lead_time=0.8, camera_latency=0.05)
CELL = Cell(bins=dict.fromkeys(KIT, (0, 0, 0)), reach=REACH, belt=CONFIG, patience=2)
BELT_TABLE = "\n[belt]\nlead_time = 0.8\ncamera_latency = 0.05"


@pytest.fixture
def belt():
    return SimulatedBelt(Gripper(), 1, KIT, camera_latency=CONFIG.camera_latency)


def test_parts_are_grasped_where_they_will_be(cell_recognizer, belt):
    designs = "wood screw", "nut", UNKNOWN_DESIGNS[3]
    belt.belt_parts = [create_placement(one, 50 - 15 * row, 50 + 45 * row, 30) for row, one in enumerate(designs)]
    sorter = BeltSorter(CELL, CONFIG, cell_recognizer, belt.generate_frames(0.25), belt.get_time)
    first, second = sorter.sort_parts(belt)
    assert belt.bins == {name: [KIT[name]] for name in designs[:2]}
    assert max(belt.grasp_errors) < 2
    assert second.time - first.time >= CONFIG.lead_time
    assert second.to_dict()["velocity"] == pytest.approx([100, 0], abs=1)
    assert sorter.remaining_parts == {"unknown": 1}


def test_a_change_of_speed_prevents_the_pick(cell_recognizer, belt):
    def generate_frames():
        for index, frame in enumerate(itertools.islice(belt.generate_frames(0.25), 9)):
            belt.speed = 100 if index < 2 else 60
            yield frame

    belt.belt_parts = [create_placement("nut", 20, 100)]
    assert not list(BeltSorter(CELL, CONFIG, cell_recognizer, generate_frames(), belt.get_time).plan_picks())


@pytest.mark.parametrize("message", ["sends no pictures", "markers are lost"])
def test_a_run_without_usable_frames_times_out(cell_recognizer, message):
    blank = np.full((720, 960, 3), 128, np.uint8)
    frames = (Frame(blank, second) if "markers" in message else None for second in range(9))
    with pytest.raises(PartsightError, match=message):
        list(BeltSorter(CELL, CONFIG, cell_recognizer, frames, None).plan_picks())


@given(st.floats(-300, 300), st.floats(-300, 300), st.floats(0, 2e9))
def test_constant_velocity_is_predicted_exactly_at_any_epoch(vx, vy, start_time):
    trajectory = Trajectory.fit_samples([(start_time + step, vx * step, 5 + vy * step) for step in (0, 0.2, 0.5, 1)])
    assert trajectory.predict_position(start_time + 3) == pytest.approx((3 * vx, 5 + 3 * vy), abs=0.01)
    assert trajectory.compute_error_bound(start_time + 3) > trajectory.compute_error_bound(start_time + 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NIRYO_CELL.format(port=1, timeout=1), "cannot grasp at a given time"),
        (REMOTE_CELL.format(camera=0, url="mqtt://127.0.0.1:1/cell"), "needs reach"),
    ],
)
def test_a_belt_needs_a_timed_robot_and_a_reach(tmp_path, text, message):
    (path := Path(tmp_path, "cell.toml")).write_text(text + BELT_TABLE)
    with pytest.raises(PartsightError, match=message):
        Cell.load(path)
