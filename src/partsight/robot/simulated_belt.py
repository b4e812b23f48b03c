"""A simulated belt, with its own clock. It carries rendered parts through the camera's view and on to the arm."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from partsight.live.sources import Frame
from partsight.robot.arm import Pick
from partsight.robot.cell import Gripper, Suction
from partsight.robot.simulated import KNOWN_DESIGNS, SimulatedArm
from partsight.synthesis import kinds
from partsight.synthesis.gantry import MARGIN_MM, PIXELS_PER_MM, PlacedPart
from partsight.synthesis.studio import Design

REACH = [(220.0, 0.0), (420.0, 0.0), (420.0, 194.0), (220.0, 194.0)]
"""Downstream of the camera's view."""

_LANE_MM = (35, 159)  # between the markers
_TIMESTAMP_SIGMA_S = 0.003
_PROCESSING_TIME_S = 0.08


class SimulatedBelt(SimulatedArm):
    """Runs toward +x at `speed` mm/s. Timestamps jitter, and each frame is `camera_latency` seconds old."""

    def __init__(
        self,
        tool: Gripper | Suction,
        seed: int = 0,
        kit: Mapping[str, Design] = KNOWN_DESIGNS,
        *,
        speed: float = 100,
        camera_latency: float = 0,
    ) -> None:
        super().__init__(tool, seed, kit)
        self.speed, self._camera_latency, self._time, self._travel = speed, camera_latency, 0.0, 0.0
        self.belt_parts: list[PlacedPart] = []
        """At their positions before the belt has moved."""
        self._picks: list[Pick] = []
        self.grasp_errors: list[float] = []
        """For each pick, the distance from the predicted center to the true centroid at the time of the grasp."""

    def load_belt(self, count: int, pitch: float = 120) -> None:
        """Put `count` parts upstream of the view, `pitch` mm apart."""
        self.belt_parts = [
            PlacedPart(
                design,
                -30 - pitch * index,
                self._rng.uniform(*_LANE_MM),
                self._rng.uniform(0, 360),
                kinds.build_sprite(design.kind, design.seed),
            )
            for index, design in enumerate(self.sample_designs(count))
        ]

    def get_time(self) -> float:
        return self._time + self._camera_latency + _PROCESSING_TIME_S

    def _show_section(self, offset: float) -> list[PlacedPart]:
        """Put the parts that `offset` mm of travel brings onto the mat there, and return them as on the belt."""
        section = [part for part in self.belt_parts if -MARGIN_MM < part.x + offset < self.mat.side + MARGIN_MM]
        self.place_parts([part._replace(x=part.x + offset) for part in section])
        return section

    def generate_frames(self, interval_s: float = 0.15) -> Iterator[Frame]:
        """Yield frames until every part has left the reach."""
        while any(part.x + self._travel < REACH[1][0] for part in self.belt_parts):
            self._time, self._travel = self._time + interval_s, self._travel + self.speed * interval_s
            while self._picks and (self._picks[0].time or 0) <= self._time:
                self._grasp_part(self._picks.pop(0))
            self._show_section(self._travel)
            yield Frame(
                self.capture_image(), self._time + self._camera_latency + self._rng.normal(0, _TIMESTAMP_SIGMA_S)
            )

    def execute_pick(self, pick: Pick) -> None:
        """Schedule the grasp for `pick.time`."""
        self._picks.append(pick)

    def _grasp_part(self, pick: Pick) -> None:
        assert pick.time is not None
        assert pick.part_center
        shift = self.mat.side / 2 - pick.x  # brings the grasp to the middle of the mat
        section = self._show_section(self._travel + self.speed * (pick.time - self._time) + shift)
        centroids = [
            (np.argwhere(self.compositor.labels == label).mean(axis=0)[::-1] + 0.5) / PIXELS_PER_MM - MARGIN_MM
            for label in np.unique(self.compositor.labels)[1:]
        ]
        predicted = np.add(pick.part_center, (shift, 0))
        self.grasp_errors.append(min((math.dist(centroid, predicted) for centroid in centroids), default=math.inf))
        grasped = [section[label - 1] for label in self._find_grasped_parts(replace(pick, x=pick.x + shift))]
        self.bins[pick.name] += [part.design for part in grasped]
        self.belt_parts = [part for part in self.belt_parts if all(part is not other for other in grasped)]
