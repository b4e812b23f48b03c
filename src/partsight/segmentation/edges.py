"""The sorting paper's segmenter: Canny edges, dilation, hole filling and a size filter. Parts must not touch."""

import math
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import measure_mask
from partsight.segmentation.instances import ScaleHints, SegmentationResult, build_segmentation_result
from partsight.segmentation.multiscale import get_fixed_scale_diagonal

_SIGMA = math.sqrt(2)  # MATLAB's default
_GRADIENT_RANGE = 16_000  # so that OpenCV's squared 16-bit gradients cannot overflow
_MIN_PEAK_GRADIENT = 60  # a Sobel response; keeps the noise of an empty background from being amplified into edges


@dataclass(frozen=True)
class EdgeSegmenter:
    """The field names are the settings of `--finder edges`."""

    low: Annotated[float, Field(gt=0, le=1)] = 0.04
    """As in MATLAB, both thresholds are fractions of the image's strongest gradient."""
    high: Annotated[float, Field(gt=0, le=1)] = 0.1
    dilation: Annotated[int, Field(ge=1, le=99)] = 5
    least_side: int = 16
    """Boxes whose longer side has fewer pixels than this are dropped."""
    size: Annotated[int, Field(ge=32, le=8000)] = 960
    """The image is downscaled until its longer side has at most this many pixels, as in the paper."""

    def detect_edges(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (H, W) edge map of an (H, W, 3) RGB image."""
        gray = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), _SIGMA)
        gradient_x, gradient_y = cv2.Sobel(gray, -1, 1, 0), cv2.Sobel(gray, -1, 0, 1)
        gain = _GRADIENT_RANGE / max(float(cv2.magnitude(gradient_x, gradient_y).max()), _MIN_PEAK_GRADIENT)
        gradients = (gradient_x * gain).astype(np.int16), (gradient_y * gain).astype(np.int16)
        return cv2.Canny(*gradients, self.low * _GRADIENT_RANGE, self.high * _GRADIENT_RANGE, L2gradient=True)

    def get_required_diagonal(self, _lengths: np.ndarray, /) -> float:
        return get_fixed_scale_diagonal(self.size)

    def __call__(self, image: ImagePyramid, _hints: ScaleHints | None = None, /) -> SegmentationResult:
        scale_factor = max(image.width, image.height, self.size) / self.size
        dilated = cv2.dilate(
            self.detect_edges(image.resample_image(scale_factor)), np.ones((self.dilation,) * 2, np.uint8)
        )
        if image.plane:
            image.plane.clear_excluded_regions(dilated, scale_factor, 0)
        shapes = []
        for outline in cv2.findContours(dilated, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            x, y, width, height = cv2.boundingRect(outline)
            if max(width, height) >= self.least_side:
                filled = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline], 255, offset=(-x, -y))
                shapes.append(measure_mask(filled, (x * scale_factor, y * scale_factor), scale_factor))
        return build_segmentation_result(shapes, image, scale_factor)
