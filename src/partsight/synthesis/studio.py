"""A rendered camera stand that photographs given parts, for the demo and for tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from partsight.synthesis import kinds
from partsight.synthesis.compositor import Compositor
from partsight.synthesis.light import Light
from partsight.synthesis.materials import sample_noise

_ATTEMPTS = 400
_POSE_COUNT = 4


class Design(NamedTuple):
    kind: str
    seed: int
    length: float  # in pixels


@dataclass
class Studio:
    width: int = 640
    height: int = 480
    color: tuple[int, int, int] = (214, 212, 205)
    light_seed: int = 3  # a seed

    def create_compositor(self) -> Compositor:
        rng, shape = np.random.default_rng(self.light_seed), (self.height, self.width)
        shade = 1 + 0.02 * sample_noise(rng, shape, self.width / 2) + 0.008 * sample_noise(rng, shape, 2)
        return Compositor(shade[..., None] * np.array(self.color, np.float32), Light(rng))

    def scatter_parts(self, designs: Sequence[Design], seed: int, *, zoom: float = 1) -> Compositor:
        """Places every part inside the image and clear of the others. Labels count from 1 in the order of `designs`."""
        rng, compositor = np.random.default_rng(seed), self.create_compositor()
        for design in designs:
            sprite = kinds.build_sprite(design.kind, design.seed, pose=int(rng.integers(_POSE_COUNT)))
            length = design.length * zoom
            margin = np.hypot(*sprite.color.shape[:2]) / sprite.length * length / 2 + 6
            for _ in range(_ATTEMPTS):
                center = rng.uniform(margin, np.subtract((self.width, self.height), margin))
                if compositor.place_sprite(
                    sprite, tuple(center), length, rng.uniform(0, 360), max_overlap=0, clearance=9
                ):
                    break
            else:
                raise ValueError(f"there is no room for {len(designs)} parts")
        return compositor

    def render_image(self, designs: Sequence[Design], seed: int, *, zoom: float = 1) -> np.ndarray:
        return capture_pixels(self.scatter_parts(designs, seed, zoom=zoom))


def capture_pixels(compositor: Compositor) -> np.ndarray:
    return cv2.convertScaleAbs(cv2.GaussianBlur(compositor.pixels, (3, 3), 0.45))
