"""Checks that must pass before a pick. They prevent wrong picks, and are not a safety system for people."""

from collections.abc import Sequence

import cv2
import numpy as np

from partsight.geometry.plane import Plane, Polygon
from partsight.geometry.pyramid import ImagePyramid
from partsight.results import Part, Scene

_GRID_SIDE = 110  # cells along the longer side of the overhead view
_MOTION_THRESHOLD = 25  # intensity levels
_MAX_MOTION_AREA_MM2 = 10
_FOREGROUND_THRESHOLD = 32  # intensity levels
_FINGER_WIDTH_MM = 9
_MIN_INTRUSION_AREA_MM2 = 200
_MIN_CONFIDENCE = 0.9
_MIN_AGREEING_FRACTION = 0.75


def get_pick_confidence(part: Part) -> float:
    """`Part.confidence` saturates where no size confirms a name, so it cannot tell the clearest matches from others."""
    return part.uncapped_confidence or part.confidence


def is_confident(part: Part, min_confidence: float) -> bool:
    """The limited confidence must be high too, so that no appearance outweighs a size that contradicts it."""
    is_clear = get_pick_confidence(part) >= min_confidence and part.confidence >= min(min_confidence, _MIN_CONFIDENCE)
    return part.name is not None and is_clear and not (part.cut_off or part.touching)


def is_name_confirmed(part: Part, sightings: Sequence[Part], min_confidence: float) -> bool:
    """Return whether `part`, and most of its `sightings` in other frames, are confidently given the same name."""
    agreeing_count = sum(other.name == part.name and is_confident(other, min_confidence) for other in sightings)
    return is_confident(part, min_confidence) and agreeing_count >= _MIN_AGREEING_FRACTION * max(len(sightings), 1)


class OverheadProjection:
    """A low-resolution orthographic view of a polygon in workspace millimeters."""

    def __init__(self, area: Polygon) -> None:
        self._origin, sides = np.min(area, axis=0), np.ptp(area, axis=0)
        self._cell_size_mm = float(sides.max() / _GRID_SIDE)
        columns, rows = np.ceil(sides / self._cell_size_mm).astype(int)
        self._grid = (
            np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))) + 0.5
        ) * self._cell_size_mm + self._origin
        self._inside = self._rasterize_polygons([np.array(area)]) > 0

    def _rasterize_polygons(self, polygons: list[np.ndarray]) -> np.ndarray:
        mask = np.zeros(self._grid.shape[:2], np.uint8)
        for polygon in polygons:
            cv2.fillPoly(mask, [((polygon - self._origin) / self._cell_size_mm).astype(np.int32)], 1)
        return mask

    def project_image(self, image: ImagePyramid, plane: Plane, image_scale: float = 1) -> np.ndarray:
        """Return the overhead view of `image`, whose size is `image_scale` times the size that `plane` is for."""
        sample_points = plane.to_pixels(self._grid).reshape(self._grid.shape) * image_scale
        pixels, reduction = image.select_level(float(np.linalg.norm(sample_points[0, 1] - sample_points[0, 0])))
        x, y = (sample_points / reduction - 0.5).astype(np.float32).transpose(2, 0, 1)
        return cv2.blur(cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), (2, 2)).astype(int)

    def _compute_differences(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the absolute difference of two views per cell, after compensating for a change of exposure."""
        gains = (np.median(first[self._inside], axis=0) + 1) / (np.median(second[self._inside], axis=0) + 1)
        return np.abs(first - second * gains).max(axis=2) * self._inside

    def is_stationary(self, first: np.ndarray, second: np.ndarray) -> bool:
        return bool(
            (self._compute_differences(first, second) > _MOTION_THRESHOLD).sum() * self._cell_size_mm**2
            < _MAX_MOTION_AREA_MM2
        )

    def has_intrusion(self, view: np.ndarray, background: np.ndarray | None, scene: Scene, plane: Plane) -> bool:
        """Return whether a region at least a finger wide, not background or a named part, crosses the boundary."""
        foreground = (
            np.abs(view - np.median(view[self._inside], axis=0)).max(axis=2) * self._inside > _FOREGROUND_THRESHOLD
        )
        if background is not None:
            foreground &= self._compute_differences(view, background) > _FOREGROUND_THRESHOLD
        known_regions = [
            *map(np.array, plane.markers),
            *(plane.to_mm(part.outline) for part in scene.parts if part.name),
        ]
        foreground &= cv2.dilate(self._rasterize_polygons(known_regions), np.ones((3, 3), np.uint8)) == 0
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(_FINGER_WIDTH_MM / self._cell_size_mm) | 1,) * 2)
        opened = cv2.morphologyEx(foreground.view(np.uint8), cv2.MORPH_OPEN, kernel)
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(opened)
        interior = cv2.erode(self._inside.view(np.uint8), np.ones((3, 3), np.uint8), borderValue=0) > 0
        border_labels = np.unique(labels[self._inside & ~interior & (labels > 0)]).astype(int)
        return bool(
            (statistics[border_labels, cv2.CC_STAT_AREA] * self._cell_size_mm**2 > _MIN_INTRUSION_AREA_MM2).any()
        )
