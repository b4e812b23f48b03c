"""What the trainable networks share: a base class, the backbone and the input normalization."""

from typing import ClassVar

from torch import Tensor, nn

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
PIXEL_MEAN, PIXEL_STD = 116, 57.5  # ImageNet's, averaged over the channels, in 0..255


def normalize_pixels(pixels: Tensor) -> Tensor:
    return (pixels - PIXEL_MEAN) * (1 / PIXEL_STD)


class TrainableNet(nn.Module):
    head_names: ClassVar[tuple[str, ...]]
    """The paths of the submodules that are output layers, which Muon must not train."""

    def get_head_parameters(self) -> set[nn.Parameter]:
        return {parameter for name in self.head_names for parameter in self.get_submodule(name).parameters()}
