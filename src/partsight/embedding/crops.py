"""Crops an instance, rotated so that its long axis is horizontal."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape

CROP_WIDTH, CROP_HEIGHT = 96, 64
_MARGIN = 1.08
_MAX_SIGMAS = 3.0  # past this, a long lead would leave few pixels for the body
_ASPECT_EXPONENT = 0.6  # slim parts are widened, though not so far that their proportions are lost
_SUBPIXEL_FACTOR = 16
_DILATION_KERNEL = np.ones((3, 3), np.uint8)
_WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def _compute_extent(low: int, size: int, sigma: float, scale_factor: float) -> tuple[float, float]:
    """The middle and the length of what a crop shows along one axis, from the part's center."""
    start = max((low / _SUBPIXEL_FACTOR - 1) * scale_factor, -_MAX_SIGMAS * sigma)
    end = min(((low + size) / _SUBPIXEL_FACTOR + 1) * scale_factor, _MAX_SIGMAS * sigma)
    return (start + end) / 2, (end - start) * _MARGIN


def _compute_crop_transform(shape: Shape) -> tuple[float, ...]:
    """The affine map from a crop pixel's index to its position in the image, row by row."""
    cos, sin, scale_factor = math.cos(shape.angle), math.sin(shape.angle), shape.scale_factor
    x, y = (
        (shape.center[0] - shape.origin[0]) / scale_factor - 0.5,
        (shape.center[1] - shape.origin[1]) / scale_factor - 0.5,
    )
    # boundingRect works in whole numbers, so the contour is rotated and enlarged at once.
    a, b = _SUBPIXEL_FACTOR * cos, _SUBPIXEL_FACTOR * sin
    rotation = np.array(((a, b, -x * a - y * b), (-b, a, x * b - y * a)))
    low_along, low_across, length_span, width_span = cv2.boundingRect(cv2.transform(shape.contour, rotation))
    along, length = _compute_extent(low_along, length_span, shape.sigmas[0], scale_factor)
    across, width = _compute_extent(low_across, width_span, shape.sigmas[1], scale_factor)
    dx, dy = length / CROP_WIDTH, max(width, length * (width / length) ** _ASPECT_EXPONENT) / CROP_HEIGHT
    along, across = along - dx * (CROP_WIDTH - 1) / 2, across - dy * (CROP_HEIGHT - 1) / 2
    left, top = shape.center[0] + along * cos - across * sin, shape.center[1] + along * sin + across * cos
    return dx * cos, -dy * sin, left, dx * sin, dy * cos, top


def _compute_sampling_matrix(
    transform: tuple[float, ...], origin: tuple[float, float], scale_factor: float
) -> np.ndarray:
    a, b, x, c, d, y = transform
    left, top = (x - origin[0]) / scale_factor - 0.5, (y - origin[1]) / scale_factor - 0.5
    return np.array(((a / scale_factor, b / scale_factor, left), (c / scale_factor, d / scale_factor, top)))


def extract_aligned_crops(image: ImagePyramid, shapes: Sequence[Shape]) -> np.ndarray:
    """(N, HEIGHT, WIDTH, 4) bytes: RGB and the mask. Needs at least one shape."""
    colors = np.empty((len(shapes), CROP_HEIGHT, CROP_WIDTH, 3), np.uint8)
    masks = np.empty((len(shapes), CROP_HEIGHT, CROP_WIDTH), np.uint8)
    for color, mask, shape in zip(colors, masks, shapes, strict=True):
        transform = _compute_crop_transform(shape)
        pixels, reduction = image.select_level(
            math.sqrt(abs(transform[0] * transform[4] - transform[1] * transform[3]))
        )
        sampling = _compute_sampling_matrix(transform, (0, 0), reduction)
        cv2.warpAffine(pixels, sampling, (CROP_WIDTH, CROP_HEIGHT), color, _WARP_FLAGS, cv2.BORDER_REPLICATE)
        cv2.warpAffine(
            shape.mask,
            _compute_sampling_matrix(transform, shape.origin, shape.scale_factor),
            (CROP_WIDTH, CROP_HEIGHT),
            mask,
            _WARP_FLAGS,
        )
    crops = cv2.cvtColor(colors.reshape(-1, CROP_WIDTH, 3), cv2.COLOR_RGB2RGBA)
    cv2.insertChannel(cv2.dilate(masks.reshape(-1, CROP_WIDTH), _DILATION_KERNEL), crops, 3)
    return crops.reshape(-1, CROP_HEIGHT, CROP_WIDTH, 4)
