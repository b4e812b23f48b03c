"""Correspondences between two grayscale images: optical flow for small motions, and searches for large ones."""

from collections.abc import Iterator

import cv2
import numpy as np

WINDOW_RADIUS_PX = 5
_WINDOW_SIZE = (2 * WINDOW_RADIUS_PX + 1,) * 2
_WINDOW_OFFSETS = np.argwhere(np.ones(_WINDOW_SIZE)) - WINDOW_RADIUS_PX
_TERMINATION = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03)
_MIN_CORRELATION = 0.75
_MIN_MATCH_COUNT = 6
_PEAK_COUNT, _MIN_PEAK_CORRELATION = 2, 0.6


def sample_patches(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the window around each of (N, 2) `points` as a row with zero mean."""
    if not len(points):
        return np.empty((0, len(_WINDOW_OFFSETS)), np.float32)
    x, y = (np.add.outer(points[:, axis], _WINDOW_OFFSETS[:, axis], dtype=np.float32) for axis in (0, 1))
    patches = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return patches - patches.mean(axis=1, keepdims=True, dtype=np.float32)


def track_points(
    reference: np.ndarray, image: np.ndarray, points: np.ndarray, patches: np.ndarray, guesses: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions in `image` of (N, 2) `points` of `reference`, and whether each still shows its patch.

    Lucas-Kanade flow starts at `guesses`, and reaches about `WINDOW_RADIUS_PX * 2**levels` from them.
    """
    ends, status, _ = cv2.calcOpticalFlowPyrLK(
        reference,
        image,
        points.astype(np.float32),
        guesses.astype(np.float32),
        winSize=_WINDOW_SIZE,
        maxLevel=levels,
        criteria=_TERMINATION,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    found = sample_patches(image, ends)
    norms = np.sqrt(np.vecdot(patches, patches) * np.vecdot(found, found))
    return ends.astype(float), (status.ravel() > 0) & (np.vecdot(patches, found) > _MIN_CORRELATION * norms)


def match_features(reference: np.ndarray, image: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the 3x3 similarity transforms of the two largest consistent sets of ORB matches.

    The second is that of the belt if the first is that of its static surroundings.
    """
    detector = cv2.ORB.create(700, nlevels=3, edgeThreshold=12, patchSize=21, fastThreshold=8)
    (reference_points, reference_descriptors), (points, descriptors) = (
        detector.detectAndCompute(one, None) for one in (reference, image)
    )
    if min(len(reference_points), len(points)) < _MIN_MATCH_COUNT:
        return
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(reference_descriptors, descriptors)
    pairs = np.array([(reference_points[match.queryIdx].pt, points[match.trainIdx].pt) for match in matches])
    for _ in range(2):
        if len(pairs) < _MIN_MATCH_COUNT:
            return
        matrix, inliers = cv2.estimateAffinePartial2D(pairs[:, 0].copy(), pairs[:, 1].copy(), ransacReprojThreshold=4)
        if matrix is None or inliers.sum() < _MIN_MATCH_COUNT or not 0.25 < np.linalg.det(matrix[:, :2]) < 4:
            return
        yield np.vstack([matrix, (0, 0, 1)])
        pairs = pairs[inliers.ravel() == 0]


def crop_around(image: np.ndarray, points: np.ndarray, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounding box of (N, 2) `points` with `margin`, clipped to `image`, and its top left corner."""
    (left, top), (right, bottom) = corner, _ = (
        np.rint([points.min(axis=0) - margin, points.max(axis=0) + margin + 1]).clip(0).astype(int)
    )
    return image[top:bottom, left:right], corner


def match_template(reference: np.ndarray, image: np.ndarray, points: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the 3x3 translations at which the box around `points` of `reference` best matches `image`."""
    template, corner = crop_around(reference, points, 3)
    if not template.size:
        return
    correlations = cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED)
    for _ in range(_PEAK_COUNT):
        _, correlation, _, (x, y) = cv2.minMaxLoc(correlations)
        if correlation < _MIN_PEAK_CORRELATION:
            return
        yield np.array([[1, 0, x - corner[0]], [0, 1, y - corner[1]], [0, 0, 1]], float)
        cv2.circle(correlations, (x, y), max(template.shape) // 2, (0,), cv2.FILLED)
