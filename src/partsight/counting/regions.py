"""Named polygons in an image, such as the compartments of a box, and the parts that lie in each."""

import itertools
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypedDict

import cv2
import numpy as np

from partsight.counting.totals import TotalDict, count_scene
from partsight.errors import PartsightError
from partsight.results import Box, Part, Scene
from partsight.utils.names import fold_name, validate_name

OUTSIDE_REGION_NAME = "(outside)"
"""Stands for the rest of the image in tables."""
MAX_REGION_COUNT = MAX_VERTEX_COUNT = 1000
_MAX_COORDINATE = 1e6
_UNIT_SQUARE = ((0, 0), (1, 0), (1, 1), (0, 1))


class RegionDict(TypedDict):
    name: str
    polygon: list[list[float]]
    relative: bool


class SplitSceneDict(TypedDict):
    regions: dict[str, TotalDict]
    outside: TotalDict


def _has_crossing_edges(vertices: np.ndarray) -> bool:
    starts = vertices @ (1, 1j)
    ends = np.roll(starts, -1)
    directions = (ends - starts).conj()[:, None]
    is_separating = (directions * (starts - starts[:, None])).imag * (directions * (ends - starts[:, None])).imag < 0
    return bool((is_separating & is_separating.T).any())


@dataclass(frozen=True, slots=True)
class Region:
    """Raises `PartsightError` unless `name` is valid as a name, and `polygon` is simple and has an area."""

    name: str
    polygon: Sequence[Sequence[float]]
    """Vertices as (x, y), in pixels of the upright image."""
    relative: bool = False
    """Whether the coordinates are fractions of the image's width and height instead."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", validate_name(self.name))
        if fold_name(self.name) == OUTSIDE_REGION_NAME:
            raise PartsightError(f"the region name {self.name!r} is reserved; choose another")
        if not 3 <= len(self.polygon) <= MAX_VERTEX_COUNT or any(len(vertex) != 2 for vertex in self.polygon):
            raise PartsightError(f"the region {self.name!r} needs 3 to {MAX_VERTEX_COUNT} vertices, each with x and y")
        if not all(abs(value) <= _MAX_COORDINATE for vertex in self.polygon for value in vertex):
            raise PartsightError(f"the region {self.name!r} has a coordinate beyond {_MAX_COORDINATE:.0f}")
        if _has_crossing_edges(np.array(self.polygon)):
            raise PartsightError(f"the edges of the region {self.name!r} cross; list its vertices in order around it")
        if not cv2.contourArea(np.array(self.polygon, np.float32)):
            raise PartsightError(f"the region {self.name!r} has no area")

    @classmethod
    def from_box(cls, name: str, box: Box, relative: bool = False) -> Self:
        """`box` is x, y, width and height."""
        x, y, width, height = box
        if not (width > 0 and height > 0):
            raise PartsightError(f"the region {name!r} needs a positive width and height, not {width:g} and {height:g}")
        return cls(name, [(x + right * width, y + bottom * height) for right, bottom in _UNIT_SQUARE], relative)

    def get_vertices(self, width: int, height: int) -> np.ndarray:
        """Returns the (N, 2) vertices in the pixels of an image of that size."""
        return (np.array(self.polygon) * ((width, height) if self.relative else 1)).astype(np.float32)

    def to_dict(self) -> RegionDict:
        return {
            "name": self.name,
            "polygon": [list(map(float, one)) for one in self.polygon],
            "relative": self.relative,
        }


def validate_regions(regions: Sequence[Region]) -> None:
    """Raises `PartsightError` if there are too many `regions`, or two have the same name in any case."""
    if len(regions) > MAX_REGION_COUNT:
        raise PartsightError(f"there are {len(regions)} regions, and the limit is {MAX_REGION_COUNT}")
    names = set()
    for region in regions:
        if fold_name(region.name) in names:
            raise PartsightError(f"two regions are named {region.name!r}; give each its own name")
        names.add(fold_name(region.name))


def _format_row_name(index: int) -> str:
    """Returns A to Z, then AA, AB and so on."""
    prefix = _format_row_name(index // 26 - 1) if index >= 26 else ""
    return prefix + string.ascii_uppercase[index % 26]


def create_grid(rows: int, columns: int, area: Region | None = None, prefix: str = "") -> list[Region]:
    """Returns the cells of a grid, row by row. They are named `prefix` and A1, A2, ..., with a letter for each row.

    `area` defaults to the whole image. It must be a convex quadrilateral, and is divided as a rectangle that is seen
    in perspective. Its first vertex is the corner of A1, and its second is the other end of row A.
    """
    if min(rows, columns) < 1 or rows * columns > MAX_REGION_COUNT:
        raise PartsightError(f"a grid needs 1 to {MAX_REGION_COUNT} cells, not {rows}x{columns}")
    area = area or Region("image", _UNIT_SQUARE, relative=True)
    corners = np.array(area.polygon, np.float32)
    if len(corners) != 4 or len(cv2.convexHull(corners)) != 4:
        raise PartsightError(f"a grid needs a rectangle or a convex polygon of 4 vertices, which {area.name!r} is not")
    homography = cv2.getPerspectiveTransform((np.array(_UNIT_SQUARE) * (columns, rows)).astype(np.float32), corners)
    cells = []
    for row, column in itertools.product(range(rows), range(columns)):
        vertices = cv2.perspectiveTransform(np.add([_UNIT_SQUARE], (column, row), dtype=float), homography)[0]
        cells.append(Region(f"{prefix}{_format_row_name(row)}{column + 1}", vertices.round(6).tolist(), area.relative))
    return cells


@dataclass(frozen=True, slots=True)
class SplitScene:
    """The parts of a scene by region. Coordinates and group numbers are those of the whole scene."""

    regions: dict[str, Scene]
    """Each has the warnings of the whole scene, since any region's count may be affected."""
    outside: Scene

    def to_dict(self) -> SplitSceneDict:
        regions = {name: count_scene(scene).to_dict() for name, scene in self.regions.items()}
        return {"regions": regions, "outside": count_scene(self.outside).to_dict()}


def split_scene(scene: Scene, regions: Sequence[Region]) -> SplitScene:
    """Assigns each part to the smallest region that contains its center, or the first of equal ones.

    Raises:
        PartsightError: If most of a region lies outside the image, so that its count would be wrong.
    """
    validate_regions(regions)
    size = scene.width, scene.height
    polygons = {region.name: region.get_vertices(*size) for region in regions}
    areas = {name: cv2.contourArea(vertices) for name, vertices in polygons.items()}
    for name, vertices in polygons.items():
        if cv2.contourArea(vertices.clip(0, size).astype(np.float32)) < areas[name] / 2:
            raise PartsightError(
                f"{scene.photo or 'the image'}: the region {name!r} lies mostly outside its "
                f"{scene.width}x{scene.height} pixels"
            )
    names = sorted(polygons, key=lambda name: round(areas[name]))
    parts: dict[str | None, list[Part]] = {name: [] for name in (*polygons, None)}
    for part in scene.parts:
        containing = (name for name in names if cv2.pointPolygonTest(polygons[name], part.center, False) >= 0)
        parts[next(containing, None)].append(part)
    return SplitScene({name: replace(scene, parts=parts[name]) for name in polygons}, replace(scene, parts=parts[None]))
