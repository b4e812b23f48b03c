"""Finds copies of examples that the segmenter cannot see, by normalized correlation at many angles and sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, measure_mask
from partsight.inference.masks import segment_by_contrast
from partsight.results import Box
from partsight.segmentation.instances import is_cut_off

_LENGTH_PX, _SIDE_PX = 20, 32  # of the part and of the square around it, at the resolution of the search
_ANGLES = range(0, 360, 15)
_ZOOMS = (0.85, 1, 1.18)
_MAX_SEARCH_PIXELS = 1_000_000
_MIN_CORRELATION = 0.75
_MAX_CONTRAST_RATIO = 1.7
_MAX_MATCHES = 200
_MIN_AREA_PX = 60  # a thinner example would match any line or edge


class TemplateMatch(NamedTuple):
    correlation: float
    shape: Shape


def _resample_gray(image: ImagePyramid, scale_factor: float) -> np.ndarray:
    """Returns the image without its noise and its shading, as float32."""
    gray = cv2.cvtColor(image.resample_image(scale_factor), cv2.COLOR_RGB2GRAY)
    return cv2.GaussianBlur(gray.astype(np.float32), (0, 0), 0.8) - cv2.medianBlur(gray, 2 * _SIDE_PX - 1)


@dataclass(frozen=True)
class Template:
    relative_length: float
    """Of the example's box, as a fraction of its image's diagonal."""
    patches: list[np.ndarray]
    masks: list[np.ndarray]
    """The square around the example, and its mask in it, at each of `_ANGLES`."""

    @classmethod
    def from_example(cls, image: ImagePyramid, box: Box) -> Self:
        x, y, width, height = box
        scale_factor = max(width, height) / _LENGTH_PX
        gray, shape = _resample_gray(image, scale_factor), segment_by_contrast(image, box)
        center = (x + width / 2) / scale_factor - 0.5, (y + height / 2) / scale_factor - 0.5
        zoom = shape.scale_factor / scale_factor
        left, top = np.divide(shape.origin, scale_factor) + (zoom - 1) / 2
        from_mask = np.array([[zoom, 0, left], [0, zoom, top], [0, 0, 1]])
        patches, masks, size = [], [], (_SIDE_PX, _SIDE_PX)
        for angle in _ANGLES:
            transform = cv2.getRotationMatrix2D(center, angle, 1)
            transform[:, 2] += (_SIDE_PX - 1) / 2 - np.array(center)
            mask = (cv2.warpAffine(shape.mask, transform @ from_mask, size) > 63) * np.uint8(255)
            # The surroundings are made plain, so that a fragment of something larger does not match.
            patches.append(cv2.warpAffine(gray, transform, size) * (cv2.dilate(mask, np.ones((5, 5), np.uint8)) > 0))
            masks.append(mask)
        return cls(max(width, height) / image.diagonal, patches, masks)

    def find_matches(self, image: ImagePyramid, known_shapes: Sequence[Shape]) -> Iterator[TemplateMatch]:
        """Yields the local maxima of the correlation, which may overlap. `known_shapes` count as plain background."""
        if min(map(cv2.countNonZero, self.masks)) < _MIN_AREA_PX:
            return
        for zoom in _ZOOMS:
            scale_factor = zoom * self.relative_length * image.diagonal / _LENGTH_PX
            if image.width * image.height > _MAX_SEARCH_PIXELS * scale_factor**2:
                continue
            gray = _resample_gray(image, scale_factor)
            is_known = np.zeros(gray.shape, np.uint8)
            for shape in known_shapes:
                cv2.fillPoly(is_known, [(np.array(shape.compute_outline()) / scale_factor).astype(np.int32)], 1)
            gray = np.pad(gray * (1 - cv2.dilate(is_known, np.ones((7, 7), np.uint8))), _SIDE_PX // 2)
            scores = np.array([cv2.matchTemplate(gray, patch, cv2.TM_CCOEFF_NORMED) for patch in self.patches])
            best_scores = scores.max(axis=0)
            is_peak = (best_scores > _MIN_CORRELATION) & (best_scores == cv2.dilate(best_scores, np.ones((9, 9))))
            for row, column in np.argwhere(is_peak)[np.argsort(-best_scores[is_peak])][:_MAX_MATCHES].tolist():
                index = int(scores[:, row, column].argmax())
                contrast = gray[row : row + _SIDE_PX, column : column + _SIDE_PX].std()
                expected_contrast = self.patches[index].std()
                origin = (column - _SIDE_PX // 2) * scale_factor, (row - _SIDE_PX // 2) * scale_factor
                shape = measure_mask(self.masks[index].copy(), origin, scale_factor)
                is_similar = (
                    expected_contrast / _MAX_CONTRAST_RATIO < contrast < expected_contrast * _MAX_CONTRAST_RATIO
                )
                if is_similar and not is_cut_off(shape, (image.width, image.height)):
                    yield TemplateMatch(float(best_scores[row, column]), shape)
