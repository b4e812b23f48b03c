"""Decides whether one part in one image can be picked, and with which grasp."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from partsight.errors import MarkersError, WorkspaceError
from partsight.geometry.plane import Plane, compute_signed_distance
from partsight.geometry.pyramid import ImagePyramid
from partsight.results import Part, Scene
from partsight.robot.arm import Pick
from partsight.robot.cell import Cell
from partsight.robot.grasping import Footprint, plan_grasp
from partsight.robot.preconditions import get_pick_confidence


def require_usable_plane(image: ImagePyramid, cell: Cell) -> Plane:
    """Return the plane of `image`, or raise `WorkspaceError` if a robot cannot rely on it."""
    if image.plane is None or not (image.plane.boundary or cell.reach):
        raise WorkspaceError("a robot must know where it may pick; give the workspace a boundary, or the cell a reach")
    if image.plane.occluded_marker_count:
        raise MarkersError(f"{image.plane.occluded_marker_count} of the markers are hidden; uncover them", 0)
    if image.plane.warning:
        raise WorkspaceError(image.plane.warning)
    return image.plane


@dataclass(frozen=True)
class Observation:
    scene: Scene
    image: ImagePyramid
    plane: Plane

    @cached_property
    def _footprints(self) -> list[Footprint]:
        return [Footprint.from_part(part, self.image, self.plane) for part in self.scene.parts]

    def is_inside(self, part: Part) -> bool:
        """Return whether `part` is measured, and lies wholly in the image and in the boundary."""
        boundary, outline = self.plane.boundary, self.plane.to_mm(part.outline)
        is_outside = boundary and any(compute_signed_distance(boundary, point) < 0 for point in outline)
        return not (part.mm is None or part.cut_off or is_outside)

    def plan_pick(self, part: Part, cell: Cell, *, is_confirmed: bool) -> Pick | str:
        """Return a pick of `part`, which is one of `scene.parts`, or the reason why there is none.

        `is_confirmed` says whether the evidence for its name suffices. The cell's `reach` is not checked.
        """
        if not (part.mm and self.is_inside(part)):
            return "cut off, or outside the workspace"
        if part.name is None:
            return "unknown"
        if part.name not in cell.bins:
            return "without a bin"
        if part.touching:
            return "touching another"
        if not is_confirmed:
            return "below the confidence threshold"
        index = self.scene.parts.index(part)
        other_footprints = self._footprints[:index] + self._footprints[index + 1 :]
        obstacles = np.concatenate([np.empty((0, 2)), *(footprint.points for footprint in other_footprints)])
        if (grasp := plan_grasp(self._footprints[index], obstacles, part.mm, cell.tool)) is None:
            return "without a collision-free grasp"
        x, y, yaw = (round(float(value), 2) for value in grasp[:3])
        return Pick(part.name, get_pick_confidence(part), x, y, yaw, grasp.opening and round(float(grasp.opening), 1))
