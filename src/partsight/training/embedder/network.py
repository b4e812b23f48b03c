"""The embedder's network: from a masked crop to a vector in which views of one part lie close together."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from partsight.embedding.embedder import LEARNED_EMBEDDING_SIZE
from partsight.training.network import BACKBONE, TrainableNet, normalize_pixels

POOLED_SIZE = 960
FEATURE_SIZE = POOLED_SIZE + 3 * 96 + 2 * 128
_TAPPED_STAGES = (2, 3)
_TAP_WEIGHT = 0.2  # more tells look-alikes apart better, and one class from all else worse
_DEVIATION_OFFSET, _SHRINKAGE, _WHITENING_EXPONENT = 0.1, 1.0, 0.4
_HEAD_WEIGHT_RMS = 0.03  # embeddings are normalized, so this only sets how fast tuning changes the head
_MASK_BROADCAST = torch.block_diag(*[torch.tensor([[0.0] * 4] * 3 + [[1 / 255] * 4])] * 4)
_STEM_WIDTH, _FUSED_WIDTH = 16, 64
_EXPANSION_WIDTHS = {2: (112, 96, 96, 96, 96, 192), 3: (320, 256, 256, 192, 256, 256)}  # by stage and block


def _prune_channels(writers: list[tuple[nn.Conv2d, Any]], reader: nn.Conv2d, width: int) -> None:
    """Keeps the `width` channels that weigh most between some convolutions, each with its batch norm, and the next."""
    importance = writers[-1][1].weight.abs() * reader.weight.square().sum(dim=(0, 2, 3)).sqrt()
    kept = importance.topk(width).indices
    for convolution, norm in writers:
        for tensor in (convolution.weight, norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data = tensor.data[kept]
        convolution.groups = min(convolution.groups, width)
    reader.weight.data = reader.weight.data[:, kept]


def _pool_mirrored_columns(maps: Tensor) -> Tensor:
    """From (N, C, H, W) to (N, C * ceil(W / 2)): means over columns that a flip of the crop would exchange."""
    rows, columns = maps.shape[2:]
    pairs = (torch.eye(columns) + torch.eye(columns).flip(0))[:, : (columns + 1) // 2].repeat(rows, 1) / (2 * rows)
    return (maps.reshape(-1, rows * columns) @ pairs.to(maps)).reshape(maps.shape[0], -1)


class EmbedderNet(TrainableNet):
    """MobileNetV4-Small with a mask channel, and with narrower expansions, which saves a third of its time."""

    head_names = ("head",)

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        backbone: Any = timm.create_model(BACKBONE, pretrained=pretrained)
        self.stem = nn.Conv2d(4, 32, 3, 2, 1, bias=False)
        self.stem.weight.data = torch.cat([backbone.conv_stem.weight.data, torch.zeros(32, 1, 3, 3)], dim=1)
        self.body = nn.Sequential(backbone.bn1, stages := backbone.blocks)
        self.head = nn.Linear(FEATURE_SIZE, LEARNED_EMBEDDING_SIZE)
        _prune_channels([(self.stem, backbone.bn1)], stages[0][0].conv, _STEM_WIDTH)
        _prune_channels([(stages[1][0].conv, stages[1][0].bn1)], stages[1][1].conv, _FUSED_WIDTH)
        for stage, widths in _EXPANSION_WIDTHS.items():
            for block, width in zip(stages[stage], widths, strict=True):
                writers = [(one.conv, one.bn) for one in (block.pw_exp, block.dw_mid) if hasattr(one, "conv")]
                _prune_channels(writers, block.pw_proj.conv, width)

    def pool_features(self, crops: Tensor) -> Tensor:
        """From (N, H, W, 4) in 0..255, the fourth channel being the mask, to (N, FEATURE_SIZE).

        The first POOLED_SIZE values are the last layer's means. The rest come from two earlier stages, which keep
        textures and proportions of real parts that the last layer drops.
        """
        # A product spreads the mask over the channels of four pixels at a time; broadcasting takes ten times as long.
        masks = (crops.reshape(-1, 16) @ _MASK_BROADCAST.to(crops.device)).reshape(crops.shape)
        norm, stages = self.body[0], list(self.body[1].children())
        maps, features = norm(self.stem((normalize_pixels(crops) * masks).permute(0, 3, 1, 2))), []
        for index, stage in enumerate(stages):
            maps = stage(maps)
            features += [_pool_mirrored_columns(maps)] if index in _TAPPED_STAGES else []
        return torch.cat([maps.mean(dim=(2, 3)), *features], dim=1)

    def forward(self, crops: Tensor) -> Tensor:
        return self.head(self.pool_features(crops))

    @torch.no_grad()
    def fit_head(self, views: Tensor) -> None:
        """Sets the head to a shrunk linear discriminant of (parts, views, H, W, 4) bytes.

        It whitens how the views of one part vary, and keeps the principal components of the result. A projection that
        was trained with the network would drop the features that rendered parts never need.
        """
        features = torch.cat([self.pool_features(batch.float()) for batch in views.flatten(0, 1).split(64)])
        mean, deviations = features.mean(dim=0), features.std(dim=0)
        scales = 1 / (deviations + _DEVIATION_OFFSET * deviations.mean())
        scales[POOLED_SIZE:] *= _TAP_WEIGHT
        by_part = ((features - mean) * scales).unflatten(0, views.shape[:2])
        within = (by_part - by_part.mean(dim=1, keepdim=True)).flatten(0, 1).T.cov()
        within += torch.eye(FEATURE_SIZE) * _SHRINKAGE * within.diagonal().mean()
        whitening = torch.linalg.cholesky(within).inverse()
        variances, axes = torch.linalg.eigh((whitening @ by_part.flatten(0, 1).T).cov())
        components = (axes * variances.clamp(min=1e-6) ** (-_WHITENING_EXPONENT / 2)).T.flip(0)
        weight = components[:LEARNED_EMBEDDING_SIZE] @ whitening * scales
        self.head.weight.copy_(weight * _HEAD_WEIGHT_RMS / weight.square().mean().sqrt())
        self.head.bias.copy_(-self.head.weight @ mean)
