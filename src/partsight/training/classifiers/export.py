"""Exports a trained classifier as one ONNX file, with its metadata."""

import copy
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval, fuse_linear_bn_eval

from partsight.classification.onnx_classifier import METADATA_KEY, ModelMetadata
from partsight.io.outputs import write_atomically
from partsight.training.export import export_onnx


class _SoftmaxWrapper(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs.float()).softmax(dim=1)


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """Return a copy in which each batch normalization of an `nn.Sequential` is fused into the preceding layer."""
    network = copy.deepcopy(network).eval()
    for sequential in [module for module in network.modules() if type(module) is nn.Sequential]:
        for index, (layer, next_layer) in enumerate(pairwise(list(sequential))):
            if type(next_layer) in (nn.BatchNorm1d, nn.BatchNorm2d) and type(layer) in (
                nn.Conv1d,
                nn.Conv2d,
                nn.Linear,
            ):
                fuse = fuse_linear_bn_eval if isinstance(layer, nn.Linear) else fuse_conv_bn_eval
                sequential[index], sequential[index + 1] = fuse(layer, next_layer), nn.Identity()  # type: ignore[arg-type,type-var]
    return network


def count_parameters(network: nn.Module) -> int:
    return sum(weights.numel() for weights in network.parameters())


def write_model(network: nn.Module, metadata: ModelMetadata, example: np.ndarray, path: Path) -> None:
    """`example` is one preprocessed input, without a batch dimension."""
    example_batch = torch.from_numpy(np.stack([example] * 2))
    with write_atomically(path) as temporary_path:
        with warnings.catch_warnings(action="ignore"):
            export_onnx(
                _SoftmaxWrapper(network), example_batch, {0: "crops"}, ["probabilities"], temporary_path, "input"
            )
        model = onnx.load(temporary_path)
        onnx.helper.set_model_props(model, {METADATA_KEY: metadata.to_json()})
        temporary_path.write_bytes(model.SerializeToString())
