"""Detects that a fixed camera has moved, by comparison with a downscaled image from calibration."""

import base64
import io
import math
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from partsight.geometry.pyramid import ImagePyramid
from partsight.io.images import decode_image

_IMAGE_SIDE_PX = 480
_PATCH_RADIUS_PX = 6
_MAX_LANDMARK_COUNT, _MIN_LANDMARK_COUNT = 200, 12
_MIN_PATCH_CORRELATION = 0.75
_MIN_STATIC_FRACTION = 0.2  # parts may occlude the other landmarks
_MAX_SHIFT_PX = 1.5  # in the downscaled image
_TRACKING_TOLERANCE_PX = 0.6
_MAX_SCALE_CHANGE = 0.004
_GRID_SIDE = 6
_MIN_TEXTURED_FRACTION = 0.6  # of the grid cells


def _downscale_image(image: ImagePyramid) -> np.ndarray:
    return image.resample_image(max(max(image.width, image.height) / _IMAGE_SIDE_PX, 1))


def _convert_to_gray(pixels: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (3, 3), 0)


def _normalize_contrast(gray: np.ndarray) -> np.ndarray:
    """Optical flow assumes constant brightness, so divide by the local mean."""
    return cv2.divide(gray, cv2.blur(gray, (25, 25)), scale=128)


def encode_reference_image(image: ImagePyramid) -> str:
    jpeg = io.BytesIO()
    Image.fromarray(_downscale_image(image)).save(jpeg, "JPEG", quality=90)
    return base64.b64encode(jpeg.getvalue()).decode()


class ReferenceImage:
    def __init__(self, encoded_jpeg: str) -> None:
        self.pixels = decode_image(base64.b64decode(encoded_jpeg), "the reference view")
        self._gray = _convert_to_gray(self.pixels)
        is_corner = cv2.cornerMinEigenVal(self._gray, 5) > 1e-4  # above the sensor noise
        corner_mask = np.pad(
            is_corner[_PATCH_RADIUS_PX:-_PATCH_RADIUS_PX, _PATCH_RADIUS_PX:-_PATCH_RADIUS_PX], _PATCH_RADIUS_PX
        ).view(np.uint8)
        corners = cv2.goodFeaturesToTrack(self._gray, _MAX_LANDMARK_COUNT, 0.01, 12, mask=corner_mask, blockSize=5)
        self._landmarks = np.empty((0, 2), int) if corners is None else corners.reshape(-1, 2).astype(int)
        self._patches = self._extract_patches(self._gray, self._landmarks)

    @property
    def has_texture(self) -> bool:
        """Whether there are enough landmarks. Camera motion cannot be detected over a uniform background."""
        return len(self._landmarks) >= _MIN_LANDMARK_COUNT

    @staticmethod
    def _extract_patches(gray: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """Return the (N, K) patches around (N, 2) `centers`, each with a mean of 0 and a norm of 1."""
        offsets = np.mgrid[(slice(-_PATCH_RADIUS_PX, _PATCH_RADIUS_PX + 1),) * 2].reshape(2, 1, -1)
        x, y = (centers.T[..., None] + offsets).astype(np.float32)
        patches = cv2.remap(gray, x, y, cv2.INTER_LINEAR) if len(centers) else x
        centered = patches - patches.mean(axis=1, keepdims=True)
        return centered / (np.linalg.norm(centered, axis=1, keepdims=True) + 1e-6)

    def _track_landmarks(self, gray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, 2) reference and current positions of the landmarks that are found in `gray`."""
        start_points = self._landmarks.astype(np.float32)
        end_points = cv2.calcOpticalFlowPyrLK(
            _normalize_contrast(self._gray), _normalize_contrast(gray), start_points, start_points.copy(), maxLevel=2
        )[0]
        is_found = np.vecdot(self._patches, self._extract_patches(gray, end_points)) > _MIN_PATCH_CORRELATION
        return start_points[is_found], end_points[is_found]

    def _compare_landmarks(self, gray: np.ndarray) -> bool | None:
        """Return whether the landmarks show a camera motion, or None if too few of them are found."""
        start_points, end_points = self._track_landmarks(gray)
        min_count = max(_MIN_STATIC_FRACTION * len(self._landmarks), _MIN_LANDMARK_COUNT / 2)
        if len(start_points) < min_count:
            return None
        transform, inliers = cv2.estimateAffinePartial2D(
            start_points, end_points, ransacReprojThreshold=_TRACKING_TOLERANCE_PX
        )
        is_inlier, shifts = inliers.ravel() > 0, np.linalg.norm(end_points - start_points, axis=1)
        if np.sum(~is_inlier & (shifts < _TRACKING_TOLERANCE_PX)) >= min_count:
            return False  # the background is static, and something in front of it has moved
        if is_inlier.sum() < min_count:
            return None
        # A change of distance hardly moves the landmarks near the image center, so the scale is tested too.
        scale_change = abs(math.hypot(*transform[0, :2]) - 1)
        extent = np.ptp(start_points[is_inlier], axis=0).max()
        is_rescaled = scale_change > _MAX_SCALE_CHANGE and scale_change * extent > _TRACKING_TOLERANCE_PX
        if not (is_rescaled or np.quantile(shifts[is_inlier], 0.9) > _MAX_SHIFT_PX):
            return False
        return True if is_rescaled or extent > max(gray.shape) / 4 else None

    @cached_property
    def _keypoints(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self._detect_keypoints(self._gray)

    @staticmethod
    def _detect_keypoints(gray: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        points, descriptors = cv2.SIFT.create(600, contrastThreshold=0.01).detectAndCompute(gray, None)
        return np.reshape([point.pt for point in points], (-1, 2)), descriptors

    def _estimate_shift(self, gray: np.ndarray) -> float | None:
        """Return the median keypoint displacement from the reference in pixels, or None if too few match."""
        reference_points, reference_descriptors = self._keypoints
        current_points, current_descriptors = self._detect_keypoints(gray)
        if reference_descriptors is None or current_descriptors is None or len(current_points) < 2:
            return None
        matches = cv2.BFMatcher().knnMatch(reference_descriptors, current_descriptors, 2)
        pairs = [(best.queryIdx, best.trainIdx) for best, second in matches if best.distance < 0.8 * second.distance]
        if len(pairs) < _MIN_LANDMARK_COUNT:
            return None
        start_points, end_points = (
            reference_points[[pair[0] for pair in pairs]],
            current_points[[pair[1] for pair in pairs]],
        )
        is_inlier = cv2.findHomography(start_points, end_points, cv2.RANSAC, 2)[1].ravel() > 0
        # A single displaced part also yields inliers, but they span only a small region.
        if is_inlier.sum() < _MIN_LANDMARK_COUNT or np.ptp(start_points[is_inlier], axis=0).max() < max(gray.shape) / 4:
            return None
        return float(np.median(np.linalg.norm(end_points - start_points, axis=1)[is_inlier]))

    def has_camera_moved(self, image: ImagePyramid) -> bool:
        if not self.has_texture:
            return False
        gray = _convert_to_gray(_downscale_image(image))
        if (has_moved := self._compare_landmarks(gray)) is not None:
            return has_moved
        if (shift := self._estimate_shift(gray)) is not None:
            return shift > _MAX_SHIFT_PX
        # Nothing matches. Widespread landmarks were background texture; clustered ones may have been removed parts.
        cells = np.unique(self._landmarks * _GRID_SIDE // gray.shape[::-1], axis=0)
        return len(cells) > _MIN_TEXTURED_FRACTION * _GRID_SIDE**2
