"""How sure the network must be of an instance, given the rest of its image.

Dust, stains and clutter at the border pass for parts at some scale. They differ from parts in objectness, but only
slightly, so the threshold rises where they are common: among the much smaller instances, and those that the frame cuts.
"""

import math
from collections.abc import Sequence

import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_intersection
from partsight.segmentation.config import SegmentationConfig
from partsight.segmentation.instances import Instance, SegmentationResult

_MAX_INTRUDER_FRACTION = 0.3  # of the image
_TYPICAL_TO_MIN_LENGTH = 1.6


def compute_typical_length(instances: Sequence[Instance]) -> float:
    """A geometric mean in which small, uncertain and cut instances count for little. 0 without instances."""
    lengths = np.array([one.shape.length for one in instances])
    weights = lengths * [
        (one.mask_quality * (one.objectness - 0.5)) ** 2 * (1 - 0.9 * one.cut_off) for one in instances
    ]
    return float(np.exp(np.log(lengths) @ weights / weights.sum())) if instances else 0


def compute_objectness_margins(
    instances: Sequence[Instance], config: SegmentationConfig, min_taught_length: float
) -> np.ndarray:
    """Returns by how much each instance's objectness exceeds the threshold for its kind. Lengths are in pixels."""
    lengths, objectness, cut_off = np.reshape([(i.shape.length, i.objectness, i.cut_off) for i in instances], (-1, 3)).T
    relative_lengths = lengths / min(compute_typical_length(instances) or 1, _TYPICAL_TO_MIN_LENGTH * min_taught_length)
    # A part that fills a close-up is cut too, but it is the image's main subject.
    penalties = config.cut_off_penalty * cut_off * (len(instances) > 1)
    knot_lengths, knot_penalties = np.transpose(config.small_instance_penalties)
    penalties = penalties.clip(np.interp(relative_lengths, knot_lengths, knot_penalties))
    return np.asarray(objectness - config.min_objectness - penalties)


def drop_intruders(
    image: ImagePyramid, instances: list[Instance], passes: Sequence[SegmentationResult], config: SegmentationConfig
) -> list[Instance]:
    """Drops large things that enter from the border, and their fragments, where the medium pass saw no part.

    At that scale the network knows hands and rims best.
    """
    probe_scale = image.diagonal / config.probe_diagonal_px
    probe = min(passes, key=lambda result: abs(math.log(result.scale_factor / probe_scale)))
    foreground = [one.shape.box for one in probe.instances] + [residual.box for residual in probe.residuals]

    def is_unseen(instance: Instance) -> bool:
        return bool(compute_box_intersection([instance.shape.box], foreground).sum() < 0.25 * instance.shape.area)

    intruder_boxes = [
        one.shape.box
        for result in passes
        for one in result.instances
        if one.cut_off
        and one.shape.length > config.target_length_px * probe.scale_factor
        and one.shape.area < _MAX_INTRUDER_FRACTION * image.width * image.height
        and is_unseen(one)
    ]
    if not intruder_boxes:
        return instances
    shared_areas = compute_box_intersection([one.shape.box for one in instances], intruder_boxes).max(axis=1)
    return [
        one
        for one, shared_area in zip(instances, shared_areas.tolist(), strict=True)
        if not (shared_area > 0.3 * one.shape.area and is_unseen(one))
    ]
