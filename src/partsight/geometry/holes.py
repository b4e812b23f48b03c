"""Measures the concentric hole of a nut or washer, which the segmenter's masks fill."""

import cv2
import numpy as np

from partsight.geometry.plane import Plane
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.silhouette import create_unit_vectors

_RAYS = create_unit_vectors(np.linspace(0, 2 * np.pi, 32, endpoint=False))
_FRACTIONS = np.linspace(0, 1.4, 71)  # of the outer radius
_SEARCH_RANGE = (0.15, 0.75)
_BACKGROUND_FRACTION = 1.25
_MIN_EDGE_STRENGTH = 0.15  # relative to the outer edge
_MAX_OVALITY = 0.4
_MAX_TEXTURE = 0.2  # mean gradient in the hole, relative to that of its edge
_MIN_CONTRAST = 0.2  # of the hole to the face, relative to that of the background
_MIN_TRANSMITTANCE, _MAX_SHADOW_TINT = 0.45, 0.2
_DIAMETER_QUANTILE = 0.85  # the inner wall narrows the hole in the direction of view


def measure_hole(
    image: ImagePyramid, plane: Plane, center: np.ndarray, outer_diameter: float, height: float
) -> float | None:
    """Return the diameter of a part's through hole, or None if it has none. Lengths are millimeters.

    `height` is half the part's, about which the view through the hole is symmetric. A hole has an edge, and shows the
    background, perhaps in shadow.
    """
    points = center + _RAYS[:, None] * _FRACTIONS[:, None] * outer_diameter / 2
    grid = plane.to_pixels(points, height).reshape(points.shape)
    pixels, reduction = image.select_level(float(np.linalg.norm(grid[0, 1] - grid[0, 0])))
    x, y = (grid / reduction - 0.5).astype(np.float32).transpose(2, 0, 1)
    colors = cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    gradients = np.linalg.norm(np.gradient(colors, axis=1), axis=2)
    # The center is uncertain by the height's parallax, so each ray finds its own edge, and opposite rays are paired.
    is_searched = (_SEARCH_RANGE[0] < _FRACTIONS) & (_SEARCH_RANGE[1] > _FRACTIONS)
    inner_gradients = cv2.blur(gradients, (3, 1)) * is_searched
    diameters = _FRACTIONS[inner_gradients.argmax(axis=1)].reshape(2, -1).mean(axis=0)
    fraction = float(np.quantile(diameters, _DIAMETER_QUANTILE))
    inside, face, background = (
        np.median(colors[:, (low <= _FRACTIONS) & (high > _FRACTIONS)], axis=(0, 1))
        for low, high in ((0, 0.5 * fraction), (fraction + 0.08, 0.92), (_BACKGROUND_FRACTION, 2))
    )
    edge_strength, rim_strength = np.median([inner_gradients.max(axis=1), gradients.max(axis=1)], axis=1)
    has_edge = (
        edge_strength > _MIN_EDGE_STRENGTH * rim_strength and 1 - np.quantile(diameters, 0.25) / fraction < _MAX_OVALITY
    )
    is_smooth = np.mean(gradients[:, 0.5 * fraction > _FRACTIONS]) < _MAX_TEXTURE * edge_strength
    transmittances = (inside + 10) / (background + 10)
    shows_background = np.ptp(transmittances) < _MAX_SHADOW_TINT and transmittances.min() > _MIN_TRANSMITTANCE
    differs_from_face = np.linalg.norm(inside - face) > _MIN_CONTRAST * np.linalg.norm(background - face)
    return (
        float(fraction * outer_diameter) if has_edge and is_smooth and shows_background and differs_from_face else None
    )
