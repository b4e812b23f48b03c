"""Reads a chain of 1-D convolutions, max pooling, dense layers and ReLU from an ONNX file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from partsight.errors import HardwareError
from partsight.geometry.radii import SECTOR_COUNT

PADDING = -1
_PASS_THROUGH_OPERATORS = ("Cast", "Identity", "Dropout", "Flatten", "Reshape", "Unsqueeze", "Squeeze")
_SUPPORTED_LAYERS_MESSAGE = "the core has 1-D convolution, max pooling, dense layers and ReLU"


@dataclass(frozen=True)
class Layer:
    """Activations are stored channels-last, as (positions, channels) flattened. A dense layer has one position."""

    name: str
    weights: np.ndarray  # (channels, taps)
    biases: np.ndarray
    taps: np.ndarray  # (positions, taps): input indices, or PADDING
    relu: bool = False
    pool_size: int = 1

    @property
    def output_count(self) -> int:
        return len(self.taps) // self.pool_size * len(self.weights)

    def extract_windows(self, inputs: np.ndarray) -> np.ndarray:
        """Gather (N, positions, taps) from (N, inputs), without the positions that pooling drops."""
        return np.pad(inputs, ((0, 0), (0, 1)))[:, self.taps[: len(self.taps) // self.pool_size * self.pool_size]]

    def apply_pooling(self, values: np.ndarray) -> np.ndarray:
        """Max-pool (N, positions, channels) to (N, outputs)."""
        return values.reshape(len(values), -1, self.pool_size, len(self.weights)).max(axis=2).reshape(len(values), -1)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        sums = self.extract_windows(inputs) @ self.weights.T + self.biases
        return self.apply_pooling(sums.clip(0) if self.relu else sums)


def _iterate_data_path(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield the nodes from the input to the output, without those that only compute shapes."""
    tensor_name = graph.input[0].name
    while tensor_name != graph.output[0].name:
        node, *other_nodes = (node for node in graph.node if tensor_name in node.input and node.op_type != "Shape")
        if other_nodes:
            raise _create_layer_error(other_nodes[0], "it makes the network branch")
        yield node
        tensor_name = node.output[0]


def _create_layer_error(node: onnx.NodeProto, reason: str = _SUPPORTED_LAYERS_MESSAGE) -> HardwareError:
    return HardwareError(f"cannot build the {node.op_type} layer {node.name!r}: {reason}")


def _read_convolution(
    node: onnx.NodeProto, attributes: dict[str, Any], tensors: list[np.ndarray], length: int
) -> Layer:
    if tensors[0].ndim != 3 or attributes.get("group", 1) != 1 or attributes.get("auto_pad", b"NOTSET") != b"NOTSET":
        raise _create_layer_error(node, "only plain 1-D convolutions can be built")
    output_channels, channels, kernel_size = tensors[0].shape
    (stride,) = attributes.get("strides", [1])
    (dilation,) = attributes.get("dilations", [1])
    pads = attributes.get("pads", [0, 0])
    starts = np.arange(-pads[0], length + pads[1] - dilation * (kernel_size - 1), stride)
    positions = (starts[:, None] + dilation * np.arange(kernel_size))[..., None]
    taps = np.where((positions >= 0) & (positions < length), positions * channels + np.arange(channels), PADDING)
    biases = tensors[1] if len(tensors) > 1 else np.zeros(output_channels)
    return Layer(
        node.name, tensors[0].transpose(0, 2, 1).reshape(output_channels, -1), biases, taps.reshape(len(starts), -1)
    )


def _read_dense_layer(
    node: onnx.NodeProto, attributes: dict[str, Any], tensors: list[np.ndarray], length: int
) -> Layer:
    weights = (tensors[0] if attributes.get("transB") else tensors[0].T) * attributes.get("alpha", 1)
    biases = (tensors[1].ravel() if len(tensors) > 1 else np.zeros(len(weights))) * attributes.get("beta", 1)
    by_position = weights.reshape(len(weights), -1, length).transpose(0, 2, 1).reshape(weights.shape)
    return Layer(node.name, by_position, biases, np.arange(weights.shape[1])[None])


def read_layers(path: Path) -> list[Layer]:
    """Read a file that `OnnxClassifier` has validated. A final softmax is left to the host."""
    graph = onnx.load_from_string(path.read_bytes()).graph
    constants = {tensor.name: numpy_helper.to_array(tensor).astype(float) for tensor in graph.initializer}
    constants |= {
        node.output[0]: constants[node.input[0]]
        for node in graph.node
        if node.op_type == "Identity" and node.input[0] in constants
    }
    nodes = [node for node in _iterate_data_path(graph) if node.op_type not in _PASS_THROUGH_OPERATORS]
    layers: list[Layer] = []
    for node in nodes[: -1 if nodes and nodes[-1].op_type == "Softmax" else None]:
        attributes = {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute}
        tensors = [constants[name] for name in node.input if name in constants]
        length = len(layers[-1].taps) // layers[-1].pool_size if layers else SECTOR_COUNT
        if node.op_type in ("Conv", "Gemm", "MatMul") and len(tensors) == len(node.input) - 1:
            layers.append(
                (_read_convolution if node.op_type == "Conv" else _read_dense_layer)(node, attributes, tensors, length)
            )
            channels = layers[-2].output_count // length if len(layers) > 1 else 1
            if (tensors[0].shape[1] if node.op_type == "Conv" else layers[-1].taps.size / length) != channels:
                raise _create_layer_error(node, "its input was reshaped")
        elif node.op_type == "Add" and layers and len(layers[-1].taps) == 1 and tensors and not layers[-1].relu:
            layers[-1] = replace(layers[-1], biases=layers[-1].biases + tensors[0].ravel())
        elif node.op_type == "Relu" and layers:
            layers[-1] = replace(layers[-1], relu=True)
        elif node.op_type == "MaxPool" and layers:
            window = attributes["kernel_shape"]
            is_padded = any(attributes.get("pads", [])) or attributes.get("ceil_mode")
            is_dilated = attributes.get("dilations", [1]) != [1]
            if len(window) != 1 or attributes.get("strides", [1]) != window or is_padded or is_dilated:
                raise _create_layer_error(node, "its stride must equal its window, without padding")
            layers[-1] = replace(layers[-1], pool_size=layers[-1].pool_size * window[0])
        else:
            raise _create_layer_error(node)
    if not layers or len(layers[-1].taps) != 1 or layers[-1].relu:
        raise HardwareError("the network must end in a dense layer without ReLU")
    if not all(np.isfinite(layer.weights).all() and np.isfinite(layer.biases).all() for layer in layers):
        raise HardwareError("its weights contain NaN or infinity")
    return layers
