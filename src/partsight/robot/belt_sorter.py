"""The sorting loop for a moving belt: parts are tracked in the camera's view, and grasped where they will be."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from partsight.errors import MarkersError, RobotError
from partsight.geometry.plane import compute_signed_distance
from partsight.geometry.pyramid import ImagePyramid
from partsight.live.sources import Frame
from partsight.live.tracker import Tracker
from partsight.recognizer import Recognizer
from partsight.results import Part
from partsight.robot.arm import Arm, Pick
from partsight.robot.cell import BeltConfig, Cell
from partsight.robot.planning import Observation, require_usable_plane
from partsight.robot.preconditions import is_name_confirmed
from partsight.robot.trajectory import MIN_SAMPLE_COUNT, Trajectory

_MAX_PREDICTION_ERROR_MM = 2.0
_SAME_POSITION_MM = 4
_MAX_SAMPLE_COUNT, _VIEW_COUNT = 60, 3
_MAX_UNSEEN_S = 30  # after which a part that has not come within reach is forgotten
_MAX_TENTATIVE_S = 3  # the same, for a part that was seen too briefly for a trajectory
_MISSED, _UNPREDICTABLE = "not reached in time", "without a steady track"


def _get_size(part: Part) -> tuple[float, float]:
    assert part.mm
    return part.mm.length, part.mm.width


@dataclass
class _BeltTrack:
    """The frames that showed one whole part. It outlives the tracker's track, since the reach may be out of view."""

    views: list[tuple[Observation, Part]] = field(default_factory=list)
    """The few frames in which the part was nearest to the image center, since those show the most neighbors."""
    samples: list[tuple[float, float, float]] = field(default_factory=list)  # time, x and y
    sightings: list[Part] = field(default_factory=list)
    trajectory: Trajectory | None = None
    was_in_reach: bool = False
    is_settled: bool = False  # it was picked, or has been counted as remaining
    reason: str = _MISSED

    def add_sighting(self, observation: Observation, part: Part, time: float) -> None:
        assert part.mm
        image_center = observation.image.width / 2, observation.image.height / 2
        if not self.is_settled:
            views = sorted([*self.views, (observation, part)], key=lambda view: math.dist(view[1].center, image_center))
            self.views = views[:_VIEW_COUNT]
        self.samples = [*self.samples, (time, part.mm.x, part.mm.y)][-_MAX_SAMPLE_COUNT:]
        self.sightings = [*self.sightings, part][-_MAX_SAMPLE_COUNT:]
        if len(self.samples) >= MIN_SAMPLE_COUNT:
            self.trajectory = Trajectory.fit_samples(self.samples)

    def select_view(self) -> tuple[Observation, Part]:
        """Return the view in which the part's size is most typical, so that no faulty mask decides the grasp."""
        median_size = np.median([_get_size(part) for part in self.sightings], axis=0)
        return min(self.views, key=lambda view: math.dist(_get_size(view[1]), median_size))

    def settle(self) -> None:
        self.is_settled, self.views = True, []

    @property
    def last_time(self) -> float:
        return self.samples[-1][0]


class BeltSorter:
    def __init__(
        self,
        cell: Cell,
        belt: BeltConfig,
        recognizer: Recognizer,
        frames: Iterable[Frame | None],
        clock: Callable[[], float] | None,
    ) -> None:
        """`frames` yields None for each second without one. `clock` gives their time base; None for a recording."""
        self._cell, self._belt, self._recognizer, self._frames, self._clock = cell, belt, recognizer, frames, clock
        self._tracker = Tracker(recognizer, calibrator=lambda *_: self._image)
        self._image: ImagePyramid
        self._tracks: dict[int | None, _BeltTrack] = {}
        self._belt_motion: Trajectory | None = None  # of the last few frames
        self.remaining_parts: Counter[str] = Counter()
        """The number of parts that have passed without being picked, by reason."""

    def _observe_frame(self, frame: Frame) -> None:
        self._image = self._recognizer.calibrate_image(frame.pixels, "the camera image")
        plane = require_usable_plane(self._image, self._cell)
        observation, time = (
            Observation(self._tracker.update(frame, look=True), self._image, plane),
            frame.time - self._belt.camera_latency,
        )
        for part in filter(observation.is_inside, observation.scene.parts):
            self._tracks.setdefault(part.id, _BeltTrack()).add_sighting(observation, part, time)
        motions = [
            Trajectory.fit_samples(track.samples[-MIN_SAMPLE_COUNT:])
            for track in self._tracks.values()
            if track.trajectory and track.last_time == time
        ]
        if motions:
            velocity = np.median([motion.velocity for motion in motions], axis=0)
            # A change of speed raises the fit's residual, which must not hide that change.
            sigma = min(motion.velocity_sigma for motion in (*motions, *filter(None, [self._belt_motion])))
            self._belt_motion = motions[0]._replace(velocity=velocity, velocity_sigma=sigma)

    def _is_in_reach(self, position: np.ndarray) -> bool:
        return compute_signed_distance(self._cell.reach or [], position) >= 0

    def _settle_track(self, track: _BeltTrack, reason: str | None) -> None:
        """Mark `track` as picked or, with a `reason`, as remaining; likewise any other track of the same part."""
        if reason:
            self.remaining_parts[reason] += 1
        track.settle()
        for other in self._tracks.values():
            if track.trajectory and other.last_time != track.last_time:
                position = track.trajectory.predict_position(other.last_time)
                if math.dist(position, other.samples[-1][1:]) < _SAME_POSITION_MM:
                    other.settle()

    def _plan_pick(self, track: _BeltTrack, get_time: Callable[[], float]) -> Pick | str:
        """Return a pick for `lead_time` from now, or the reason why there is none."""
        observation, part = track.select_view()
        is_confirmed = is_name_confirmed(part, track.sightings, self._cell.confidence)
        pick = observation.plan_pick(part, self._cell, is_confirmed=is_confirmed)
        if isinstance(pick, str):
            return pick
        trajectory, mm = track.trajectory, part.mm
        assert trajectory
        assert mm
        time = round(get_time() + self._belt.lead_time, 3)  # after planning, which must not shorten the lead time
        drift = trajectory.compute_velocity_mismatch(self._belt_motion or trajectory) * (time - track.last_time)
        if trajectory.compute_error_bound(time) + drift > _MAX_PREDICTION_ERROR_MM:
            return _UNPREDICTABLE
        center = trajectory.predict_position(time)
        position = center + np.subtract((pick.x, pick.y), (mm.x, mm.y))
        if not self._is_in_reach(position):
            return _MISSED
        (x, y), velocity, part_center = (
            tuple(one.round(2).tolist()) for one in (position, trajectory.velocity, center)
        )
        return replace(pick, x=x, y=y, time=time, velocity=velocity, part_center=part_center)

    def _select_pick(self, tracks: list[_BeltTrack], get_time: Callable[[], float]) -> Pick | None:
        """Return a pick of the first of `tracks` that allows one."""
        for track in tracks:
            if track.is_settled:
                continue
            if isinstance(pick := self._plan_pick(track, get_time), Pick):
                self._settle_track(track, None)
                return pick
            track.reason = pick
        return None

    def _list_reachable_tracks(self, grasp_time: float) -> list[_BeltTrack]:
        """Return the parts that are in reach at `grasp_time`, oldest first. Settle those that have passed."""
        reachable = []
        for track_id, track in list(self._tracks.items()):
            unseen_s = grasp_time - self._belt.lead_time - track.last_time
            is_expired = unseen_s > (_MAX_UNSEEN_S if track.trajectory else _MAX_TENTATIVE_S)
            if is_expired:
                del self._tracks[track_id]
            if track.is_settled:
                continue
            if not track.trajectory:
                if is_expired and any(part.name for part in track.sightings):
                    self._settle_track(track, _UNPREDICTABLE)
            elif not is_expired and self._is_in_reach(track.trajectory.predict_position(grasp_time)):
                track.was_in_reach = True
                reachable.append(track)
            elif track.was_in_reach or is_expired:
                self._settle_track(track, track.reason if track.was_in_reach else "out of reach")
        return reachable

    def _read_frames(self) -> Iterator[Frame]:
        """Observe and yield each usable frame. Raise after `patience` seconds without one."""
        waited_s, previous_time = 0.0, math.inf
        for frame in self._frames:
            if frame is None:
                waited_s, problem = waited_s + 1, "the camera sends no pictures"
            else:
                elapsed_s, previous_time = max(frame.time - previous_time, 0), frame.time
                try:
                    self._observe_frame(frame)
                except MarkersError as error:
                    waited_s, problem = waited_s + elapsed_s, f"the markers are lost: {error}"
                else:
                    waited_s = 0
                    yield frame
                    continue
            if waited_s > self._cell.patience:
                raise RobotError(f"stopped, because {problem}")

    def plan_picks(self) -> Iterator[Pick]:
        """Yield the picks that would be made, without moving the robot."""
        return self.sort_parts(None)

    def sort_parts(self, arm: Arm | None) -> Iterator[Pick]:
        """Yield each pick once it is done, until the frames end. Without an `arm`, only plan the picks.

        The arm runs in a thread, so that tracking continues while it moves.
        """
        if arm:
            arm.initialize_arm()
            arm.move_to_observation_pose()
        pending: Pick | None = None
        execution: Future[None] | None = None
        with ThreadPoolExecutor(1) as executor:
            for frame in self._read_frames():
                get_time = self._clock or partial(float, frame.time)
                if execution and execution.done():
                    execution.result()  # raises the arm's error
                    execution = None
                if pending and not execution and get_time() >= (pending.time or 0):
                    yield pending
                    pending = None
                tracks = self._list_reachable_tracks(get_time() + self._belt.lead_time)
                if not pending and (pending := self._select_pick(tracks, get_time)) and arm:
                    execution = executor.submit(arm.execute_pick, pending)
        if execution:
            execution.result()
        if pending:
            yield pending
