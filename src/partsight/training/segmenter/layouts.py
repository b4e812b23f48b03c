"""Ways in which parts lie: scattered, in clumps, side by side, packed, or alone in a close-up."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from partsight.synthesis.canvas import Sprite
from partsight.synthesis.compositor import Compositor

_ATTEMPTS = 3


class Design(NamedTuple):
    poses: Sequence[Sprite]
    length: float  # in pixels


def _get_aspect_ratio(sprite: Sprite) -> float:
    return float(min(sprite.color.shape[:2]) / sprite.length)


def scatter_parts(rng: np.random.Generator, compositor: Compositor, designs: Sequence[Design], count: int) -> None:
    """Drops up to `count` parts at random, some of them in clumps or in parallel rows."""
    side = len(compositor.labels)
    max_overlap = rng.choice([0.0, 0.04, 0.2, 0.45], p=[0.2, 0.3, 0.3, 0.2])
    clump_probability, parallel_probability = rng.choice([0, 0.4, 0.8]), rng.choice([0.2, 0.2, 0.9])
    center, degrees = rng.uniform(0.2, 0.8, 2) * side, rng.uniform(0, 360)
    for _ in range(count):
        poses, length = designs[int(rng.integers(len(designs)))]
        sprite = poses[int(rng.integers(len(poses)))]
        for _attempt in range(_ATTEMPTS):
            if rng.random() > clump_probability:
                margin = min(length * 0.3, side * 0.45)
                center, degrees = rng.uniform(margin, side - margin, 2), rng.uniform(0, 360)
            elif rng.random() < parallel_probability:
                across = np.array([-np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
                spacing = length * _get_aspect_ratio(sprite) * rng.uniform(0.7, 1.3) + rng.exponential(2)
                center = center + across * spacing + rng.normal(0, 1.5, 2)
                degrees += rng.normal(0, rng.choice([1, 8])) + rng.choice([0, 180])
            else:
                center, degrees = center + rng.normal(0, 0.4 * length, 2), rng.uniform(0, 360)
            center, y_scale, mirrored = center.clip(0, side), rng.uniform(0.85, 1.15), rng.random() < 0.5
            if compositor.place_sprite(
                sprite, tuple(center), length, degrees, mirrored=mirrored, y_scale=y_scale, max_overlap=max_overlap
            ):
                break


def pack_parts(rng: np.random.Generator, compositor: Compositor, design: Design, count: int) -> None:
    """Grows one layer of up to `count` copies, each laid against those before it."""
    side, max_overlap = len(compositor.labels), rng.choice([0.03, 0.06, 0.15])
    seed_point, compactness = rng.uniform(0.3, 0.7, 2) * side, rng.choice([1, 6, 20])
    filled = np.zeros(compositor.labels.shape, np.uint8)
    compositor.place_sprite(design.poses[0], tuple(seed_point), design.length, rng.uniform(0, 360))
    for _ in range(count):
        sprite = design.poses[int(rng.integers(len(design.poses)))]
        half_width = design.length * _get_aspect_ratio(sprite) * rng.uniform(0.38, 0.52)
        np.equal(compositor.labels, 0, out=filled.view(bool))
        distances = cv2.distanceTransform(filled, cv2.DIST_L2, 3)
        rows, columns = np.nonzero(np.abs(distances[1:-1, 1:-1] - half_width) < 0.7)
        if not len(rows):
            return
        for _attempt in range(_ATTEMPTS):
            choices = rng.integers(len(rows), size=compactness)
            nearest = choices[np.hypot(columns[choices] - seed_point[0], rows[choices] - seed_point[1]).argmin()]
            x, y = columns[nearest] + 1, rows[nearest] + 1
            normal = np.arctan2(distances[y + 1, x] - distances[y - 1, x], distances[y, x + 1] - distances[y, x - 1])
            degrees = np.degrees(normal) + rng.choice([90, 270]) + rng.normal(0, 12)
            if compositor.place_sprite(sprite, (x, y), design.length, degrees, max_overlap=max_overlap):
                break


def place_close_up(rng: np.random.Generator, compositor: Compositor, sprite: Sprite) -> None:
    """One part fills much of the image. A slim one may reach far out of it, as leads do in a tight close-up."""
    side = len(compositor.labels)
    max_length = 1.05 * side * max(0.6 / _get_aspect_ratio(sprite), 1) ** 0.6
    center, length = rng.normal(side / 2, 0.08 * side, 2), rng.uniform(0.35 * side, max_length)
    compositor.place_sprite(sprite, tuple(center), length, rng.uniform(0, 360), y_scale=rng.uniform(0.8, 1.3))


def place_taped_row(rng: np.random.Generator, compositor: Compositor, design: Design, tape: Sprite) -> None:
    """Axial components side by side, as they come off a reel, with their ends under two strips that are no parts."""
    count, pitch = rng.integers(3, 14), design.length * rng.uniform(0.08, 0.17)
    degrees, center = rng.uniform(0, 360), rng.uniform(0.3, 0.7, 2) * len(compositor.labels)
    along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    step = (along[::-1] * [-1, 1] + along * rng.normal(0, 0.3)) * pitch
    for index in np.arange(count) - (count - 1) / 2:
        compositor.place_sprite(
            design.poses[0], tuple(center + index * step), design.length, degrees + rng.normal(0, 0.7)
        )
    step_x, step_y = step.tolist()
    step_length, step_angle = np.hypot(step_x, step_y), np.arctan2(step_y, step_x)
    tape_length, tape_degrees = count * step_length, np.degrees(step_angle)
    y_scale = 0.11 * design.length / (tape_length * _get_aspect_ratio(tape))
    for end in (-0.47, 0.47):
        tape_center = tuple(center + along * end * design.length)
        compositor.place_sprite(tape, tape_center, tape_length, tape_degrees, y_scale=y_scale, is_part=False)
