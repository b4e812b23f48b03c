"""Compares an image's background with those of the teaching images: the same surface? the same viewpoint?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from partsight.geometry.pyramid import ImagePyramid
from partsight.results import Box

_SIDE = 56
_CLIPPED_LEVEL = 250
_MIN_TEXTURE_LEVELS = 1.2  # below it a surface is featureless, and looks the same from any distance
_MIN_SHARED_CELLS = 600
_MIN_CORRELATION = 0.65


class BackgroundDescriptor(NamedTuple):
    texture: np.ndarray  # band-passed gray levels, flat
    background_mask: np.ndarray  # 1 where no part lies, flat
    color: np.ndarray
    clipped_fraction: np.ndarray  # of the background that is pure white


def describe_background(image: ImagePyramid, boxes: Sequence[Box]) -> BackgroundDescriptor:
    """Describes what `image` shows outside the parts' `boxes`."""
    pixels, _ = image.select_level(max(image.width, image.height) / (4 * _SIDE))
    small = cv2.resize(cv2.resize(pixels, (2 * _SIDE, 2 * _SIDE)), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    gray = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
    mask = np.ones((_SIDE, _SIDE), np.uint8)
    x_scale, y_scale = _SIDE / image.width, _SIDE / image.height
    for x, y, width, height in boxes:
        rows = slice(max(int(y * y_scale) - 2, 0), int((y + height) * y_scale) + 3)
        mask[rows, max(int(x * x_scale) - 2, 0) : int((x + width) * x_scale) + 3] = 0
    texture = (gray - cv2.blur(gray, (5, 5))).clip(-20, 20) * mask
    clipped_fraction = int(mask[gray >= _CLIPPED_LEVEL].sum()) / max(cv2.countNonZero(mask), 1)
    color = np.array(cv2.mean(small, mask if mask.any() else None)[:3])
    return BackgroundDescriptor(texture.ravel(), mask.ravel().astype(np.float32), color, np.array(clipped_fraction))


@dataclass(frozen=True)
class BackgroundMatch:
    viewpoint: int | None = None
    """The taught viewpoint that the image evidently shows."""
    domain_shift: float = 0
    """0 on the teaching images' surface and light, rising to 1 on quite another."""


class BackgroundModel:
    def __init__(self, descriptors: Sequence[BackgroundDescriptor]) -> None:
        """Needs at least one descriptor."""
        textures, masks, self._colors, clipped_fractions = map(np.array, zip(*descriptors, strict=True))
        self.clipped_fraction = float(np.median(clipped_fractions))
        self._textures, self._masks, self._energies = textures, masks, textures**2
        is_same = (self._correlate_textures(textures, masks) > _MIN_CORRELATION) | np.eye(len(textures), dtype=bool)
        self.viewpoints = np.empty(len(textures), int)
        """For each descriptor, the index of the one that stands for its viewpoint."""
        unassigned = np.ones(len(textures), bool)
        # Each image must match its viewpoint's center, since a chain of matches could follow a drifting camera.
        while unassigned.any():
            center = ((is_same & unassigned).sum(axis=1) * unassigned).argmax()
            self.viewpoints[is_same[center] & unassigned] = center
            unassigned &= ~is_same[center]
        self._centers = np.unique(self.viewpoints)
        self._textures, self._masks = textures[self._centers], masks[self._centers]
        self._energies = self._textures**2

    def _correlate_textures(self, textures: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Of each of some textures with each stored one, where both show background; 0 if that is featureless."""
        own_energies, stored_energies = textures**2 @ self._masks.T, masks @ self._energies.T
        shared_cells = masks @ self._masks.T
        has_texture = np.minimum(own_energies, stored_energies) > _MIN_TEXTURE_LEVELS**2 * shared_cells
        correlations = textures @ self._textures.T / np.sqrt(own_energies * stored_energies + 1e-6)
        return np.asarray(correlations * (has_texture & (shared_cells > _MIN_SHARED_CELLS)))

    def match_background(self, descriptor: BackgroundDescriptor) -> BackgroundMatch:
        (correlations,) = self._correlate_textures(descriptor.texture[None], descriptor.background_mask[None])
        viewpoint = int(self._centers[correlations.argmax()]) if correlations.max() > _MIN_CORRELATION else None
        return BackgroundMatch(viewpoint, compute_domain_shift(self._colors, descriptor.color))


def compute_domain_shift(taught_colors: np.ndarray, color: np.ndarray) -> float:
    """From the mean background colors (N, 3) of the teaching images, and that of another image."""
    change = np.abs(taught_colors - color).max(axis=1).min()
    return float(min(max((change - 10) / 30, 0), 1))
