"""Counts the distinct parts of a video from its tracks and the motion of its view."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum

import numpy as np

from partsight.counting import Total
from partsight.inference.config import GroupingConfig
from partsight.live.homography import transform_points
from partsight.live.messages import format_warning
from partsight.live.misses import KeyframeView, MissRecorder
from partsight.live.part_map import PartMap
from partsight.live.registration import FrameComparison, Status
from partsight.live.tally import Tally
from partsight.live.tracks import Track
from partsight.results import Part

# The uncertainty of landmarks after an unobserved motion, as a fraction of the image's shorter side.
_UNCERTAINTY_FRACTIONS = {Status.REGISTERED: 0, Status.FEATURELESS: 0.4, Status.LOST: 1}
_MIN_HEADING_FRACTION = 0.03  # of the image's shorter side, for a motion that has a direction
_MIN_HEADING_COSINE = 0.7


class MotionProblem(Enum):
    """A reason why parts may pass uncounted or be counted twice. Each value is a template for `format_warning`."""

    GAP = "The stream had {} {gap|gaps}, in which parts may have passed."
    LOST = (
        "{} {frame does|frames do} not match the one before, so the count may be wrong. Move more slowly, or add light."
    )
    FAST = (
        "The view moves too far in {} {frame|frames}, so the count may be wrong. "
        "Move more slowly, or raise the frame rate."
    )


class TotalCounter:
    def __init__(self) -> None:
        self._retired = Tally()
        self.part_map = PartMap(self._retired)
        self._misses = MissRecorder()
        self.motion_problems: Counter[MotionProblem] = Counter()
        self._keyframe_count = 0
        self._keyframe_warnings: Counter[str] = Counter()
        self._status = Status.REGISTERED  # the worst since the last keyframe
        self._heading: np.ndarray | None = None
        self._was_featureless = self._has_turned_unobserved = False

    def add_registration(self, status: Status) -> None:
        self._status = max(self._status, status, key=_UNCERTAINTY_FRACTIONS.__getitem__)

    def start_keyframe(
        self, parts: Sequence[Part], homography: np.ndarray, image_size: np.ndarray, comparison: FrameComparison
    ) -> None:
        """`homography` maps the previous keyframe to the new one, in which `parts` were detected."""
        view = KeyframeView(parts, image_size, homography)
        self._misses.add_keyframe(view, comparison, is_continuous=self._status is Status.REGISTERED)
        shift = transform_points(homography, image_size / 2) - image_size / 2
        travel = float(np.hypot(*shift))
        self.part_map.move_view(homography, image_size, travel, _UNCERTAINTY_FRACTIONS[self._status] * image_size.min())
        if travel > _MIN_HEADING_FRACTION * image_size.min():
            if self._was_featureless and self._heading is not None:
                self._has_turned_unobserved |= bool(shift @ self._heading < _MIN_HEADING_COSINE * travel)
            self._heading, self._was_featureless = shift / travel, False
        self._was_featureless |= self._status is Status.FEATURELESS
        self._status = Status.REGISTERED

    def finish_keyframe(self, tracks: Sequence[Track], warnings: Sequence[str], image_size: np.ndarray) -> None:
        """`tracks` are the active ones, after their association with the keyframe's detections."""
        for track in tracks:
            if track.miss_count:
                self._misses.record_miss(track.evidence, track.hull, is_tracked=track.is_tracked)
            elif track.detection_count == 1:
                self._misses.record_prior_misses(track.evidence, track.hull)
        self._keyframe_count += 1
        self._keyframe_warnings.update(warnings)
        if self.part_map.associate_tracks([one for one in tracks if not one.miss_count], image_size, self._misses):
            self._has_turned_unobserved = False

    def get_total(self, tracks: Sequence[Track], config: GroupingConfig) -> Total:
        """`tracks` are the active ones."""
        tally = self._retired.copy()
        for evidence in (*self.part_map.list_evidence(), *(track.evidence for track in tracks)):
            tally.add_evidence(evidence)
        warnings = [format_warning(problem.value, count) for problem, count in self.motion_problems.items()]
        if self._has_turned_unobserved:
            warnings.append(
                "The view changed direction over a blank surface, so parts that returned may be counted twice. "
                "Keep some parts or texture in view."
            )
        if not tally.counts.total():
            warnings += [
                warning for warning, count in self._keyframe_warnings.items() if 2 * count > self._keyframe_count
            ]
        return tally.to_total(config, warnings)
