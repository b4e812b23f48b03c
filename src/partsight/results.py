"""Result types and their JSON schema. Pixel coordinates refer to the upright image at full resolution."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NotRequired, TypedDict

if TYPE_CHECKING:
    import supervision

Box = tuple[float, float, float, float]  # x, y, width, height

UNKNOWN_CLASS_NAME = "(unknown)"
"""Stands for a part without a name in tables, drawings and label files."""


class MillimetresDict(TypedDict):
    """Position and size in the workspace, in millimeters and degrees."""

    x: float
    y: float
    length: float
    width: float
    angle: float
    heading: float | None
    uncertainty: float
    standard_size: str | None


class PartDict(TypedDict):
    """One detected part. `box` is x, y, width, height. Only tracked parts have `id` and the velocities."""

    name: str | None
    confidence: float
    box: list[int]
    outline: list[list[float]]
    center: list[float]
    angle: float
    touching: bool
    cut_off: bool
    candidates: list[str]
    group: int | None
    mm: MillimetresDict | None
    id: NotRequired[int]
    velocity: NotRequired[list[float]]
    mm_velocity: NotRequired[list[float] | None]


class SceneDict(TypedDict):
    """The parts in one image. Only video frames have `time`."""

    photo: str | None
    width: int
    height: int
    warnings: list[str]
    parts: list[PartDict]
    time: NotRequired[float]


@dataclass(frozen=True, slots=True)
class Millimetres:
    """Position and size of a part in the workspace. Angles are degrees from the workspace's +x toward its +y."""

    x: float
    y: float
    length: float
    width: float
    angle: float
    """Orientation of the major axis, in [0, 180)."""
    heading: float | None = None
    """Direction of the narrower end, or else of the clearly brighter end, in [0, 360). None if the ends are alike."""
    uncertainty: float = 0
    """Half the width of the 95% interval of `length` and of `width`, whichever is larger."""
    standard_size: str | None = None
    """Such as "M4 x 30", "M8 nut" or "M5 washer". None unless exactly one ISO metric size fits the measurement."""

    @property
    def decimal_count(self) -> int:
        """The number of decimals that `uncertainty` supports: those up to its first significant digit, at most 2."""
        return (self.uncertainty < 0.95) + (self.uncertainty < 0.095)

    def format_value(self, value: float) -> str:
        """Formats a length or coordinate of this part, in millimeters, with `decimal_count` decimals."""
        return f"{value:z.{self.decimal_count}f}"

    def format_size(self) -> str:
        """Returns text such as "34.1 x 7.0 ± 0.3 mm". The uncertainty is rounded up."""
        scale = 10**self.decimal_count
        uncertainty = math.ceil(round(self.uncertainty * scale, 6)) / scale
        length, width, half_interval = map(self.format_value, (self.length, self.width, uncertainty))
        return f"{length} x {width} ± {half_interval} mm"

    def to_dict(self) -> MillimetresDict:
        return {
            "x": self.x,
            "y": self.y,
            "length": self.length,
            "width": self.width,
            "angle": self.angle,
            "heading": self.heading,
            "uncertainty": self.uncertainty,
            "standard_size": self.standard_size,
        }


@dataclass(frozen=True, slots=True)
class Part:
    """One detected instance."""

    name: str | None
    """None if the part is unknown, or ambiguous between `candidates`."""
    confidence: float
    """Probability that `name` is correct. Without a name, the probability of the most likely class."""
    box: tuple[int, int, int, int]
    """Bounding box of the whole part: x, y, width and height in pixels."""
    outline: list[list[float]]
    """Polygon vertices as [x, y] in pixels."""
    center: tuple[float, float]
    angle: float
    """Orientation of the major axis, in degrees from +x (right) toward +y (down), in [0, 180)."""
    touching: bool = False
    cut_off: bool = False
    candidates: tuple[str, ...] = ()
    mm: Millimetres | None = None
    probabilities: tuple[tuple[str, float], ...] = ()
    """The most likely classes with their probabilities. Other classes count as zero."""
    id: int | None = None
    """Track identifier in a live view, constant across frames."""
    velocity: tuple[float, float] = (0, 0)
    """Pixels per second, in a live view."""
    mm_velocity: tuple[float, ...] | None = None
    """Millimeters per second, in a live view with a workspace."""
    group: int | None = None
    """Parts without a name that look alike share a number, which is 1 for the image's largest such group."""
    uncapped_confidence: float | None = None
    """`confidence`, without its limit of 0.95 for appearance alone. None if the classifier has no such limit."""

    def to_dict(self) -> PartDict:
        result: PartDict = {
            "name": self.name,
            "confidence": self.confidence,
            "box": list(self.box),
            "outline": self.outline,
            "center": list(self.center),
            "angle": self.angle,
            "touching": self.touching,
            "cut_off": self.cut_off,
            "candidates": list(self.candidates),
            "group": self.group,
            "mm": None if self.mm is None else self.mm.to_dict(),
        }
        if self.id is not None:
            result["id"] = self.id
            result["velocity"] = list(self.velocity)
            result["mm_velocity"] = None if self.mm_velocity is None else list(self.mm_velocity)
        return result


@dataclass(frozen=True, slots=True)
class Scene:
    """The parts detected in one image."""

    photo: str | None
    """The path or label of the image, if it has one."""
    width: int
    height: int
    parts: list[Part] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Reasons why the count may be wrong, each with a remedy."""
    time: float | None = None
    """Capture time of a frame in seconds: Unix time for a camera, or the offset into a video file."""

    def counts(self) -> dict[str, int]:
        """Returns the number of parts of each name. `unknown` counts the parts without a name."""
        return dict(sorted(Counter(part.name for part in self.parts if part.name is not None).items()))

    @property
    def unknown(self) -> int:
        """The number of parts without a name."""
        return sum(part.name is None for part in self.parts)

    @property
    def total(self) -> int:
        """The number of parts, with and without a name."""
        return len(self.parts)

    @property
    def groups(self) -> dict[int, int]:
        """The number of parts without a name in each `Part.group`."""
        return dict(sorted(Counter(part.group for part in self.parts if part.group is not None).items()))

    def to_supervision(self, names: Sequence[str] | None = None, *, masks: bool = False) -> supervision.Detections:
        """Converts the parts to `supervision.Detections`. Needs `pip install supervision`.

        Args:
            names: Class names in the order of their class ids; by default, the scene's own, sorted. Any other part
                gets the id `len(names)`.
            masks: Also rasterize the outlines, which takes height x width bytes for each part.
        """
        import numpy as np
        import supervision

        if not self.parts:
            return supervision.Detections.empty()
        class_ids = {name: index for index, name in enumerate(self.counts() if names is None else names)}
        corners = [(x, y, x + width, y + height) for x, y, width, height in (part.box for part in self.parts)]
        mask_stack = None
        if masks:
            polygons = (np.rint(part.outline).astype(np.int32) for part in self.parts)
            image_size = (self.width, self.height)
            mask_stack = np.array([supervision.polygon_to_mask(polygon, image_size) > 0 for polygon in polygons])
        return supervision.Detections(
            xyxy=np.array(corners, dtype=float),
            mask=mask_stack,
            confidence=np.array([part.confidence for part in self.parts]),
            class_id=np.array([class_ids.get(part.name or "", len(class_ids)) for part in self.parts]),
            data={"class_name": np.array([part.name or UNKNOWN_CLASS_NAME for part in self.parts])},
        )

    def to_dict(self) -> SceneDict:
        """Returns the object that `--format json` prints."""
        result: SceneDict = {
            "photo": self.photo,
            "width": self.width,
            "height": self.height,
            "warnings": self.warnings,
            "parts": [part.to_dict() for part in self.parts],
        }
        if self.time is not None:
            result["time"] = self.time
        return result
