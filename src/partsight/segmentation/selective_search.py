"""The kit paper's segmenter: selective search (Uijlings et al., 2013) on a downscaled image, then box merging."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import cv2
import numpy as np
from pydantic import Field
from scipy.ndimage import find_objects
from skimage.segmentation import felzenszwalb

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import compute_box_iou, measure_mask
from partsight.segmentation.instances import ScaleHints, SegmentationResult, build_segmentation_result
from partsight.segmentation.multiscale import get_fixed_scale_diagonal

_HISTOGRAM_BINS = 25
_SIGMA = 0.8
_REFERENCE_AREA = 120_000  # in pixels; the minimum areas and `coarseness` are scaled relative to it
_MIN_REGION_AREA, _MIN_BOX_AREA = 30, 150
_COLOR_CONVERSIONS = {"hsv": cv2.COLOR_RGB2HSV_FULL, "lab": cv2.COLOR_RGB2LAB}


class Region(NamedTuple):
    corners: tuple[int, int, int, int]  # left, top, right, bottom
    size: int
    color_histogram: np.ndarray  # counts
    leaves: frozenset[int]  # the labels of its regions in the initial segmentation

    @property
    def box(self) -> tuple[int, int, int, int]:
        left, top, right, bottom = self.corners
        return left, top, right - left, bottom - top

    def __or__(self, other: Region) -> Region:
        return Region(
            _compute_union_corners(self, other),
            self.size + other.size,
            self.color_histogram + other.color_histogram,
            self.leaves | other.leaves,
        )


def _compute_union_corners(first: Region, second: Region) -> tuple[int, int, int, int]:
    a, b = first.corners, second.corners
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


def _create_leaf_regions(pixels: np.ndarray, labels: np.ndarray) -> list[Region]:
    count = int(labels.max()) + 1
    bins = (
        labels[..., None] * (3 * _HISTOGRAM_BINS)
        + (pixels.astype(np.uint16) * _HISTOGRAM_BINS >> 8)
        + np.arange(3) * _HISTOGRAM_BINS
    )
    histograms = np.bincount(bins.ravel(), minlength=count * 3 * _HISTOGRAM_BINS).reshape(count, -1)
    return [
        Region(
            (columns.start, rows.start, columns.stop, rows.stop),
            int(histogram.sum()) // 3,
            histogram,
            frozenset([label]),
        )
        for label, ((rows, columns), histogram) in enumerate(zip(find_objects(labels + 1), histograms, strict=True))
    ]


def _find_neighbors(labels: np.ndarray) -> list[set[int]]:
    neighbors: list[set[int]] = [set() for _ in range(int(labels.max()) + 1)]
    for first, second in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        is_boundary = first != second
        for a, b in set(zip(first[is_boundary].tolist(), second[is_boundary].tolist(), strict=True)):
            neighbors[a].add(b)
            neighbors[b].add(a)
    return neighbors


def merge_overlapping_regions(regions: list[Region], min_iou: float) -> list[Region]:
    """The paper's Algorithm 1: merge boxes until no IoU exceeds `min_iou`. Subregions of a kept region are dropped."""
    merged: list[Region] = []
    for region in sorted(regions, key=lambda region: -region.size):
        if any(region.leaves <= other.leaves for other in merged):
            continue
        while (ious := compute_box_iou([region.box], [other.box for other in merged])[0]).max(initial=0) > min_iou:
            region |= merged.pop(int(ious.argmax()))
        merged.append(region)
    return merged


@dataclass(frozen=True)
class SelectiveSearchSegmenter:
    """The field names are the settings of `--finder selective-search`."""

    space: Literal["rgb", "hsv", "lab"] = "rgb"
    by_colour: bool = True
    by_size: bool = True
    by_fill: bool = True
    size: Annotated[int, Field(ge=32, le=2400)] = 400
    """The longer side of the downscaled image, in pixels."""
    coarseness: Annotated[float, Field(ge=20, le=10_000)] = 1500
    """Felzenszwalb's k, for the initial segmentation."""
    overlap: Annotated[float, Field(ge=0, le=1)] = 0.25
    """Boxes with a higher IoU are merged."""

    def _compute_similarity(self, first: Region, second: Region, image_area: int) -> float:
        left, top, right, bottom = _compute_union_corners(first, second)
        union_area = first.size + second.size
        color = float(np.minimum(first.color_histogram / first.size, second.color_histogram / second.size).sum()) / 3
        fill = 1 - ((right - left) * (bottom - top) - union_area) / image_area
        return self.by_colour * color + self.by_size * (1 - union_area / image_area) + self.by_fill * fill

    def _generate_hierarchy(self, pixels: np.ndarray, labels: np.ndarray) -> Iterator[Region]:
        """Repeatedly merge the most similar neighbors. A region that touches two image borders is background."""
        height, width = labels.shape
        regions, neighbors = _create_leaf_regions(pixels, labels), _find_neighbors(labels)
        queue: list[tuple[float, int, int]] = []
        consumed: set[int] = set()
        index = 0
        while index < len(regions):
            region = regions[index]
            left, top, right, bottom = region.corners
            if (left == 0) + (top == 0) + (right == width) + (bottom == height) < 2:
                yield region
            for other in neighbors[index] - consumed:
                if other < index:
                    neighbors[other].add(index)
                    heapq.heappush(
                        queue, (-self._compute_similarity(region, regions[other], labels.size), other, index)
                    )
            index += 1
            while index == len(regions) and queue:
                _, first, second = heapq.heappop(queue)
                if first not in consumed and second not in consumed:
                    consumed |= {first, second}
                    regions.append(regions[first] | regions[second])
                    neighbors.append((neighbors[first] | neighbors[second]) - consumed)

    def propose_regions(self, image: ImagePyramid) -> tuple[list[Region], np.ndarray, float]:
        """Return the regions with distinct boxes before Algorithm 1, the leaf label map and its scale factor."""
        scale_factor = max(image.width, image.height) / self.size
        pixels = image.resample_image(scale_factor)
        if self.space != "rgb":
            pixels = cv2.cvtColor(pixels, _COLOR_CONVERSIONS[self.space])
        area_ratio = pixels.size / 3 / _REFERENCE_AREA
        labels = felzenszwalb(pixels, self.coarseness * area_ratio**0.5, _SIGMA, round(_MIN_REGION_AREA * area_ratio))
        regions = (
            region
            for region in self._generate_hierarchy(pixels, labels)
            if region.box[2] * region.box[3] >= _MIN_BOX_AREA * area_ratio
        )
        return list({region.corners: region for region in regions}.values()), labels, scale_factor

    def get_required_diagonal(self, _lengths: np.ndarray, /) -> float:
        return get_fixed_scale_diagonal(self.size)

    def __call__(self, image: ImagePyramid, _hints: ScaleHints | None = None, /) -> SegmentationResult:
        regions, labels, scale_factor = self.propose_regions(image)
        shapes = []
        for region in merge_overlapping_regions(regions, self.overlap):
            left, top, right, bottom = region.corners
            mask = np.isin(labels[top:bottom, left:right], list(region.leaves)).view(np.uint8) * np.uint8(255)
            shapes.append(measure_mask(mask, (left * scale_factor, top * scale_factor), scale_factor))
        return build_segmentation_result(shapes, image, scale_factor)
