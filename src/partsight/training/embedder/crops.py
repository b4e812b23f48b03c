"""Random crops for the embedder: several views each of parts that come in groups of look-alikes."""

import cv2
import numpy as np

from partsight.embedding.crops import CROP_HEIGHT, CROP_WIDTH, extract_aligned_crops
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape, measure_mask
from partsight.synthesis import kinds
from partsight.synthesis.camera import simulate_camera
from partsight.synthesis.canvas import Sprite
from partsight.synthesis.compositor import Compositor
from partsight.synthesis.light import Light
from partsight.synthesis.materials import sample_noise
from partsight.training.pool import Pool
from partsight.training.sampling import build_part, render_background, sample_tilt

LOOK_ALIKE_COUNT, VIEW_COUNT = 3, 6
KIND_NAMES = [*kinds.KINDS, "real"]
_GROUPS_PER_SCENE, _SCENE_SETS_PER_CHUNK = 3, 4
_POSE_COUNT = 2
_FAMILY_WEIGHTS = {"fasteners": 0.22, "electronics": 0.3, "tools": 0.2, "shapes": 0.12, "real": 0.16}
_DISTANT_PROBABILITY, _TRUNCATION_PROBABILITY = 0.2, 0.08
_GRID_SIDE = 3
_SIDE = 352


def corrupt_mask(rng: np.random.Generator, mask: np.ndarray) -> Shape:
    """Returns a true `mask` of 0 and 1 with a segmenter's faults: coarse, too wide or thin, or without its leads."""
    scale_factor, (x, y, width, height) = rng.uniform(1, 2.4), cv2.boundingRect(mask)
    left, top = max(x - 6, 0), max(y - 6, 0)
    window = mask[top : y + height + 6, left : x + width + 6].astype(np.float32)
    soft = cv2.resize(cv2.blur(window, (3, 3)), None, fx=1 / scale_factor, fy=1 / scale_factor)
    threshold = rng.uniform(0.15, 0.45) + rng.choice([0.03, 0.03, 0.2]) * sample_noise(
        rng, soft.shape, max(soft.shape) / 3
    )
    corrupted: np.ndarray = (soft > np.maximum(threshold, 0.05)).astype(np.uint8) * 255
    if rng.random() < 0.12:
        corrupted = cv2.morphologyEx(corrupted, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    if rng.random() < _TRUNCATION_PROBABILITY:  # by a neighbor or by the frame
        rows, columns = np.indices(corrupted.shape)
        depths = np.asarray(rows * rng.normal() + columns * rng.normal())
        corrupted[depths > np.quantile(depths[soft >= soft.max() / 2], rng.uniform(0.72, 0.95))] = 0
    if np.count_nonzero(corrupted) * scale_factor**2 < 0.45 * window.sum():
        return measure_mask(mask * 255)
    return measure_mask(corrupted, (left, top), scale_factor)


class CropRenderer:
    def __init__(self, pool: Pool, seed: int) -> None:
        self._pool, self._rng = pool, np.random.default_rng(seed)

    def _build_group(self) -> tuple[str, list[list[Sprite]]]:
        """Returns a kind, and the poses of each of its look-alikes."""
        rng = self._rng
        family, seed = rng.choice(list(_FAMILY_WEIGHTS), p=list(_FAMILY_WEIGHTS.values())), int(rng.integers(2**31))
        if family == "real":
            return "real", self._pool.sample_identities(rng, LOOK_ALIKE_COUNT)
        kind = kinds.sample_kind(rng, family)
        return kind, [
            [build_part(self._pool, kind, seed, variant=variant, pose=pose) for pose in range(_POSE_COUNT)]
            for variant in range(LOOK_ALIKE_COUNT)
        ]

    def _render_views(self, sprites: list[Sprite], lengths: np.ndarray) -> np.ndarray:
        """Returns a crop of each sprite from one scene, in which neighbors may touch or cover it."""
        rng = self._rng
        compositor = Compositor(render_background(rng, (_SIDE, _SIDE), self._pool), Light(rng))
        cells = np.stack(np.divmod(rng.permutation(_GRID_SIDE**2), _GRID_SIDE), axis=1)
        centers = (cells + rng.uniform(0.3, 0.7, cells.shape)) * _SIDE / _GRID_SIDE
        for sprite, length, center in zip(sprites, lengths, centers, strict=True):
            y_scale = np.exp(rng.normal(0, rng.choice([0.03, 0.13])))
            compositor.place_sprite(
                sprite, tuple(center), length, rng.uniform(0, 360), mirrored=rng.random() < 0.5, y_scale=y_scale
            )
        shapes = []
        for label in range(1, len(sprites) + 1):
            mask = (compositor.labels == label).astype(np.uint8)
            mask[0, 0] |= not mask.any()  # wholly covered, which is rare enough to leave in
            shapes.append(corrupt_mask(rng, mask))
        return extract_aligned_crops(ImagePyramid(simulate_camera(rng, compositor.pixels)), shapes)

    def _render_groups(self) -> tuple[np.ndarray, np.ndarray]:
        rng = self._rng
        names, groups = zip(*(self._build_group() for _ in range(_GROUPS_PER_SCENE)), strict=True)
        parts = [(kind, poses) for kind, group in zip(names, groups, strict=True) for poses in group]
        lengths, views = np.repeat(rng.uniform(70, 150, _GROUPS_PER_SCENE), LOOK_ALIKE_COUNT), []
        for _ in range(VIEW_COUNT):
            sprites = [sample_tilt(rng, kind, poses[rng.integers(len(poses))]) for kind, poses in parts]
            log_zoom = rng.uniform(-1.3, -0.55) if rng.random() < _DISTANT_PROBABILITY else rng.uniform(-0.55, 0.15)
            views.append(self._render_views(sprites, lengths * np.exp(log_zoom)))
        crops = np.stack(views, axis=1).reshape(
            _GROUPS_PER_SCENE, LOOK_ALIKE_COUNT, VIEW_COUNT, CROP_HEIGHT, CROP_WIDTH, 4
        )
        return crops, np.array([KIND_NAMES.index(name) for name in names])

    def render_chunk(self) -> tuple[np.ndarray, ...]:
        """Returns crops (N, LOOK_ALIKE_COUNT, VIEW_COUNT, H, W, 4), and each group's index in KIND_NAMES."""
        groups = (self._render_groups() for _ in range(_SCENE_SETS_PER_CHUNK))
        return tuple(map(np.concatenate, zip(*groups, strict=True)))
