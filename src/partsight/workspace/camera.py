"""Estimates the camera's position from a homography. Parallax correction needs it."""

import math
from typing import NamedTuple

import numpy as np

from partsight.geometry.lens import Lens, Matrix3, Vector3

# Focal lengths are fractions of the image diagonal, and their standard deviations are of the logarithm.
_TYPICAL_FOCAL_LENGTH, _TYPICAL_SIGMA = 0.85, 0.55  # from a phone's wide lens to a machine vision lens
_TYPICAL_HEIGHT_MM, _TYPICAL_HEIGHT_SIGMA = 400, 0.35
_EXIF_SIGMA = 0.03  # the tag is an integer, and ignores focusing
_LOG_OFFSETS = np.sinh(np.linspace(-5, 5, 201)) / 45  # from the prior's mean, at which they are densest
_ANISOTROPY_SIGMA = 0.002  # from the printer, and from a principal point that is off center
_HEIGHT_SIGMA = 0.02
_DEGREES_OF_FREEDOM = 4


class CameraEstimate(NamedTuple):
    position: Vector3  # x, y and height in millimeters
    relative_uncertainty: float  # standard deviation of the height, as a fraction of it


def _decompose_homography(homography: Matrix3, camera_matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 3) camera positions for (N, 3, 3) `camera_matrices`, and the (N,) anisotropy of the plane's axes.

    With the true camera matrix, the axes are perpendicular and equally long, so their anisotropy is zero.
    """
    x_axes, y_axes, translations = np.linalg.inv(homography @ camera_matrices).transpose(2, 0, 1)
    x_squared, y_squared = np.vecdot(x_axes, x_axes), np.vecdot(y_axes, y_axes)
    z_axes = np.cross(x_axes, y_axes) / (x_squared * y_squared)[:, None] ** 0.25
    positions = np.linalg.solve(np.stack([x_axes, y_axes, z_axes], axis=2), -translations[..., None])[..., 0]
    positions[:, 2] = np.abs(positions[:, 2])
    return positions, np.hypot(x_squared - y_squared, 2 * np.vecdot(x_axes, y_axes)) / (x_squared + y_squared)


def _compute_log_density(deviations: np.ndarray) -> np.ndarray:
    """Student's t distribution, whose tails allow for a cropped photo or a distorted sheet."""
    return -(_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(deviations**2 / _DEGREES_OF_FREEDOM)


def estimate_camera(
    homography: Matrix3,
    image_size: tuple[int, int],
    *,
    lens: Lens | None = None,
    focal_length_px: float | None = None,
    camera_height: float | None = None,
    relative_error: float = 0,
) -> CameraEstimate:
    """Locate the camera. Without a `lens`, average over focal lengths, weighted by all the evidence.

    Args:
        homography: From undistorted pixels to millimeters. Its perspective gives the focal length if it is tilted.
        image_size: Width and height. Without a `lens`, the principal point is the image center.
        lens: The calibrated lens.
        focal_length_px: From EXIF.
        camera_height: As measured by the user, in millimeters.
        relative_error: The residual of `homography`, as a fraction of the extent of its points.
    """
    if lens:
        x, y, height = _decompose_homography(homography, lens.opencv_matrix[None])[0][0].tolist()
        return CameraEstimate((x, y, camera_height or height), _HEIGHT_SIGMA)
    focal_lengths = (focal_length_px or _TYPICAL_FOCAL_LENGTH * math.hypot(*image_size)) * np.exp(_LOG_OFFSETS)
    camera_matrices = np.diag([1, 1, 0]) * focal_lengths[:, None, None]
    camera_matrices[:, :, 2] = image_size[0] / 2, image_size[1] / 2, 1
    positions, anisotropies = _decompose_homography(homography, camera_matrices)
    log_weights = _compute_log_density(_LOG_OFFSETS / (_EXIF_SIGMA if focal_length_px else _TYPICAL_SIGMA))
    log_weights += _compute_log_density(anisotropies / math.hypot(_ANISOTROPY_SIGMA, 2 * relative_error))
    height, sigma = (camera_height, _HEIGHT_SIGMA) if camera_height else (_TYPICAL_HEIGHT_MM, _TYPICAL_HEIGHT_SIGMA)
    log_weights += _compute_log_density(np.log(positions[:, 2] / height) / sigma)
    weights = np.exp(log_weights - log_weights.max()) * np.gradient(_LOG_OFFSETS)
    mean_offset = np.average(_LOG_OFFSETS, weights=weights)
    sigma = math.sqrt(np.average((_LOG_OFFSETS - mean_offset) ** 2, weights=weights))
    x, y, height = (float(np.interp(mean_offset, _LOG_OFFSETS, coordinates)) for coordinates in positions.T)
    return CameraEstimate((x, y, camera_height or height), sigma)
