"""Counts the parts that cross a line. Reverse crossings are subtracted, so a belt may stop or reverse."""

from collections import Counter
from typing import Any

import numpy as np

from partsight.errors import PartsightError
from partsight.live.messages import format_warning
from partsight.live.total_counter import MotionProblem
from partsight.live.tracker import Tracker
from partsight.live.tracks import Track

_MIN_DETECTION_COUNT = 2
_LOST_NEAR_LINE = "{} {part was|parts were} lost from sight near the line."


class CountingLine:
    def __init__(self, x1: float, y1: float, x2: float, y2: float) -> None:
        """The endpoints are in pixels. Only crossings between them are counted."""
        self.endpoints = x1, y1, x2, y2
        self._start, self._direction = np.array([x1, y1]), np.array([x2 - x1, y2 - y1])
        if not self._direction.any():
            raise PartsightError("a counting line needs two different points")
        self._sides: dict[Track, bool] = {}
        self._crossings: dict[Track, int] = {}
        self._ended_counts: Counter[str | None] = Counter()
        self._lost_count = 0
        self._motion_problems: Counter[MotionProblem] = Counter()
        self._has_updated = False

    def _project_point(self, point: np.ndarray) -> tuple[float, float]:
        """Return the point's position along the line (0 to 1), and its signed distance from the line in pixels."""
        (x, y), (dx, dy) = (point - self._start).tolist(), self._direction.tolist()
        return (x * dx + y * dy) / (dx**2 + dy**2), (x * dy - y * dx) / (dx**2 + dy**2) ** 0.5

    def update(self, tracker: Tracker) -> None:
        """Record the crossings in the tracker's last frame. Call this after every `Tracker.update`."""
        self._motion_problems.update(tracker.motion_problems)
        for track in tracker.tracks:
            fraction, distance = self._project_point(track.center)
            side = distance > 0
            if track not in self._sides:
                self._sides[track] = self._project_point(track.origin if self._has_updated else track.center)[1] > 0
            if self._sides[track] != side:
                self._sides[track] = side
                self._crossings[track] = self._crossings.get(track, 0) + (1 if side else -1) * (0 <= fraction <= 1)
        for track in tracker.ended_tracks:
            self._sides.pop(track, None)
            crossings, (fraction, distance) = self._crossings.pop(track, 0), self._project_point(track.center)
            if track.detection_count >= _MIN_DETECTION_COUNT:
                self._ended_counts[track.name] += crossings
                is_near_line = 0 <= fraction <= 1 and abs(distance) < max(track.box[2:])
                self._lost_count += tracker.gap_seconds is None and is_near_line
        self._has_updated = True

    def to_dict(self) -> dict[str, Any]:
        """Return the net counts in the dominant direction, with warnings if they may be wrong."""
        totals = self._ended_counts.copy()
        for track, crossings in self._crossings.items():
            totals[track.name] += crossings * (track.detection_count >= _MIN_DETECTION_COUNT)
        flow_sign = -1 if totals.total() < 0 else 1
        warnings = [format_warning(problem.value, count) for problem, count in self._motion_problems.items()]
        if self._lost_count:
            warnings.append(format_warning(_LOST_NEAR_LINE, self._lost_count))
        if any(flow_sign * count < 0 for count in totals.values()):
            warnings.append("Some parts crossed only against the flow.")
        counts = {name: flow_sign * count for name, count in totals.items() if name and flow_sign * count > 0}
        unknown_count = max(flow_sign * totals[None], 0)
        return {"counts": dict(sorted(counts.items())), "unknown": unknown_count, "warnings": warnings}
