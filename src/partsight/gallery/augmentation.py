"""Segments one example many times: rotated, mirrored, rescaled and relit.

The masks then have the faults that the segmenter will make on this part, and the classifier learns to expect them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from partsight.embedding.crops import extract_aligned_crops
from partsight.geometry.edges import refine_outline
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, compute_box_iou, measure_mask, merge_shapes
from partsight.results import Box
from partsight.segmentation.network import SegmentationNetwork
from partsight.synthesis.color_jitter import ColorJitter, apply_color_jitter

VIEW_COUNT = 20
_BOX_LENGTHS_PX = (40, 52, 68, 90)  # in the network's input
_MAX_SHARP_LENGTH_PX, _MIN_SHARP_LENGTH_PX = 150, 48  # of the box, in a view's own pixels
_DISTANT_LENGTHS_PX = (20, 25, 31, 38) * 3  # a part that is taught up close is later seen from afar
_CONTEXT = 2.4  # leads may reach well outside a box
_MIN_IOU = 0.15
_MAX_AREA_FRACTION = 1.2  # of the box: leads may reach out of it, but more than this is a shadow or a neighbor
_MIN_INSIDE_FRACTION = 0.85
_SAME_LIGHT = ColorJitter(exposure_sigma=0.2, channel_sigma=0.03)
# As a camera shows a part once another surface has swung its exposure and white balance.
_OTHER_LIGHT = ColorJitter(exposure_sigma=0.35, channel_sigma=0.04, warmth_sigma=0.2, max_haze=25)


@dataclass
class AugmentedViews:
    crops: np.ndarray
    degraded_crops: np.ndarray  # in other light, or at a low resolution
    sigmas: np.ndarray  # (views, 2), in image pixels
    outline: np.ndarray  # of the most typical view, in image pixels; empty where nothing was segmented
    refined_outline: np.ndarray  # the same, refined for measuring


@dataclass
class AugmentedView:
    """An example's mask in a transformed square around it."""

    image: ImagePyramid
    shape: Shape
    outline: np.ndarray  # in the source image
    zoom: float  # of the square against the source image
    iou: float  # of the outline's box with the example's
    to_source_transform: np.ndarray


def _extract_square(image: ImagePyramid, box: Box, index: int, length_px: float) -> tuple[ImagePyramid, np.ndarray]:
    """Returns the square of view `index`, and the 2x3 map from its coordinates to the image's."""
    rng, length = np.random.default_rng(index), max(box[2:])
    zoom = length_px / length
    side, angle = round(length * zoom * _CONTEXT), 2 * np.pi * index * 7 / VIEW_COUNT
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear, center = rotation * [1, rng.choice([1, -1])] / zoom, np.add(box[:2], np.divide(box[2:], 2))
    to_source = np.column_stack([linear, center - linear @ (side / 2, side / 2)])
    pixels, reduction = image.select_level(1 / zoom)
    sampling = np.column_stack([linear, to_source @ (0.5, 0.5, 1) - reduction / 2]) / reduction
    # Past the image's edge lies its median border color; replicating would extend leads and neighbors without end.
    border = np.concatenate([pixels[0, ::8], pixels[-1, ::8], pixels[::8, 0], pixels[::8, -1]])
    flags, fill = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, np.median(border, axis=0).tolist()
    square = cv2.warpAffine(pixels, sampling, (side, side), flags=flags, borderValue=fill)
    return ImagePyramid(apply_color_jitter(square, _SAME_LIGHT, rng)), to_source


def _segment_view(
    network: SegmentationNetwork, image: ImagePyramid, box: Box, index: int, length_px: float
) -> AugmentedView | None:
    square, to_source = _extract_square(image, box, index, length_px)
    scale_factor = max(length_px / _BOX_LENGTHS_PX[index % len(_BOX_LENGTHS_PX)], network.config.min_scale_factor)
    zoom = 1 / math.hypot(*to_source[0, :2])

    def create_view(shape: Shape) -> AugmentedView:
        outline = np.array(shape.compute_outline()) @ to_source[:, :2].T + to_source[:, 2]
        outline = outline.clip(0, (image.width, image.height))
        bounds = np.concatenate([outline.min(axis=0), np.ptp(outline, axis=0)])
        return AugmentedView(square, shape, outline, zoom, float(compute_box_iou(bounds, [box])[0, 0]), to_source)

    shapes = [instance.shape for instance in network.segment_at_scale(square, scale_factor).instances]
    views = [create_view(shape) for shape in shapes if shape.area / zoom**2 < _MAX_AREA_FRACTION * box[2] * box[3]]
    if not views:
        return None
    best, margin = max(views, key=lambda view: view.iou), 0.05 * max(box[2:])
    low, high = np.subtract(box[:2], margin), np.add(box[:2], box[2:]) + margin
    inside_fractions = [((view.outline >= low) & (view.outline <= high)).all(axis=1).mean() for view in views]
    fragments = [
        view.shape for view, inside in zip(views, inside_fractions, strict=True) if inside > _MIN_INSIDE_FRACTION
    ]
    if len(fragments) > 1 and (merged := create_view(merge_shapes(fragments))).iou > best.iou + 0.2:
        best = merged
    return best if best.iou > _MIN_IOU else None


def sample_augmented_views(
    network: SegmentationNetwork, image: ImagePyramid, box: Box, count: int = VIEW_COUNT
) -> list[AugmentedView]:
    """Returns those of `count` views whose outline fits `box` about as well as the best do."""
    length_px = min(max(*box[2:], _MIN_SHARP_LENGTH_PX), _MAX_SHARP_LENGTH_PX)
    return _segment_views(network, image, box, [length_px] * count)


def _segment_views(
    network: SegmentationNetwork, image: ImagePyramid, box: Box, lengths_px: Sequence[float]
) -> list[AugmentedView]:
    views = [view for one in enumerate(lengths_px) if (view := _segment_view(network, image, box, *one))]
    min_iou = 0.7 * np.quantile([view.iou for view in views], 0.8) if views else 0
    return [view for view in views if view.iou >= min_iou]


def relight_crops(crops: np.ndarray) -> np.ndarray:
    """Returns every second of (N, H, W, 4) `crops` in other light."""
    rng = np.random.default_rng(int(crops[0].sum()))
    return np.stack([apply_color_jitter(crop, _OTHER_LIGHT, rng) for crop in crops[::2]])


def generate_augmented_views(network: SegmentationNetwork, image: ImagePyramid, box: Box) -> AugmentedViews:
    """Where nothing is segmented, the one view is the whole box."""
    views = sample_augmented_views(network, image, box)
    if not views:
        scale_factor, no_outline = max(box[2:]) / 64, np.empty((0, 2))
        mask = np.full([max(round(side / scale_factor), 1) for side in (box[3], box[2])], 255, np.uint8)
        shape = measure_mask(mask, box[:2], scale_factor)
        crops = extract_aligned_crops(image, [shape])
        return AugmentedViews(crops, relight_crops(crops), np.array([shape.sigmas]), no_outline, no_outline)
    crops, *distant_crops = (
        np.concatenate([extract_aligned_crops(view.image, [view.shape]) for view in some])
        for some in (views, _segment_views(network, image, box, _DISTANT_LENGTHS_PX))
        if some
    )
    sigmas = np.array([np.divide(view.shape.sigmas, view.zoom) for view in views])
    typical = views[np.abs(np.log(sigmas / np.median(sigmas, axis=0))).sum(axis=1).argmin()]
    transform = typical.to_source_transform
    refined_outline = refine_outline(typical.image, typical.shape) @ transform[:, :2].T + transform[:, 2]
    degraded_crops = np.concatenate([relight_crops(crops), *distant_crops])
    return AugmentedViews(crops, degraded_crops, sigmas, typical.outline, refined_outline)
