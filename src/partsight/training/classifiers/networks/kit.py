"""The kit paper's CNN."""

from torch import nn

_STAGES = ((3, 32, 4), (32, 64, 2), (64, 128, 2), (128, 256, 2))  # input channels, output channels, pool size


def build_kit_cnn(side: int, class_count: int) -> nn.Sequential:
    dense_size = 128 if side <= 150 else 256  # the only widths that give the paper's two parameter counts
    layers: list[nn.Module] = []
    for index, (input_size, output_size, pool_size) in enumerate(_STAGES):
        # Max pooling commutes with ReLU, and running it first is faster.
        layers += [
            nn.Conv2d(input_size, output_size, 3),
            nn.BatchNorm2d(output_size),
            nn.MaxPool2d(pool_size),
            nn.ReLU(),
        ]
        layers += [nn.Dropout(0.1)] * (index % 2)
        side = (side - 2) // pool_size
    layers.append(nn.Flatten())
    for input_size, output_size in ((side**2 * 256, dense_size), (dense_size, 64)):
        layers += [nn.Linear(input_size, output_size), nn.BatchNorm1d(output_size), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(64, class_count))
