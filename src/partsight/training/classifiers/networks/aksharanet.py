"""AksharaNet: two plain convolutions, then four modules of inverted depthwise-separable segments with PReLU."""

from torch import Tensor, nn

_WIDTHS = (24, 32, 64, 96)  # expanded, these are the 192, 256, 512 and 768 of the paper's Table 1
_EXPANSION = 8
_HEAD_CHANNELS = 1024


def _build_conv_layers(
    in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    return [
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(out_channels),
    ]


class _Segment(nn.Module):
    def __init__(self, in_channels: int, width: int, out_channels: int, stride: int, *, residual: bool) -> None:
        super().__init__()
        expanded_channels, self._residual = _EXPANSION * width, residual
        self.body = nn.Sequential(
            *_build_conv_layers(in_channels, expanded_channels),
            nn.PReLU(expanded_channels),
            *_build_conv_layers(expanded_channels, expanded_channels, 3, stride, expanded_channels),
            nn.PReLU(expanded_channels),
            *_build_conv_layers(expanded_channels, out_channels),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features) if self._residual else self.body(features)


def build_aksharanet(width: float, depth: int, class_count: int) -> nn.Sequential:
    """`width` multiplies the channels, and `depth` is the number of segments in a module.

    All segments of a module but the last are residual. The last changes the resolution and the channels.
    """
    first, second, *widths = (max(round(channels * width), 2) for channels in (32, 64, *_WIDTHS))
    layers = [
        *_build_conv_layers(3, first, 3, 2),
        nn.PReLU(first),
        *_build_conv_layers(first, second, 3, 2),
        nn.PReLU(second),
    ]
    layers += _build_conv_layers(second, widths[0])
    for module_number, (channels, next_channels) in enumerate(zip(widths, [*widths[1:], widths[-1]], strict=True), 1):
        layers += [_Segment(channels, channels, channels, 1, residual=True) for _ in range(depth - 1)]
        layers.append(
            _Segment(channels, channels, next_channels, 1 if module_number == len(widths) else 2, residual=False)
        )
    layers += [
        *_build_conv_layers(widths[-1], _HEAD_CHANNELS),
        nn.PReLU(_HEAD_CHANNELS),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    ]
    return nn.Sequential(*layers, nn.Dropout(0.5), nn.Linear(_HEAD_CHANNELS, class_count))
