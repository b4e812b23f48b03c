"""Segments again, at other scales, the regions that resemble a taught part and yet got no name.

A mask that includes a shadow, lacks an end or merges two parts often does so at one scale only.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape
from partsight.inference.config import PostprocessingConfig
from partsight.segmentation.instances import Hypothesis, Instance
from partsight.segmentation.network import SegmentationNetwork

_MAX_MASK_IOU = 0.75  # a more similar mask would only be a second draw, which favors untaught parts


def _compute_intersections(current: Sequence[Shape], found: Sequence[Shape], scale_factor: float) -> np.ndarray:
    """Returns the area that each of `current` shares with each of `found`, whose masks lie on one grid."""

    def get_window(shape: Shape) -> tuple[slice, slice]:
        zoom, (left, top) = shape.scale_factor / scale_factor, (max(one / scale_factor, 0) for one in shape.origin)
        height, width = (max(round(side * zoom), 1) for side in shape.mask.shape)
        return np.s_[round(top) : round(top) + height, round(left) : round(left) + width]

    windows = [get_window(shape) for shape in (*current, *found)]
    labels = np.zeros([max(axis.stop for axis in axes) for axes in zip(*windows, strict=True)], np.uint16)
    for label, (shape, window) in enumerate(zip(current, windows, strict=False), 1):
        labels[window][cv2.resize(shape.mask, labels[window].shape[::-1]) > 127] = label
    pixel_counts = [
        np.bincount(labels[window][shape.mask > 0], minlength=len(current) + 1)[1:]
        for shape, window in zip(found, windows[len(current) :], strict=True)
    ]
    return np.reshape(pixel_counts, (len(found), len(current))).T * scale_factor**2


def _create_hypotheses(
    instances: Sequence[Instance], found: Sequence[Instance], doubtful_rows: Sequence[int], scale_factor: float
) -> Iterator[Hypothesis]:
    shapes, found_shapes = [one.shape for one in instances], [one.shape for one in found]
    intersections = _compute_intersections(shapes, found_shapes, scale_factor)
    overlaps = 2 * intersections >= np.minimum.outer([one.area for one in shapes], [one.area for one in found_shapes])
    overlaps &= overlaps[doubtful_rows].any(axis=0)
    groups = (tuple(np.flatnonzero(overlaps[:, overlaps[row]].any(axis=1)).tolist()) for row in doubtful_rows)
    for rows in filter(None, dict.fromkeys(groups)):
        columns = np.flatnonzero(overlaps[list(rows)].any(axis=0)).tolist()
        current, alternative = tuple(instances[row] for row in rows), tuple(found[column] for column in columns)
        if len(current) == len(alternative) == 1:
            shape, shared_area = alternative[0].shape, intersections[rows[0], columns[0]]
            if shared_area < _MAX_MASK_IOU * (current[0].shape.area + shape.area - shared_area):
                yield Hypothesis(current, (replace(current[0], shape=shape, cut_off=alternative[0].cut_off),))
        elif not any(one.is_copy for one in current):  # templates divide a packed layer better than the network does
            yield Hypothesis(current, alternative)


def propose_resegmentations(
    network: SegmentationNetwork,
    image: ImagePyramid,
    instances: Sequence[Instance],
    doubtful_rows: Sequence[int],
    config: PostprocessingConfig,
) -> Iterator[Hypothesis]:
    """Yields other readings of those `instances` whose indexes are `doubtful_rows`, and of their neighbors."""
    if not (shapes := [instances[row].shape for row in doubtful_rows]):
        return
    lengths = [shape.length for shape in shapes]  # weighted by themselves, so that specks ask for no fine pass
    best_scale = math.exp(np.average(np.log(lengths), weights=lengths)) / network.config.target_length_px
    ratios = config.resegmentation_ratios[: 1 if len(shapes) > config.max_repeatedly_resegmented_count else None]
    min_scale = network.config.compute_min_scale(image.width, image.height)
    for scale in dict.fromkeys(max(best_scale * ratio, min_scale) for ratio in ratios):
        found = network.segment_at_scale(image, scale, [shape.box for shape in shapes]).instances
        yield from _create_hypotheses(instances, found, doubtful_rows, scale)
