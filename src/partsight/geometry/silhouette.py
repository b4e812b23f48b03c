"""A part's silhouette on the work plane, and the solids that may have cast it. Lengths are millimeters.

A point at height z is seen where the ray from the camera through it meets the plane: magnified by H / (H - z) about
the camera's foot point, for a camera at height H.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from partsight.geometry.shape import fit_ellipse

MOMENT_SCALE = 100  # cv2.moments rounds very small areas to zero
MIN_ELONGATION = 1.12  # below this ratio of sigmas, the moments' axis is mostly noise
_EDGE_SIGMA_PX, _EDGE_SIGMA_FRACTION = 0.35, 0.002  # the latter of the mean of length and width
_SHADOW_SIGMA_FRACTION, _SHADOW_PENALTY = 0.012, 4
_INDEPENDENT_SAMPLE_COUNT = 10  # on an outline, whose errors are correlated


class SolidModel(IntEnum):
    CYLINDER = 0  # upright, like the other prisms
    HEXAGONAL_PRISM = 1
    BOX = 2
    GENERAL_PRISM = 3
    REVOLUTION = 4  # a solid of revolution that lies on its side


class Hypotheses(NamedTuple):
    """N solids that may have cast one silhouette. Every field has the shape (N,)."""

    model: np.ndarray
    log_weight: np.ndarray  # of the posterior probability, up to a constant
    residual: np.ndarray  # RMS distance of the solid's silhouette from the observed one
    length: np.ndarray
    width: np.ndarray
    angle: np.ndarray  # radians
    center_height: np.ndarray  # of the point that is seen at the silhouette's centroid

    @classmethod
    def from_arrays(cls, **fields: np.ndarray | float) -> Hypotheses:
        """Broadcast `fields` against each other, and flatten them."""
        return cls(*(array.ravel() for array in np.broadcast_arrays(*(fields[name] for name in cls._fields))))


def create_unit_vectors(angles: np.ndarray | float) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def create_axes(angle: float) -> np.ndarray:
    """Return the (2, 2) matrix whose columns are the unit vectors along and across `angle`."""
    return create_unit_vectors(np.array([angle, angle + math.pi / 2])).T


def compute_moments(polygon: np.ndarray) -> dict[str, float]:
    """Return the moments of the (N, 2) `polygon`, centered on the mean of its vertices and scaled by MOMENT_SCALE."""
    return cv2.moments((polygon - polygon.mean(axis=0)).astype(np.float32) * MOMENT_SCALE)


def compute_orientation(polygon: np.ndarray) -> float:
    """Return the angle of the major axis in radians; for a nearly round polygon, of the minimum-area rectangle."""
    major_variance, minor_variance, angle = fit_ellipse(compute_moments(polygon))
    if major_variance > MIN_ELONGATION**2 * minor_variance:
        return angle
    _, (width, height), degrees = cv2.minAreaRect((polygon - polygon.mean(axis=0)).astype(np.float32))
    return math.radians(degrees + 90 * (height > width))


@dataclass(frozen=True)
class Silhouette:
    points: np.ndarray  # (N, 2), relative to the camera's foot point
    camera_height: float
    mm_per_pixel: float

    @cached_property
    def moments(self) -> dict[str, float]:
        return compute_moments(self.points)

    @cached_property
    def centroid(self) -> np.ndarray:
        offset = np.divide((self.moments["m10"], self.moments["m01"]), MOMENT_SCALE * self.moments["m00"])
        return np.asarray(self.points.mean(axis=0) + offset)

    @cached_property
    def angle(self) -> float:
        return compute_orientation(self.points)

    @cached_property
    def size(self) -> tuple[float, float]:
        """The extent along and across `angle`."""
        length, width = np.ptp(self.points @ create_axes(self.angle), axis=0).tolist()
        return length, width

    @cached_property
    def edge_sigma(self) -> float:
        """The standard deviation of a clean edge's position."""
        return math.hypot(_EDGE_SIGMA_PX * self.mm_per_pixel, _EDGE_SIGMA_FRACTION * sum(self.size) / 2)

    def compute_log_likelihood(self, residuals: np.ndarray | float) -> np.ndarray:
        """Score RMS `residuals`, for an outline that is either clean or includes some shadow."""
        shadow_sigma = max(_SHADOW_SIGMA_FRACTION * sum(self.size) / 2, self.edge_sigma)
        clean, shadowed = (
            -_INDEPENDENT_SAMPLE_COUNT / 2 * np.log1p(np.square(residuals) / sigma**2)
            for sigma in (self.edge_sigma, shadow_sigma)
        )
        return np.asarray(np.logaddexp(clean, shadowed - _SHADOW_PENALTY))

    def compute_inverse_magnification(self, heights: np.ndarray | float) -> np.ndarray:
        return np.asarray(1 - heights / self.camera_height)
