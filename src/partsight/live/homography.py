"""Fits and applies the homography between two views of a plane."""

import cv2
import numpy as np

_NOISE_PX = 0.15  # of a tracked point
_MIN_INLIER_DISTANCE_PX = 0.4
_ITERATION_COUNT = 3
# The prior's standard deviations at the image border, as fractions of the motion: translation, scale and rotation,
# shear, and perspective.
_PRIOR_FRACTIONS = np.repeat([100, 0.3, 0.1, 0.1], 2)


def transform_points(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the images of `points`, of shape (..., 2)."""
    if not points.size:
        return points
    return cv2.perspectiveTransform(points.reshape(1, -1, 2), homography).reshape(points.shape)


def extrapolate_points(homography: np.ndarray, points: np.ndarray, image_size: np.ndarray) -> np.ndarray:
    """Like `transform_points`, but affine from half an image beyond the border, where perspective errors diverge."""
    near_points = points.clip(-0.5 * image_size, 1.5 * image_size)
    center, *neighbors = transform_points(homography, image_size / 2 + [(0, 0), (1, 0), (0, 1)])
    return transform_points(homography, near_points) + (points - near_points) @ (neighbors - center)


def is_inside(points: np.ndarray, image_size: np.ndarray, margin: float = 0) -> np.ndarray:
    """Return whether each of `points`, of shape (..., 2), is at least `margin` inside the image."""
    return ((points >= margin) & (points <= image_size - margin)).all(axis=-1)


def fit_homography(
    sources: np.ndarray, targets: np.ndarray, is_seed: np.ndarray, image_size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the homography from (N, 2) `sources` to `targets`, and the mask of its inliers.

    The motion is that of the majority of the points in `is_seed`, and other points refine it if they agree. A prior
    favors translation, so that few or clustered points give no spurious rotation or perspective.
    """
    displacements = targets - sources
    motion_px = float(np.median(np.hypot(*displacements[is_seed].T))) + 1
    _, consensus = cv2.estimateAffinePartial2D(
        sources[is_seed], targets[is_seed], ransacReprojThreshold=1 + 0.05 * motion_px, maxIters=100, refineIters=0
    )
    is_seed = is_seed.copy()
    if consensus is not None and consensus.any():
        is_seed[is_seed] = consensus.ravel() > 0

    radius = image_size.max() / 2
    (x, y), (u, v) = (((points - image_size / 2) / radius).T for points in (sources, targets))
    one, zero = np.ones_like(x), np.zeros_like(x)
    design = np.array([[one, zero, x, -y, x, y, -x * u, -y * u], [zero, one, y, x, -y, x, -x * v, -y * v]])
    design = design.transpose(2, 0, 1)  # point, axis, parameter
    prior_precision = np.diag((_NOISE_PX / (_PRIOR_FRACTIONS * motion_px)) ** 2)
    is_inlier = is_seed
    for _ in range(_ITERATION_COUNT):
        rows = design[is_inlier].reshape(-1, 8)
        parameters = np.linalg.solve(rows.T @ rows + prior_precision, rows.T @ displacements[is_inlier].ravel())
        errors = np.hypot(*(design @ parameters - displacements).T)
        is_inlier = errors <= max(3 * np.sort(errors[is_seed])[is_seed.sum() // 2], _MIN_INLIER_DISTANCE_PX)

    dx, dy, scale, rotation, stretch, shear, tilt_x, tilt_y = parameters / radius
    normalized = [
        [1 + scale + stretch, shear - rotation, dx],
        [shear + rotation, 1 + scale - stretch, dy],
        [tilt_x, tilt_y, 1],
    ]
    to_pixels = np.array([[radius, 0, image_size[0] / 2], [0, radius, image_size[1] / 2], [0, 0, 1]])
    return to_pixels @ normalized @ np.linalg.inv(to_pixels), errors <= 1 + 0.02 * motion_px
