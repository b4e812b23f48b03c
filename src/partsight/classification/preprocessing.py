"""Converts a crop to the input of a trained model. A model's metadata names its preprocessor."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from partsight.classification import kit_features
from partsight.geometry.radii import compute_radii, extract_silhouette

MAX_INPUT_SIDE = 1024

_FEATURE_EXTRACTORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "aspect-hue": kit_features.compute_aspect_hue_features,
    "colour": kit_features.compute_color_features,
    "censure": kit_features.compute_censure_features,
}
PREPROCESSOR_KINDS = ("stretched", "grey", "padded", "silhouette", "contour", *_FEATURE_EXTRACTORS)


def _resize_image(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    is_downscaling = width * height < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR)


@dataclass(frozen=True)
class Preprocessor:
    kind: str
    """`stretched` and `grey` resize to a square, and `padded` and `silhouette` letterbox. The rest give vectors."""
    side: int = 0
    """The side of the square, in pixels."""

    def __post_init__(self) -> None:
        if self.kind not in PREPROCESSOR_KINDS or not (isinstance(self.side, int) and 0 <= self.side <= MAX_INPUT_SIDE):
            raise ValueError(f"unsupported preprocessing: kind {self.kind!r} with side {self.side!r}")

    def __call__(self, pixels: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """`pixels` is an RGB crop. `mask`, at any scale, is the part's silhouette where that is known."""
        if self.kind in ("contour", "silhouette"):
            mask = extract_silhouette(pixels) if mask is None else mask
            return compute_radii(mask) if self.kind == "contour" else self._letterbox_image(np.pad(mask, 2))
        if self.kind in _FEATURE_EXTRACTORS:
            return _FEATURE_EXTRACTORS[self.kind](pixels)
        if self.kind == "padded":
            return self._letterbox_image(pixels)
        square = _resize_image(pixels, self.side, self.side)
        return cv2.cvtColor(square, cv2.COLOR_RGB2GRAY)[..., None] if self.kind == "grey" else square

    def _letterbox_image(self, pixels: np.ndarray) -> np.ndarray:
        height, width = (max(round(side * self.side / max(pixels.shape[:2])), 1) for side in pixels.shape[:2])
        resized = _resize_image(pixels, width, height)
        border_color = np.median(
            np.concatenate([resized[0], resized[-1], resized[:, 0], resized[:, -1]]), axis=0
        ).tolist()
        top, left = (self.side - height) // 2, (self.side - width) // 2
        padding = top, self.side - height - top, left, self.side - width - left
        return cv2.copyMakeBorder(resized, *padding, cv2.BORDER_CONSTANT, value=border_color)
