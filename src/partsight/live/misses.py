"""Decides whether the absence of a detection counts against an object."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from partsight.classification.gallery_classifier import MIN_CONFIDENCE
from partsight.live.evidence import Evidence, Misses
from partsight.live.homography import is_inside, transform_points
from partsight.live.hulls import compute_hull
from partsight.live.registration import FrameComparison
from partsight.results import Part

_HISTORY_LENGTH = 20  # keyframes
_BORDER_MARGIN_PX = 4


class KeyframeView:
    """What one keyframe shows, for the objects that it has no detection of."""

    def __init__(self, parts: Sequence[Part], image_size: np.ndarray, homography: np.ndarray) -> None:
        """`homography` maps the previous keyframe to this one."""
        self.image_size, self.to_previous = image_size, np.linalg.inv(homography)
        unrecognized = (part for part in parts if part.confidence < MIN_CONFIDENCE)
        self._unrecognized_hulls = [compute_hull(part).astype(np.float32) for part in unrecognized]

    def shows_points(self, points: np.ndarray) -> bool:
        return bool(is_inside(points, self.image_size, _BORDER_MARGIN_PX).all())

    def classify_miss(self, hull: np.ndarray) -> Misses:
        center = hull.mean(axis=0).tolist()
        is_covered = any(cv2.pointPolygonTest(one, center, False) > 0 for one in self._unrecognized_hulls)
        return Misses(covered_count=1) if is_covered else Misses(plain_count=1)


class MissRecorder:
    def __init__(self) -> None:
        self._views: deque[KeyframeView] = deque(maxlen=_HISTORY_LENGTH)  # the latest first
        self._comparison: FrameComparison | None = None

    def add_keyframe(self, view: KeyframeView, comparison: FrameComparison, *, is_continuous: bool) -> None:
        """`is_continuous` says that every frame since the previous keyframe was registered."""
        if not is_continuous:
            self._views.clear()
        self._views.appendleft(view)
        self._comparison = comparison

    def _has_changed(self, hull: np.ndarray) -> bool:
        return self._comparison is not None and self._comparison.has_changed(hull)

    def record_prior_misses(self, evidence: Evidence, hull: np.ndarray) -> None:
        """For a new object, record the earlier keyframes that showed its location, unless it was just put there."""
        if len(self._views) < 2 or self._has_changed(hull):
            return
        for later, view in pairwise(self._views):
            hull = transform_points(later.to_previous, hull)
            if not view.shows_points(hull):
                return
            evidence.prior_misses += view.classify_miss(hull)

    def record_miss(self, evidence: Evidence, hull: np.ndarray, *, is_tracked: bool = False) -> None:
        """Record that the last keyframe has no detection at `hull`. With `is_tracked`, the object is still there."""
        view = self._views[0]
        if evidence.has_vanished or not view.shows_points(hull if evidence.whole_count else hull.mean(axis=0)):
            return
        evidence.has_vanished = not is_tracked and self._has_changed(hull)
        if not evidence.has_vanished:
            evidence.later_misses += view.classify_miss(hull)
