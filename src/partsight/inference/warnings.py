"""Reasons not to trust an image's count."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import median

import cv2
import numpy as np

from partsight.classification.background import BackgroundDescriptor
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape
from partsight.inference.config import WarningConfig
from partsight.inference.postprocessing import Detection
from partsight.segmentation.instances import Instance, Residual, SegmentationResult

_STACK_VARIANCES = (0.25, 2.0)  # over that of one copy's short axis
_MAX_STACK_SIGMA_RATIO, _MIN_STACK_SIMILARITY, _MAX_COMPARED_COPIES = 1.09, 0.85, 15
_MIN_RESIDUAL_PX = 16  # in the network's input
_BLUR_SAMPLE_COUNT, _BLUR_WINDOW_PX, _PROBE_SIGMA_PX = 3, 64, 2.5


def _estimate_blur_fraction(image: ImagePyramid, shape: Shape) -> float:
    """The sigma of the blur over the shape's length, from how much a further blur flattens its steepest edge."""
    length = max(shape.box[2:])
    x, y = shape.center[0] - 0.66 * length, shape.center[1] - 0.66 * length
    window = image.crop_box((max(x, 0), max(y, 0), 1.33 * length, 1.33 * length), _BLUR_WINDOW_PX)
    gray = cv2.resize(cv2.cvtColor(window, cv2.COLOR_RGB2GRAY), (_BLUR_WINDOW_PX,) * 2).astype(np.float32)
    sharp, blurred = (
        float(cv2.magnitude(cv2.Sobel(one, -1, 1, 0), cv2.Sobel(one, -1, 0, 1)).max())
        for one in (gray, cv2.GaussianBlur(gray, (0, 0), _PROBE_SIGMA_PX))
    )
    sigma = _PROBE_SIGMA_PX / math.sqrt(max((sharp / (blurred + 1e-3)) ** 2 - 1, 1e-3))
    return sigma * 1.33 / _BLUR_WINDOW_PX


def _has_clusters(unmatched: Collection[Instance]) -> bool:
    """A dense pile has no visible borders, and splits into instances that match nothing, as a large part may."""
    return any(
        one.is_cluster or any(other in unmatched for other in one.touching_instances)
        for one in unmatched
        if not one.is_copy
    )


def _has_unexplained_foreground(
    residuals: Sequence[Residual], parts: Sequence[Instance], config: WarningConfig
) -> bool:
    """Whether a residual clear of the frame is about as long as the parts are."""
    min_length = config.max_residual_fraction * median([max(part.shape.box[2:]) for part in parts] or [0])
    return any(
        not residual.cut_off
        and residual.objectness > config.max_residual_objectness
        and max(residual.box[2:]) > max(min_length, _MIN_RESIDUAL_PX * residual.scale_factor)
        for residual in residuals
    )


def _is_stack(detection: Detection, copies: Sequence[Detection]) -> bool:
    """Whether it looks like `copies`, and is wider by less than one of them in one direction only."""
    sigmas = np.array(detection.instance.shape.sigmas)
    typical_sigmas = np.median([one.instance.shape.sigmas for one in copies], axis=0)
    added_variance = (sigmas @ sigmas - typical_sigmas @ typical_sigmas) / typical_sigmas[1] ** 2
    return bool(
        _STACK_VARIANCES[0] < added_variance < _STACK_VARIANCES[1]
        and (sigmas / typical_sigmas).min() < _MAX_STACK_SIGMA_RATIO
        and detection.embedding @ copies[0].embedding > _MIN_STACK_SIMILARITY
    )


def _has_stacks(detections: Sequence[Detection]) -> bool:
    """The network sees one instance where a part covers most of its copy, and the classifier then rejects it."""
    copies_by_name = defaultdict(list)
    for detection in detections:
        for name in filter(None, (detection.prediction.name, *detection.prediction.candidates)):
            copies_by_name[name].append(detection)
    return any(
        _is_stack(one, copies[:_MAX_COMPARED_COPIES])
        for one in (detections if copies_by_name else ())
        if not one.prediction.is_known
        and one.embedding.size
        and (copies := copies_by_name.get(one.prediction.probabilities[0][0]))
    )


def check_arrangement(
    segmentation: SegmentationResult, detections: Sequence[Detection], config: WarningConfig
) -> Iterator[str]:
    parts = [one.instance for one in detections]
    unmatched = {one.instance for one in detections if not one.prediction.is_known}
    if any(
        part.occlusion_fraction > (config.max_occlusion if part.touching else config.max_isolated_occlusion)
        for part in parts
    ):
        yield "Parts lie in a heap or overlap, so the count may be wrong. Spread them out."
    elif _has_unexplained_foreground(segmentation.residuals, parts, config):
        yield "Something may be a part but is too faint, or too tangled, to count. Spread them out, or move nearer."
    elif _has_stacks(detections):
        yield "Some unknown parts may be two that overlap. Spread them out."
    elif _has_clusters(unmatched):
        yield "Some unknown parts may be a heap, or pieces of one part. Spread them out, or teach them."
    elif segmentation.salient_spot_count and not parts:
        yield "No part was found, but small things stand out. If they are parts, they are too small. Move nearer."
    if cut_off_count := sum(part.cut_off for part in parts):
        subject = "1 part is" if cut_off_count == 1 else f"{cut_off_count} parts are"
        yield f"{subject} cut by the edge of the photo. Move the parts inwards, or the camera back."


def check_image_quality(
    image: ImagePyramid,
    parts: Sequence[Instance],
    unmatched: Collection[Instance],
    background: BackgroundDescriptor,
    taught_clipped_fraction: float,
    config: WarningConfig,
) -> Iterator[str]:
    """Checks resolution, focus and exposure. `unmatched` are the `parts` like nothing in a nonempty catalog."""
    smallest = sorted((part.shape for part in parts if not part.cut_off), key=lambda shape: max(shape.box[2:]))
    if smallest and max(smallest[0].length, *smallest[0].box[2:]) < config.min_length_px:
        yield f"Some parts are too small to count reliably: under {config.min_length_px:g} pixels long. Move nearer."
    elif any(part.shape.length < config.min_unknown_length_px for part in unmatched):
        yield "Some unknown parts may be too small to name. Move nearer."
    elif smallest and all(
        _estimate_blur_fraction(image, shape) > config.max_blur_fraction for shape in smallest[:_BLUR_SAMPLE_COUNT]
    ):
        yield "The photo is too blurred for its smallest parts. Hold the camera still and focus, or move nearer."
    if background.clipped_fraction > taught_clipped_fraction + config.max_clipped_fraction:
        yield "The photo is blown out, so pale or thin parts may be lost. Lower the exposure or the light."
    if not parts and background.color.max() < config.min_background_level:
        yield "The photo is too dark to show parts. Add light."
