"""Floors under the accuracy on a fixed rendered set, so that a change which lowers it fails."""

import cv2
import numpy as np
import pytest
from rig import render_teaching_images

from partsight import Recognizer
from partsight.evaluation.metrics import match_detections
from partsight.io.labels import Label
from partsight.synthesis import kinds
from partsight.synthesis.camera import simulate_camera
from partsight.synthesis.studio import Design, Studio, capture_pixels

TAUGHT_KINDS = ("screw", "machine_screw", "nut", "resistor", "led", "module", "screwdriver", "pliers")
TAUGHT = {kind: Design(kind, 11, 110) for kind in TAUGHT_KINDS}
UNTAUGHT = [Design(kind, 12, 100) for kind in ("washer", "electrolytic", "board", "wrench")]
SURFACES = [(214, 212, 205), (170, 130, 90), (120, 150, 190), (90, 95, 90), (235, 235, 235), (140, 170, 140)]


@pytest.fixture(scope="module")
def matches():
    """Close-ups on one surface, then trays on six, with a camera's blur, noise and exposure."""
    designs, matches = [*TAUGHT.values(), *UNTAUGHT] * 2, []
    with Recognizer() as recognizer:
        for name, design in TAUGHT.items():
            recognizer.teach(name, render_teaching_images(design._replace(length=260)))
        for seed, color in enumerate(SURFACES):
            tray = Studio(1100, 800, color, seed).scatter_parts(designs, seed)
            boxes = (cv2.boundingRect((tray.labels == index + 1).astype(np.uint8)) for index in range(len(designs)))
            labels = [Label(design.kind, box) for design, box in zip(designs, boxes, strict=True)]
            scene = recognizer.find(simulate_camera(np.random.default_rng(seed), tray.pixels))
            matches += match_detections(labels, scene.parts, 0.5)
    return matches


def test_taught_parts_are_found_and_named(matches):
    named_count = sum(bool(match.part and match.part.name) for match in matches)
    taught_count = sum(bool(match.label and match.label.name in TAUGHT) for match in matches)
    assert 2 * sum(match.is_correct for match in matches) / (named_count + taught_count) >= 0.96


def test_untaught_parts_stay_unknown(matches):
    names = [match.part.name for match in matches if match.part and match.label and match.label.name not in TAUGHT]
    assert sum(map(bool, names)) / len(names) <= 0.05


@pytest.mark.parametrize("taught_index", [0, 1])
def test_with_one_of_two_kinds_taught_the_other_stays_unknown(taught_index):
    designs = [Design("electrolytic", 1, 110), Design("led", 0, 110)]
    compositor = Studio(1280, 900).scatter_parts(designs * 9, 0)
    with Recognizer() as recognizer:
        recognizer.teach("taught", render_teaching_images(designs[taught_index], 3))
        scene = recognizer.find(capture_pixels(compositor))
    named_boxes = [part.box for part in scene.parts if part.name]
    windows = (compositor.labels[y : y + height, x : x + width] for x, y, width, height in named_boxes)
    assert {np.bincount(window.ravel())[1:].argmax() % 2 for window in windows} == {taught_index}
    assert scene.total == 18
    assert len(named_boxes) >= 8  # one whose white leads are lost may stay unknown


@pytest.mark.parametrize("seed", range(4))
def test_a_copy_that_covers_most_of_another_is_counted_or_warned_of(seed):
    design, compositor = Design("washer", seed, 90), Studio(900, 700).create_compositor()
    sprite = kinds.build_sprite(design.kind, design.seed)
    for center in ((200, 200), (700, 220), (450, 500), (466, 506)):
        compositor.place_sprite(sprite, center, design.length, 0)
    with Recognizer() as recognizer:
        recognizer.teach("washer", render_teaching_images(design, 3))
        scene = recognizer.find(capture_pixels(compositor))
    assert scene.counts() == {"washer": 4} or any("overlap" in warning for warning in scene.warnings)
