"""Copy-paste scenes for the segmenter: piles of a catalog's cut-outs, on its own images or on rendered backgrounds."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from partsight.synthesis import backgrounds, kinds
from partsight.synthesis.camera import simulate_camera
from partsight.synthesis.canvas import Sprite
from partsight.synthesis.color_jitter import ColorJitter, apply_color_jitter
from partsight.synthesis.compositor import Compositor
from partsight.synthesis.light import Light
from partsight.synthesis.materials import sample_noise
from partsight.training.tuning.cutouts import Cutout
from partsight.training.tuning.dataset import IGNORE_LABEL, BackgroundImage, TuningDataset

SCENE_SIDE = 192
_SYNTHETIC_BACKGROUND_PROBABILITY = 0.3
_DISTRACTOR_PROBABILITY, _TRANSLUCENCY_PROBABILITY = 0.3, 0.12
_SHADOW_PROBABILITY, _OVEREXPOSURE_PROBABILITY = 0.15, 0.06
_MAX_UNLABELED_PROBABILITY = 0.35
_DISTRACTOR_COUNT = 300
_MIN_LENGTH_PX = 12
_LABEL_COUNT = 100
_LIGHTING_JITTER = ColorJitter(channel_sigma=0.05, saturation_range=(0.65, 1.3), gamma_sigma=0.15)
_CUTOUT_JITTER = ColorJitter(exposure_sigma=0.15, channel_sigma=0.03)
_GRAYSCALE = ColorJitter(saturation_range=(0, 0))


class LabeledScene(NamedTuple):
    pixels: np.ndarray
    labels: np.ndarray  # 0 on the background, IGNORE_LABEL where unknown
    occlusion_fractions: np.ndarray  # for each label; NaN where unknown


class MeasuredSprite(NamedTuple):
    sprite: Sprite
    length: float
    width: float
    angle: float  # of its long axis in the sprite


def jitter_lighting(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """Applies a color jitter of random strength, which is sometimes a heavy overexposure."""
    if rng.random() < _OVEREXPOSURE_PROBABILITY:
        return apply_color_jitter(pixels, replace(_LIGHTING_JITTER, exposure_mean=0.7, exposure_sigma=0.17), rng)
    return apply_color_jitter(pixels, replace(_LIGHTING_JITTER, exposure_sigma=rng.choice([0.1, 0.2, 0.45])), rng)


def _render_background(rng: np.random.Generator) -> np.ndarray:
    """Replaces the stone, cloth and wood textures of pretraining, which the segmenter would otherwise forget."""
    background = backgrounds.render_plain_background(rng, (SCENE_SIDE, SCENE_SIDE))
    if rng.random() < 0.5:
        pattern = sum(
            sample_noise(rng, (SCENE_SIDE, SCENE_SIDE), *np.exp(rng.uniform(0, 3, 2))) * rng.random() for _ in range(3)
        )
        opacity = np.clip(pattern + rng.normal(0, 0.5), 0, 1) * rng.uniform(0.1, 0.6)
        background = backgrounds.blend_images(background, backgrounds.sample_background_color(rng), opacity)
    return backgrounds.add_marks(rng, background)


def _render_shadow(rng: np.random.Generator) -> np.ndarray:
    """Returns (H, W, 1) gains for the shadow of a camera or a hand: as dark as a part, but with a soft edge."""
    ellipse = tuple(rng.uniform(0.2, 0.8, 2) * SCENE_SIDE), tuple(rng.uniform(25, 120, 2)), rng.uniform(0, 180)
    shade = cv2.ellipse(np.zeros((SCENE_SIDE, SCENE_SIDE), np.float32), ellipse, rng.uniform(0.4, 0.95), -1)
    return 1 - cv2.GaussianBlur(shade, (0, 0), rng.uniform(2.5, 9))[..., None]


class CopyPasteGenerator:
    def __init__(self, dataset: TuningDataset, seed: int) -> None:
        self.dataset, self._rng = dataset, np.random.default_rng(seed)
        self._class_cutouts = [
            [cutout for cutout in members if cutout.is_complete] or members
            for members in dataset.group_by_class().values()
        ]
        self._unlabeled = [cutout for cutout in dataset.cutouts if cutout.name is None and cutout.is_complete]
        # Rendered parts keep the segmenter from forgetting everything but the catalog.
        families = self._rng.choice(list(kinds.FAMILIES), _DISTRACTOR_COUNT)
        self._distractors = [
            kinds.build_sprite(kinds.sample_kind(self._rng, family), seed) for seed, family in enumerate(families)
        ]
        self._foreground_points = [
            np.argwhere(background.labels[::4, ::4] > 0)[:, ::-1] * 4 for background in dataset.backgrounds
        ]

    def _crop_background(
        self, background: BackgroundImage, foreground_points: np.ndarray, scale: float
    ) -> tuple[np.ndarray, np.ndarray]:
        rng, image = self._rng, background.image
        scale_factor = scale * image.diagonal
        angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2
        linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale_factor
        linear *= (np.exp(rng.normal(0, 0.08)), rng.choice([1, -1]))
        image_size = np.array([image.width, image.height])
        center = rng.random(2) * image_size
        if len(foreground_points) and rng.random() < 0.6:
            center = (
                foreground_points[rng.integers(len(foreground_points))]
                + rng.uniform(-0.35, 0.35, 2) * SCENE_SIDE * scale_factor
            )
        margin = np.minimum(0.4 * SCENE_SIDE * scale_factor, image_size / 2)
        warp = np.column_stack(
            [linear, center.clip(margin, image_size - margin) - linear @ (SCENE_SIDE / 2 - 0.5, SCENE_SIDE / 2 - 0.5)]
        )
        level, reduction = image.select_level(scale_factor)

        def warp_layer(layer: np.ndarray, reduction: int, interpolation: int, border: int) -> np.ndarray:
            sampling = warp / reduction - [0, 0, 0.5]
            return cv2.warpAffine(
                layer, sampling, (SCENE_SIDE, SCENE_SIDE), flags=interpolation | cv2.WARP_INVERSE_MAP, borderMode=border
            )

        labels = warp_layer(background.labels, 1, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
        mirrored = warp_layer(background.labels, 1, cv2.INTER_NEAREST, cv2.BORDER_REFLECT)
        pixels = warp_layer(level, reduction, cv2.INTER_LINEAR, cv2.BORDER_REFLECT)
        return pixels, np.where(mirrored != labels, IGNORE_LABEL, labels)

    def _sample_cutout(self) -> Cutout:
        rng = self._rng
        is_unlabeled = rng.random() < min(_MAX_UNLABELED_PROBABILITY, len(self._unlabeled) / 50)
        group = self._unlabeled if is_unlabeled else self._class_cutouts[rng.integers(len(self._class_cutouts))]
        return group[rng.integers(len(group))]

    def _sample_sprite(self, scale: float) -> MeasuredSprite:
        rng, cutout = self._rng, self._sample_cutout()
        sprite = cutout.sprite
        length: float = sprite.length * cutout.relative_pixel_size / scale * np.exp(rng.normal(0, 0.12))
        if rng.random() < _DISTRACTOR_PROBABILITY:
            sprite, length = self._distractors[rng.integers(_DISTRACTOR_COUNT)], rng.uniform(25, 100)
            return MeasuredSprite(sprite, length, length * len(sprite.color) / sprite.length, 0)
        width = 3.5 * cutout.shape.sigmas[1] * length / sprite.length
        color = apply_color_jitter(sprite.color, _CUTOUT_JITTER, rng)
        if rng.random() < _TRANSLUCENCY_PROBABILITY:  # like polished metal that reflects the background
            color[..., 3] = color[..., 3] * rng.uniform(0.45, 0.8)
        return MeasuredSprite(Sprite(color, None, sprite.thickness), length, width, cutout.shape.angle)

    def _paste_pile(self, compositor: Compositor, scale: float, max_coverage: float, max_count: int) -> None:
        rng = self._rng
        max_overlap, clump_probability = rng.choice([0.02, 0.12, 0.3, 0.45]), rng.choice([0.2, 0.6, 0.9])
        center, axis, coverage = rng.uniform(0.2, 0.8, 2) * SCENE_SIDE, 0.0, 0.0
        for _ in range(max_count):
            sprite, length, width, angle = self._sample_sprite(scale)
            if (coverage := coverage + (max(length, 30) / SCENE_SIDE) ** 2) > max_coverage + (
                length / SCENE_SIDE
            ) ** 2 / 2:
                return
            for _attempt in range(2 * (_MIN_LENGTH_PX < length < 1.2 * SCENE_SIDE)):
                if rng.random() > clump_probability:
                    center, axis = rng.uniform(0.1, 0.9, 2) * SCENE_SIDE, rng.uniform(0, 2 * np.pi)
                elif rng.random() < 0.4:  # side by side, as parts that have rolled together lie
                    shift = rng.normal(0, 0.15 * length), width * rng.uniform(0.8, 1.5) + 2
                    center = center + np.array([[np.cos(axis), -np.sin(axis)], [np.sin(axis), np.cos(axis)]]) @ shift
                    axis += rng.normal(0, 0.2)
                else:
                    center, axis = center + rng.normal(0, 0.35 * length, 2), rng.uniform(0, 2 * np.pi)
                center = center.clip(0.05 * SCENE_SIDE, 0.95 * SCENE_SIDE)
                mirrored, y_scale = rng.random() < 0.5, np.exp(rng.normal(0, 0.1))
                degrees = np.degrees(axis + (angle if mirrored else -angle)) + 180 * rng.integers(2)
                if compositor.place_sprite(
                    sprite, tuple(center), length, degrees, mirrored=mirrored, y_scale=y_scale, max_overlap=max_overlap
                ):
                    break

    def generate_scene(self) -> LabeledScene:
        rng, scales = self._rng, self.dataset.scales
        scale = scales[0 if rng.random() < 0.5 else rng.integers(len(scales))] * np.exp(rng.normal(0, 0.2))
        if is_synthetic := rng.random() < _SYNTHETIC_BACKGROUND_PROBABILITY:
            background, labels = _render_background(rng), np.zeros((SCENE_SIDE, SCENE_SIDE), np.int16)
        else:
            index = rng.integers(len(self._foreground_points))
            background, labels = self._crop_background(
                self.dataset.backgrounds[index], self._foreground_points[index], scale
            )
        # The labels are renumbered from 1, up to half of what a scene can hold.
        kept_labels = np.unique(labels[labels > 0])[: _LABEL_COUNT // 2]
        renumbered = np.where(np.isin(labels, kept_labels), kept_labels.searchsorted(labels) + 1, 0)
        compositor = Compositor(background, Light(rng), renumbered)
        if is_synthetic or rng.random() < 0.8:
            self._paste_pile(compositor, scale, rng.uniform(0.2, 1.6), _LABEL_COUNT - 1 - len(kept_labels))
        occlusions = np.full(_LABEL_COUNT, np.nan, np.float32)
        fractions = compositor.compute_occlusion_fractions()
        occlusions[len(kept_labels) + 1 : len(fractions)] = fractions[len(kept_labels) + 1 :]
        if rng.random() < _SHADOW_PROBABILITY:
            compositor.pixels *= _render_shadow(rng)
        pixels = (
            simulate_camera(rng, compositor.pixels)
            if is_synthetic or rng.random() < 0.4
            else cv2.convertScaleAbs(compositor.pixels)
        )
        labels = np.where((compositor.labels == 0) & (labels != 0), IGNORE_LABEL, compositor.labels)
        if rng.random() < 0.1:
            pixels = apply_color_jitter(pixels, _GRAYSCALE, rng)
        return LabeledScene(jitter_lighting(rng, pixels), labels.astype(np.int64), occlusions)
