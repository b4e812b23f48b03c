"""The contour paper's networks, over 180 radii."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from partsight.geometry.radii import SECTOR_COUNT

_KERNEL_SIZE = 5


def _build_network(filters: Sequence[int], dense_sizes: Sequence[int], class_count: int) -> nn.Sequential:
    layers: list[nn.Module] = [nn.Unflatten(1, (1, SECTOR_COUNT))]
    length = SECTOR_COUNT
    for input_size, output_size in pairwise([1, *filters]):
        layers += [
            nn.Conv1d(input_size, output_size, _KERNEL_SIZE),
            nn.BatchNorm1d(output_size),
            nn.ReLU(),
            nn.MaxPool1d(2),
        ]
        length = (length - _KERNEL_SIZE + 1) // 2
    layers.append(nn.Flatten())
    for input_size, output_size in pairwise([length * filters[-1], *dense_sizes]):
        layers += [nn.Linear(input_size, output_size), nn.BatchNorm1d(output_size), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(dense_sizes[-1], class_count))


def build_contour_cnn(class_count: int) -> nn.Sequential:
    """The network of the paper's Table 4."""
    return _build_network((5, 8, 12, 25), (90, 84), class_count)


def build_contour_lenet(class_count: int) -> nn.Sequential:
    """LeNet-5 in one dimension: the paper's Tables 2 and 3."""
    return _build_network((6, 16), (120, 84), class_count)
