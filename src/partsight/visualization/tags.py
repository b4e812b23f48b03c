"""The number tags of an overlay: their shape, and positions at which they hide neither parts nor each other."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import ImageDraw

from partsight.visualization.style import BACKGROUND_COLOR, Color, select_font

_TAG_OCCLUSION_COST = 8  # of a pixel of another tag, relative to a pixel of a part
_AXIS_OFFSETS = np.array([0, -0.4, 0.4, -0.8, 0.8, -1.2, 1.2])  # in standard deviations of the outline


def measure_tag(text: str, font_size: int) -> tuple[float, float]:
    """Returns half of the tag's width and height, in pixels."""
    return max(select_font(text, font_size).getlength(text) / 2 + font_size * 0.2, font_size * 0.58), font_size * 0.58


def draw_tag(draw: ImageDraw.ImageDraw, center: Sequence[float], text: str, color: Color, font_size: int) -> None:
    (x, y), (half_width, half_height) = center, measure_tag(text, font_size)
    box = (x - half_width, y - half_height, x + half_width, y + half_height)
    draw.rounded_rectangle(box, half_height * 0.7, color, BACKGROUND_COLOR)
    draw.text((x, y), text, BACKGROUND_COLOR, select_font(text, font_size), "mm")


def _list_adjacent_positions(outline: np.ndarray, distance: float) -> np.ndarray:
    offsets = outline - outline.mean(axis=0)
    positions = outline + offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1) * distance
    return positions[np.argsort(positions[:, 1])][:: len(positions) // 24 + 1]  # ties go to the topmost


def _list_axial_positions(outline: np.ndarray, center: np.ndarray) -> np.ndarray:
    _, singular_values, axes = np.linalg.svd(outline - center, full_matrices=False)
    return center + np.outer(_AXIS_OFFSETS, axes[0] * singular_values[0] / len(outline) ** 0.5)


def choose_tag_positions(
    outlines: Sequence[np.ndarray],
    centers: Sequence[np.ndarray],
    texts: Sequence[str],
    image_size: tuple[int, int],
    font_size: int,
    *,
    on_parts: bool,
) -> list[tuple[float, float]]:
    """Returns the center of each tag: beside its part, or with `on_parts` on the part's major axis."""
    occupancy = np.zeros(image_size[::-1], np.uint8)
    for outline in () if on_parts else outlines:
        cv2.fillPoly(occupancy, [outline.astype(np.int32)], 1)
    positions = []
    for outline, center, text in zip(outlines, centers, texts, strict=True):
        half_width, half_height = half_size = np.ceil(measure_tag(text, font_size)).astype(int) + 1
        candidates = (
            _list_axial_positions(outline, center) if on_parts else _list_adjacent_positions(outline, half_height)
        )
        candidates = candidates.clip(half_size, image_size - half_size)
        windows = [
            np.s_[y - half_height : y + half_height, x - half_width : x + half_width] for x, y in candidates.astype(int)
        ]
        best_index = int(np.argmin([occupancy[window].sum() for window in windows]))
        occupancy[windows[best_index]] = _TAG_OCCLUSION_COST
        positions.append(tuple(candidates[best_index]))
    return positions
