"""Segmenters: from an image to a mask for each instance."""

from typing import Protocol

import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.segmentation.instances import ScaleHints, SegmentationResult


class Segmenter(Protocol):
    def __call__(self, image: ImagePyramid, hints: ScaleHints, /) -> SegmentationResult:
        """Segments parts of any size; `hints` may save time."""

    def get_required_diagonal(self, lengths: np.ndarray, /) -> float:
        """Returns the image diagonal, in pixels, to decode. `lengths` are the parts', as fractions of the diagonal."""
