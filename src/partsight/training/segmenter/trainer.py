"""The segmenter's training objective."""

import random

import torch
from torch import Tensor, nn

from partsight.training.augmentation import jitter_photometry, permute_channels
from partsight.training.device import use_mixed_precision
from partsight.training.pool import IGNORED_LABEL
from partsight.training.replay import ReplayBuffer
from partsight.training.segmenter.loss import compute_losses
from partsight.training.segmenter.scenes import SIDE

# Smaller windows, because a network that has met only one image size learns to rely on it.
_WINDOW_SIDES, _WINDOW_WEIGHTS = (SIDE, 160, 96), (0.8, 0.12, 0.08)


def compute_batch_losses(network: nn.Module, pixels: Tensor, labels: Tensor, occlusions: Tensor) -> dict[str, Tensor]:
    """`pixels` is (N, H, W, 3) in 0..255; see `compute_losses` for the rest."""
    with use_mixed_precision():
        mask_logits, votes = network(pixels.permute(0, 3, 1, 2).float())
    return compute_losses(mask_logits.float(), votes.float(), labels, occlusions)


def sample_losses(network: nn.Module, buffer: ReplayBuffer, batch_size: int) -> dict[str, Tensor]:
    """Returns the losses on one augmented batch from a buffer of `SceneRenderer`."""
    (side,) = random.choices(_WINDOW_SIDES, _WINDOW_WEIGHTS)
    pixels, labels, occlusions = buffer.sample_batch(batch_size * SIDE // side)
    top, left = random.randint(0, SIDE - side), random.randint(0, SIDE - side)
    scenes = torch.cat([pixels, labels[..., None]], dim=3)[:, top : top + side, left : left + side]
    scenes = scenes.flip([axis for axis in (1, 2) if random.random() < 0.5])
    scenes = scenes.transpose(1, 2).contiguous() if random.random() < 0.5 else scenes
    pixels = permute_channels(scenes[..., :3].float(), 0.25)
    pixels = jitter_photometry(pixels, white_balance_sigma=0.06, gray_probability=0.08)
    labels = scenes[..., 3].long()
    return compute_batch_losses(network, pixels, labels.masked_fill(labels == IGNORED_LABEL, -1), occlusions)
