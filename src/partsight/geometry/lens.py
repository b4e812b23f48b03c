"""OpenCV's pinhole camera model with lens distortion."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

Vector3 = tuple[float, float, float]
Matrix3 = tuple[Vector3, Vector3, Vector3]

_TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 1e-3)


@dataclass(frozen=True)
class Lens:
    camera_matrix: Matrix3
    distortion: tuple[float, ...]  # k1, k2, p1, p2, k3, ...

    @cached_property
    def opencv_matrix(self) -> np.ndarray:
        """`camera_matrix` with the origin moved from the first pixel's center (OpenCV) to its corner (partsight)."""
        return np.array(self.camera_matrix) + np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return np.pad(np.array(self.distortion, float), (0, 14 - len(self.distortion)))

    def undistort_points(self, points: np.ndarray) -> np.ndarray:
        """Map (N, 2) image pixels to those of an ideal pinhole camera with the same camera matrix."""
        undistorted = cv2.undistortImagePoints(
            points[:, None], self.opencv_matrix, self._coefficients, None, _TERMINATION_CRITERIA
        )
        return undistorted.reshape(-1, 2)

    def distort_points(self, points: np.ndarray) -> np.ndarray:
        """Map (N, 2) undistorted pixels to image pixels."""
        rays = np.column_stack([points, np.ones(len(points))]) @ np.linalg.inv(self.opencv_matrix).T
        zero_vector = np.zeros(3)  # no rotation or translation
        distorted, _ = cv2.projectPoints(rays, zero_vector, zero_vector, self.opencv_matrix, self._coefficients)
        return distorted.reshape(-1, 2)
