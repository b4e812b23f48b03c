"""Builds a part as a height map seen from above. The origin is at the center, and a part is about 200 units long."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import ArrayLike

from partsight.synthesis.materials import Material, sample_noise

type Points = np.ndarray | Sequence[Sequence[float] | np.ndarray]

CANVAS_SIDE = 320
_SUBPIXEL_BITS = 3


@dataclass
class Sprite:
    """A part ready to be lit and placed. Both layers are (H, W, 4) uint8."""

    color: np.ndarray  # R, G, B, coverage
    relief: np.ndarray | None  # normal x, normal y, metal, gloss; None for a cut-out that is lit already
    thickness: float  # as a fraction of the length; sets the shadow
    heights: np.ndarray | None = None  # (H, W) half thickness of the solid in pixels; see `posing`
    _half: Sprite | None = field(default=None, repr=False)

    @property
    def length(self) -> int:
        return int(max(self.color.shape[:2]))

    def get_half_size(self) -> Sprite:
        if self._half is None:
            size = (max(self.color.shape[1] // 2, 1), max(self.color.shape[0] // 2, 1))
            relief = None if self.relief is None else cv2.resize(self.relief, size, interpolation=cv2.INTER_AREA)
            self._half = Sprite(cv2.resize(self.color, size, interpolation=cv2.INTER_AREA), relief, self.thickness)
        return self._half


def create_cutout_sprite(pixels: np.ndarray, mask: np.ndarray) -> Sprite:
    """Returns the masked part of a real image as a sprite that is already lit."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    window = np.s_[y : y + height, x : x + width]
    return Sprite(np.dstack([pixels[window], mask[window].astype(np.uint8) * 255]), None, 0.1)


def make_rectangle(x: float, y: float, width: float, height: float) -> np.ndarray:
    """Returns (4, 2) corners around the center (x, y)."""
    return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [width / 2, height / 2] + [x, y]


def make_circle(x: float, y: float, radius: float | np.ndarray, corners: int = 48) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return np.stack([x + radius * np.cos(angles), y + radius * np.sin(angles)], axis=1)


def smooth_polyline(points: Points) -> np.ndarray:
    """Rounds off a polyline by cutting its corners (Chaikin)."""
    line = np.asarray(points, float)
    for _ in range(3):
        cuts = np.stack([0.75 * line[:-1] + 0.25 * line[1:], 0.25 * line[:-1] + 0.75 * line[1:]], axis=1)
        line = np.vstack([line[:1], cuts.reshape(-1, 2), line[-1:]])
    return line


def _convert_to_fixed_point(points: Points) -> list[np.ndarray]:
    return [((np.asarray(points) + CANVAS_SIDE / 2) * 2**_SUBPIXEL_BITS).astype(np.int32)]


def fill_polygon(polygon: Points) -> np.ndarray:
    return cv2.fillPoly(
        np.zeros((CANVAS_SIDE, CANVAS_SIDE), np.uint8), _convert_to_fixed_point(polygon), 255, shift=_SUBPIXEL_BITS
    )


def stroke_polyline(line: Points, radius: float) -> np.ndarray:
    blank = np.zeros((CANVAS_SIDE, CANVAS_SIDE), np.uint8)
    return cv2.polylines(
        blank, _convert_to_fixed_point(line), False, 255, max(1, round(2 * radius - 1)), shift=_SUBPIXEL_BITS
    )


def render_text(text: str, x: float, y: float, height: float) -> np.ndarray:
    blank, corner = np.zeros((CANVAS_SIDE, CANVAS_SIDE), np.uint8), (int(x + CANVAS_SIDE / 2), int(y + CANVAS_SIDE / 2))
    return cv2.putText(blank, text, corner, cv2.FONT_HERSHEY_SIMPLEX, height / 22, 255, 1 + int(height / 10))


def _get_bounding_window(mask: np.ndarray) -> tuple[slice, slice]:
    x, y, width, height = cv2.boundingRect(mask)
    return slice(max(y - 1, 0), y + height + 1), slice(max(x - 1, 0), x + width + 1)


class Canvas:
    """Later shapes cover earlier ones."""

    def __init__(self) -> None:
        self.mask = np.zeros((CANVAS_SIDE, CANVAS_SIDE), np.uint8)
        self._height = np.zeros((CANVAS_SIDE, CANVAS_SIDE), np.float32)
        self._material = np.zeros((CANVAS_SIDE, CANVAS_SIDE, 5), np.float32)

    def _write_pixels(
        self, window: tuple[slice, slice], inside: np.ndarray, height: np.ndarray, material: Material
    ) -> None:
        self.mask[window][inside] = 255
        self._height[window][inside] = height[inside]
        self._material[window][inside] = (*material.color, material.metalness, material.gloss)

    def add_plate(self, mask: np.ndarray, material: Material, *, bevel: float = 2, base: float = 0) -> None:
        """A plate whose edges are rounded with radius `bevel`."""
        window = _get_bounding_window(mask)
        distances: np.ndarray = cv2.distanceTransform(mask[window], cv2.DIST_L2, 5)
        depth = np.minimum(distances, bevel)
        self._write_pixels(window, mask[window] > 0, base + np.sqrt(depth * (2 * bevel - depth)), material)

    def add_block(self, x: float, y: float, width: float, height: float, material: Material, base: float = 2) -> None:
        self.add_plate(fill_polygon(make_rectangle(x, y, width, height)), material, bevel=1.5, base=base)

    def add_tube(self, line: Points, radius: float, material: Material) -> None:
        self.add_plate(stroke_polyline(line, radius), material, bevel=radius + 0.5)

    def add_revolution(
        self, start: float, end: float, radii: ArrayLike, material: Material, *, pitch: float = 0, depth: float = 0
    ) -> None:
        """A body of revolution along x, with evenly spaced `radii`. A thread cuts the fraction `depth` of them."""
        profile = np.atleast_1d(radii).astype(float)
        half_height = min(int(profile.max()) + 2, CANVAS_SIDE // 2)
        left, right = (int(np.clip(x + CANVAS_SIDE / 2, 0, CANVAS_SIDE)) for x in (start, end + 1))
        y, x = np.mgrid[-half_height:half_height, left:right].astype(np.float32)
        radius = np.interp(x - CANVAS_SIDE / 2, np.linspace(start, end, len(profile)), profile)
        if pitch:
            helix = np.abs(((x + y * pitch / (4 * profile.max())) / pitch) % 1 * 2 - 1)
            radius *= 1 - depth * np.minimum(helix * (1 + 2 * depth), 1)
        window = np.s_[CANVAS_SIDE // 2 - half_height : CANVAS_SIDE // 2 + half_height, left:right]
        self._write_pixels(window, np.abs(y) < radius, np.sqrt(np.maximum(radius**2 - y**2, 0)), material)

    def paint_region(self, mask: np.ndarray, material: Material) -> None:
        window = _get_bounding_window(mask)
        self._write_pixels(window, (mask[window] > 127) & (self.mask[window] > 0), self._height[window], material)

    def cut_region(self, mask: np.ndarray) -> None:
        self.mask[mask > 0] = 0
        self._height[mask > 0] = 0

    def add_thickness(self, half_thickness: float) -> None:
        """Thickens all that is drawn so far, which shows once the part is tilted."""
        self._height[self.mask > 0] += half_thickness

    def add_wear(self, rng: np.random.Generator, *, size: float, dents: float, stains: float) -> None:
        window = _get_bounding_window(self.mask)
        shape = self.mask[window].shape
        dent_heights: np.ndarray = dents * size * sample_noise(rng, shape, size)
        self._height[window] += np.where(self.mask[window], dent_heights, 0)
        self._material[window][..., :3] *= 1 + stains * sample_noise(rng, shape, size)[..., None]

    def to_sprite(self) -> Sprite:
        window = _get_bounding_window(self.mask)
        mask, height = self.mask[window], cv2.GaussianBlur(self._height[window], (3, 3), 0.6)
        slopes = np.dstack([cv2.Sobel(height, -1, dx, 1 - dx, scale=-1 / 8) for dx in (1, 0)])
        normals = slopes / np.sqrt(1 + (slopes**2).sum(axis=2, keepdims=True))
        # Spread the material past the edge, or resampling would give every part a dark fringe.
        weight = cv2.blur((mask > 0).astype(np.float32), (9, 9))[..., None]
        inside = self._material[window] * (mask > 0)[..., None]
        extended = cv2.blur(inside, (9, 9)) / weight.clip(1e-3)
        material = np.where(mask[..., None], inside, extended)
        ambient_occlusion = np.clip(1 + 0.1 * (height - cv2.blur(height, (7, 7))), 0.55, 1)[..., None]
        color = np.dstack([material[..., :3] * ambient_occlusion * 255, mask])
        relief = np.dstack([(normals + 1) * 127.5, material[..., 3:] * 255])
        thickness = float(np.clip(np.sqrt(np.count_nonzero(mask)) / max(mask.shape), 0.1, 0.6) ** 2 / 2)
        heights = np.maximum(self._height[window], 0.5) * (mask > 0)
        return Sprite(color.clip(0, 255).astype(np.uint8), relief.clip(0, 255).astype(np.uint8), thickness, heights)
