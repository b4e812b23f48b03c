"""The segmenter's network: a mask for each pixel, and a vote for each 4x4 cell (see `segmentation.votes`)."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from partsight.segmentation.votes import STRIDE, VOTE_CHANNELS
from partsight.training.network import BACKBONE, TrainableNet, normalize_pixels


def _build_convolution(input_channels: int, output_channels: int, *, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(output_channels),
        nn.ReLU(True),
    )


class Residual(nn.Module):
    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*(_build_convolution(channels, channels) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


def _upsample_nearest(maps: Tensor) -> Tensor:
    if not torch.onnx.is_in_onnx_export():
        return F.interpolate(maps, scale_factor=2.0)
    # ONNX Runtime's Resize copies byte by byte, and its Gather a cell or a row at a time.
    rows, columns = (torch.arange(2 * side) // 2 for side in maps.shape[2:])
    return maps.permute(0, 2, 3, 1).index_select(2, columns).index_select(1, rows).permute(0, 3, 1, 2)


def _apply_head(head: nn.Linear, maps: Tensor) -> Tensor:
    """From (N, C, H, W) to (N, H, W, outputs). The 8-bit layers keep channels last, so this moves nothing."""
    count, channels, rows, columns = maps.shape
    return head(maps.permute(0, 2, 3, 1).reshape(-1, channels)).reshape(count, rows, columns, -1)


def _shuffle_pixels(cells: Tensor) -> Tensor:
    """From (N, H, W, 4C) to (N, 2H, 2W, C)."""
    count, rows, columns, _ = cells.shape
    return cells.reshape(count * rows, columns, 2, -1).transpose(1, 2).reshape(count, 2 * rows, 2 * columns, -1)


class Merge(nn.Module):
    """Adds a coarse map to one of twice its resolution."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.reduce = _build_convolution(coarse, fine, kernel=1)
        self.mix = _build_convolution(fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(fine + _upsample_nearest(self.reduce(coarse)))


class SegmenterNet(TrainableNet):
    """ImageNet layers to stride 8, then plain convolutions.

    On a CPU these train several times faster than depthwise ones for the same capacity, and gain more from int8.
    """

    head_names = ("coarse_head", "vote_head", "mask_head")

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        backbone: Any = timm.create_model(BACKBONE, pretrained=pretrained)
        self.to4 = nn.Sequential(backbone.conv_stem, backbone.bn1, backbone.blocks[0])
        self.to8 = nn.Sequential(backbone.blocks[1], Residual(64, 1))
        self.to16 = nn.Sequential(_build_convolution(64, 96, stride=2), Residual(96, 2))
        self.to32 = nn.Sequential(_build_convolution(96, 128, stride=2), Residual(128, 2), Residual(128, 1))
        self.merge16 = Merge(128, 96)
        self.up16 = Residual(96, 2)
        self.merge8 = Merge(96, 64)
        self.up8 = Residual(64, 1)
        self.merge4 = Merge(64, 32)
        # Votes need wide context and little detail, so the coarse map also gives each of its four cells a vote.
        self.coarse_head = nn.Linear(64, 4 * VOTE_CHANNELS)
        self.vote_head, self.mask_head = nn.Linear(32, VOTE_CHANNELS), nn.Linear(32, STRIDE**2)
        for head in (self.coarse_head, self.vote_head, self.mask_head):
            nn.init.normal_(head.weight, std=0.01)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """From (N, 3, H, W) in 0..255 to mask logits (N, 16, H/4, W/4) and votes (N, 15, H/4, W/4)."""
        at4 = self.to4(normalize_pixels(pixels))
        at8 = self.to8(at4)
        at16 = self.to16(at8)
        at8 = self.up8(self.merge8(self.up16(self.merge16(self.to32(at16), at16)), at8))
        at4 = self.merge4(at8, at4)
        votes = _apply_head(self.vote_head, at4) + _shuffle_pixels(_apply_head(self.coarse_head, at8))
        return _apply_head(self.mask_head, at4).permute(0, 3, 1, 2), votes.permute(0, 3, 1, 2)
