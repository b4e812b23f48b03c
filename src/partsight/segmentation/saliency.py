"""Cheap checks, without a network, for foreground that it has missed: tiny spots, and large plain regions."""

from collections.abc import Sequence

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_intersection, measure_mask
from partsight.results import Box
from partsight.segmentation.instances import Instance

_MIN_CONTRAST, _MIN_CONTRAST_TO_TEXTURE = 16, 9
_MAX_UNIFORM_CONTRAST = 7
_SURROUND_PX, _MARGIN_PX = 15, 8
_MIN_SPOT_PX, _MAX_SPOT_PX, _MIN_SPOT_FILL = 7, 40, 0.15
_EDGE_LEVELS, _MIN_REGION_CONTRAST = 30, 45
_MIN_REGION_AREA_PX, _MIN_REGION_FILL = 60, 0.45
_INNER_SIDE_PX = 128
_KERNEL = np.ones((3, 3), np.uint8)


def _compute_contrast(pixels: np.ndarray, center_px: int) -> np.ndarray:
    """The absolute difference between the mean of each `center_px` square and that of its surroundings."""
    return cv2.absdiff(cv2.blur(pixels, (center_px,) * 2), cv2.blur(pixels, (_SURROUND_PX,) * 2))


def find_nonuniform_regions(image: ImagePyramid, scale_factor: float) -> list[Box]:
    """Returns the boxes of all that differs even faintly from its surroundings, in any color channel."""
    contrast = _compute_contrast(image.resample_image(scale_factor), 3)
    mask = cv2.bitwise_not(cv2.inRange(contrast, (0,) * 3, (_MAX_UNIFORM_CONTRAST,) * 3))
    contours, _ = cv2.findContours(cv2.dilate(mask, np.ones((9, 9))), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = map(cv2.boundingRect, contours)
    return [(x * scale_factor, y * scale_factor, w * scale_factor, h * scale_factor) for x, y, w, h in boxes]


def find_salient_spots(image: ImagePyramid, scale_factor: float, explained_boxes: Sequence[Box]) -> list[Box]:
    """Returns the boxes of spots of high contrast, and of clusters of them, away from `explained_boxes`."""
    gray = cv2.cvtColor(image.resample_image(scale_factor), cv2.COLOR_RGB2GRAY)
    contrast = _compute_contrast(gray, 2)
    texture = float(np.median(contrast[::8, ::8]))
    _, spots = cv2.threshold(contrast, max(_MIN_CONTRAST, _MIN_CONTRAST_TO_TEXTURE * texture), 255, cv2.THRESH_BINARY)
    for box in explained_boxes:
        x, y, width, height = (round(value / scale_factor) for value in box)
        cv2.rectangle(spots, (x - _MARGIN_PX, y - _MARGIN_PX, width + 2 * _MARGIN_PX, height + 2 * _MARGIN_PX), 0, -1)
    if image.plane:
        image.plane.clear_excluded_regions(spots, scale_factor, 0)
    contours, _ = cv2.findContours(cv2.dilate(spots, np.ones((5, 5))), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = []
    for x, y, width, height in map(cv2.boundingRect, contours):
        is_interior = min(x, y, gray.shape[1] - x - width, len(gray) - y - height) > 0
        # Packed spots run together, but unlike the outline of a sheet they fill their box.
        is_cluster = (max if is_interior else min)(width, height) > _MAX_SPOT_PX and (
            cv2.countNonZero(spots[y : y + height, x : x + width]) > _MIN_SPOT_FILL * width * height
        )
        if is_cluster or (is_interior and _MIN_SPOT_PX <= max(width, height) <= _MAX_SPOT_PX):
            boxes.append((x * scale_factor, y * scale_factor, width * scale_factor, height * scale_factor))
    return boxes


def count_inner_spots(image: ImagePyramid, box: Box) -> int:
    """Counts the separate dark spots in `box`, or the bright ones if they are more."""
    gray = cv2.cvtColor(cv2.resize(image.crop_box(box, _INNER_SIDE_PX), (_INNER_SIDE_PX,) * 2), cv2.COLOR_RGB2GRAY)
    contrast = cv2.subtract(cv2.blur(gray, (3, 3)), cv2.blur(gray, (_SURROUND_PX,) * 2), dtype=cv2.CV_16S)
    masks = ((sign * contrast > _MIN_CONTRAST / 2).view(np.uint8) for sign in (-1, 1))
    return max(int((cv2.connectedComponentsWithStats(mask)[2][1:, 4] > _MIN_SPOT_PX).sum()) for mask in masks)


def find_plain_regions(image: ImagePyramid, scale_factor: float, explained: Sequence[Instance]) -> list[Instance]:
    """Returns compact regions that an edge encloses, unlike the background in color, and clear of `explained`.

    The network can take a large face without texture for a surface.
    """
    pixels = image.resample_image(scale_factor)
    is_smooth = cv2.inRange(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _KERNEL), (0,) * 3, (_EDGE_LEVELS,) * 3)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_smooth, connectivity=4)
    left, top, width, height, area = statistics.T
    is_interior = (left > 0) & (top > 0) & (left + width < labels.shape[1]) & (top + height < len(labels))
    is_candidate = is_interior & (area > np.maximum(_MIN_REGION_AREA_PX, _MIN_REGION_FILL * width * height))
    candidates, accepted = np.flatnonzero(is_candidate[1:]) + 1, np.zeros(labels.shape, np.uint8)
    boxes, explained_boxes = (
        statistics[candidates, :4] * scale_factor,
        np.reshape([one.shape.box for one in explained], (-1, 4)),
    )
    smaller_areas = np.minimum.outer(boxes[:, 2:].prod(axis=1), explained_boxes[:, 2:].prod(axis=1))
    is_explained = (compute_box_intersection(boxes, explained_boxes) > 0.3 * smaller_areas).any(axis=1)
    for label in candidates[~is_explained]:
        mask = cv2.dilate(cv2.compare(labels, np.full(1, label, float), cv2.CMP_EQ), _KERNEL)
        surroundings = pixels[cv2.dilate(mask, _KERNEL, iterations=4) > cv2.dilate(mask, _KERNEL, iterations=2)]
        differences = np.abs(surroundings - np.array(cv2.mean(pixels, mask)[:3])).max(axis=1)
        is_distinct = len(differences) and np.quantile(differences, 0.25) > _MIN_REGION_CONTRAST
        # A hole or a shadow is dark and gray, and the reflection of a lamp is white.
        is_colored = np.ptp(cv2.mean(pixels, mask)[:3]) > _MIN_REGION_CONTRAST
        if is_distinct and is_colored:
            accepted[mask > 0] = 255
    if image.plane:
        image.plane.clear_excluded_regions(accepted, scale_factor, 0)
    region_count, labels = cv2.connectedComponents(accepted)  # the faces of one solid adjoin
    masks = (cv2.compare(labels, np.full(1, label, float), cv2.CMP_EQ) for label in range(1, region_count))
    return [Instance(measure_mask(mask, scale_factor=scale_factor), mask_quality=0.5) for mask in masks]
