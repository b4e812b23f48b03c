"""The sorting loop."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from partsight.errors import MarkersError, RobotError
from partsight.geometry.plane import Plane, compute_signed_distance
from partsight.geometry.pyramid import ImagePyramid
from partsight.recognizer import Recognizer
from partsight.results import Part, Scene
from partsight.robot.arm import Arm, Pick
from partsight.robot.cell import Cell
from partsight.robot.planning import Observation, require_usable_plane
from partsight.robot.preconditions import OverheadProjection, get_pick_confidence, is_name_confirmed

CaptureFunction = Callable[[], np.ndarray]
"""Returns an (H, W, 3) RGB image that is captured after the call."""

_MAX_EMPTY_OBSERVATIONS = 3  # a part near a threshold may pass in the next observation
_SAME_POSITION_MM = 4
_MAX_DRIFT_MM = 1.0  # between the two frames


@dataclass(frozen=True)
class _Observation(Observation):
    previous_scene: Scene


def _compute_distance_mm(first: Part, second: Part) -> float:
    return math.dist((first.mm.x, first.mm.y), (second.mm.x, second.mm.y)) if first.mm and second.mm else math.inf


class Sorter:
    def __init__(
        self, cell: Cell, recognizer: Recognizer, capture: CaptureFunction, *, frame_interval_s: float = 0.25
    ) -> None:
        """`frame_interval_s` is the minimum time between the two frames that must agree before a pick."""
        self._cell, self._recognizer = cell, recognizer
        self._capture, self._frame_interval_s = capture, frame_interval_s
        self._failed_attempts: list[Part] = []  # one entry per attempt that did not remove the part
        self.remaining_parts: Counter[str] = Counter()
        """The number of parts that were not picked in the last observation, by reason."""
        self.scene = Scene(None, 0, 0)

    def capture_calibrated_image(self) -> tuple[ImagePyramid, Plane]:
        image = self._recognizer.calibrate_image(self._capture(), "the camera image")
        return image, require_usable_plane(image, self._cell)

    def _attempt_observation(self) -> _Observation | str:
        """Process two frames. Return the observation, or the reason why picking is not allowed."""
        (first, plane), capture_time = self.capture_calibrated_image(), time.monotonic()
        pipeline = self._recognizer.get_pipeline()  # both frames must use the same catalog revision
        previous_scene = pipeline.process_image(first).scene
        time.sleep(max(capture_time + self._frame_interval_s - time.monotonic(), 0))
        second, new_plane = self.capture_calibrated_image()
        scene, overhead = (
            pipeline.process_image(second).scene,
            OverheadProjection(plane.boundary or self._cell.reach or []),
        )
        view, workspace, background = overhead.project_image(second, plane), self._recognizer.workspace, None
        if not overhead.is_stationary(overhead.project_image(first, plane), view):
            return "the scene is not stationary"
        if workspace and workspace.reference_image and workspace.homography:
            reference = ImagePyramid(workspace.reference_image.pixels)
            background = overhead.project_image(
                reference, Plane(workspace.homography, workspace.lens), reference.width / second.width
            )
        if overhead.has_intrusion(view, background, scene, new_plane):
            return "something reaches into the workspace"
        return _Observation(scene, second, new_plane, previous_scene)

    def _wait_for_observation(self) -> _Observation:
        deadline = time.monotonic() + self._cell.patience
        while True:
            try:
                observation = self._attempt_observation()
            except MarkersError as error:
                observation = f"the markers are lost: {error}"
            if isinstance(observation, _Observation):
                self.scene = observation.scene
                return observation
            if time.monotonic() > deadline:
                raise RobotError(f"stopped, because {observation}")
            time.sleep(self._frame_interval_s)

    def _plan_pick(self, part: Part, observation: _Observation) -> Pick | str:
        """Return a pick of `part`, or the reason why there is none."""
        cell = self._cell
        sightings = [one for one in observation.previous_scene.parts if _compute_distance_mm(part, one) < _MAX_DRIFT_MM]
        pick = observation.plan_pick(part, cell, is_confirmed=is_name_confirmed(part, sightings, cell.confidence))
        if isinstance(pick, str):
            return pick
        if sum(_compute_distance_mm(part, one) < _SAME_POSITION_MM for one in self._failed_attempts) >= cell.tries:
            return f"given up after {cell.tries} tries"
        areas = filter(None, (cell.reach, observation.plane.boundary))
        return "out of reach" if any(compute_signed_distance(area, (pick.x, pick.y)) < 0 for area in areas) else pick

    def _generate_picks(self, observation: _Observation) -> Iterator[tuple[Part, Pick]]:
        """Yield picks by descending confidence. Once exhausted, `remaining_parts` counts the other parts."""
        self.remaining_parts = Counter()
        for part in sorted(observation.scene.parts, key=get_pick_confidence, reverse=True):
            if isinstance(pick := self._plan_pick(part, observation), str):
                self.remaining_parts[pick] += 1
            else:
                yield part, pick

    def plan_picks(self) -> list[Pick]:
        """Return the picks that are possible in the current scene, without moving the robot."""
        return [pick for _, pick in self._generate_picks(self._wait_for_observation())]

    def _record_failed_attempt(self, target: Part, previous_scene: Scene, current_scene: Scene) -> None:
        """Count an attempt if `target` was not removed. A failed grasp may push it, so use the nearest moved part."""
        others = [part for part in previous_scene.parts if part is not target]
        moved = [
            part
            for part in current_scene.parts
            if all(_compute_distance_mm(part, other) > _SAME_POSITION_MM for other in others)
        ]
        target_attempts = [
            attempt for attempt in self._failed_attempts if _compute_distance_mm(attempt, target) < _SAME_POSITION_MM
        ]
        self._failed_attempts = [attempt for attempt in self._failed_attempts if attempt not in target_attempts]
        if moved or len(current_scene.parts) >= len(previous_scene.parts):
            self._failed_attempts += [
                min(moved or current_scene.parts, key=lambda part: _compute_distance_mm(part, target))
            ] * (len(target_attempts) + 1)

    def sort_parts(self, arm: Arm) -> Iterator[Pick]:
        """Execute picks and yield each one, until no part can be picked."""
        arm.initialize_arm()
        arm.move_to_observation_pose()
        empty_count, observation = 0, self._wait_for_observation()
        while True:
            if (choice := next(self._generate_picks(observation), None)) is None:
                empty_count += 1
                if empty_count == _MAX_EMPTY_OBSERVATIONS:
                    return
                observation = self._wait_for_observation()
                continue
            part, pick = choice
            arm.execute_pick(pick)
            yield pick
            arm.move_to_observation_pose()
            previous_scene = observation.scene
            empty_count, observation = 0, self._wait_for_observation()
            self._record_failed_attempt(part, previous_scene, observation.scene)
