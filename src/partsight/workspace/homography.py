"""Fits a homography to correspondences between pixels and millimeters."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from partsight.errors import WorkspaceError
from partsight.geometry.lens import Lens, Matrix3
from partsight.geometry.plane import Polygon, apply_homography

_MIN_SPREAD_RATIO = 0.02  # minor to major singular value


@dataclass
class MarkerDetection:
    """The markers that were detected in one image."""

    homography: Matrix3
    residuals_mm: np.ndarray  # (N,)
    outlines: list[Polygon]  # in millimeters, including those of occluded markers
    occluded_count: int = 0
    captions: list[Polygon] = field(default_factory=list)  # around the print of the marker sheet

    @property
    def error_mm(self) -> float:
        """The RMS residual."""
        return float(np.sqrt(np.mean(self.residuals_mm**2)))


def _are_collinear(points: np.ndarray) -> bool:
    major_spread, minor_spread = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(minor_spread <= _MIN_SPREAD_RATIO * major_spread)


def validate_point_spread(points: np.ndarray) -> None:
    """Raise unless the (N, 2) `points` include four of which no three are collinear, as a homography requires."""
    distinct = np.unique(points, axis=0)
    outermost_indices = np.argsort(-np.linalg.norm(distinct - distinct.mean(axis=0), axis=1))[:50]
    if len(distinct) < 4 or any(_are_collinear(np.delete(distinct, index, axis=0)) for index in outermost_indices):
        raise WorkspaceError("the points lie on one line, or all but one do; give four that span the workspace")


def fit_homography(pixels: np.ndarray, points_mm: np.ndarray, lens: Lens | None) -> tuple[Matrix3, np.ndarray]:
    """Return the homography from undistorted `pixels` to `points_mm`, both (N, 2), and the (N,) residuals in mm."""
    undistorted = lens.undistort_points(pixels) if lens else pixels
    if lens and np.abs(lens.distort_points(undistorted) - pixels).max() > 0.5:
        raise WorkspaceError("a point or marker is too close to an image corner for this lens; move it inward")
    homography, _ = cv2.findHomography(undistorted, points_mm)
    depths = (
        np.column_stack([undistorted, np.ones(len(undistorted))]) @ homography[2] if homography is not None else None
    )
    if depths is None or depths.min() * depths.max() <= 0:
        raise WorkspaceError("no view of a flat surface fits the points; check that none are swapped")
    return homography.tolist(), np.linalg.norm(apply_homography(homography, undistorted) - points_mm, axis=1)
