"""Remembers where parts lie after their tracks end, so that a part that returns into view is counted once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from partsight.geometry import match_boxes
from partsight.live.evidence import Evidence
from partsight.live.homography import extrapolate_points, is_inside
from partsight.live.hulls import MIN_OVERLAP, compute_hull_overlap, compute_overlaps, stack_hulls
from partsight.live.misses import MissRecorder
from partsight.live.tally import Tally
from partsight.live.tracks import Track

_MAX_TRAVEL_DIAGONALS = 50
_MAX_LANDMARK_COUNT = 20_000
_DRIFT_RATE = 0.04  # the largest expected error of a position, per pixel that the view has traveled
_MIN_SHAPE_IOU = 0.55
_OFFSET_TOLERANCE = 0.3  # of a part's length
_MIN_CONSTELLATION_SIZE = 3
_MAX_PAIR_COUNT = 600


@dataclass(frozen=True, slots=True)
class _Landmark:
    evidence: Evidence
    last_keyframe: int


class PartMap:
    """Landmarks are the objects whose tracks have ended. Their hulls are in the pixels of the last keyframe."""

    def __init__(self, tally: Tally) -> None:
        """`tally` receives the evidence of the landmarks that are too far away to be kept."""
        self._tally = tally
        self._landmarks: list[_Landmark] = []
        self._hulls = stack_hulls([])
        self._travels = np.empty(0)  # of the view since each landmark was added, in pixels
        self._uncertainties = np.empty(0)  # of each landmark's position, in pixels

    def list_evidence(self) -> list[Evidence]:
        return [landmark.evidence for landmark in self._landmarks]

    def add_tracks(self, tracks: Sequence[Track]) -> None:
        """Keep ended `tracks` as landmarks."""
        if tracks := [track for track in tracks if not track.evidence.is_duplicate]:
            self._landmarks += [_Landmark(track.evidence, track.last_keyframe) for track in tracks]
            self._hulls = np.concatenate([self._hulls, [track.hull for track in tracks]])
            self._travels = np.append(self._travels, np.zeros(len(tracks)))
            self._uncertainties = np.append(self._uncertainties, np.zeros(len(tracks)))

    def _keep_landmarks(self, is_kept: np.ndarray) -> None:
        self._landmarks = list(compress(self._landmarks, is_kept.tolist()))
        self._hulls, self._travels = self._hulls[is_kept], self._travels[is_kept]
        self._uncertainties = self._uncertainties[is_kept]

    def move_view(self, homography: np.ndarray, image_size: np.ndarray, travel: float, min_uncertainty: float) -> None:
        """Move the landmarks to a new keyframe. `min_uncertainty` is in pixels, for a motion that was not observed."""
        self._hulls = extrapolate_points(homography, self._hulls, image_size)
        self._travels += travel
        self._uncertainties = np.maximum(self._uncertainties + _DRIFT_RATE * travel, min_uncertainty)
        is_kept = self._travels < _MAX_TRAVEL_DIAGONALS * np.hypot(*image_size)
        is_kept[:-_MAX_LANDMARK_COUNT] = False
        for index in np.flatnonzero(~is_kept):
            self._tally.add_evidence(self._landmarks[index].evidence)
        self._keep_landmarks(is_kept)

    def _find_compatible_pairs(self, tracks: Sequence[Track], indices: np.ndarray) -> np.ndarray:
        """Return (tracks, indices) flags. Two objects that were detected in one keyframe are distinct."""
        first_keyframes = np.array([track.first_keyframe for track in tracks])
        return first_keyframes[:, None] > np.array([self._landmarks[index].last_keyframe for index in indices])

    def _shift_landmarks(self, offset: np.ndarray, references: np.ndarray) -> None:
        """Remove the drift `offset` of the landmarks `references`, and a proportional part of it from newer ones."""
        weights = np.minimum(self._uncertainties / max(np.median(self._uncertainties[references]), 1e-6), 1)
        self._hulls += weights[:, None, None] * offset

    def _correct_drift(self, tracks: Sequence[Track], indices: np.ndarray, image_size: np.ndarray) -> None:
        """Shift the landmarks if that aligns those in `indices` with whole `tracks` better than their prediction."""
        hulls, track_hulls = self._hulls[indices], stack_hulls([track.hull for track in tracks])
        offsets = track_hulls.mean(axis=1)[:, None] - hulls.mean(axis=1)
        distances = np.linalg.norm(offsets, axis=2)
        tolerances = _OFFSET_TOLERANCE * np.ptp(track_hulls, axis=1).max(axis=1)
        is_near = distances < self._uncertainties[indices] + tolerances[:, None]
        pairs = np.argwhere(is_near & self._find_compatible_pairs(tracks, indices))
        pairs = pairs[distances[*pairs.T].argsort()[:_MAX_PAIR_COUNT]]
        ious = [compute_hull_overlap(track_hulls[row], hulls[column] + offsets[row, column]) for row, column in pairs]
        rows, columns = pairs[np.greater(ious, _MIN_SHAPE_IOU)].T
        if not len(rows):
            return
        is_expected = np.array([self._landmarks[index].evidence.is_part for index in indices])
        lower, upper = hulls[is_expected].min(axis=1), hulls[is_expected].max(axis=1)

        def score_offset(offset: np.ndarray) -> tuple[int, np.ndarray]:
            """Return the aligned pairs, and their number less that of the parts in view that remain unexplained."""
            is_aligned = np.linalg.norm(offsets[rows, columns] - offset, axis=1) < tolerances[rows]
            is_unexplained = is_inside(lower + offset, image_size) & is_inside(upper + offset, image_size)
            is_unexplained &= ~np.isin(np.flatnonzero(is_expected), columns[is_aligned])
            return len(set(rows[is_aligned].tolist())) - int(is_unexplained.sum()), is_aligned

        predicted_score, is_aligned = score_offset(np.zeros(2))
        score, is_best = max(map(score_offset, offsets[rows, columns]), key=lambda result: result[0])
        if score > max(predicted_score, 0) and (score >= _MIN_CONSTELLATION_SIZE or predicted_score < 0):
            is_aligned = is_best
        if is_aligned.any():
            rows, columns = rows[is_aligned], columns[is_aligned]
            self._shift_landmarks(np.median(offsets[rows, columns], axis=0), indices[columns])

    def _find_near_landmarks(self, image_size: np.ndarray) -> np.ndarray:
        margins = self._uncertainties[:, None]
        is_near = (self._hulls.max(axis=1) > -margins) & (self._hulls.min(axis=1) < image_size + margins)
        return np.flatnonzero(is_near.all(axis=1))

    def _match_landmarks(self, tracks: Sequence[Track], indices: np.ndarray) -> list[tuple[Track, int]]:
        evidence = [self._landmarks[index].evidence for index in indices]
        is_cut_off = np.logical_or.outer(
            [not track.evidence.whole_count for track in tracks], [not one.whole_count for one in evidence]
        )
        overlaps = compute_overlaps(stack_hulls([track.hull for track in tracks]), self._hulls[indices], is_cut_off)
        is_compatible = self._find_compatible_pairs(tracks, indices)
        for row, column in np.argwhere(overlaps).tolist():
            track, earlier = tracks[row], evidence[column]
            if not track.evidence.whole_count:  # the remnant of a part whose center has left the view
                is_compatible[row, column] = track.last_keyframe > self._landmarks[indices[column]].last_keyframe
            elif earlier.has_vanished and track.name and earlier.name not in (None, track.name):
                is_compatible[row, column] = False  # another part in its place
        return [(tracks[row], indices[column]) for row, column in match_boxes(overlaps * is_compatible, MIN_OVERLAP)]

    def associate_tracks(self, tracks: Sequence[Track], image_size: np.ndarray, misses: MissRecorder) -> int:
        """Merge landmarks into the `tracks` that were detected at their locations, and record misses for the others.

        Returns:
            The number of merged landmarks.
        """
        indices = self._find_near_landmarks(image_size)
        whole_tracks = [track for track in tracks if track.evidence.whole_count]
        if whole_tracks and len(indices):
            self._correct_drift(whole_tracks, indices, image_size)
        for track in tracks:
            track.evidence.is_duplicate = False
        is_kept, is_missed = np.ones((2, len(self._landmarks)), bool)
        for track, index in self._match_landmarks(tracks, indices) if tracks and len(indices) else ():
            is_missed[index] = False
            if track.evidence.whole_count:
                track.evidence.merge(self._landmarks[index].evidence)
                is_kept[index] = False
            else:
                track.evidence.is_duplicate = True
        for index in indices[is_missed[indices]]:
            misses.record_miss(self._landmarks[index].evidence, self._hulls[index])
        self._keep_landmarks(is_kept)
        return int((~is_kept).sum())
