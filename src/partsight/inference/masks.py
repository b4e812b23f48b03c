"""Masks for corrections: the part in a drawn box, and the pieces of a merged instance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, compute_box_intersection, compute_box_iou, measure_mask, merge_shapes
from partsight.results import Box
from partsight.segmentation.network import SegmentationNetwork

type Line = tuple[float, float, float, float]
"""Two points, as x1, y1, x2, y2."""

_MAX_IGNORED_OVERLAP = 0.15  # of a shape's area; the masks of touching parts overlap slightly
_MIN_MERGED_LENGTH_FRACTION = 0.25  # of a shape's length; a shorter part lies on it, and is not merged with it
_MIN_REMAINDER = 0.3  # of a shape's area; less is a sliver or a lead of the subtracted part
_BOX_LENGTHS_PX = (45, 70, 105)  # in the network's input
_CONTEXT_FRACTION = 0.5
_BOX_MASK_SIDE_PX = 64
_MIN_INSIDE_FRACTION = 0.85  # of a fragment's box
_MIN_BOX_IOU = 0.25
_UNION_PENALTY, _CLIPPING_PENALTY, _CONTRAST_PENALTY = 0.1, 0.25, 0.35  # subtracted from the box IoU
_MIN_SPLIT_COVERAGE = 0.7
_MIN_SOLID_FRACTION = 0.8
_MIXTURE_RESTARTS, _MIXTURE_ITERATIONS, _MAX_MIXTURE_POINTS = 30, 20, 500


def project_mask(shape: Shape, target: Shape) -> np.ndarray:
    """Returns the mask of `shape` on the grid of `target.mask`."""
    zoom = shape.scale_factor / target.scale_factor
    x, y = np.subtract(shape.origin, target.origin) / target.scale_factor + (zoom - 1) / 2
    transform = np.array([[zoom, 0, x], [0, zoom, y]])
    return cv2.warpAffine(shape.mask, transform, target.mask.shape[::-1], flags=cv2.INTER_NEAREST)


def compute_mask_iou(first: Shape, second: Shape) -> float:
    intersection = cv2.countNonZero(first.mask & project_mask(second, first)) * first.scale_factor**2
    return intersection / (first.area + second.area - intersection)


def _measure_piece(mask: np.ndarray, whole: Shape) -> Shape:
    """Measures a nonempty `mask` on the grid of `whole`, without the 1-pixel lines that joined it to other pieces."""
    kernel = np.ones((2, 2), np.uint8)
    opened = cv2.dilate(cv2.erode(mask, kernel, anchor=(0, 0), borderValue=0), kernel, anchor=(1, 1))
    is_solid = cv2.countNonZero(opened) > _MIN_SOLID_FRACTION * cv2.countNonZero(mask)
    return measure_mask(opened if is_solid else mask, whole.origin, whole.scale_factor)


def subtract_shapes(shape: Shape, others: Sequence[Shape]) -> Shape | None:
    """Returns `shape` itself if `others` barely overlap it, what remains if that can be a part, and otherwise None."""
    covered, contains_part = np.zeros_like(shape.mask), False
    for other in _select_nearby_shapes(others, shape.box):
        overlap = project_mask(other, shape) & shape.mask
        covered |= overlap
        is_inside = cv2.countNonZero(overlap) * shape.scale_factor**2 > other.area / 2
        contains_part |= is_inside and other.length > _MIN_MERGED_LENGTH_FRACTION * shape.length
    area = cv2.countNonZero(shape.mask)
    if cv2.countNonZero(covered) <= _MAX_IGNORED_OVERLAP * area and not contains_part:
        return shape
    remainder = cv2.subtract(shape.mask, cv2.dilate(covered, np.ones((3, 3), np.uint8)))
    return _measure_piece(remainder, shape) if cv2.countNonZero(remainder) >= _MIN_REMAINDER * area else None


def remove_thresholds(network: SegmentationNetwork) -> SegmentationNetwork:
    """Returns a network that makes instances of all foreground, however low its objectness and mask quality are."""
    return replace(network, config=replace(network.config, min_objectness=0, min_mask_quality=0))


def _select_nearby_shapes(shapes: Sequence[Shape], box: Box) -> list[Shape]:
    """Returns those whose boxes intersect `box`."""
    x, y, width, height = box
    return [one for one in shapes if -one.box[2] < one.box[0] - x < width and -one.box[3] < one.box[1] - y < height]


def _create_box_shape(box: Box) -> Shape:
    scale_factor = max(box[2:]) / _BOX_MASK_SIDE_PX
    height, width = (max(round(side / scale_factor), 1) for side in (box[3], box[2]))
    return measure_mask(np.full((height, width), 255, np.uint8), box[:2], scale_factor)


def segment_by_contrast(image: ImagePyramid, box: Box) -> Shape:
    """Returns the pixels in `box` whose color differs most from its border, by Otsu's threshold, or else all of it."""
    box_shape = _create_box_shape(box)
    pixels = cv2.resize(
        image.crop_box(box, _BOX_MASK_SIDE_PX), box_shape.mask.shape[::-1], interpolation=cv2.INTER_AREA
    )
    colors = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 1.5)
    border = np.concatenate([colors[0], colors[-1], colors[:, 0], colors[:, -1]])
    distances: np.ndarray = np.linalg.norm(colors - np.median(border, axis=0), axis=2)
    levels = (distances * (255 / max(float(distances.max()), 1))).astype(np.uint8)
    _, mask = cv2.threshold(levels, 0, 255, cv2.THRESH_OTSU)
    return measure_mask(mask, box_shape.origin, box_shape.scale_factor) if mask.any() else box_shape


def _segment_around_box(network: SegmentationNetwork, image: ImagePyramid, box: Box) -> Iterator[list[Shape]]:
    """Yields the shapes around `box` at each of several scales, however low their objectness is."""
    network = remove_thresholds(network)
    x, y, width, height = box
    margin = _CONTEXT_FRACTION * max(width, height)
    for length_px in _BOX_LENGTHS_PX:
        scale_factor = max(max(width, height) / length_px, network.config.min_scale_factor)
        pixels, reduction = image.select_level(scale_factor)
        edges = x - margin, y - margin, x + width + margin, y + height + margin
        left, top, right, bottom = (max(int(edge / reduction), 0) for edge in edges)
        window = ImagePyramid(pixels[top : bottom + 1, left : right + 1])
        shapes = (one.shape for one in network.segment_at_scale(window, scale_factor / reduction).instances)
        yield [
            measure_mask(
                one.mask,
                ((one.origin[0] + left) * reduction, (one.origin[1] + top) * reduction),
                one.scale_factor * reduction,
            )
            for one in shapes
        ]


def _select_inside_shapes(shapes: Sequence[Shape], box: Box) -> list[Shape]:
    areas = compute_box_intersection([one.box for one in shapes], [box])[:, 0].tolist()
    return [
        one for one, area in zip(shapes, areas, strict=True) if area > _MIN_INSIDE_FRACTION * one.box[2] * one.box[3]
    ]


def _propose_shapes(shapes: Sequence[Shape], box_shape: Shape) -> Iterator[tuple[Shape, float]]:
    """Yields candidates for the part in a box, each with a penalty: single shapes, their union, and clipped shapes."""
    inside = _select_inside_shapes(shapes, box_shape.box)
    if len(inside) > 1:
        yield merge_shapes(inside), _UNION_PENALTY
    for shape in shapes:
        yield shape, 0
        clipped = shape.mask & project_mask(box_shape, shape)
        if 0 < cv2.countNonZero(clipped) < cv2.countNonZero(shape.mask):
            yield measure_mask(clipped, shape.origin, shape.scale_factor), _CLIPPING_PENALTY


def segment_box(network: SegmentationNetwork, image: ImagePyramid, box: Box, known_shapes: Sequence[Shape]) -> Shape:
    """Returns the one part that `box` encloses, or the whole box if nothing in it stands out.

    `known_shapes` are the image's current instances, which may be its fragments or contain it.
    """
    box_shape = _create_box_shape(box)
    candidates = [(box_shape, 1 - _MIN_BOX_IOU), (segment_by_contrast(image, box), _CONTRAST_PENALTY)]
    for shapes in (_select_nearby_shapes(known_shapes, box), *_segment_around_box(network, image, box)):
        candidates += _propose_shapes(shapes, box_shape)
    return max(candidates, key=lambda pair: compute_box_iou([box], [pair[0].box]).item() - pair[1])[0]


def _fit_mixture(points: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Fits `count` Gaussians to (N, 2) `points` by EM. Returns each point's component, and the log likelihood."""
    sample = points[:: -(-len(points) // _MAX_MIXTURE_POINTS)]
    # Each component starts as the points nearest to a random chord, which suits both compact and elongated parts.
    starts, ends = sample[rng.integers(len(sample), size=(2, count))]
    offsets, chords = sample[:, None] - starts, ends - starts
    fractions = ((offsets * chords).sum(axis=2) / ((chords**2).sum(axis=1) + 1e-9)).clip(0, 1)
    weights = np.eye(count)[np.linalg.norm(offsets - fractions[..., None] * chords, axis=2).argmin(axis=1)]
    for iteration in range(_MIXTURE_ITERATIONS, 0, -1):
        totals = weights.sum(axis=0) + 1e-9
        centers = weights.T @ sample / totals[:, None]
        offsets = sample[:, None] - centers
        covariances = np.einsum("nk,nki,nkj->kij", weights, offsets, offsets) / totals[:, None, None] + np.eye(2) / 4
        offsets = offsets if iteration > 1 else points[:, None] - centers
        distances = np.einsum("nki,kij,nkj->nk", offsets, np.linalg.inv(covariances), offsets)
        densities = np.exp(-distances / 2) * totals / np.sqrt(np.linalg.det(covariances)) + 1e-300
        weights = densities / densities.sum(axis=1, keepdims=True)
    return weights.argmax(axis=1), float(np.log(densities.sum(axis=1)).sum())


def _create_pieces(shape: Shape, labels: np.ndarray) -> list[Shape]:
    """`labels` has an integer for each nonzero pixel of `shape.mask`, in row order."""
    label_image = np.full(shape.mask.shape, -1)
    label_image[shape.mask > 0] = labels
    masks = ((label_image == label) * np.uint8(255) for label in np.unique(labels))
    return [_measure_piece(mask, shape) for mask in masks]


def _list_mask_points(shape: Shape) -> np.ndarray:
    """Returns the (N, 2) centers of the nonzero pixels, as x and y in mask pixels, in row order."""
    return np.argwhere(shape.mask)[:, ::-1] + 0.5


def cut_shape(shape: Shape, line: Line) -> list[Shape]:
    """Returns the pieces on each side of the infinite `line`: only one if it misses `shape`."""
    x, y = (_list_mask_points(shape) * shape.scale_factor + shape.origin - line[:2]).T
    return _create_pieces(shape, (x * (line[3] - line[1]) > y * (line[2] - line[0])).astype(int))


def split_shape(network: SegmentationNetwork, image: ImagePyramid, shape: Shape, count: int) -> list[Shape]:
    """Returns `count` pieces of `shape`, or fewer if it has too few pixels.

    They follow the network if it finds that many at another scale, and otherwise a mixture of Gaussians.
    """
    is_inside, area = shape.mask > 0, cv2.countNonZero(shape.mask)
    for shapes in _segment_around_box(network, image, shape.box):
        masks = [project_mask(one, shape) & shape.mask for one in shapes]
        masks = [mask for mask in masks if cv2.countNonZero(mask) > 0.2 * area / count]
        if len(masks) == count and sum(map(cv2.countNonZero, masks)) > _MIN_SPLIT_COVERAGE * area:
            distances = [cv2.distanceTransform(~mask, cv2.DIST_L2, 3)[is_inside] for mask in masks]
            return _create_pieces(shape, np.argmin(distances, axis=0))
    points, rng = _list_mask_points(shape), np.random.default_rng(0)
    fits = [_fit_mixture(points, min(count, len(points)), rng) for _ in range(_MIXTURE_RESTARTS)]
    return _create_pieces(shape, max(fits, key=lambda fit: (len(np.unique(fit[0])), fit[1]))[0])
