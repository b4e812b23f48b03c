"""A rendered camera with tilt and radial distortion, above a mat whose coordinates are millimeters."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from partsight.synthesis import kinds
from partsight.synthesis.canvas import Sprite
from partsight.synthesis.compositor import Compositor
from partsight.synthesis.studio import Design, Studio

PIXELS_PER_MM, MARGIN_MM = 5, 20
_ORIGIN_RINGS, _OTHER_RINGS = (20, 15.1, 10.3, 5.4), (20, 16.1, 12.2, 8.3, 4.4)
_ATTEMPTS = 2000


class PlacedPart(NamedTuple):
    """A part on the mat, in millimeters and degrees. Its design's length is in millimeters too."""

    design: Design
    x: float
    y: float
    angle: float
    sprite: Sprite


@dataclass
class Mat:
    """With a ring marker on each corner."""

    side: float = 194

    @cached_property
    def _empty_mat(self) -> Compositor:
        side = round((self.side + 2 * MARGIN_MM) * PIXELS_PER_MM)
        compositor = Studio(side, side).create_compositor()
        ink = np.zeros((side, side), np.uint8)
        for corner in ((0, 0), (1, 0), (1, 1), (0, 1)):
            x, y = np.rint(16 * (self.convert_to_pixels(np.multiply(corner, self.side)) - 0.5)).astype(int).tolist()
            for index, diameter in enumerate(_OTHER_RINGS if any(corner) else _ORIGIN_RINGS):
                cv2.circle(ink, (x, y), round(8 * diameter * PIXELS_PER_MM), 230 * (index % 2 == 0), -1, cv2.LINE_8, 4)
        compositor.pixels *= 1 - ink[..., None] / np.float32(255)
        return compositor

    @staticmethod
    def convert_to_pixels(point_mm: np.ndarray | tuple[float, float]) -> np.ndarray:
        return np.add(point_mm, MARGIN_MM) * PIXELS_PER_MM

    def composite_parts(self, parts: list[PlacedPart]) -> Compositor:
        """Labels count from 1 in the order of `parts`."""
        compositor = Compositor(self._empty_mat.pixels, self._empty_mat.light)
        for part in parts:
            x, y = self.convert_to_pixels((part.x, part.y)).tolist()
            compositor.place_sprite(part.sprite, (x, y), part.design.length * PIXELS_PER_MM, part.angle)
        return compositor

    def scatter_parts(self, designs: list[Design], rng: np.random.Generator, gap: float = 3) -> list[PlacedPart]:
        """Clear of the markers, and at least `gap` apart."""
        occupied_circles = [(x, y, 12.0) for x in (0, self.side) for y in (0, self.side)]
        parts = []
        for design in sorted(designs, key=lambda design: -design.length):
            sprite = kinds.build_sprite(design.kind, design.seed, pose=int(rng.integers(4)))
            radius = design.length * np.hypot(*sprite.color.shape[:2]) / sprite.length / 2
            for x, y in rng.uniform(radius + 2, self.side - radius - 2, (_ATTEMPTS, 2)).tolist():
                if all(
                    np.hypot(x - other_x, y - other_y) > radius + other_radius + gap
                    for other_x, other_y, other_radius in occupied_circles
                ):
                    break
            else:
                raise ValueError(f"there is no room for {len(designs)} parts")
            occupied_circles.append((x, y, radius))
            parts.append(PlacedPart(design, x, y, rng.uniform(0, 360), sprite))
        return parts


@dataclass
class Gantry:
    """Looks at `target` on the mat from `distance`. The lens is like that of a Niryo's camera."""

    width: int = 960
    height: int = 720
    distance: float = 280
    tilt: float = 25
    k1: float = -0.41
    roll: float = 0
    target: tuple[float, float] = (97, 97)

    @property
    def camera_matrix(
        self,
    ) -> tuple[tuple[float, float, float], tuple[float, float, float], tuple[float, float, float]]:
        focal = 0.794 * self.width
        return (focal, 0, (self.width - 1) / 2), (0, focal, (self.height - 1) / 2), (0, 0, 1)

    @property
    def _rotation(self) -> np.ndarray:
        """From the camera's axes to the mat's, whose z points into it."""
        return cv2.Rodrigues(np.radians([self.tilt, 0, 0]))[0] @ cv2.Rodrigues(np.radians([0, 0, self.roll]))[0]

    @property
    def position(self) -> np.ndarray:
        return np.array([*self.target, 0]) - self.distance * self._rotation[:, 2]

    @cached_property
    def _sampling_map(self) -> np.ndarray:
        """The millimeters that each pixel shows, at twice the resolution."""
        (focal, _, x), (_, _, y), _ = self.camera_matrix
        columns, rows = (np.arange(2 * side) / 2 - 0.25 for side in (self.width, self.height))
        distorted = np.dstack(np.meshgrid(columns - x, rows - y)) / focal
        radii = np.linspace(1e-6, min(1.5, np.sqrt(1 / max(-3 * self.k1, 1e-9))), 4000)
        stretch = np.interp(
            np.linalg.norm(distorted, axis=2), radii * (1 + self.k1 * radii**2), 1 / (1 + self.k1 * radii**2)
        )
        rays = np.dstack([distorted * stretch[..., None], np.ones(stretch.shape)]) @ self._rotation.T
        return (self.position[:2] - rays[..., :2] * self.position[2] / rays[..., 2:]).astype(np.float32)

    def render_image(
        self, top_view: np.ndarray, pixels_per_mm: float = PIXELS_PER_MM, margin: float | np.ndarray = MARGIN_MM
    ) -> np.ndarray:
        """Returns the camera's view of an orthographic image of the mat, whose corner is at -`margin` millimeters."""
        x, y = cv2.split((self._sampling_map + np.array(margin, np.float32)) * pixels_per_mm - 0.5)
        supersampled = cv2.remap(cv2.convertScaleAbs(top_view), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(supersampled, (self.width, self.height), interpolation=cv2.INTER_AREA)
