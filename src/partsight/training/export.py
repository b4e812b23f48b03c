"""Converts networks to ONNX graphs that take bytes and carry their own preprocessing.

The exporters patch PyTorch globally while they trace, so no other thread may run a network meanwhile.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional as F

from partsight.embedding.crops import CROP_HEIGHT, CROP_WIDTH
from partsight.segmentation.votes import STRIDE
from partsight.training.embedder.colors import compute_color_histogram

SEGMENTER_FILENAME, EMBEDDER_FILENAME = "finder.onnx", "describer.onnx"
_COLOR_WEIGHT = 2.0


class _SegmenterGraph(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mask, votes = self.network(pixels.permute(0, 3, 1, 2).float())
        return F.pixel_shuffle(mask, STRIDE), votes, mask.permute(0, 2, 3, 1).amax(dim=3).sigmoid()


class EmbedderGraph(nn.Module):
    """From (N, H, W, 4) bytes to (N, EMBEDDING_SIZE): the learned embedding, then the color histogram."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        crops = pixels.float()
        colors = _COLOR_WEIGHT * F.normalize(compute_color_histogram(crops))
        return torch.cat([F.normalize(self.network(crops)), colors], dim=1)


def _export_graph(
    graph: nn.Module, example: Tensor, dynamic_axes: Sequence[int], output_names: list[str], path: Path
) -> None:
    torch.onnx.export(
        graph.eval(),
        (example,),
        path,
        input_names=["pixels"],
        output_names=output_names,
        dynamic_shapes=(dict.fromkeys(dynamic_axes, Dim.DYNAMIC),),
        external_data=False,
        verbose=False,
    )


def export_segmenter(network: nn.Module, path: Path) -> None:
    example = torch.zeros(1, 96, 128, 3, dtype=torch.uint8)
    _export_graph(_SegmenterGraph(network), example, (1, 2), ["mask", "votes", "presence"], path)


def export_embedder(network: nn.Module, path: Path) -> None:
    example = torch.zeros(2, CROP_HEIGHT, CROP_WIDTH, 4, dtype=torch.uint8)
    _export_graph(EmbedderGraph(network), example, (0,), ["features"], path)


def export_onnx(
    network: nn.Module,
    example: Tensor,
    dynamic_axes: dict[int, str],
    output_names: list[str],
    path: Path,
    input_name: str,
) -> None:
    """Exports a classifier with the TorchScript exporter, whose operators `partsight.fpga` reads.

    `dynamic_axes` names the axes of the input that may have any length.
    """
    torch.onnx.export(
        network.eval(),
        (example,),
        path,
        input_names=[input_name],
        output_names=output_names,
        dynamic_axes={input_name: dynamic_axes},
        dynamo=False,
        opset_version=17,
    )
