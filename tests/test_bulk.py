"""Many copies of one part, with nothing taught. All images are rendered."""

import numpy as np
import pytest

from partsight import Recognizer
from partsight.synthesis import kinds
from partsight.synthesis.studio import Design, Studio, capture_pixels

SIDE_PX = 720


@pytest.fixture(scope="module")
def recognizer():
    with Recognizer() as recognizer:
        yield recognizer


def pour_parts(design, seed, *, attempt_count=1500, max_overlap=0.02, strays=()):
    """Returns an image of parts that were dropped near its center wherever they fit, and their number."""
    rng, compositor = np.random.default_rng(seed), Studio(SIDE_PX, SIDE_PX).create_compositor()
    for index, stray in enumerate(strays):
        center = SIDE_PX / 2 + 150 * index, SIDE_PX / 2
        compositor.place_sprite(kinds.build_sprite(stray.kind, stray.seed), center, stray.length, 30)
    sprite = kinds.build_sprite(design.kind, design.seed)
    for index in range(attempt_count):
        center = rng.uniform(60, SIDE_PX - 60, 2) if index < 30 else rng.normal(SIDE_PX / 2, 60, 2).clip(60, 660)
        overlap = 0 if index < 30 else max_overlap
        compositor.place_sprite(sprite, tuple(center), design.length, rng.uniform(0, 360), max_overlap=overlap)
    return capture_pixels(compositor), int(compositor.labels.max())


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("design", [Design("machine_screw", 103, 64), Design("nut", 1, 40), Design("washer", 115, 38)])
def test_one_layer_of_touching_copies_is_counted_without_a_warning(recognizer, design, seed):
    image, expected = pour_parts(design, seed)
    scene = recognizer.find(image)
    assert expected > 50
    assert (scene.total, scene.groups, scene.warnings) == (expected, {1: expected}, [])
    assert any(part.touching for part in scene.parts)


def test_a_layer_that_reaches_the_frame_is_not_taken_for_a_texture(recognizer):
    image, count = pour_parts(Design("nut", 1, 24), 0, attempt_count=4000)
    scene = recognizer.find(np.pad(image[:, 260:460], ((400, 400), (0, 0), (0, 0)), "edge"))
    assert scene.total > 0.6 * count
    assert any("cut by the edge" in warning for warning in scene.warnings)


def test_strays_are_grouped_apart(recognizer):
    image, expected = pour_parts(Design("nut", 1, 40), 0, strays=[Design("washer", 115, 40), Design("chip", 0, 60)])
    assert recognizer.find(image).groups == {1: expected - 2, 2: 1, 3: 1}


@pytest.mark.parametrize("design", [Design("machine_screw", 103, 64), Design("nut", 1, 40)])
def test_a_heap_gives_a_warning(recognizer, design):
    image, _ = pour_parts(design, 0, attempt_count=130, max_overlap=1)
    assert any("heap" in warning for warning in recognizer.find(image).warnings)


def test_a_tray_under_the_parts_is_no_part(recognizer):
    parts = Studio(640, 480).render_image([Design("nut", 1, 40), Design("screw", 1, 70)] * 6, 0)
    image = np.pad(parts, ((70, 70), (90, 90), (0, 0)), constant_values=50)
    assert recognizer.find(image).groups == {1: 6, 2: 6}
