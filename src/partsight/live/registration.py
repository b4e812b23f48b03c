"""Registers frames to the last keyframe, which is the last frame in which parts were detected.

The registered motion is that of the surface that carries the parts, so it follows a belt and not its surroundings.
Images are compared at a reduced size; arguments and results are in the frame's pixels.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.live import flow
from partsight.live.homography import fit_homography, is_inside, transform_points

PROBE_COUNT = 4
_MIN_LONG_SIDE_PX = 320
_CORNER_COUNT = 48
_MIN_PATCH_CONTRAST = 2.5  # the standard deviation of gray levels
_MIN_PROBE_INLIERS, _MIN_CORNER_INLIERS = 3, 8
_MIN_CORNER_SUPPORT, _MIN_PROBE_SUPPORT, _SUFFICIENT_SUPPORT = 0.25, 0.4, 0.6  # fractions of the visible points
_MAX_PROBE_SPREAD_PX = 2
_MAX_GUESS_ERROR_PX = 4
_TEMPLATE_COUNT = 3
_MIN_CHANGE_LEVEL, _MIN_CHANGED_PIXELS = 18, 10
_MIN_UNCHANGED_CORRELATION = 0.6


class Status(Enum):
    REGISTERED = auto()
    FEATURELESS = auto()
    """The frame shows nothing of the keyframe that can be followed, as on an empty plain belt."""
    LOST = auto()
    """The keyframe's parts are not found in the frame."""


@dataclass(frozen=True, slots=True)
class Motion:
    status: Status
    homography: np.ndarray
    """From the keyframe to the frame."""
    deviations: np.ndarray
    """(N, 2): how far each part has moved in addition. Zero for a part that is not tracked."""
    is_tracked: np.ndarray
    score: float = 0
    support: float = 0
    """The fraction of the visible probes that were tracked, or without any, that of the corners."""


class ReducedFrame:
    def __init__(self, image: ImagePyramid) -> None:
        pixels, self.reduction = image.select_level(max(image.width, image.height) / _MIN_LONG_SIDE_PX)
        self.gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        self.size = np.array(self.gray.shape[::-1], float)
        self.to_frame = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1 / self.reduction]]) * self.reduction
        self.from_frame = np.linalg.inv(self.to_frame)


def _warp_image(image: np.ndarray, homography: np.ndarray, flags: int = 0) -> np.ndarray:
    size = image.shape[1], image.shape[0]
    return cv2.warpPerspective(image, homography, size, flags=cv2.INTER_LINEAR | flags, borderMode=cv2.BORDER_REPLICATE)


def _find_changed_pixels(image: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return where `image` lies outside the range of each 3x3 neighborhood of `expected`."""
    kernel = np.ones((3, 3), np.uint8)
    image, expected = (cv2.GaussianBlur(one, (3, 3), 0) for one in (image, expected))  # warping blurs only one of them
    excess, deficit = (
        cv2.subtract(image, cv2.dilate(expected, kernel)),
        cv2.subtract(cv2.erode(expected, kernel), image),
    )
    return np.maximum(excess, deficit) > _MIN_CHANGE_LEVEL


class Keyframe:
    def __init__(self, frame: ReducedFrame, probes: np.ndarray) -> None:
        """`probes` is (N, PROBE_COUNT, 2) points on N parts. Corners of the whole image are followed too."""
        self.frame, self._part_count = frame, len(probes)
        margin = flow.WINDOW_RADIUS_PX
        probes = transform_points(frame.from_frame, probes)
        self._probes = probes.clip(margin, frame.size - 1 - margin)
        self._is_whole = is_inside(probes, frame.size - 1, margin).all(axis=1).repeat(PROBE_COUNT)  # by probe
        corners = cv2.goodFeaturesToTrack(frame.gray, _CORNER_COUNT, 0.001, frame.size.max() / 16)
        self._points = np.vstack([self._probes.reshape(-1, 2), np.reshape([] if corners is None else corners, (-1, 2))])
        self._patches = flow.sample_patches(frame.gray, self._points)
        has_contrast = self._patches.std(axis=1) >= _MIN_PATCH_CONTRAST
        self._is_usable = has_contrast & is_inside(self._points, frame.size - 1, margin)
        self._is_probe = np.arange(len(self._points)) < PROBE_COUNT * len(probes)

    def _reduce_homography(self, homography: np.ndarray) -> np.ndarray:
        return self.frame.from_frame @ homography @ self.frame.to_frame

    def _track_points(
        self, gray: np.ndarray, guess: np.ndarray, deviations: np.ndarray, levels: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each point's position in `gray`, whether `guess` puts it in view, and whether it was found."""
        targets = transform_points(guess, self._points).copy()
        targets[self._is_probe] += deviations.repeat(PROBE_COUNT, axis=0)
        is_visible = self._is_usable & is_inside(targets, self.frame.size - 1, flow.WINDOW_RADIUS_PX)
        is_found = np.zeros_like(is_visible)
        if is_visible.any():
            warped = _warp_image(gray, guess, cv2.WARP_INVERSE_MAP)
            starts = transform_points(np.linalg.inv(guess), targets[is_visible])
            ends, is_found[is_visible] = flow.track_points(
                self.frame.gray, warped, self._points[is_visible], self._patches[is_visible], starts, levels
            )
            targets[is_visible] = transform_points(guess, ends)
        return targets, is_visible, is_found

    def _select_coherent_probes(self, offsets: np.ndarray, is_found: np.ndarray) -> np.ndarray:
        """Return (N, PROBE_COUNT) flags: each part's largest set of two or more found probes with equal `offsets`."""
        vectors = (offsets[self._is_probe] @ (1, 1j)).reshape(-1, PROBE_COUNT)
        is_found = is_found[self._is_probe].reshape(-1, PROBE_COUNT)
        agrees = (abs(vectors[:, :, None] - vectors[:, None]) < _MAX_PROBE_SPREAD_PX) & is_found[:, None]
        agrees &= is_found[:, :, None]
        best = agrees[np.arange(self._part_count), agrees.sum(axis=2).argmax(axis=1)]
        return best & (best.sum(axis=1, keepdims=True) >= 2)

    def _refine_guess(self, gray: np.ndarray, guess: np.ndarray, deviations: np.ndarray, levels: int) -> Motion:
        """All arguments and the result are in reduced pixels."""
        is_probe = self._is_probe
        targets, is_visible, is_found = self._track_points(gray, guess, deviations, levels)
        is_coherent = self._select_coherent_probes(targets - transform_points(guess, self._points), is_found)
        is_found[is_probe] = is_coherent.ravel()
        probe_count, visible_probe_count = is_coherent.sum(), is_visible[is_probe].sum()
        follows_parts = probe_count >= max(_MIN_PROBE_INLIERS, _MIN_PROBE_SUPPORT * visible_probe_count)
        status = Status.LOST if is_visible[is_probe][self._is_whole].sum() >= _MIN_PROBE_INLIERS else Status.FEATURELESS
        failure = Motion(status, guess, np.zeros_like(deviations), np.zeros(self._part_count, bool))
        if not follows_parts and is_found.sum() < _MIN_CORNER_INLIERS:
            return failure
        is_seed = (is_probe | (not follows_parts))[is_found]
        homography, is_inlier = fit_homography(self._points[is_found], targets[is_found], is_seed, self.frame.size)
        corner_count = is_inlier[~is_probe[is_found]].sum()
        corner_support = corner_count / max(is_visible[~is_probe].sum(), _MIN_CORNER_INLIERS)
        if not follows_parts and (corner_count < _MIN_CORNER_INLIERS or corner_support < _MIN_CORNER_SUPPORT):
            return failure
        errors = (targets - transform_points(homography, self._points))[is_probe].reshape(-1, PROBE_COUNT, 2)
        deviations = (errors * is_coherent[..., None]).sum(axis=1) / is_coherent.sum(axis=1, keepdims=True).clip(1)
        score = follows_parts * (probe_count + is_inlier[is_probe[is_found]].sum()) / 2 + 2 * corner_support
        support = probe_count / visible_probe_count if visible_probe_count >= _MIN_PROBE_INLIERS else corner_support
        return Motion(Status.REGISTERED, homography, deviations, is_coherent.any(axis=1), score, support)

    def _search_motions(self, gray: np.ndarray) -> Iterator[np.ndarray]:
        yield from flow.match_features(self.frame.gray, gray)
        distances = np.hypot(*(self._probes.mean(axis=1) - self.frame.size / 2).T)
        for probes in self._probes[distances.argsort()[:_TEMPLATE_COUNT]]:  # central parts are likeliest to be in view
            yield from flow.match_template(self.frame.gray, gray, probes)

    def register_frame(
        self, frame: ReducedFrame, predicted: np.ndarray, previous: np.ndarray, deviations: np.ndarray
    ) -> Motion:
        """Return the motion from this keyframe to `frame`, which has the same size.

        Args:
            frame: The frame to register.
            predicted: The homography at constant velocity. The result has it if the keyframe's parts are gone.
            previous: That of the previous frame. The result has it if nothing else shows a motion.
            deviations: The predicted `Motion.deviations`.
        """
        first_guess = self._reduce_homography(predicted)
        best = self._refine_guess(frame.gray, first_guess, deviations / frame.reduction, levels=2)
        if best.support < _SUFFICIENT_SUPPORT and self._is_usable.sum() >= _MIN_PROBE_INLIERS:
            for guess in itertools.chain([self._reduce_homography(previous)], self._search_motions(frame.gray)):
                motion = self._refine_guess(frame.gray, guess, np.zeros_like(deviations), levels=2)
                best = motion if motion.score > best.score else best
        if best.status is not Status.REGISTERED:
            has_moved = self._part_count > 0 and self.has_changed(frame, previous)
            return replace(best, homography=predicted if has_moved else previous)
        errors = transform_points(best.homography, self._points) - transform_points(first_guess, self._points)
        if abs(errors).max() > _MAX_GUESS_ERROR_PX:  # the patches were compared under an inexact warp
            motion = self._refine_guess(frame.gray, best.homography, best.deviations, levels=1)
            best = motion if motion.status is Status.REGISTERED else best
        homography = frame.to_frame @ best.homography @ frame.from_frame
        return replace(best, homography=homography / homography[2, 2], deviations=best.deviations * frame.reduction)

    def has_changed(self, frame: ReducedFrame, homography: np.ndarray) -> bool:
        """Whether pixels of `frame` that this keyframe covers match it neither moved by `homography` nor in place."""
        homography, reference = self._reduce_homography(homography), self.frame.gray
        size = reference.shape[1], reference.shape[0]
        is_changed = _find_changed_pixels(frame.gray, _warp_image(reference, homography))
        is_changed &= cv2.warpPerspective(np.ones_like(reference), homography, size, flags=cv2.INTER_NEAREST) > 0
        if np.count_nonzero(is_changed) >= _MIN_CHANGED_PIXELS:
            is_changed &= _find_changed_pixels(frame.gray, reference)
        return bool(np.count_nonzero(is_changed) >= _MIN_CHANGED_PIXELS)


class FrameComparison:
    """Compares locations in a frame with the same locations of the surface in the keyframe before it."""

    def __init__(self, previous: ReducedFrame, frame: ReducedFrame, homography: np.ndarray) -> None:
        self._frame, self._homography = frame, frame.from_frame @ homography @ frame.to_frame
        self._previous = _warp_image(previous.gray, self._homography)

    def has_changed(self, polygon: np.ndarray) -> bool:
        """Whether the content around `polygon` differs. False if either frame shows only a part of it."""
        points = transform_points(self._frame.from_frame, polygon)
        previous_points = transform_points(np.linalg.inv(self._homography), points)
        if not is_inside(np.array([points, previous_points]), self._frame.size - 1, -1).all():
            return False
        (template, _), (window, _) = (
            flow.crop_around(self._previous, points, 2),
            flow.crop_around(self._frame.gray, points, 4),
        )
        return bool(cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED).max() < _MIN_UNCHANGED_CORRELATION)
