"""Lets the classifier choose among split and merged readings, and drops instances that belong to the background."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partsight.classification.gallery_classifier import Prediction
from partsight.gallery.features import normalize_boxes
from partsight.gallery.gallery import Gallery
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_iou
from partsight.inference.config import PostprocessingConfig
from partsight.results import Box
from partsight.segmentation.instances import Hypothesis, Instance, SegmentationResult, extract_body, merge_instances
from partsight.segmentation.plausibility import compute_objectness_margins
from partsight.segmentation.saliency import count_inner_spots

_MAX_TOUCHING_CANDIDATES = 6  # instances; in a crowded image, touching is no sign of being one part
_MAX_FRAGMENT_QUALITY = 0.5
_MAX_DUPLICATE_IOU = 0.6
_MIN_PACKED_FILL, _MIN_PACKED_SPOT_COUNT = 0.2, 20
_BORDER_FRACTION = 0.02  # of the image's diagonal


class Detection(NamedTuple):
    instance: Instance
    prediction: Prediction
    embedding: np.ndarray
    refined_outline: np.ndarray | None  # (N, 2) at full resolution, in a workspace


def _compute_width_px(instance: Instance) -> float:
    """The mean width, in the network's input."""
    return instance.shape.area / instance.shape.length / instance.shape.scale_factor


def _is_lead(instance: Instance, neighbor: Instance, config: PostprocessingConfig) -> bool:
    """Whether `instance` is as thin as a wire, and `neighbor` is not."""
    return _compute_width_px(instance) < config.max_thin_width_px <= _compute_width_px(neighbor)


def _may_be_fragment(instance: Instance, config: PostprocessingConfig) -> bool:
    return instance.mask_quality < _MAX_FRAGMENT_QUALITY or _compute_width_px(instance) < config.max_thin_width_px


def propose_hypotheses(
    segmentation: SegmentationResult, detections: Sequence[Detection], config: PostprocessingConfig
) -> list[Hypothesis]:
    """Returns other readings of the regions that hold an instance without a name, or one that may be a lead."""
    indexes = {detection.instance: index for index, detection in enumerate(detections)}
    unnamed = {detection.instance for detection in detections if not detection.prediction.name}
    groups: set[tuple[int, ...]] = set()
    for instance, index in indexes.items():
        neighbors = instance.fragment_candidates
        if len(indexes) <= _MAX_TOUCHING_CANDIDATES or detections[index].refined_outline is not None:
            neighbors = neighbors + instance.touching_instances
        else:
            neighbors = [other for other in neighbors if _may_be_fragment(other, config)]
        fragments = {
            indexes[other]
            for other in neighbors
            if other in unnamed or (other in indexes and _is_lead(other, instance, config))
        }
        groups.update(tuple(sorted((index, *some))) for some in (fragments, *zip(fragments)) if some)
    # A lead may come from another pass than its body, and then has no link to it.
    centers = np.reshape([instance.shape.center for instance in indexes], (-1, 2))
    for instance in unnamed:
        if _compute_width_px(instance) < 1.5 * config.max_thin_width_px:
            distances = np.hypot(*(centers - instance.shape.center).T)
            nearest = [
                index
                for index in np.argsort(distances)[1:3].tolist()
                if distances[index] < 1.3 * instance.shape.length
                and detections[index].instance.shape.scale_factor != instance.shape.scale_factor
            ]
            groups.update(tuple(sorted((indexes[instance], index))) for index in nearest)
    merges = (tuple(detections[index].instance for index in group) for group in sorted(groups))
    return [Hypothesis(fragments, (merge_instances(fragments),)) for fragments in merges] + [
        hypothesis
        for hypothesis in segmentation.hypotheses
        if all(instance in indexes for instance in hypothesis.current) and unnamed.intersection(hypothesis.current)
    ]


def request_detail_passes(
    image: ImagePyramid, segmentation: SegmentationResult, detections: Sequence[Detection], config: PostprocessingConfig
) -> list[tuple[float, Box]]:
    """Returns `ScaleHints.required_passes` if one unknown instance is most of the foreground, and may be many parts."""
    total_area = sum(one.instance.shape.area for one in detections)
    return [
        (shape.length / config.packed_length_px, shape.box)
        for one in detections
        if not one.prediction.is_known
        and (shape := one.instance.shape).area > 0.5 * total_area
        and shape.area > _MIN_PACKED_FILL * shape.length**2
        and shape.length < 0.7 * config.packed_length_px * segmentation.scale_factor
        and count_inner_spots(image, shape.box) >= _MIN_PACKED_SPOT_COUNT
    ]


def propose_bodies(detections: Sequence[Detection]) -> list[Hypothesis]:
    """Offers each instance without a name as its body alone, for classes that were taught with their leads cut."""
    return [
        Hypothesis((one.instance,), (replace(one.instance, body=body),))
        for one in detections
        if not one.prediction.name and (body := extract_body(one.instance.shape))
    ]


def _compute_mean_confidence(detections: Iterable[Detection]) -> float:
    """Weighted by area, with each instance that has no name at 0."""
    areas, confidences = zip(
        *((one.instance.shape.area, one.prediction.confidence * bool(one.prediction.name)) for one in detections),
        strict=True,
    )
    return float(np.dot(areas, confidences) / sum(areas))


def _compute_gain(current: list[Detection], alternative: list[Detection], config: PostprocessingConfig) -> float:
    """Positive if `alternative` is the better reading."""
    largest, *others = sorted(current, key=lambda one: -one.instance.shape.area)
    # A loose lead belongs to something, even if that looks no better with it.
    has_leads = bool(others) and all(_is_lead(one.instance, largest.instance, config) for one in others)
    kept_name_count = 1 if has_leads else sum(bool(one.prediction.name) for one in current)
    if sum(bool(one.prediction.name) for one in alternative) < max(kept_name_count, 1):
        return 0
    gain = _compute_mean_confidence(alternative) - _compute_mean_confidence(current)
    return gain + config.hypothesis_margin * (1 if has_leads else -1)


def resolve_hypotheses(
    instances: Sequence[Instance],
    hypotheses: Sequence[Hypothesis],
    detections: Mapping[Instance, Detection],
    config: PostprocessingConfig,
) -> list[Detection]:
    """Applies to `instances` the `hypotheses` that gain most and do not conflict. `detections` covers them all."""
    gains = [
        _compute_gain([detections[one] for one in current], [detections[one] for one in alternative], config)
        for current, alternative in hypotheses
    ]
    unchanged, replacements = dict.fromkeys(instances), list[Instance]()
    for index in sorted(range(len(gains)), key=lambda index: -gains[index] - 0.05 * len(hypotheses[index].current)):
        current, alternative = hypotheses[index]
        if gains[index] <= 0 or any(one not in unchanged for one in current):
            continue
        # Passes at several scales may each offer the same part for different fragments of it.
        other_boxes = [one.shape.box for one in (*unchanged, *replacements) if one not in current]
        if compute_box_iou([one.shape.box for one in alternative], other_boxes).max(initial=0) < _MAX_DUPLICATE_IOU:
            replacements += alternative
            for instance in current:
                del unchanged[instance]
    return [detections[instance] for instance in dict.fromkeys([*unchanged, *replacements])]


def _is_border_artifact(instance: Instance, image: ImagePyramid) -> bool:
    """Whether it is slim, and reaches two borders of the image."""
    shape = instance.shape
    x, y, width, height = shape.box
    gaps = x, y, image.width - x - width, image.height - y - height
    return shape.area < 0.1 * shape.length**2 and sum(gap < _BORDER_FRACTION * image.diagonal for gap in gaps) > 1


def filter_detections(
    image: ImagePyramid, detections: Sequence[Detection], gallery: Gallery, config: PostprocessingConfig
) -> list[Detection]:
    """Drops cables, faint instances that the classifier does not confirm, and matches of negative examples."""
    segmentation_config = gallery.feature_extractor.segmentation_network.config
    min_length = gallery.get_scale_hints(image).min_length * image.diagonal
    margins = compute_objectness_margins([one.instance for one in detections], segmentation_config, min_length).tolist()
    min_margins = config.min_unconfirmed_margin, config.min_unconfirmed_cut_off_margin
    kept = [
        one
        for one, margin in zip(detections, margins, strict=True)
        if (margin >= min_margins[one.instance.cut_off] or one.prediction.confidence > config.confirming_confidence)
        and (one.prediction.is_known or not _is_border_artifact(one.instance, image))
    ]
    if not kept:
        return []
    is_negative = gallery.negative_examples.match_instances(
        normalize_boxes(image, [one.instance.shape.box for one in kept]),
        np.array([one.embedding for one in kept]),
        np.array([one.prediction.confidence for one in kept]),
    )
    return [one for one, dropped in zip(kept, is_negative.tolist(), strict=True) if not dropped]
