"""Augments a batch of images or contours, on the device that holds it."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from partsight.training.classifiers.config import AugmentationMode

_PROBE_SIDE, _MAX_PROBE_IMAGES = 12, 1500
_MIN_ROTATED_ACCURACY_RATIO = 0.35
_TILT_STD, _RADIUS_NOISE_STD = 0.04, 0.004


def detect_arbitrary_rotation(images: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> bool:
    """Whether nearest-neighbor classification still works on `images`, (N, H, W, C), after a quarter turn.

    Images of the same group are not neighbors of each other.
    """
    subset = slice(None, None, len(images) // _MAX_PROBE_IMAGES + 1)
    thumbnails = np.array(
        [cv2.resize(image, (_PROBE_SIDE,) * 2, interpolation=cv2.INTER_AREA) for image in images[subset]]
    )
    gray, labels, groups = thumbnails.reshape(*thumbnails.shape[:3], -1).mean(axis=3), labels[subset], groups[subset]
    gray -= gray.mean(axis=(1, 2), keepdims=True)
    gray /= np.linalg.norm(gray, axis=(1, 2), keepdims=True) + 1e-6

    def compute_accuracy_above_chance(quarter_turns: int) -> float:
        cosine_similarity = np.rot90(gray, quarter_turns, (1, 2)).reshape(len(gray), -1) @ gray.reshape(len(gray), -1).T
        nearest = (np.abs(cosine_similarity) * (groups[:, None] != groups)).argmax(axis=1)
        return float((labels[nearest] == labels).mean()) - 1 / len(set(labels))

    return max(
        compute_accuracy_above_chance(1), compute_accuracy_above_chance(3)
    ) > _MIN_ROTATED_ACCURACY_RATIO * compute_accuracy_above_chance(0)


def _augment_contours(radii: Tensor) -> Tensor:
    """Mirror half of the (N, 180) contours, as flipping a part does, and warp half as a small tilt does.

    A warped contour is realigned to its new longest radius.
    """
    count, sectors = radii.shape
    radii = torch.where(torch.rand_like(radii[:, :1]) < 0.5, radii, radii.flip(1).roll(1, 1))
    sector_indices = torch.arange(sectors, device=radii.device)
    angles = (sector_indices + torch.rand(count, 1, device=radii.device)) * (2 * math.pi / sectors)
    stretch = torch.eye(2, device=radii.device) + _TILT_STD * torch.randn(count, 2, 2, device=radii.device)
    x, y = (stretch @ torch.stack([angles.cos(), angles.sin()], dim=1)).unbind(dim=1)
    source_sectors = torch.atan2(y, x) * (sectors / 2 / math.pi)
    before, after = (radii.gather(1, (source_sectors.floor().long() + offset) % sectors) for offset in (0, 1))
    warped = before.lerp(after, source_sectors - source_sectors.floor()) / torch.hypot(
        x, y
    ) + _RADIUS_NOISE_STD * torch.randn_like(radii)
    max_radius, start = warped.max(dim=1, keepdim=True)
    return torch.where(
        torch.rand_like(max_radius) < 0.5, warped.gather(1, (start + sector_indices) % sectors) / max_radius, radii
    )


def augment_batch(images: Tensor, mode: AugmentationMode) -> Tensor:
    """Augment (N, H, W, C) floats in 0..255, or (N, 180) radii. Images are never mirrored: b would become d."""
    if mode == "none":
        return images
    if images.ndim == 2:
        return _augment_contours(images)

    def sample_uniform(limit: float, *shape: int) -> Tensor:
        return (2 * torch.rand(len(images), *shape, device=images.device) - 1) * limit

    linear = torch.diag_embed(torch.exp(sample_uniform(0.1, 2)))
    if mode != "shift":
        angle = sample_uniform(0.2)
        if mode == "any":  # half are rotated by multiples of 90 degrees, which crops no corners
            angle = torch.where(
                sample_uniform(1) > 0, sample_uniform(math.pi), (sample_uniform(2).round() * math.pi / 2)
            )
        rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)
        linear = rotation @ (linear + sample_uniform(0.1, 2, 2)) * torch.exp(sample_uniform(0.1, 1, 1))
    channels_first = images.permute(0, 3, 1, 2)
    shift = sample_uniform(0.2 if mode == "shift" else 0.12, 2, 1)
    grid = F.affine_grid(torch.cat([linear, shift], dim=2), list(channels_first.shape), align_corners=False)
    warped = (
        F.grid_sample(channels_first, grid, padding_mode="border", align_corners=False).permute(0, 2, 3, 1).contiguous()
    )
    if mode == "shift":
        return warped
    gains = torch.exp(sample_uniform(0.25, 1, 1, 1) + sample_uniform(0.05, 1, 1, images.shape[3]))
    return (warped * gains + sample_uniform(20, 1, 1, 1)).clamp_(0, 255)
