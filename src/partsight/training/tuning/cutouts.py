"""Real parts, cropped from their images with a margin and a soft mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, measure_mask
from partsight.results import Box
from partsight.synthesis.canvas import Sprite

_MAX_LENGTH_PX = 128
_MARGIN_FRACTION = 0.12
_MASK_THRESHOLD = 100  # of 255: thin leads are missed more often than they are hallucinated
_IDENTITY_TRANSFORM = np.eye(2, 3)


@dataclass(eq=False)
class Cutout:
    pixels: np.ndarray
    soft_mask: np.ndarray  # 0..255, the fraction of the outlines that cover each pixel
    origin: np.ndarray  # of the patch, in the source image
    scale_factor: float  # source pixels per patch pixel
    diagonal: float  # of the source image
    name: str | None = None  # None if unlabeled
    example_id: int = 0  # 0 if it is no example of the catalog
    is_complete: bool = True  # neither occluded nor truncated by the image border

    @cached_property
    def shape(self) -> Shape:
        """In the patch's pixels."""
        return measure_mask((self.soft_mask >= min(_MASK_THRESHOLD, self.soft_mask.max())).astype(np.uint8) * 255)

    @property
    def box(self) -> Box:
        x, y, width, height = np.multiply(self.shape.box, self.scale_factor).tolist()
        return x + self.origin[0], y + self.origin[1], width, height

    @property
    def relative_pixel_size(self) -> float:
        """The side of one pixel, as a fraction of the source image's diagonal."""
        return self.scale_factor / self.diagonal

    @cached_property
    def alpha(self) -> np.ndarray:
        """The mask without the background that a coarse outline includes, which would be a halo when pasted."""
        mask, kernel = self.shape.mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
        outside = (cv2.dilate(mask, kernel) == 0).astype(np.float32)[..., None]
        background = cv2.blur(self.pixels * outside, (17, 17)) / (cv2.blur(outside, (17, 17))[..., None] + 1e-4)
        contrast = cv2.blur(np.abs(self.pixels - background).max(axis=2), (2, 2), anchor=(0, 0))
        opacity = (3 * contrast / (cv2.dilate(contrast * (mask > 0), kernel) + 1) - 0.4).clip(0, 1)
        return np.maximum(cv2.blur(cv2.erode(mask, kernel), (3, 3)), opacity * mask).astype(np.uint8)

    @cached_property
    def sprite(self) -> Sprite:
        x, y, width, height = map(int, self.shape.box)
        thickness = float(np.clip(self.shape.area / max(width, height) ** 2 / 2, 0.01, 0.12))
        return Sprite(np.dstack([self.pixels, self.alpha])[y : y + height, x : x + width], None, thickness)

    def paint_label(self, labels: np.ndarray, scale_factor: float, label: int) -> None:
        """Writes `label` into a map of the source image reduced by `scale_factor`.

        Ignored pixels within one pixel of the mask become background.
        """
        top_left = (self.origin / scale_factor).astype(int)
        size = np.array(self.pixels.shape[1::-1])
        bottom_right = self.origin + size * self.scale_factor
        (left, top), (right, bottom) = top_left.clip(0), (bottom_right / scale_factor + 1).astype(int)
        window = labels[top:bottom, left:right]
        zoom = self.scale_factor / scale_factor
        warp = np.column_stack([np.eye(2) * zoom, self.origin / scale_factor - (left, top) + (zoom - 1) / 2])
        if window.size:
            dilated = cv2.dilate(cv2.warpAffine(self.shape.mask, warp, window.shape[::-1]), np.ones((3, 3), np.uint8))
            window[(dilated > 0) & (window < 0)] = 0
            window[cv2.warpAffine(self.alpha, warp, window.shape[::-1]) > _MASK_THRESHOLD] = label


def extract_cutout(
    image: ImagePyramid, shapes: Sequence[Shape], to_source_transforms: Sequence[np.ndarray] = (_IDENTITY_TRANSFORM,)
) -> Cutout:
    """Averages the `shapes` of one part, each with the 2x3 affine transform from its coordinates to the image's."""
    warps = [
        transform
        @ np.array([[shape.scale_factor, 0, shape.origin[0]], [0, shape.scale_factor, shape.origin[1]], [0, 0, 1]])
        for shape, transform in zip(shapes, to_source_transforms, strict=True)
    ]
    corners = np.concatenate(
        [(shape.contour[:, 0] + 0.5) @ warp[:, :2].T + warp[:, 2] for shape, warp in zip(shapes, warps, strict=True)]
    ).clip(0, (image.width, image.height))
    length = max(np.ptp(corners, axis=0).max(), 8)
    scale_factor, margin = max(length / _MAX_LENGTH_PX, 1), _MARGIN_FRACTION * length + 3
    origin = np.floor(corners.min(axis=0) - margin)
    size = ((corners.max(axis=0) + margin - origin) / scale_factor).astype(int).tolist()
    level, reduction = image.select_level(scale_factor)
    sampling = np.column_stack([np.eye(2) * scale_factor, origin + (scale_factor - reduction) / 2]) / reduction
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(level, sampling, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    masks = [
        cv2.warpAffine(
            shape.mask,
            np.column_stack([warp[:, :2], warp @ (0.5, 0.5, 1) - origin - scale_factor / 2]) / scale_factor,
            size,
        )
        for shape, warp in zip(shapes, warps, strict=True)
    ]
    return Cutout(pixels, np.mean(masks, axis=0).astype(np.uint8), origin, scale_factor, image.diagonal)
