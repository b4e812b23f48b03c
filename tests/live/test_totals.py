"""Totals of rendered videos, and of one real video."""

import json
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rig import PART_DESIGNS, SHARED_DIRECTORY, STUDIO, TRAY_COUNTS, UNKNOWN_DESIGNS, render_tray, requires_shared_data

from partsight import PartsightError, Recognizer
from partsight.live import CountingLine, Frame, Tracker, count_video
from partsight.live.homography import fit_homography, transform_points
from partsight.live.stream_processor import StreamProcessor
from partsight.synthesis.belt import Belt
from partsight.synthesis.pan import iterate_pan_frames, render_table

IMAGE_SIZE = np.array([640.0, 480.0])


def choose_names(count, seed):
    return np.random.default_rng(seed).choice(list(PART_DESIGNS), count).tolist()


def get_designs(names):
    return [PART_DESIGNS[name] for name in names]


def process_frames(recognizer, frames, line=None):
    processor = StreamProcessor(recognizer, "video", line)
    for index, pixels in enumerate(frames):
        processor.process_frame(Frame(pixels, index / 30))
    return processor.tracker.get_total()


def write_video(path, frames):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (640, 480))
    for pixels in frames:
        video.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    video.release()


def test_pan_there_and_back_counts_each_part_once(taught_recognizer):
    tiles = [choose_names(6, seed) for seed in (1, 2)]
    table = render_table([list(map(get_designs, tiles))], 1)
    write_video("pan.mp4", iterate_pan_frames(table, [(250, 240), (1150, 240), (250, 240)], 45, tilt=0.1))
    fractions = []
    total = count_video(taught_recognizer, "pan.mp4", on_frame=lambda _, fraction: fractions.append(fraction))
    assert (total.counts, total.unknown, total.warnings) == (Counter(tiles[0] + tiles[1]), 0, [])
    assert fractions == pytest.approx(np.arange(1, 41) / 40)


def test_untaught_parts_are_counted_and_grouped_after_a_blank_stretch(empty_recognizer):
    table = render_table([[get_designs(["nut"] * 5 + ["board"]), []]], 4)
    frames = iterate_pan_frames(table, [(320, 240), (1200, 240), (280, 240)], 50, shake=0.5)
    total = process_frames(empty_recognizer, frames)
    assert (total.total, total.groups, total.warnings) == (6, {1: 5, 2: 1}, [])


@pytest.mark.parametrize(("part_count", "parts_per_view"), [(12, 6), (3, 1)])
def test_belt_at_120_pixels_per_frame_is_exact(taught_recognizer, part_count, parts_per_view):
    names, line = choose_names(part_count, 4), CountingLine(320, 0, 320, 480)
    frames = Belt(get_designs(names), 4, parts_per_view=parts_per_view).iterate_frames(120, vary_speed=False)
    total = process_frames(taught_recognizer, frames, line)
    assert (total.counts, total.unknown, total.warnings) == (Counter(names), 0, [])
    assert line.to_dict() == {"counts": Counter(names), "unknown": 0, "warnings": []}


def test_belt_that_is_too_fast_gets_a_warning(taught_recognizer):
    line = CountingLine(320, 0, 320, 480)
    frames = list(Belt(get_designs(choose_names(18, 8)), 8, parts_per_view=6).iterate_frames(700, vary_speed=False))
    for warnings in (process_frames(taught_recognizer, frames[:4], line).warnings, line.to_dict()["warnings"]):
        assert any("Move more slowly" in warning for warning in warnings)


def test_occluded_parts_count_once_and_a_replaced_part_counts_again(taught_recognizer):
    tray = render_tray()
    total = process_frames(taught_recognizer, [tray] * 17 + [STUDIO.render_image([], 0)] * 6 + [tray] * 17)
    assert (total.counts, total.unknown) == (TRAY_COUNTS, 0)

    chip, screw = (STUDIO.render_image([PART_DESIGNS[name]], 1) for name in ("chip", "screw"))
    total = process_frames(taught_recognizer, [chip] * 17 + [screw] * 17)
    assert total.counts == {"chip": 1, "screw": 1}
    assert any("1 part vanished" in warning for warning in total.warnings)


def test_detection_waits_for_a_change_of_the_view(taught_recognizer):
    images, calibrate_image = [], taught_recognizer.calibrate_image
    tracker = Tracker(taught_recognizer, calibrator=lambda *arguments: images.append(0) or calibrate_image(*arguments))
    tray = render_tray()
    for index in range(12):
        tracker.update(Frame(np.roll(tray, index, axis=1), index / 30))
    assert len(images) == 1
    assert tracker.update(Frame(render_tray(1), 12 / 30)).counts() == TRAY_COUNTS
    assert len(images) == 2


def test_distant_parts_leave_the_map_but_stay_in_the_total(taught_recognizer, monkeypatch):
    monkeypatch.setattr("partsight.live.part_map._MAX_TRAVEL_DIAGONALS", 0.5)
    tracker, names = Tracker(taught_recognizer), choose_names(12, 2)
    for index, pixels in enumerate(Belt(get_designs(names), 2, parts_per_view=6).iterate_frames(150, vary_speed=False)):
        tracker.update(Frame(pixels, index / 30))
    assert tracker.get_total().counts == Counter(names)
    assert len(tracker._counter.part_map.list_evidence()) <= 6
    tracker.reset_total()
    assert tracker.get_total().total == 0


@given(st.integers(0, 10**6), st.floats(-60, 60), st.floats(-0.1, 0.1), st.floats(-1e-4, 1e-4))
def test_homography_follows_the_seeds_and_ignores_static_points(seed, shift, angle, tilt):
    sources = np.random.default_rng(seed).uniform(0, IMAGE_SIZE, (60, 2))
    homography = np.array([[1, -angle, 90 + shift], [angle, 1, shift], [tilt, 0, 1]])
    is_moving = np.arange(60) < 25
    targets = np.where(is_moving[:, None], transform_points(homography, sources), sources)
    actual, _ = fit_homography(sources, targets, is_moving, IMAGE_SIZE)
    assert transform_points(actual, sources[is_moving]) == pytest.approx(targets[is_moving], abs=0.5)


def test_watch_ends_with_the_total_and_writes_the_annotated_video(run_cli, taught_recognizer):
    image = STUDIO.render_image([PART_DESIGNS["nut"], PART_DESIGNS["chip"], UNKNOWN_DESIGNS[0]], 2)
    write_video("in.mp4", [image] * 3)
    lines = run_cli("watch", "in.mp4", "--format", "json", "--draw", "out.mp4").stdout.splitlines()
    *frames, last = map(json.loads, lines)
    assert [("total" in frame, len(frame["parts"])) for frame in (*frames, last)] == [(False, 3), (False, 3), (True, 3)]
    assert last["total"] == {
        "total": 3,
        "counts": {"chip": 1, "nut": 1},
        "unknown": 1,
        "groups": {"1": 1},
        "warnings": [],
    }
    capture = cv2.VideoCapture("out.mp4")
    assert [capture.read()[0] for _ in range(4)] == [True, True, True, False]
    assert capture.get(cv2.CAP_PROP_FRAME_WIDTH) > 960

    assert count_video(taught_recognizer, "in.mp4", draw="out.mp4", assume_taught=True).unknown == 0
    Path("mine.mp4").write_text("mine")
    for path, message in [
        ("in.mp4", "is an input"),
        ("mine.mp4", "did not write"),
        ("no/out.mp4", "cannot be written"),
    ]:
        with pytest.raises(PartsightError, match=message):
            count_video(taught_recognizer, "in.mp4", draw=path)
    assert Path("mine.mp4").read_text() == "mine"


@requires_shared_data
def test_real_pan_over_touching_screws():
    directory = SHARED_DIRECTORY / "data/cases/panning-video"
    expected = json.loads((directory / "counts.json").read_text())["pan.mp4"]
    with Recognizer(threads=1) as recognizer:
        recognizer.teach_set(directory / "teach.json")
        total = count_video(recognizer, directory / "pan.mp4")
    errors = {name: total.counts.get(name, 0) - count for name, count in expected.items()}
    assert all(abs(errors[name]) <= 2 for name in ("long bolt", "medium bolt")), errors
    assert total.warnings
    if abs(sum(errors.values())) > 2 or max(map(abs, errors.values())) > 2:
        pytest.xfail(f"thick and short bolts are confused, and screws on printed marks are missed: {errors}")
