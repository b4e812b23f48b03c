"""A lazily built image pyramid for sampling without aliasing, with the image's work plane if it is calibrated."""

import math

import cv2
import numpy as np

from partsight.geometry.plane import Plane
from partsight.results import Box


class ImagePyramid:
    def __init__(self, pixels: np.ndarray, plane: Plane | None = None, reduction: int = 1) -> None:
        """`pixels` is (H, W, 3) RGB, already downscaled by `reduction`. All coordinates are full-resolution pixels."""
        self.pixels, self.plane, self._reduction = pixels, plane, reduction
        self.height, self.width = (int(side) * reduction for side in pixels.shape[:2])
        self._levels = [pixels]

    @property
    def diagonal(self) -> float:
        return math.hypot(self.width, self.height)

    def select_level(self, scale_factor: float) -> tuple[np.ndarray, int]:
        """Return the smallest level that resolves one sample per `scale_factor` pixels, and its reduction factor."""
        max_level = min(self.pixels.shape[:2]).bit_length() - 1
        level = min(int(math.log2(max(scale_factor * 1.1 / self._reduction, 1))), max_level)
        while len(self._levels) <= level:
            previous = self._levels[-1]
            height, width = previous.shape[0] // 2, previous.shape[1] // 2
            self._levels.append(
                cv2.resize(previous[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
            )
        return self._levels[level], self._reduction * 2**level

    def resample_image(self, scale_factor: float) -> np.ndarray:
        """Return the whole image downscaled by `scale_factor`."""
        pixels, reduction = self.select_level(scale_factor)
        resize_factor = max(reduction / scale_factor, 1 / min(pixels.shape[:2]))
        return cv2.resize(
            pixels,
            None,
            fx=resize_factor,
            fy=resize_factor,
            interpolation=cv2.INTER_CUBIC if resize_factor > 1.2 else cv2.INTER_LINEAR,
        )

    def crop_box(self, box: Box, min_side: int) -> np.ndarray:
        """Crop `box` from the smallest level in which its shorter side still has about `min_side` pixels."""
        pixels, reduction = self.select_level(min(box[2:]) / min_side)
        x, y, width, height = (value / reduction for value in box)
        left, top = min(max(round(x), 0), pixels.shape[1] - 1), min(max(round(y), 0), pixels.shape[0] - 1)
        return pixels[top : max(round(y + height), top + 1), left : max(round(x + width), left + 1)]
