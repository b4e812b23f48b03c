"""What a segmenter returns. Lengths and areas are in pixels of the full-size image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, measure_mask, merge_shapes
from partsight.results import Box

_STUB_FRACTION, _MAX_BODY_FRACTION = 0.4, 0.75


@dataclass(slots=True, eq=False)
class Instance:
    """A region that looks like one part."""

    shape: Shape
    mask_quality: float = 1.0  # the probability that it is one whole part, well outlined
    objectness: float = 1.0  # the probability that it is not background
    occlusion_fraction: float = 0.0  # of the part, covered by others
    cut_off: bool = False
    touching_instances: list[Instance] = field(default_factory=list, repr=False)
    fragment_candidates: list[Instance] = field(default_factory=list, repr=False)  # perhaps of the same part
    is_cluster: bool = False  # a finer pass split it into several instances
    is_copy: bool = False  # it lies in a single layer that templates of its many copies explain
    body: Shape | None = None  # if set, it is classified in place of the whole shape

    @property
    def classified_shape(self) -> Shape:
        return self.body or self.shape

    @property
    def touching(self) -> bool:
        return bool(self.touching_instances)


class ScaleHints(NamedTuple):
    """The scale factors that suit the taught parts, as fractions of the diagonal; see `multiscale.select_scales`."""

    scales: Sequence[float] = ()
    is_established: bool = False
    """Whether the parts' size ratios are known, so that finding some at these scales vouches for the others."""
    min_length: float = math.inf
    """Of the smallest taught part, as a fraction of the diagonal. An instance of that length is no speck."""
    required_passes: Sequence[tuple[float, Box]] = ()
    """Scale factors, in image pixels, each with a box that is searched at that scale in any case."""


class Residual(NamedTuple):
    """Foreground that forms no instance, because it is too small or its votes disagree."""

    box: Box
    area: float
    objectness: float
    scale_factor: float
    cut_off: bool


class Hypothesis(NamedTuple):
    """Another reading of a region, which the classifier may prefer."""

    current: tuple[Instance, ...]
    alternative: tuple[Instance, ...]


@dataclass
class SegmentationResult:
    instances: list[Instance]
    scale_factor: float  # image pixels for each input pixel of the finest pass
    residuals: list[Residual] = field(default_factory=list)
    hypotheses: list[Hypothesis] = field(default_factory=list)
    salient_spot_count: int = 0  # of high contrast, that no confident instance explained at first
    is_partial: bool = False  # whether the pass covered only some windows of the image


def is_cut_off(shape: Shape, image_size: tuple[int, int]) -> bool:
    """`image_size` is the width and height."""
    x, y, width, height = shape.box
    return bool(min(x, y, image_size[0] - x - width, image_size[1] - y - height) < 0.75 * shape.scale_factor)


def merge_instances(fragments: tuple[Instance, ...]) -> Instance:
    """Returns the union of some instances."""
    largest = max(fragments, key=lambda fragment: fragment.shape.area)
    return Instance(
        merge_shapes([fragment.shape for fragment in fragments]),
        largest.mask_quality,
        largest.objectness,
        min(fragment.occlusion_fraction for fragment in fragments),
        any(fragment.cut_off for fragment in fragments),
        [other for fragment in fragments for other in fragment.touching_instances if other not in fragments],
    )


def extract_body(shape: Shape) -> Shape | None:
    """Returns the thick part of a shape with stubs of its leads, as a tight close-up shows it; None without leads."""
    depths = cv2.distanceTransform(np.pad(shape.mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    radius = float(depths.max())
    x, y, width, height = cv2.boundingRect((depths > 0.7 * radius).view(np.uint8))
    margin = round(radius + _STUB_FRACTION * (max(width, height) + 2 * radius))
    left, top = max(x - margin, 0), max(y - margin, 0)
    origin = shape.origin[0] + left * shape.scale_factor, shape.origin[1] + top * shape.scale_factor
    body = measure_mask(
        shape.mask[top : y + height + margin, left : x + width + margin].copy(), origin, shape.scale_factor
    )
    return body if body.length < _MAX_BODY_FRACTION * shape.length else None


def build_segmentation_result(shapes: list[Shape], image: ImagePyramid, scale_factor: float) -> SegmentationResult:
    """For a segmenter that gives only masks. Shapes outside a workspace are dropped."""
    inside = [shape for shape in shapes if not image.plane or image.plane.contains_shape(shape)]
    instances = [Instance(shape, cut_off=is_cut_off(shape, (image.width, image.height))) for shape in inside]
    return SegmentationResult(instances, scale_factor)
