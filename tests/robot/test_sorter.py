"""The sorting loop and its grasps, with the simulated arm."""

import itertools
from pathlib import Path

import pytest
from PIL import Image
from robot_cell import KIT, create_placement

from partsight import Part, PartsightError, Recognizer
from partsight.robot.cell import Cell, Suction
from partsight.robot.preconditions import is_confident
from partsight.robot.simulated import UNKNOWN_DESIGNS, SimulatedArm
from partsight.robot.sorter import Sorter
from partsight.synthesis import distractors


def create_sorter(cell_recognizer, capture, **settings):
    return Sorter(
        Cell(**{"bins": dict.fromkeys(KIT, (0, 0, 0)), "patience": 0.01} | settings),
        cell_recognizer,
        capture,
        frame_interval_s=0,
    )


def test_known_parts_are_binned_and_unknown_parts_remain(cell_recognizer, arm):
    arm.fill_tray(9)
    sorter = create_sorter(cell_recognizer, arm.capture_image)
    assert len(list(sorter.sort_parts(arm))) == 8
    assert arm.bins == {name: [design] * 2 for name, design in KIT.items()}
    assert sorter.remaining_parts == {"unknown": 1}


def test_sorter_uses_the_segmenter_of_the_recognizer(cell_recognizer, arm):
    image = arm.capture_image()
    with Recognizer("cell.catalog", workspace=arm.workspace, finder="edges") as recognizer:
        sorter = create_sorter(recognizer, lambda: image)
        sorter.plan_picks()
        assert sorter.scene == recognizer.find(image)
    assert sorter.scene != cell_recognizer.find(image)


def test_suction_grasp_avoids_holes(cell_recognizer):
    arm = SimulatedArm(cup := Suction(kind="suction", diameter=1.5), 1, KIT)
    arm.place_parts([create_placement("nut", 60, 120), create_placement("chip", 130, 60)])
    assert len(list(create_sorter(cell_recognizer, arm.capture_image, tool=cup).sort_parts(arm))) == 2
    arm.place_parts([create_placement("nut", 60, 120), create_placement("chip", 130, 60)])
    (pick,) = create_sorter(cell_recognizer, arm.capture_image, tool=Suction(kind="suction", diameter=5.5)).plan_picks()
    assert (pick.name, pick.opening) == ("chip", None)


def test_gripper_closes_across_a_screw_and_needs_clearance(cell_recognizer, arm):
    arm.place_parts([create_placement("wood screw", 100, 100, 30)])
    (pick,) = create_sorter(cell_recognizer, arm.capture_image).plan_picks()
    assert pick.yaw == pytest.approx(-60, abs=3)
    arm.place_parts([create_placement("chip", 100, 100), create_placement("chip", 100, 111)])
    sorter = create_sorter(cell_recognizer, arm.capture_image)
    assert (sorter.plan_picks(), sorter.remaining_parts) == ([], {"without a collision-free grasp": 2})


def test_parts_on_the_boundary_out_of_reach_or_without_a_bin_remain(cell_recognizer, arm):
    arm.place_parts(
        [create_placement("nut", 3, 100), create_placement("nut", 160, 100), create_placement("chip", 60, 60)]
    )
    sorter = create_sorter(
        cell_recognizer, arm.capture_image, reach=[(0, 0), (100, 0), (100, 194), (0, 194)], bins={"nut": (0, 0, 0)}
    )
    assert (sorter.plan_picks(), len(sorter.remaining_parts)) == ([], 3)


def test_attempts_per_part_are_limited(cell_recognizer, arm, monkeypatch):
    monkeypatch.setattr(
        arm, "execute_pick", lambda _: arm.place_parts([create_placement("nut", arm.parts[0].x + 9, 120)])
    )
    sorter = create_sorter(cell_recognizer, arm.capture_image)
    assert (len(list(sorter.sort_parts(arm))), sorter.remaining_parts) == (3, {"given up after 3 tries": 1})


@pytest.mark.parametrize("message", ["is not stationary", "reaches into", "markers are lost"])
def test_an_unsafe_scene_stops_the_run_before_a_pick(cell_recognizer, arm, message):
    views = [arm.capture_image()]
    if message == "is not stationary":
        arm.place_parts([create_placement("nut", 60, 120), create_placement(UNKNOWN_DESIGNS[3], 136, 60)])
    else:
        views, y = [], 560 if message == "reaches into" else 100
        arm.compositor.place_sprite(distractors.build_hand(3), (1100, y), 800, 180, is_part=False)
    views.append(arm.gantry.render_image(arm.compositor.pixels))
    with pytest.raises(PartsightError, match=message):
        list(create_sorter(cell_recognizer, itertools.cycle(views).__next__).sort_parts(arm))
    assert not arm.bins


def test_simulated_run_writes_an_animation(run_cli):
    Path("cell.toml").write_text('[robot]\nkind = "simulated"\nparts = 3')
    assert "made 3 picks; left nothing" in run_cli("sort", "cell.toml").stderr
    assert Image.open("partsight-sort.gif").n_frames > 20


@pytest.mark.parametrize(
    ("confidence", "uncapped_confidence", "expected"),
    [(0.953, 0.995, True), (0.953, 0.96, False), (0.7, 0.995, False), (0.995, None, True), (0.953, None, False)],
    ids=["clear without a size", "not clear", "contradicted by its size", "clear model", "unclear model"],
)
def test_default_confidence_rule(confidence, uncapped_confidence, expected):
    part = Part("nut", confidence, (0, 0, 9, 9), [], (4, 4), 0, uncapped_confidence=uncapped_confidence)
    assert is_confident(part, Cell().confidence) == expected


def test_a_part_is_picked_once_a_later_observation_shows_it_clear(cell_recognizer, arm):
    arm.place_parts([create_placement("chip", 100, 100), create_placement("nut", 100, 113)])
    sorter = create_sorter(cell_recognizer, arm.capture_image)
    assert [pick.name for pick in sorter.plan_picks()] == ["nut"]
    assert [pick.name for pick in sorter.sort_parts(arm)] == ["nut", "chip"]
