"""Loads the shipped checkpoints, whose batch norms are folded, and converts networks between training and export."""

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights, parametrize

from partsight.runtime.network import WEIGHTS_DIRECTORY
from partsight.training.checkpoints import load_checkpoint
from partsight.training.embedder.network import EmbedderNet
from partsight.training.segmenter.network import SegmenterNet

SEGMENTER_CHECKPOINT_FILENAME, EMBEDDER_CHECKPOINT_FILENAME = "segmenter.safetensors", "embedder.safetensors"
_TYPICAL_WEIGHT_RMS = 0.05


class _FilterRescaling(nn.Module):
    """Folding leaves filters of very different magnitudes. This makes each one's learning rate proportional to it."""

    scales: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        filter_rms = weight.square().mean(dim=(1, 2, 3), keepdim=True).sqrt()
        self.register_buffer("scales", filter_rms / _TYPICAL_WEIGHT_RMS + 1e-8)

    def forward(self, direction: Tensor) -> Tensor:
        return direction * self.scales

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight / self.scales


def _list_convolutions(network: nn.Module) -> list[nn.Conv2d]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]


def fold_batch_norms[Net: nn.Module](network: Net) -> Net:
    """Fuses each `BatchNorm2d`, in place, into the convolution that was registered last before it."""
    for path, layer in list(network.named_modules()):
        if isinstance(layer, nn.Conv2d):
            convolution = layer
        elif isinstance(layer, nn.BatchNorm2d):
            assert layer.running_mean is not None
            assert layer.running_var is not None
            statistics = layer.running_mean, layer.running_var, layer.eps
            convolution.weight, convolution.bias = fuse_conv_bn_weights(
                convolution.weight, convolution.bias, *statistics, layer.weight, layer.bias
            )
            # timm's batch norms contain their activation.
            network.set_submodule(path, getattr(layer, "act", nn.Identity()))
    return network


def restore_segmenter() -> SegmenterNet:
    network = fold_batch_norms(SegmenterNet(pretrained=False))
    return load_checkpoint(network, WEIGHTS_DIRECTORY / SEGMENTER_CHECKPOINT_FILENAME)


def restore_embedder() -> EmbedderNet:
    network = fold_batch_norms(EmbedderNet(pretrained=False))
    return load_checkpoint(network, WEIGHTS_DIRECTORY / EMBEDDER_CHECKPOINT_FILENAME)


def prepare_for_training[Net: nn.Module](network: Net) -> Net:
    """Reparametrizes the convolutions of a folded network in place. `prepare_for_export` reverses it."""
    for layer in _list_convolutions(network):
        parametrize.register_parametrization(layer, "weight", _FilterRescaling(layer.weight.detach()))
    return network


def prepare_for_export[Net: nn.Module](network: Net) -> Net:
    """Converts a network in place to plain weights without batch norms, on the CPU, in evaluation mode."""
    for layer in _list_convolutions(network):
        if parametrize.is_parametrized(layer):
            parametrize.remove_parametrizations(layer, "weight")
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return fold_batch_norms(network).eval()
