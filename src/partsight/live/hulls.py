"""Convex polygons with a fixed number of vertices, which stand for parts when they are matched across frames."""

import cv2
import numpy as np

from partsight.geometry.shape import compute_box_iou
from partsight.results import Part

VERTEX_COUNT = 12
MIN_OVERLAP = 0.12
_BOX_IOU_WEIGHT = 0.35  # boxes still overlap where a small shift separates two thin hulls
_CUT_OFF_WEIGHT = 0.6


def compute_hull(part: Part) -> np.ndarray:
    """Return (VERTEX_COUNT, 2) extreme points of the outline, in directions that start at the major axis."""
    angles = np.radians(part.angle + np.arange(VERTEX_COUNT) * 360 / VERTEX_COUNT)
    outline = np.array(part.outline, float)
    return outline[(outline @ [np.cos(angles), np.sin(angles)]).argmax(axis=0)]


def stack_hulls(hulls: list[np.ndarray]) -> np.ndarray:
    return np.reshape(hulls, (-1, VERTEX_COUNT, 2))


def compute_boxes(hulls: np.ndarray) -> np.ndarray:
    """Return the (N, 4) x, y, width and height of (N, VERTEX_COUNT, 2) `hulls`."""
    return np.hstack([hulls.min(axis=1), np.ptp(hulls, axis=1)])


def compute_hull_overlap(first: np.ndarray, second: np.ndarray, *, is_cut_off: bool = False) -> float:
    """Return the IoU of two hulls or, if one `is_cut_off`, a weighted fraction of the smaller one."""
    polygons = [cv2.convexHull(hull.astype(np.float32)) for hull in (first, second)]
    areas = [cv2.contourArea(polygon) for polygon in polygons]
    if not min(areas):
        return 0
    intersection = min(max(cv2.intersectConvexConvex(polygons[0], polygons[1])[0], 0), *areas)
    iou = intersection / (sum(areas) - intersection)
    return max(iou, is_cut_off * _CUT_OFF_WEIGHT * intersection / min(areas))


def compute_overlaps(first: np.ndarray, second: np.ndarray, is_cut_off: np.ndarray) -> np.ndarray:
    """Return the (N, M) overlap of two stacks of hulls. `is_cut_off` is (N, M): whether either of a pair is."""
    overlaps = _BOX_IOU_WEIGHT * compute_box_iou(compute_boxes(first).tolist(), compute_boxes(second).tolist())
    for row, column in np.argwhere(overlaps).tolist():
        overlap = compute_hull_overlap(first[row], second[column], is_cut_off=is_cut_off[row, column])
        overlaps[row, column] = max(overlaps[row, column], overlap)
    return overlaps
