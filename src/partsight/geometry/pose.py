"""Position, size and orientation of a part in workspace coordinates."""

import math

import numpy as np

from partsight.geometry.holes import measure_hole
from partsight.geometry.plane import Plane
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import fit_ellipse
from partsight.geometry.silhouette import (
    MIN_ELONGATION,
    MOMENT_SCALE,
    Silhouette,
    SolidModel,
    compute_moments,
    create_unit_vectors,
)
from partsight.geometry.solid import SolidEstimate, estimate_solid
from partsight.geometry.standard_sizes import match_nut_size, match_screw_size, match_washer_size
from partsight.results import Millimetres

_MAX_HEIGHT_FRACTION = 0.9  # of the camera's height
_DIAMETER_SIGMA_PX = 0.75
_MIN_HEADING_SKEWNESS = 0.08  # along the major axis
_MAX_SYMMETRIC_SKEWNESS = 0.05
_MIN_END_CONTRAST = 70  # gray levels between the two ends


def _compute_end_contrast(image: ImagePyramid, plane: Plane, center: np.ndarray, half_axis: np.ndarray) -> float:
    """Return the mean intensity near `center + half_axis` minus that near `center - half_axis` (millimeters)."""
    fractions = np.linspace(0.45, 0.9, 12)
    sample_points = plane.to_pixels(center + np.concatenate([fractions, -fractions])[:, None] * half_axis)
    columns, rows = sample_points.clip(0, (image.width - 1, image.height - 1)).astype(int).T
    front_intensity, back_intensity = image.pixels[rows, columns].reshape(2, -1).mean(axis=1)
    return float(front_intensity - back_intensity)


def compute_log_size(outline: np.ndarray) -> np.ndarray:
    """Return the log of the major and minor standard deviations of the region inside the (N, 2) `outline`.

    Holes count as filled, so the result does not depend on whether they were segmented.
    """
    return np.log(np.maximum(fit_ellipse(compute_moments(outline))[:2], 1e-3)) / 2 - math.log(MOMENT_SCALE)


def _estimate_heading(
    image: ImagePyramid, plane: Plane, silhouette: Silhouette, foot_point: np.ndarray, angle: float
) -> float | None:
    """Return `angle` or its opposite in degrees, whichever points to the narrower or else the brighter end."""
    moments, (cos, sin) = silhouette.moments, create_unit_vectors(angle)
    major_variance, minor_variance, _ = fit_ellipse(moments)
    if major_variance <= MIN_ELONGATION**2 * minor_variance:
        return None
    weights = {"mu30": cos**3, "mu21": 3 * cos**2 * sin, "mu12": 3 * cos * sin**2, "mu03": sin**3}
    skewness = sum(moments[key] * weight for key, weight in weights.items()) / moments["m00"] / major_variance**1.5
    score = skewness / _MIN_HEADING_SKEWNESS
    if abs(skewness) < _MAX_SYMMETRIC_SKEWNESS:
        half_axis = np.array([cos, sin]) * silhouette.size[0] / 2
        score = _compute_end_contrast(image, plane, foot_point + silhouette.centroid, half_axis) / _MIN_END_CONTRAST
    return math.degrees(angle) + 180 * bool(score < 0) if abs(score) > 1 else None


def _find_standard_size(
    image: ImagePyramid, plane: Plane, center: np.ndarray, solid: SolidEstimate, mm_per_pixel: float
) -> str | None:
    if solid.screw:
        return match_screw_size(solid, 2 * _DIAMETER_SIGMA_PX * mm_per_pixel)
    if solid.model not in (SolidModel.CYLINDER, SolidModel.HEXAGONAL_PRISM):
        return None
    if (hole_diameter := measure_hole(image, plane, center, solid.width, solid.center_height)) is None:
        return None
    match_size = match_washer_size if solid.model == SolidModel.CYLINDER else match_nut_size
    return match_size(solid.width, hole_diameter, solid.uncertainty)


def _round_angle(degrees: float, period: int) -> float:
    return round(round(degrees, 1) % period, 1)


def estimate_pose(
    image: ImagePyramid, plane: Plane, outline: np.ndarray, height: float | None = None, *, is_complete: bool = True
) -> Millimetres | None:
    """Measure a part, corrected for parallax.

    Args:
        image: The image that shows the part.
        plane: The surface that it lies on.
        outline: Its (N, 2) silhouette in pixels.
        height: Its height in millimeters, or None to estimate that from `outline`.
        is_complete: False if `outline` is not that of the whole part. The uncertainty is then the length.

    Returns:
        None if the outline has no area or lies where the lens model is not invertible, or if `height` is not below
        the camera.
    """
    foot_point, camera_height = np.array(plane.camera[:2] if plane.camera else (0, 0)), math.inf
    if plane.camera:
        camera_height = plane.camera[2]
    mm_per_pixel = math.sqrt(plane.convert_sigmas_to_mm(outline.mean(axis=0), [0], [1, 1]).prod())
    silhouette = Silhouette(plane.to_mm(outline) - foot_point, camera_height, mm_per_pixel)
    if not silhouette.moments["m00"] or not plane.is_calibrated_at(outline[:: len(outline) // 8 + 1]):
        return None
    if height and height > _MAX_HEIGHT_FRACTION * camera_height:
        return None
    solid = estimate_solid(silhouette, height, plane.camera_uncertainty, plane.scale_uncertainty)
    center = foot_point + silhouette.centroid * silhouette.compute_inverse_magnification(solid.center_height)
    heading = _estimate_heading(image, plane, silhouette, foot_point, solid.angle)
    return Millimetres(
        x=round(float(center[0]), 2),
        y=round(float(center[1]), 2),
        length=round(solid.length, 2),
        width=round(solid.width, 2),
        angle=_round_angle(math.degrees(solid.angle), 180),
        heading=None if heading is None else _round_angle(heading, 360),
        uncertainty=math.ceil(100 * (solid.uncertainty if is_complete else solid.length)) / 100,
        standard_size=_find_standard_size(image, plane, center, solid, mm_per_pixel) if is_complete else None,
    )
