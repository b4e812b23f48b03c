"""The sorting paper's two neural networks, over a small grayscale image."""

from torch import nn

_FIRST_FILTERS = {1: 10, 2: 12, 3: 15}  # the paper's Table 2; each later layer doubles them


def build_shallow_network(side: int, hidden_size: int, class_count: int) -> nn.Sequential:
    return nn.Sequential(nn.Flatten(), nn.Linear(side**2, hidden_size), nn.Tanh(), nn.Linear(hidden_size, class_count))


def _build_conv_layers(in_channels: int, out_channels: int) -> list[nn.Module]:
    same_padding = nn.ZeroPad2d((1, 2, 1, 2))
    return [same_padding, nn.Conv2d(in_channels, out_channels, 4), nn.BatchNorm2d(out_channels), nn.ReLU()]


def build_tiny_cnn(side: int, configuration: int, class_count: int) -> nn.Sequential:
    filters = _FIRST_FILTERS[configuration]
    return nn.Sequential(
        *_build_conv_layers(1, filters),
        nn.MaxPool2d(3),
        *_build_conv_layers(filters, 2 * filters),
        nn.MaxPool2d(3),
        *_build_conv_layers(2 * filters, 4 * filters),
        nn.Flatten(),
        nn.Linear((side // 9) ** 2 * 4 * filters, class_count),
    )
