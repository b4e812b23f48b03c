"""Augments cut-outs for the embedder: elastic warps, color jitter, occlusion, truncation and mask errors."""

from collections.abc import Sequence

import cv2
import numpy as np

from partsight.embedding.crops import extract_aligned_crops
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import measure_mask
from partsight.synthesis.backgrounds import sample_background_color
from partsight.synthesis.canvas import Sprite
from partsight.synthesis.color_jitter import ColorJitter, apply_color_jitter
from partsight.synthesis.compositor import Compositor
from partsight.synthesis.light import Light
from partsight.synthesis.materials import sample_noise
from partsight.training.tuning.copy_paste import jitter_lighting
from partsight.training.tuning.cutouts import Cutout

_MASK_LENGTH_RANGE = (35, 80)  # in the segmenter's pixels
_OCCLUSION_PROBABILITY, _TRUNCATION_PROBABILITY = 0.25, 0.15
_MIN_COLOR_CHANGE = 16
_MAX_WARP_SIGMA = 0.025


def extract_cutout_crop(cutout: Cutout) -> np.ndarray:
    return extract_aligned_crops(ImagePyramid(cutout.pixels), [cutout.shape])[0]


def render_sprite_crop(rng: np.random.Generator, sprite: Sprite, background_color: np.ndarray) -> Cutout:
    length = int(rng.uniform(50, 110))
    side = int(1.3 * length)
    compositor = Compositor(np.full((side, side, 3), background_color), Light(rng))
    compositor.place_sprite(sprite, (side / 2, side / 2), length, rng.uniform(0, 360))
    soft_mask = cv2.blur((compositor.labels > 0).astype(np.uint8) * 255, (2, 2))
    return Cutout(cv2.convertScaleAbs(compositor.pixels), soft_mask, np.zeros(2), 1, 1)


class CropAugmenter:
    def __init__(self, occluders: Sequence[Cutout], seed: int) -> None:
        """`occluders` are the cut-outs that may be pasted over another."""
        self._occluders, self._rng = occluders, np.random.default_rng(seed)
        self._lights = [Light(self._rng) for _ in range(8)]

    def _warp_elastically(self, layers: np.ndarray, max_strain: float) -> np.ndarray:
        rng, (height, width) = self._rng, layers.shape[:2]
        side = int(1.15 * max(height, width))
        strain = np.eye(2) + rng.normal(0, rng.choice([0.02, max_strain]), (2, 2))
        grid = (np.dstack(np.meshgrid(*[np.linspace(-0.4, 0.4, 5) * side] * 2))) @ strain + (width / 2, height / 2)
        grid += rng.normal(0, _MAX_WARP_SIGMA * side * rng.random(), grid.shape)
        source_points = cv2.resize(grid.astype(np.float32), (side, side))
        return cv2.remap(layers, source_points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def _paste_occluder(self, cutout: Cutout, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rng = self._rng
        other = self._occluders[int(rng.integers(len(self._occluders)))]
        compositor = Compositor(pixels, self._lights[rng.integers(len(self._lights))])
        length = np.clip(
            other.sprite.length * other.relative_pixel_size / cutout.relative_pixel_size,
            0.4 * len(pixels),
            len(pixels),
        )
        compositor.place_sprite(
            other.sprite, tuple(rng.uniform(0.2, 0.8, 2) * len(pixels)), length, rng.uniform(0, 360)
        )
        return cv2.convertScaleAbs(compositor.pixels), compositor.labels > 0

    def _extract_corrupted_crop(self, pixels: np.ndarray, soft_mask: np.ndarray) -> np.ndarray:
        rng = self._rng
        scale_factor = max(len(soft_mask) / 1.4 / rng.uniform(*_MASK_LENGTH_RANGE), 1)
        soft = cv2.resize(cv2.blur(soft_mask, (3, 3)), None, fx=1 / scale_factor, fy=1 / scale_factor)
        threshold = (
            rng.uniform(0.12, 0.65) + rng.choice([0.02, 0.15]) * sample_noise(rng, soft.shape, len(soft) / 3)
        ).clip(0.05)
        mask: np.ndarray = (soft > threshold * soft.max()).astype(np.uint8) * 255
        if rng.random() < 0.15:  # leads and tips go missing
            body = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((4, 4), np.uint8))
            mask = body if cv2.countNonZero(body) > 0.4 * cv2.countNonZero(mask) else mask
        mask.flat[soft.argmax()] = 255
        if rng.random() < 0.3:
            pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1.5))
        crop = extract_aligned_crops(
            ImagePyramid(jitter_lighting(rng, pixels)), [measure_mask(mask, (0, 0), scale_factor)]
        )[0]
        return crop[:: rng.choice([1, -1]), :: rng.choice([1, -1])]

    def _warp_cutout(self, cutout: Cutout, strain: float = 0.1) -> tuple[np.ndarray, np.ndarray]:
        rng, pixels = self._rng, cutout.pixels
        if rng.random() < 0.25:
            opacity = cutout.alpha * np.float32(1 / 255)
            pixels = cv2.blendLinear(pixels, np.full_like(pixels, sample_background_color(rng)), opacity, 1 - opacity)
        warped = self._warp_elastically(np.dstack([pixels, cutout.soft_mask]), strain)
        return cv2.cvtColor(warped, cv2.COLOR_RGBA2RGB), cv2.extractChannel(warped, 3)

    def generate_crop(self, cutout: Cutout, *, strong_augmentation: bool = False) -> np.ndarray:
        """`strong_augmentation`, for a broad class, also changes colors and proportions."""
        rng = self._rng
        pixels, soft_mask = self._warp_cutout(cutout, 0.17 if strong_augmentation else 0.1)
        if strong_augmentation and rng.random() < 0.5:
            saturation = rng.choice([0, 1, 1, 1.4])
            jitter = ColorJitter(saturation_range=(saturation, saturation))
            pixels = apply_color_jitter(cv2.transform(pixels, rng.permutation(np.eye(3))), jitter, rng)
        if rng.random() < _TRUNCATION_PROBABILITY:
            kept = np.zeros_like(soft_mask)
            np.rot90(kept, int(rng.integers(4)))[: int(rng.uniform(0.6, 0.8) * len(kept))] = 1
            soft_mask = soft_mask * kept if (soft_mask * kept).sum() > 0.65 * soft_mask.sum() else soft_mask
        if rng.random() < _OCCLUSION_PROBABILITY:
            occluded_pixels, occluder_mask = self._paste_occluder(cutout, pixels)
            if soft_mask[occluder_mask].sum() < 0.35 * soft_mask.sum():
                pixels, soft_mask = occluded_pixels, soft_mask * ~occluder_mask
        return self._extract_corrupted_crop(pixels, soft_mask)

    def generate_recolored_crop(self, cutout: Cutout) -> np.ndarray | None:
        """Returns the part with permuted channels, as a negative, or None if that changes it too little."""
        pixels, soft_mask = self._warp_cutout(cutout)
        other = cv2.transform(pixels, self._rng.permutation(np.eye(3)))
        change = max(cv2.mean(cv2.absdiff(pixels, other), soft_mask & 128))
        return self._extract_corrupted_crop(other, soft_mask) if change > _MIN_COLOR_CHANGE else None

    def generate_merged_crop(self, cutout: Cutout) -> np.ndarray | None:
        """Returns two parts under one mask, as a negative, or None if they overlap too much."""
        pixels, soft_mask = self._warp_cutout(cutout)
        pixels, occluder_mask = self._paste_occluder(cutout, pixels)
        union = np.maximum(soft_mask, occluder_mask * np.uint8(255))
        return (
            self._extract_corrupted_crop(pixels, union)
            if union.sum() > 1.45 * max(soft_mask.sum(), 255 * occluder_mask.sum())
            else None
        )
