"""Uses an image's many copies of one design as examples, to segment again the regions where they lie in a tangle.

This splits merged parts, joins fragments and recovers missed parts. An image of many designs is left as it is.
"""

import math
from dataclasses import dataclass, replace
from itertools import compress

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, compute_box_iou, measure_mask
from partsight.segmentation.foreground import ForegroundMap
from partsight.segmentation.instances import Instance, SegmentationResult, is_cut_off
from partsight.segmentation.packing import select_cover
from partsight.segmentation.templates import Template

_SHAPE_TOLERANCES = np.array([0.09, 0.16, 0.16])  # of the logs of both sigmas and the area
_MAX_DESIGN_COUNT, _MAX_SEED_COUNT = 3, 100
_TOUCHING_WEIGHT = 0.05  # fragments and merged pairs are frequent too, but seldom lie alone
_MIN_TEMPLATE_LENGTH_PX = 17
_MIN_REPEAT_IOU = 0.75
_TOUCHING_DISTANCE_PX = 2  # between the cores of two templates
_MISFIT_OCCLUSION = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class CopyConfig:
    min_copy_count: int = 12
    min_isolated_count: int = 3
    """The copies that the most frequent design needs, and the isolated ones that each further design needs."""
    min_design_fraction: float = 0.7
    """Of the confident instances that must be copies of some design."""
    min_copy_quality: float = 0.5
    min_stray_quality: float = 0.68
    """The mask qualities from which a copy, and another instance, are trusted."""
    max_ring_foreground: float = 0.12
    """An instance with more unexplained foreground around it may be a fragment."""
    template_area_px: float = 150
    core_fraction: float = 0.68
    """Of a template's area that is fitted to the foreground; the network's masks are wider than the parts."""
    min_score: float = 0.34
    min_coverage: float = 0.55
    """See `Placements.scores` and `select_cover`."""
    min_pattern_score: float = 0.2
    """The same as `min_score`, in brightness alone."""
    clear_score: float = 0.42
    max_shared_fraction: float = 0.6
    """A template that others cover more is a misfit: the cores of two slim ones can lie side by side on one part."""
    max_misfit_fraction: float = 0.11
    """Parts lie in a heap if more of them fit no template, or none with `clear_score`."""
    max_layer_occlusion: float = 0.098
    """They also do if the network finds a tenth of them more occluded than this. The two signs add in quadrature."""


def _find_designs(instances: list[Instance], is_isolated: np.ndarray, config: CopyConfig) -> list[np.ndarray]:
    """Returns the indexes of each frequent design's copies, with the most typical of the isolated ones first."""
    remaining = np.flatnonzero([one.mask_quality >= config.min_copy_quality and not one.cut_off for one in instances])
    sizes = np.log([(*one.shape.sigmas, one.shape.area) for one in instances]) / _SHAPE_TOLERANCES
    weights, designs = np.where(is_isolated, 1, _TOUCHING_WEIGHT), list[np.ndarray]()
    max_remaining_weight = (1 - config.min_design_fraction) * weights[remaining].sum()
    while len(remaining) and len(designs) < _MAX_DESIGN_COUNT:
        seeds = remaining[:: math.ceil(len(remaining) / _MAX_SEED_COUNT)]
        is_near = np.all([np.abs(column[seeds, None] - column[remaining]) < 1 for column in sizes.T], axis=0)
        center = np.median(sizes[remaining[is_near[(is_near @ weights[remaining]).argmax()]]], axis=0)
        errors = np.abs(sizes[remaining] - center).max(axis=1)
        members = remaining[errors < 1]
        if is_isolated[members].sum() < config.min_isolated_count if designs else len(members) < config.min_copy_count:
            break
        designs.append(members[np.argsort(errors[errors < 1] - is_isolated[members])])
        remaining = remaining[errors >= 1]
    return designs if weights[remaining].sum() <= max_remaining_weight else []


def _fit_templates(
    foreground: ForegroundMap, designs: list[dict[int, np.ndarray]], free: np.ndarray, config: CopyConfig
) -> dict[Instance, np.ndarray]:
    """Covers the map `free` with copies, and sets it to 0 under them. Returns each copy with its flat indexes.

    Each of `designs` is the `centers` argument of `Template.from_exemplars`.
    """
    features, width, scale = foreground.compute_features(), free.shape[1], foreground.scale_factor
    candidates, masks = list[tuple[Template, int, int, float]](), list[np.ndarray]()
    for centers in designs:
        template = Template.from_exemplars(features, foreground.labels, centers)
        offsets, side = template.get_offsets(width, config.core_fraction), 2 * (template.radius // 2) + 1
        region = foreground.nearby & (cv2.blur(free, (side, side)) > 0.3 * min(offsets.shape[1] / side**2, 1))
        found = template.find_placements(features, region, config.min_score)
        pixels = found.positions[:, None] + offsets[found.rotations]
        is_useful = free.take(pixels).mean(axis=1) > config.min_coverage
        masks += list(pixels[is_useful])
        candidates += [(template, *row) for row in compress(zip(*found, strict=True), is_useful)]
    scores, fitted = np.array([candidate[-1] for candidate in candidates]), {}
    for index in select_cover(masks, scores, free.ravel(), config.min_coverage):
        template, position, rotation, score = candidates[index]
        # A flat patch of the parts' color covers as well as a part does.
        if template.compute_last_score(features, position, rotation) < config.min_pattern_score:
            continue
        corner = foreground.origin + (np.array(divmod(position, width)[::-1]) - template.radius) * scale
        mask = cv2.compare(cv2.resize(template.masks[rotation], None, fx=2, fy=2), np.full(1, 0.45), cv2.CMP_GT)
        fitted[Instance(measure_mask(mask, tuple(corner.tolist()), scale / 2), min(float(score), 1))] = masks[index]
        free.ravel()[masks[index]] = 0
    return fitted


def _link_neighbors(fitted: dict[Instance, np.ndarray], originals: list[Instance | None], labels: np.ndarray) -> None:
    """Records what each of `fitted` touches. `originals` has the instance of each label, or None if it was dropped."""
    owners, labels = [None, *originals, *fitted], labels.copy()
    for label, pixels in enumerate(fitted.values(), len(originals) + 1):
        labels.ravel()[pixels] = label
    shifts = _TOUCHING_DISTANCE_PX * np.array([[-1], [1], [-labels.shape[1]], [labels.shape[1]]])
    for instance, pixels in fitted.items():
        for label in set(labels.take(pixels + shifts).ravel().tolist()):
            if (other := owners[label]) and other not in (instance, *instance.touching_instances):
                instance.touching_instances.append(other)
                other.touching_instances.append(instance)


def _compute_shared_fractions(shapes: list[Shape]) -> list[float]:
    """Returns the fraction of each of `shapes`, whose masks lie on one grid, that another of them covers too."""
    if not shapes:
        return []
    origins = np.array([shape.origin for shape in shapes])
    corners = np.rint((origins - origins.min(axis=0)) / shapes[0].scale_factor).astype(int)
    ends = corners + [shape.mask.shape[::-1] for shape in shapes]
    counts = np.zeros(ends.max(axis=0)[::-1], np.uint8)
    windows = [counts[top:bottom, left:right] for left, top, right, bottom in np.hstack([corners, ends]).tolist()]
    for shape, window in zip(shapes, windows, strict=True):
        window += shape.mask > 0
    return [float((window[shape.mask > 0] > 1).mean()) for shape, window in zip(shapes, windows, strict=True)]


def _assess_layer(
    originals: list[Instance], instances: list[Instance], misfit_count: float, config: CopyConfig
) -> None:
    """The network takes dense packing for slight occlusion. Where the copies explain a single layer, it is none."""
    high_occlusion = np.quantile([one.occlusion_fraction for one in originals], 0.9)
    misfit_fraction = misfit_count / len(instances)
    if math.hypot(misfit_fraction / config.max_misfit_fraction, high_occlusion / config.max_layer_occlusion) > 1:
        min(instances, key=lambda one: one.mask_quality).occlusion_fraction = _MISFIT_OCCLUSION
    else:
        for instance in instances:
            instance.is_copy = True
            instance.occlusion_fraction *= instance.occlusion_fraction > config.max_layer_occlusion


def fit_copies(image: ImagePyramid, segmentation: SegmentationResult, config: CopyConfig) -> SegmentationResult:
    """Returns `segmentation` with its doubtful instances replaced by copies of its frequent designs, if it has any."""
    instances, count = segmentation.instances, len(segmentation.instances)
    is_touching = np.array([one.touching for one in instances], bool)
    if count < config.min_copy_count or not is_touching.any():
        return segmentation
    # A first choice gives the colors, by which fragments are then told from whole parts.
    if not (designs := _find_designs(instances, ~is_touching, replace(config, min_design_fraction=0.4))):
        return segmentation
    shapes = [one.shape for one in instances]
    typical, max_length = shapes[designs[0][0]], max(shapes[design[0]].length for design in designs)
    scale = min(math.sqrt(typical.area / config.template_area_px), typical.length / _MIN_TEMPLATE_LENGTH_PX)
    foreground = ForegroundMap(image, shapes, np.concatenate(designs), scale, math.ceil(2 * max_length / scale))
    probabilities, labels = foreground.probabilities, foreground.labels
    is_whole = foreground.compute_means(probabilities, foreground.find_rings(2)) < config.max_ring_foreground
    designs = _find_designs(instances, ~is_touching & is_whole, config)
    if not (designs := [design for design in designs if shapes[design[0]].length <= 1.2 * max_length]):
        return segmentation

    qualities, areas, lengths, cut_off = np.transpose(
        [(one.mask_quality, one.shape.area, one.shape.length, one.cut_off) for one in instances]
    )
    relative_areas = areas / min(areas[design[0]] for design in designs)
    is_gap = foreground.compute_means(probabilities, labels) < 0.4
    is_clear = (qualities >= config.min_stray_quality) & ~is_gap
    is_poor = ~np.isin(np.arange(count), np.concatenate(designs)) & (~is_clear | (relative_areas < 0.85))
    is_doubtful = np.where(is_touching | ~is_whole, is_poor | is_gap, is_poor & (relative_areas > 1.4))
    is_doubtful &= (cut_off == 0) & (lengths < 5 * max_length)

    free = np.where(np.append(True, is_doubtful)[labels], probabilities, np.float32(0))
    centers = [{index + 1: foreground.to_map(shapes[index].center) for index in one.tolist()} for one in designs]
    fitted = _fit_templates(foreground, centers, free, config)
    unexplained = foreground.compute_means(free, labels)
    is_unexplained = is_doubtful & (unexplained > 0.6) & (is_clear | (unexplained * relative_areas > 0.45))
    # A clear instance that one template merely repeats may be another part, so it keeps its own mask.
    ious = compute_box_iou([shape.box for shape in shapes], [one.shape.box for one in fitted])
    is_repeated = (ious > _MIN_REPEAT_IOU) & (is_doubtful & is_clear)[:, None]
    is_kept = ~is_doubtful | is_unexplained | is_repeated.any(axis=1)
    fitted = dict(compress(fitted.items(), ~is_repeated.any(axis=0)))

    _link_neighbors(fitted, [one if kept else None for one, kept in zip(instances, is_kept, strict=True)], labels)
    for instance in fitted:
        instance.cut_off = is_cut_off(instance.shape, (image.width, image.height))
    result = [*compress(instances, is_kept), *fitted]
    core_area = config.core_fraction * typical.area / scale**2
    free[np.append(False, is_kept & is_clear)[labels]] = 0
    missed_count = cv2.erode(free * (free > 0.4), np.ones((2, 2), np.uint8)).sum() / core_area
    shared_fractions = _compute_shared_fractions([one.shape for one in fitted])
    misfit_count = missed_count + sum(
        one.mask_quality < config.clear_score or fraction > config.max_shared_fraction
        for one, fraction in zip(fitted, shared_fractions, strict=True)
    )
    _assess_layer(instances, result, misfit_count, config)
    residuals = [one for one in segmentation.residuals if foreground.sum_box(free, one.box) > 0.7 * core_area]
    return replace(segmentation, instances=result, residuals=residuals, hypotheses=[])
