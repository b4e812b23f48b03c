"""The interface between the sorter and a robot."""

from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Pick:
    """A grasp in workspace coordinates: millimeters and degrees."""

    name: str
    confidence: float
    x: float
    y: float
    yaw: float
    """The closing direction of the jaws, in [-90, 90)."""
    opening: float | None
    """The distance between the open jaws, or None for a suction cup."""
    time: float | None = None
    """On a belt: the Unix time at which the part is at `x`, `y`."""
    velocity: tuple[float, ...] | None = None
    """On a belt: along x and y, in millimeters per second."""
    part_center: tuple[float, ...] | None = None
    """On a belt: the part's predicted centroid at `time`. The grasp may be off center."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "confidence": self.confidence,
            "x": self.x,
            "y": self.y,
            "yaw": self.yaw,
            "opening": self.opening,
        } | ({"time": self.time, "velocity": list(self.velocity)} if self.velocity else {})


class Arm(Protocol):
    """Each method blocks until the motion has finished, or raises `RobotError`. No command is ever retried."""

    def initialize_arm(self) -> None: ...

    def move_to_observation_pose(self) -> None:
        """Move to a pose in which the camera sees the whole workspace."""

    def execute_pick(self, pick: Pick) -> None:
        """Pick up the part and place it in the bin for `pick.name`."""

    def close(self) -> None: ...
