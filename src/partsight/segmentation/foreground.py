"""A small map of the instances in an image, and of the foreground that their colors suggest."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape
from partsight.results import Box

_COLOR_LEVELS = 16
_SURROUND_PX = 3
_PRIOR_ODDS = (1 / 8, 3.3)  # of foreground, outside and inside the network's masks
_ODDS_RANGE = (0.02, 100)


def dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0)


class ForegroundMap:
    """Covers `shapes` with one pixel for every `scale_factor` image pixels, and with a `margin` of such pixels.

    Attributes:
        labels: 0, or 1 + the index of the shape at each pixel.
        nearby: Whether a pixel lies between shapes, or within a quarter of `margin` of them.
        probabilities: That a pixel shows a part, from the masks and the colors of the shapes that `examples` indexes.
    """

    def __init__(
        self, image: ImagePyramid, shapes: Sequence[Shape], examples: np.ndarray, scale_factor: float, margin: int
    ) -> None:
        corners = np.reshape([shape.box for shape in shapes], (-1, 2, 2)).cumsum(axis=1)
        self.scale_factor, self.origin = scale_factor, corners[:, 0].min(axis=0) - margin * scale_factor
        windows = np.ceil((corners - self.origin) / scale_factor).astype(int) - [[1], [0]]
        width, height = (windows[:, 1].max(axis=0) + margin).tolist()
        pixels, reduction = image.select_level(scale_factor)
        self._pixels = self._warp_window(pixels, (0, 0), reduction, (0, 0, width, height), cv2.BORDER_REPLICATE)
        self.labels = np.zeros((height, width), np.int32)
        for label, (shape, (left, top, right, bottom)) in enumerate(
            zip(shapes, windows.reshape(-1, 4).tolist(), strict=True), 1
        ):
            window = left, top, right - left, bottom - top
            mask = self._warp_window(shape.mask, shape.origin, shape.scale_factor, window, cv2.BORDER_CONSTANT)
            self.labels[top:bottom, left:right][mask > 127] = label
        self._label_count = len(shapes) + 1
        closed = np.zeros((height, width), bool)
        inner = np.s_[margin:-margin, margin:-margin]
        closed[inner] = ~dilate_mask(~dilate_mask(self.labels > 0, margin - 1), margin - 1)[inner]
        self.nearby = dilate_mask(closed, margin // 4)
        (left, top), (right, bottom) = (
            self.to_map(point).round().astype(int).clip(0) for point in ((0, 0), (image.width, image.height))
        )
        self.nearby[:top] = self.nearby[bottom:] = self.nearby[:, :left] = self.nearby[:, right:] = False
        self.probabilities = self._estimate_probabilities(np.isin(np.arange(self._label_count), examples + 1))

    def to_map(self, point: tuple[float, float]) -> np.ndarray:
        """From image coordinates to the map's pixel indexes, x first."""
        return np.asarray((point - self.origin) / self.scale_factor - 0.5)

    def _warp_window(
        self, source: np.ndarray, origin: tuple[float, float], scale_factor: float, window: tuple[int, ...], border: int
    ) -> np.ndarray:
        zoom = self.scale_factor / scale_factor
        x, y = (
            (self.origin[axis] - origin[axis]) / scale_factor + (window[axis] + 0.5) * zoom - 0.5 for axis in (0, 1)
        )
        matrix, flags = np.array([[zoom, 0, x], [0, zoom, y]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(source, matrix, window[2:], flags=flags, borderMode=border)

    def _estimate_probabilities(self, is_example_label: np.ndarray) -> np.ndarray:
        indexes = np.flatnonzero(self.nearby)
        labels, levels = self.labels.take(indexes), self._pixels.reshape(-1, 3)[indexes] // (256 // _COLOR_LEVELS)
        colors = np.ravel_multi_index(tuple(levels.T), (_COLOR_LEVELS,) * 3)
        # Only the examples' surroundings stand for the background, because elsewhere the network misses parts.
        is_background = dilate_mask(is_example_label[self.labels], _SURROUND_PX).take(indexes) & (labels == 0)
        inside, outside = (
            np.bincount(colors[chosen], minlength=_COLOR_LEVELS**3) / (chosen.sum() + 1) + 1e-4
            for chosen in (is_example_label[labels], is_background)
        )
        odds = inside / outside
        odds = (odds * (1 + _PRIOR_ODDS[0] * odds)).clip(*_ODDS_RANGE)  # discounts the missed parts among them
        probabilities = np.zeros(self.labels.shape, np.float32)
        probabilities.ravel()[indexes] = 1 - 1 / (1 + odds[colors] * np.where(labels > 0, *_PRIOR_ODDS[::-1]))
        return probabilities

    def compute_means(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Returns the mean of the map `values` under each shape's label in the map `labels`."""
        indexes = np.flatnonzero(labels)
        sums, counts = (
            np.bincount(labels.take(indexes), weights, self._label_count) for weights in (values.take(indexes), None)
        )
        return np.asarray(sums / counts.clip(1))[1:]

    def sum_box(self, values: np.ndarray, box: Box) -> float:
        """Sums the map `values`, eroded to drop the rims of shapes, in `box`. Infinite if that is not `nearby`."""
        (left, top), (width, height) = self.to_map(box[:2]).astype(int), np.divide(box[2:], self.scale_factor) + 1
        window = np.s_[max(top, 0) : max(top + int(height), 0), max(left, 0) : max(left + int(width), 0)]
        if self.nearby[window].sum() < 0.5 * int(width) * int(height):
            return math.inf
        return float(cv2.erode(values[window], np.ones((2, 2), np.uint8)).sum())

    def find_rings(self, width: int) -> np.ndarray:
        """Returns the label of a shape for each unlabeled pixel within `width` of it."""
        dilated = cv2.dilate(self.labels.astype(np.float32), np.ones((2 * width + 1,) * 2, np.uint8))
        return np.where(self.labels, 0, dilated.astype(np.int32))

    def compute_features(self) -> np.ndarray:
        """(H, W, 2): the foreground, and the brightness without its local mean; both standardized near the parts."""
        gray = cv2.cvtColor(self._pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        mask, planes = dilate_mask(self.labels > 0, 1).view(np.uint8), []
        for plane in (self.probabilities, gray - cv2.blur(gray, (5, 5))):
            mean, deviation = (float(value[0, 0]) for value in cv2.meanStdDev(plane, mask=mask))
            planes.append((plane - mean) / (deviation + 1e-3))
        return np.asarray(cv2.merge(planes))
