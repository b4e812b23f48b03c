"""The photos of ../shared/data/cases, with the results that its README expects."""

import pytest
from rig import SHARED_DIRECTORY, requires_shared_data

from partsight import PartsightError, Recognizer

CASES = SHARED_DIRECTORY / "data" / "cases"
DEMO = CASES / "demo-parts"
DEMO_TRAY = {"resistor": 4, "capacitor": 3, "LED": 3, "wood screw": 4, "nut": 4, "logic chip": 2}
DEMO_KIT = {"resistor": 2, "nut": 3, "LED": 1}

pytestmark = requires_shared_data


def teach_case(name):
    recognizer = Recognizer()
    recognizer.teach_set(CASES / name / "teach")
    return recognizer


@pytest.fixture(scope="module")
def demo_recognizer():
    with teach_case("demo-parts") as recognizer:
        yield recognizer


@pytest.fixture(scope="module")
def table_scenes():
    with teach_case("close-ups-then-table") as recognizer:
        return list(recognizer.find_all(sorted((CASES / "close-ups-then-table").glob("table-*.jpg"))))


def test_large_blocks_are_counted_or_warned_of():
    with teach_case("large-blocks") as recognizer:
        for scene in recognizer.find_all([CASES / "large-blocks" / name for name in ("stack.jpg", "row.jpg")]):
            assert scene.warnings or (scene.counts(), scene.unknown) == (dict.fromkeys(recognizer.class_names, 1), 0)


def test_a_cable_that_nears_two_borders_is_counted(empty_recognizer):
    assert len(empty_recognizer.find(CASES / "arduino-kit" / "complete" / "wood.jpg").parts) == 7


def test_tight_close_ups_are_named():
    paths = sorted((CASES / "tight-close-ups" / "test").glob("*/*"))
    with teach_case("tight-close-ups") as recognizer:
        assert sum(recognizer.find(path).counts() == {path.parent.name: 1} for path in paths) >= 36


def test_every_object_on_the_table_is_found_and_the_balls_are_named(table_scenes):
    for scene, ball_count, object_count in zip(table_scenes, (3, 3, 2), (8, 5, 4), strict=True):
        largest = sorted(scene.parts, key=lambda part: -part.box[2] * part.box[3])[:ball_count]
        assert (len(scene.parts), [part.name for part in largest]) == (object_count, ["ball"] * ball_count)


@pytest.mark.xfail(strict=True, reason="the embedder takes the red cylinder for the red ball")
def test_only_the_balls_are_named_on_the_table(table_scenes):
    results = [(scene.counts(), scene.unknown) for scene in table_scenes]
    assert results == [({"ball": 3}, 5), ({"ball": 3}, 2), ({"ball": 2}, 2)]


@pytest.mark.parametrize(
    ("filename", "expected"),
    [
        ("kit.jpg", DEMO_KIT),
        ("tray.jpg", DEMO_TRAY),
        ("near-6x.jpg", {"sensor board": 1}),
        ("four-resistors.jpg", {"resistor": 4}),
    ],
)
def test_demo_parts_are_counted(demo_recognizer, filename, expected):
    scene = demo_recognizer.find(DEMO / filename)
    assert (scene.counts(), scene.unknown, scene.warnings) == (expected, 0, [])


def test_at_a_quarter_of_the_size_each_part_is_named_or_unknown_with_a_warning(demo_recognizer):
    """The nuts are under 16 pixels long, and the parts with leads under the 40 that those need."""
    scene = demo_recognizer.find(DEMO / "far-4x.jpg")
    counts = scene.counts()
    assert (len(scene.parts), counts["wood screw"], counts["logic chip"]) == (20, 4, 2)
    assert all(count <= DEMO_TRAY[name] for name, count in counts.items())
    assert any("too small" in warning for warning in scene.warnings)


@pytest.mark.parametrize(
    ("filename", "cause"),
    [("far-12x.jpg", "too small"), ("blurred.jpg", "blurred"), ("stacked-washers.jpg", "overlap")],
)
def test_unusable_photos_are_warned_of(demo_recognizer, filename, cause):
    assert any(cause in warning for warning in demo_recognizer.find(DEMO / filename).warnings)


def test_an_empty_surface_is_accepted_only_without_a_part(demo_recognizer):
    with pytest.raises(PartsightError, match=r"empty-with-nut\.jpg: shows 'nut'.*\nnothing was taught$"):
        demo_recognizer.teach_empty(DEMO / "empty-with-nut.jpg")
    assert demo_recognizer.teach_empty(DEMO / "empty.jpg").background_count == 1
    assert demo_recognizer.find(DEMO / "kit.jpg").counts() == DEMO_KIT


@pytest.mark.parametrize("is_taught", [False, True])
def test_bulk_counts_are_within_one_percent(is_taught):
    with Recognizer() as recognizer:
        if is_taught:
            recognizer.teach_set(CASES / "bulk" / "teach.json")
        for name, expected in (("screws", 193), ("nuts-1", 354), ("nuts-2", 354)):
            scene = recognizer.find(CASES / "bulk" / f"{name}.jpg")
            assert scene.total == pytest.approx(expected, rel=0.01)
            assert is_taught or not scene.warnings
