"""Photometric augmentation of a whole batch on the training device. Images are (N, H, W, 3) floats in 0..255."""

import torch
from torch import Tensor
from torch.nn import functional as F

from partsight.training.device import DEVICE


def sample_events(count: int, probability: float) -> Tensor:
    """(count, 1, 1, 1) booleans."""
    return torch.rand(count, 1, 1, 1, device=DEVICE) < probability


def permute_channels(images: Tensor, probability: float, group_size: int = 1) -> Tensor:
    """Shuffles the color channels, in the same way for each run of `group_size` images."""
    count = len(images) // group_size
    order = torch.rand(count, 1, 1, 3, device=DEVICE).argsort(dim=3)
    order = torch.where(sample_events(count, probability), order, torch.arange(3, device=DEVICE))
    return images.gather(3, order.repeat_interleave(group_size, dim=0).expand_as(images))


def jitter_geometry(images: Tensor, sigma: float) -> Tensor:
    """Applies to each image a random affine map, whose entries deviate from the identity's by `sigma`."""
    maps = torch.eye(2, 3, device=DEVICE) + sigma * torch.randn(len(images), 2, 3, device=DEVICE)
    planes = images.permute(0, 3, 1, 2)
    grid = F.affine_grid(maps, list(planes.shape), align_corners=False)
    return F.grid_sample(planes, grid, align_corners=False).permute(0, 2, 3, 1)


def jitter_photometry(images: Tensor, *, white_balance_sigma: float, gray_probability: float) -> Tensor:
    """Varies saturation, white balance, exposure, gamma, haze, focus and noise, for each image on its own."""
    count = len(images)

    def sample_normal(sigma: float | Tensor, channel_count: int = 1) -> Tensor:
        return torch.randn(count, 1, 1, channel_count, device=DEVICE) * sigma

    saturation = sample_normal(0.2).exp() * ~sample_events(count, gray_probability)
    images = images.mean(dim=3, keepdim=True).lerp(images, saturation)
    exposure = sample_normal(torch.where(sample_events(count, 0.25), 0.6, 0.17)).clamp(-1.5, 0.9)
    gains = (exposure + sample_normal(white_balance_sigma, 3) * (saturation > 0)).exp()
    images = (images * (gains / 255)).clamp(0, 1) ** sample_normal(0.2).exp()
    haze = sample_normal(0.12).abs() * sample_events(count, 0.25)
    images = images * (255 * (1 - haze)) + 200 * haze
    blurred = F.avg_pool2d(images.permute(0, 3, 1, 2), 3, 1, 1, count_include_pad=False).permute(0, 2, 3, 1)
    images = images.lerp(blurred, sample_normal(0.6).clamp(-1, 1) * sample_events(count, 0.4))
    return (images + torch.randn_like(images[..., :1]) * sample_normal(2)).clamp(0, 255)
