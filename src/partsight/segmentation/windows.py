"""Chooses the windows of an image that a fine pass needs, so that it skips the bare surface between them."""

from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np

from partsight.results import Box

type Window = tuple[int, int, int, int]
"""Left, top, right and bottom, in the network's input."""

TILE_PX = 32
_MARGIN_PX = 28
_WINDOW_COST_TILES = 6  # the fixed time of one run of the network
_MAX_COST_FRACTION = 0.6


def select_windows(boxes: Sequence[Box], scale_factor: float, height: int, width: int) -> list[Window] | None:
    """Returns disjoint windows of whole tiles around `boxes`, or None if they would save little.

    `boxes` are in image pixels, and `height` and `width` are of the network's input.
    """
    corners = np.reshape(boxes, (-1, 2, 2)).cumsum(axis=1) / scale_factor + [[-_MARGIN_PX], [_MARGIN_PX + TILE_PX - 1]]
    rectangles = (corners // TILE_PX).clip(0).astype(int).reshape(-1, 4).tolist()
    tiles, count = np.zeros((-(-height // TILE_PX), -(-width // TILE_PX)), np.uint8), -1
    while count != len(rectangles):  # until no two bounding boxes meet
        count = len(rectangles)
        for left, top, right, bottom in rectangles:
            tiles[top:bottom, left:right] = 1
        statistics: np.ndarray = cv2.connectedComponentsWithStats(tiles, connectivity=4)[2][1:]
        rectangles = statistics[:, :4].reshape(-1, 2, 2).cumsum(axis=1).reshape(-1, 4).tolist()
    cost = sum((right - left) * (bottom - top) + _WINDOW_COST_TILES for left, top, right, bottom in rectangles)
    if cost > _MAX_COST_FRACTION * tiles.size:
        return None
    return [(x0 * TILE_PX, y0 * TILE_PX, x1 * TILE_PX, y1 * TILE_PX) for x0, y0, x1, y1 in rectangles]


def clear_truncated_regions(mask: np.ndarray, window: Window, height: int, width: int) -> None:
    """Erases the foreground of a window's `mask` that may go on beyond it, in an input of `height` and `width`."""
    left, top, right, bottom = window
    is_inner = left > 0, top > 0, right < width, bottom < height
    edges = list(compress((np.s_[:, :1], np.s_[:1, :], np.s_[:, -1:], np.s_[-1:, :]), is_inner))
    if any(mask[edge].any() for edge in edges):
        labels = np.asarray(cv2.connectedComponents(mask)[1], np.int32)
        is_truncated = np.zeros(labels.max() + 1, bool)
        is_truncated[np.concatenate([labels[edge] for edge in edges], axis=None)] = True
        mask[is_truncated.take(labels)] = 0
