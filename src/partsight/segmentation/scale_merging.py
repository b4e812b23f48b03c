"""Merges the results of inference passes at different scales: each region goes to the pass that explains it best."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, compute_box_intersection
from partsight.segmentation.config import SegmentationConfig
from partsight.segmentation.instances import Hypothesis, Instance, Residual, SegmentationResult

_RESOLUTION_PENALTY = 0.3  # of mask quality, for each halving of the length below `_RESOLVED_LENGTH_PX`
_RESOLVED_LENGTH_PX = 40
_UNCERTAIN_QUALITY = 0.5
_MIN_SEEN_FRACTION = 0.25
_MASK_MARGIN_PX = 2
_SHEET_AREA_FRACTION, _PLAIN_FRACTION, _PLAIN_LEVELS = 0.2, 0.6, 18
_CONTAINER_LENGTH_PX, _SMOOTH_FRACTION = 100, 0.68


def _sample_points(shape: Shape, count: int) -> np.ndarray:
    """About `count` points spread over the shape, as (N, 2) image coordinates."""
    indexes = np.flatnonzero(shape.mask > 0)
    rows, columns = np.divmod(indexes[:: len(indexes) // count + 1], shape.mask.shape[1])
    return (np.column_stack([columns, rows]) + 0.5) * shape.scale_factor + shape.origin


def _contains_points(shape: Shape, points: np.ndarray) -> np.ndarray:
    columns, rows = np.floor((points - shape.origin) / shape.scale_factor).astype(int).T
    height, width = shape.mask.shape
    in_window = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return in_window & (shape.mask[rows * in_window, columns * in_window] > 0)


def _do_overlap(fine: Shape, coarse: Shape) -> bool:
    """Whether most of either shape lies on the other."""
    for outer, inner in ((coarse, fine), (fine, coarse)):
        points = _sample_points(inner, 24)
        if 2 * np.count_nonzero(_contains_points(outer, points)) >= len(points):
            return True
    return False


def _compute_score(instance: Instance) -> float:
    """The mask quality, which the network overstates for a part of few pixels."""
    length_px = instance.shape.length / instance.shape.scale_factor
    return instance.mask_quality - _RESOLUTION_PENALTY * max(math.log2(_RESOLVED_LENGTH_PX / length_px), 0)


def _sample_pixels(pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
    columns, rows = points.astype(int).clip(0, np.subtract(pixels.shape[1::-1], 1)).T
    return np.asarray(pixels[rows, columns].astype(int))


def _sample_uncovered_points(shape: Shape, parts: Sequence[Shape]) -> np.ndarray:
    """Points of `shape` outside the boxes of `parts`; at least one."""
    points = _sample_points(shape, 200)
    corners = np.reshape([part.box for part in parts], (-1, 1, 2, 2)).cumsum(axis=2)
    is_covered = ((points > corners[:, :, 0]) & (points < corners[:, :, 1])).all(axis=2).any(axis=0)
    return points if is_covered.all() else points[~is_covered]


def _is_container(image: ImagePyramid, instance: Instance, parts: Sequence[Shape]) -> bool:
    """At a coarse scale, the sheet or tray under `parts` can look like one part. It is smooth between them."""
    shape = instance.shape
    is_large = shape.box[2] * shape.box[3] > _SHEET_AREA_FRACTION * image.width * image.height
    if not parts or not (is_large or instance.mask_quality < _UNCERTAIN_QUALITY):
        return False
    scale = shape.length / _CONTAINER_LENGTH_PX
    gradients = cv2.morphologyEx(image.resample_image(scale), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    sampled = _sample_pixels(gradients, _sample_uncovered_points(shape, parts) / scale)
    return bool((sampled.max(axis=1) < _PLAIN_LEVELS).mean() > _SMOOTH_FRACTION)


def _is_gap(image: ImagePyramid, shape: Shape, parts: Sequence[Shape]) -> bool:
    """The surface between `parts`, or beside others, can look like a plain part too. Its color continues outside."""
    pixels, reduction = image.select_level(shape.scale_factor)
    inner_colors = _sample_pixels(pixels, _sample_uncovered_points(shape, parts) / reduction)
    median_color = np.median(inner_colors, axis=0)

    def compute_plain_fraction(colors: np.ndarray) -> float:
        return float((np.abs(colors - median_color).max(axis=1) < _PLAIN_LEVELS).mean())

    if compute_plain_fraction(inner_colors) < _PLAIN_FRACTION:
        return False
    radii = (shape.contour[:, 0] + 0.5) * shape.scale_factor + shape.origin - shape.center
    outer_points = shape.center + radii * (1 + 3 * shape.scale_factor / np.hypot(*radii.T).clip(1))[:, None]
    return compute_plain_fraction(_sample_pixels(pixels, outer_points / reduction)) > (0.2 if parts else 0.5)


def _matches_residual(shape: Shape, other_pass: SegmentationResult) -> bool:
    """Whether `other_pass` saw foreground in its box, and no instance. Beside instances, residuals are fragments."""
    boxes = [one.box for one in other_pass.residuals if not one.cut_off]
    if compute_box_intersection([shape.box], boxes).sum() <= _MIN_SEEN_FRACTION * shape.area:
        return False
    return not compute_box_intersection([shape.box], [one.shape.box for one in other_pass.instances]).any()


def _merge_coarse_pass(
    image: ImagePyramid, fine: SegmentationResult, coarse: SegmentationResult, config: SegmentationConfig
) -> SegmentationResult:
    centers = np.reshape([instance.shape.center for instance in fine.instances], (-1, 2))
    kept, hypotheses = dict.fromkeys(fine.instances), list(fine.hypotheses)
    for instance in coarse.instances:
        shape = instance.shape
        low, high = np.reshape(shape.box, (2, 2)).cumsum(axis=0)
        inner = [fine.instances[index] for index in np.flatnonzero(((centers >= low) & (centers <= high)).all(axis=1))]
        if inner and shape.length < config.min_length_px * coarse.scale_factor:
            continue
        competitors = tuple(other for other in inner if _do_overlap(other.shape, shape))
        # Masks of a coarse pass are wider, which is no sign that the fine pass missed something.
        fine_area = max(sum(other.shape.area for other in competitors), 0.6 * shape.area)
        fine_score = sum(_compute_score(other) * other.shape.area for other in competitors) / fine_area
        is_seen_twice = len(competitors) == 1 or (not competitors and _matches_residual(shape, fine))
        is_worse = _compute_score(instance) + config.merge_bonus < max(fine_score, 0 if is_seen_twice else 0.4)
        parts = [one.shape for one in competitors if 5 * one.shape.area < shape.area]
        if is_worse or _is_container(image, instance, parts):
            hypotheses += [Hypothesis(competitors, (instance,))] if competitors else []
        elif not _is_gap(image, shape, parts):
            instance.is_cluster = len(competitors) > 1 or any(other.is_cluster for other in competitors)
            hypotheses += [Hypothesis((instance,), competitors)] if competitors else []
            kept[instance] = None
            for other in competitors:
                kept.pop(other, None)
    return SegmentationResult(list(kept), fine.scale_factor, fine.residuals + coarse.residuals, hypotheses)


def _drop_explained_residuals(residuals: list[Residual], instances: list[Instance]) -> list[Residual]:
    """Drops those that overlap instances of other passes, which explain them."""
    if not residuals or not instances:
        return residuals
    # The mask of a coarse pass is a few of its pixels wider than the part.
    margins = np.array([one.scale_factor for one in residuals])[:, None, None] * [[-_MASK_MARGIN_PX], [_MASK_MARGIN_PX]]
    corners, boxes = (
        np.reshape(some, (-1, 2, 2)).cumsum(axis=1)
        for some in ([one.shape.box for one in instances], [one.box for one in residuals])
    )
    widened = corners + margins[:, None]
    sides = widened[:, :, 1].clip(max=boxes[:, None, 1]) - widened[:, :, 0].clip(min=boxes[:, None, 0])
    intersections = sides.clip(0).prod(axis=2)
    scales = np.array([instance.shape.scale_factor for instance in instances])
    covered = (intersections * np.not_equal.outer([one.scale_factor for one in residuals], scales)).sum(axis=1)
    return [one for one, area in zip(residuals, covered.tolist(), strict=True) if area < 0.4 * one.area]


def merge_scale_results(
    image: ImagePyramid, passes: Sequence[SegmentationResult], config: SegmentationConfig
) -> SegmentationResult:
    """Returns the best instances of `passes`, and the readings that lost as hypotheses."""
    merged, *coarser_passes = sorted(passes, key=lambda result: result.scale_factor)
    for coarse in coarser_passes:
        merged = _merge_coarse_pass(image, merged, coarse, config)
    residuals = _drop_explained_residuals(merged.residuals, merged.instances) if coarser_passes else merged.residuals
    return SegmentationResult(merged.instances, merged.scale_factor, residuals, merged.hypotheses)
