"""Searches an image for the scales at which its parts are about `target_length_px` long.

The search starts with the passes that the taught sizes suggest. Unless these confirm them, a coarse and a medium pass
follow. Each region that is too short or too long in every pass then requests another, as does foreground that forms
no instance.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from statistics import median

import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_iou
from partsight.results import Box
from partsight.segmentation.config import SegmentationConfig
from partsight.segmentation.copies import CopyConfig, fit_copies
from partsight.segmentation.instances import Instance, ScaleHints, SegmentationResult
from partsight.segmentation.network import SegmentationNetwork
from partsight.segmentation.plausibility import compute_objectness_margins, compute_typical_length, drop_intruders
from partsight.segmentation.saliency import find_nonuniform_regions, find_plain_regions, find_salient_spots
from partsight.segmentation.scale_merging import merge_scale_results
from partsight.segmentation.sheet_print import remove_sheet_print

_MIN_CROP_DIAGONAL = 2400  # gives a crop of 150 px to a part that spans a sixteenth of it
_MAX_LENGTH_RATIO = 7  # among the parts that one pass can serve
_MIN_SCALE_RATIO = 1.35  # between two passes
_MIN_DIAGONAL_PX = 70
_MAX_WINDOW_PX, _RESOLVED_PX = 300, 36
_MIN_RESIDUAL_LENGTH_FRACTION = 0.12  # of the typical instance; smaller residuals are specks
_MIN_REQUEST_WEIGHT, _CLEAR_QUALITY = 0.2, 0.8
_CONFIRMING_QUALITY, _CONFIRMING_OBJECTNESS = 0.4, 0.82
_MIN_VERIFIED_IOU = 0.4


def select_scales(lengths: Sequence[float] | np.ndarray) -> list[float]:
    """Returns the fewest scale factors that serve parts of these `lengths`, in the same unit."""
    config, scales, remaining = SegmentationConfig(), [], np.sort(lengths)
    while len(remaining):
        band, remaining = np.split(remaining, [remaining.searchsorted(remaining[0] * _MAX_LENGTH_RATIO, "right")])
        typical_length = math.exp(np.log(band).mean())
        scales.append(min(typical_length / config.target_length_px, band[0] / (0.75 * config.min_length_px)))
    return scales


def get_fixed_scale_diagonal(long_side_px: int) -> float:
    """Returns the image diagonal to decode for a segmenter that resizes its input to `long_side_px`."""
    return max(1.5 * long_side_px, _MIN_CROP_DIAGONAL)


class _ScaleSearch:
    def __init__(self, network: SegmentationNetwork, image: ImagePyramid, min_taught_length: float) -> None:
        self._min_taught_length = min_taught_length
        self._network, self._image, self._config = network, image, network.config
        self.min_scale = self._config.compute_min_scale(image.width, image.height)
        self._passes: dict[float, SegmentationResult] = {}
        self._merged: SegmentationResult | None = None
        self._rejected: list[Instance] = []  # by the last merge, for their objectness
        self.spots: list[Box] | None = None

    def _list_foreground(self, scale: float) -> list[Box]:
        """The boxes of the spots and of all that is not yet resolved, unless it is far too long at `scale`."""
        result, config = self.merge_passes(), self._config
        resolved = [
            one
            for one in result.instances
            if one.mask_quality >= config.confident_quality
            and one.shape.length >= _RESOLVED_PX * one.shape.scale_factor
        ]
        if self.spots is None:
            self.spots = find_salient_spots(self._image, max(scale, 1), [one.shape.box for one in resolved])
        boxes = [one.shape.box for one in result.instances if one not in resolved] + [
            one.box for one in result.residuals
        ]
        return self.spots + [box for box in boxes if max(box[2:]) < _MAX_WINDOW_PX * scale]

    def _may_be_overlooked(self, instance: Instance) -> bool:
        """Whether it is a clear part, of a size that the passes so far can miss. Then more may lie anywhere."""
        config = self._config
        is_clear = instance.mask_quality >= config.confident_quality and instance.objectness >= _CONFIRMING_OBJECTNESS
        return is_clear and instance.shape.length < config.min_length_px * min(self._passes)

    def add_pass(self, scale: float, *, is_local: bool = False) -> bool:
        """Runs a pass, unless there is one of nearly that scale. One that `is_local` may skip the bare surface."""
        scale = max(min(float(scale), self._image.diagonal / _MIN_DIAGONAL_PX), self.min_scale)
        if any(max(scale / other, other / scale) < _MIN_SCALE_RATIO for other in self._passes):
            return False
        boxes = self._list_foreground(scale) if is_local and scale < min(self._passes) else None
        result = self._network.segment_at_scale(self._image, scale, boxes)
        if boxes is not None and result.is_partial and any(map(self._may_be_overlooked, result.instances)):
            boxes += find_nonuniform_regions(self._image, max(scale, 1))
            result = self._network.segment_at_scale(self._image, scale, boxes)
        self._passes[scale] = result
        self._merged = None
        return True

    def merge_passes(self) -> SegmentationResult:
        if self._merged is not None:
            return self._merged
        result = merge_scale_results(self._image, list(self._passes.values()), self._config)
        result.instances = drop_intruders(self._image, result.instances, list(self._passes.values()), self._config)
        margins = compute_objectness_margins(result.instances, self._config, self._min_taught_length)
        self._rejected = list(compress(result.instances, (margins < 0).tolist()))
        result.instances = list(compress(result.instances, (margins >= 0).tolist()))
        self._merged = result
        return result

    def _request_scales(self, result: SegmentationResult, *, is_confirmed: bool) -> Iterator[float]:
        """Yields the scales that regions of `result` ask for, the cheapest first."""
        config, scales = self._config, np.array(list(self._passes))
        min_area = (_MIN_RESIDUAL_LENGTH_FRACTION * compute_typical_length(result.instances)) ** 2
        residuals = [residual for residual in result.residuals if not residual.cut_off and residual.area > min_area]
        regions = [(one.shape.length, one.mask_quality, one.cut_off) for one in result.instances]
        regions += [(1.5 * math.sqrt(one.area), 0.3 * one.objectness, False) for one in residuals]
        lengths, qualities, cut_off = np.reshape(regions, (-1, 3)).T
        weights, lengths_px = qualities * (1 - 0.8 * cut_off), lengths[:, None] / scales
        # The more confident the network already is, the wider is the range of lengths that will do.
        is_confident = (qualities >= config.confident_quality)[:, None] | is_confirmed
        low = np.where(is_confident, config.min_length_px, config.target_length_px / config.uncertain_tolerance)
        high = np.where(is_confident, config.max_length_px, config.target_length_px * config.uncertain_tolerance)
        is_unserved, needs_finer = ~((lengths_px >= low) & (lengths_px <= high)).any(axis=1), (lengths_px < low).all(1)
        # A finer pass is costly, so small regions must be a fair part of the scene, and not just specks on it.
        has_clear_parts = (qualities[needs_finer] > _CLEAR_QUALITY).sum() > 0.2 * len(regions)
        is_speculative = is_confirmed or (scales.min() <= 1 and not has_clear_parts)  # upsampling adds no detail
        min_fine_weight = max(_MIN_REQUEST_WEIGHT, (0.5 if is_speculative else 0.2) * weights.sum())
        for chosen, min_weight in ((is_unserved & ~needs_finer, 0.1), (needs_finer, min_fine_weight)):
            if weights[chosen].sum() >= min_weight:
                length = math.exp(np.average(np.log(lengths[chosen]), weights=weights[chosen]))
                yield max(length / config.target_length_px, scales.min() / 3)
        # Foreground whose votes disagree is one part that is too large, or many that are too small.
        explained_area = sum(instance.shape.area for instance in result.instances)
        for residual in sorted(residuals, key=lambda one: one.area)[-1:]:
            if residual.area > max((config.min_length_px * residual.scale_factor) ** 2, 0.3 * explained_area):
                yield from (2 * residual.scale_factor, residual.scale_factor / 2.2)

    def refine_scales(self, *, is_confirmed: bool) -> SegmentationResult:
        """Adds passes until no region requests one. `is_confirmed` says that the scale hints proved right."""
        for _ in range(self._config.max_extra_passes):
            result = self.merge_passes()
            scales = self._request_scales(result, is_confirmed=is_confirmed)
            if not any(self.add_pass(scale, is_local=True) for scale in scales):
                return result
        return self.merge_passes()

    def verify_small_instances(self) -> SegmentationResult:
        """Adds a pass for rejected instances that the image resolves and no pass did, which lowers their objectness."""
        result, config = self.merge_passes(), self._config
        shapes = [
            one.shape
            for one in self._rejected
            if one.mask_quality >= _CONFIRMING_QUALITY
            and config.min_length_px <= one.shape.length < config.min_length_px * min(self._passes)
            and not one.cut_off
        ]
        if not shapes:
            return result
        scale = max(median(shape.length for shape in shapes) / config.target_length_px, self.min_scale, 1)
        self.spots = [shape.box for shape in shapes]
        # Most are fragments of larger parts. Their windows show that, at a fraction of the time of a pass.
        found = self._network.segment_at_scale(self._image, scale, self.spots).instances
        ious = compute_box_iou([one.shape.box for one in found if self._may_be_overlooked(one)], self.spots)
        if ious.max(initial=0) > _MIN_VERIFIED_IOU:
            self.add_pass(scale, is_local=True)
        return self.merge_passes()

    def is_scale_confirmed(self) -> bool:
        """Whether most of the instances so far have a length that their pass serves, and one is confident."""
        config, instances = self._config, [one for result in self._passes.values() for one in result.instances]
        served = [
            one
            for one in instances
            if config.min_length_px <= one.shape.length / one.shape.scale_factor <= config.max_length_px
        ]
        return 2 * sum(one.mask_quality for one in served) > sum(one.mask_quality for one in instances) and any(
            one.mask_quality >= _CONFIRMING_QUALITY and one.objectness >= _CONFIRMING_OBJECTNESS for one in served
        )


def segment_at_scales(network: SegmentationNetwork, image: ImagePyramid, hints: ScaleHints) -> SegmentationResult:
    """Segments parts of any size."""
    scale_hints, is_established, min_length, required_passes = hints
    config, search = network.config, _ScaleSearch(network, image, min_length * image.diagonal)
    for hint in scale_hints:
        search.add_pass((hint if is_established else max(hint, 1 / config.detail_diagonals_px[0])) * image.diagonal)
    is_confirmed = is_established and search.is_scale_confirmed()
    if not is_confirmed or min(scale_hints) * config.probe_diagonal_px > 1:
        search.add_pass(image.diagonal / config.probe_diagonal_px)
    if not is_confirmed:
        search.add_pass(image.diagonal / config.overview_diagonal_px)
    for scale, box in required_passes:
        search.spots = [box]
        search.add_pass(scale, is_local=True)
    result = search.refine_scales(is_confirmed=is_confirmed)

    # Parts of a few pixels leave no trace in a pass, so spots of high contrast are the cue for a finer one.
    spot_count = 0
    for diagonal in () if is_confirmed else config.detail_diagonals_px:
        scale = max(image.diagonal / diagonal, search.min_scale, 1)
        confident_boxes = [one.shape.box for one in result.instances if one.mask_quality >= config.confident_quality]
        if confident_boxes and diagonal > config.detail_diagonals_px[0]:
            break
        search.spots = find_salient_spots(image, scale, confident_boxes)
        if search.spots and scale < result.scale_factor and search.add_pass(scale, is_local=True):
            result = search.refine_scales(is_confirmed=False)
        spot_count = len(search.spots)
    result = result if is_confirmed else search.verify_small_instances()
    result.salient_spot_count = spot_count
    result.instances += find_plain_regions(image, image.diagonal / config.overview_diagonal_px, result.instances)
    remove_sheet_print(image, result)
    return result


@dataclass(frozen=True, slots=True)
class MultiScaleSegmenter:
    """The learned segmenter, as a stage of the pipeline."""

    network: SegmentationNetwork
    copy_config: CopyConfig = field(default_factory=CopyConfig)

    def __call__(self, image: ImagePyramid, hints: ScaleHints, /) -> SegmentationResult:
        result = segment_at_scales(self.network, image, hints)
        return fit_copies(image, result, self.copy_config)

    def get_required_diagonal(self, lengths: np.ndarray, /) -> float:
        """Enough for the finest pass, and for sharp crops of the smallest taught part."""
        sharp_diagonal = 2 * self.network.config.target_length_px / lengths.min(initial=1)
        return float(max(sharp_diagonal, _MIN_CROP_DIAGONAL))
