"""Parts are taught at one distance and counted at another. All images are rendered."""

from collections import Counter

import cv2
import numpy as np
import pytest
from rig import render_teaching_images

from partsight import Recognizer
from partsight.synthesis import kinds
from partsight.synthesis.studio import Design, Studio, capture_pixels

DESIGNS = {"screw": Design("screw", 1, 130), "nut": Design("nut", 1, 90), "chip": Design("chip", 0, 120)}
SPRITES = {name: kinds.build_sprite(design.kind, design.seed) for name, design in DESIGNS.items()}
CELL_PX = 160
MAX_TRAY_SIDE_PX = 4000


@pytest.fixture(scope="module")
def recognizer():
    with Recognizer() as recognizer:
        for name, design in DESIGNS.items():
            recognizer.teach(name, render_teaching_images(design))
        yield recognizer


def render_grid(part_count, zoom, seed):
    """Returns an image of random parts at `zoom` times their taught size, and their counts."""
    rng, column_count = np.random.default_rng(seed), int(np.ceil(np.sqrt(part_count)))
    side = max(round((column_count + 1) * CELL_PX * zoom), 480)
    compositor, names = Studio(side, side).create_compositor(), rng.choice(list(DESIGNS), part_count).tolist()
    for index, name in enumerate(names):
        cell = np.array(divmod(index, column_count)) - (column_count - 1) / 2 + rng.uniform(-0.05, 0.05, 2)
        center = side / 2 + cell * CELL_PX * zoom
        compositor.place_sprite(SPRITES[name], tuple(center), DESIGNS[name].length * zoom, rng.uniform(0, 360))
    return capture_pixels(compositor), dict(Counter(names))


def sample_trays(count, max_part_count, zoom_range):
    """Seeded draws of a part count, a zoom and a seed. Unlike Hypothesis's, they do not depend on loaded modules."""
    rng = np.random.default_rng(0)
    zooms = np.exp(rng.uniform(*np.log(zoom_range), count)).round(3).tolist()
    return list(zip(rng.integers(5, max_part_count + 1, count).tolist(), zooms, range(count), strict=True))


EXTREME_TRAYS = [(500, 0.25, 0), (500, 1, 0), (5, 0.25, 0), (5, 4, 0), (315, 0.25, 335)]


@pytest.mark.parametrize(("part_count", "zoom", "seed"), EXTREME_TRAYS + sample_trays(8, 500, (0.25, 4)))
def test_counts_hold_from_a_quarter_to_four_times_the_distance(recognizer, part_count, zoom, seed):
    part_count = min(part_count, int(MAX_TRAY_SIDE_PX / CELL_PX / zoom - 1) ** 2)
    image, expected = render_grid(part_count, zoom, seed)
    scene = recognizer.find(image)
    assert (scene.counts(), scene.unknown, scene.warnings) == (expected, 0, [])


@pytest.mark.parametrize(("part_count", "zoom", "seed"), sample_trays(6, 100, (0.06, 0.11)))
def test_parts_below_the_smallest_size_give_a_warning(recognizer, part_count, zoom, seed):
    assert any("too small" in warning for warning in recognizer.find(render_grid(part_count, zoom, seed)[0]).warnings)


@pytest.mark.parametrize(("name", "count", "length"), [("screw", 3, 50), ("nut", 6, 40), ("screw", 12, 32)])
def test_small_parts_beside_a_much_larger_one_are_counted(recognizer, name, count, length):
    compositor = Studio(2400, 1800).create_compositor()
    compositor.place_sprite(SPRITES["chip"], (500, 500), 500, 30)
    for index in range(count):
        compositor.place_sprite(SPRITES[name], (1100 + 90 * index, 300 + index * 530 % 1300), length, 50 * index)
    assert recognizer.find(capture_pixels(compositor)).counts() == {"chip": 1, name: count}


def test_a_tray_twenty_times_farther_than_the_close_ups():
    with Recognizer() as recognizer:
        for name, design in DESIGNS.items():
            close_up = design._replace(length=3 * design.length)
            recognizer.teach(name, render_teaching_images(close_up, 3, Studio(640, 480)))
        # The same field of view at four times the resolution: 3 * 4 / 0.6 = 20.
        scene = recognizer.find(Studio(2560, 1920).render_image([*DESIGNS.values()] * 8, 0, zoom=0.6))
    assert (scene.counts(), scene.unknown, scene.warnings) == (dict.fromkeys(DESIGNS, 8), 0, [])


def render_tight_close_up(design, seed):
    """The body fills half of the image, and the frame cuts the leads."""
    compositor = Studio(900, 900).scatter_parts([design], seed, zoom=3)
    depths = cv2.distanceTransform((compositor.labels > 0).astype(np.uint8), cv2.DIST_L2, 3)
    rows, columns = np.nonzero(depths > 0.75 * depths.max())
    side = int(1.9 * (max(np.ptp(rows), np.ptp(columns)) + 2 * depths.max()))
    return cv2.getRectSubPix(capture_pixels(compositor), (side, side), (columns.mean(), rows.mean()))


def test_parts_taught_with_their_leads_cut_are_named_with_whole_leads():
    designs = [Design("electrolytic", 1, 130), Design("led", 0, 115), Design("transistor", 1, 110)]
    with Recognizer() as recognizer:
        for design in designs:
            recognizer.teach(design.kind, [render_tight_close_up(design, seed) for seed in range(5)])
        counts = recognizer.find(Studio(1280, 900).render_image(designs * 5, 0)).counts()
    assert sum(counts.values()) >= 10
    assert max(counts.values()) <= 5
