"""A rendered rig that most tests share. Nothing here is a real photo."""

from pathlib import Path

import pytest

from partsight.synthesis.studio import Design, Studio

STUDIO = Studio()
PART_DESIGNS = {
    "screw": Design("screw", 1, 100),
    "nut": Design("nut", 1, 48),
    "chip": Design("chip", 0, 85),
    "board": Design("board", 3, 130),
}
TRAY_COUNTS = {"board": 1, "chip": 2, "nut": 4, "screw": 3}
UNKNOWN_DESIGNS = [Design("gear", 0, 75), Design("screwdriver", 2, 150), Design("blob", 4, 70)]

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
requires_shared_data = pytest.mark.skipif(
    not SHARED_DIRECTORY.is_dir(), reason="the real photos in ../shared are not here"
)


def expand_designs(counts):
    return [PART_DESIGNS[name] for name, count in counts.items() for _ in range(count)]


def render_teaching_images(design, count=5, studio=STUDIO):
    return [studio.render_image([design], 1000 + 10 * int(design.length) + number) for number in range(count)]


def render_tray(seed=0, studio=STUDIO, **options):
    return studio.render_image(expand_designs(TRAY_COUNTS), seed, **options)
