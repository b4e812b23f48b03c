"""A fixed color histogram that is appended to the learned embedding.

Rendered parts have few colors each, so the network underweights the mix of colors on a real, printed part.
"""

import torch
from torch import Tensor

_BIN_COUNT = 4  # on each of three axes


def compute_color_histogram(crops: Tensor) -> Tensor:
    """From (N, H, W, 4) in 0..255 to (N, 64): square roots of soft counts, invariant to exposure."""
    red, green, blue, mask = crops[:, 2::4, 2::4].flatten(1, 2).transpose(1, 2).split(1, dim=1)
    gray = (red + green + blue) / 3 + 12  # the hue of near black is noise
    mean_gray = (gray * mask).sum(dim=2, keepdim=True) / (mask.sum(dim=2, keepdim=True) + 1)
    axes = gray / (mean_gray + 1) * 1.5, (red - blue) / gray * 1.8 + 1.5, (green - (red + blue) / 2) / gray * 4 + 1.5
    bins = torch.arange(_BIN_COUNT, dtype=crops.dtype, device=crops.device)[:, None]
    lightness, warmth, tint = ((1 - (axis.clamp(0, _BIN_COUNT - 1) - bins).abs()).relu() for axis in axes)
    hues = (warmth[:, :, None] * tint[:, None]).flatten(1, 2)
    return ((lightness * mask) @ hues.transpose(1, 2)).flatten(1).sqrt()
