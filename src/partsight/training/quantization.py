"""Rewrites the convolutional body of an ONNX network in 8 bits, which halves its time."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, CalibrationMethod, QuantType, quantize_static
from onnxruntime.quantization.shape_inference import quant_pre_process

from partsight.training.network import PIXEL_MEAN, PIXEL_STD

_SCENES_PER_BATCH = 4
_QUANTIZED_OPERATORS = ("Conv", "Relu", "Add", "Gather", "Transpose")


class _BatchReader(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, batches: Iterable[np.ndarray]) -> None:
        self._feeds = ({"pixels": batch} for batch in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _find_body_nodes(graph: onnx.GraphProto) -> list[str]:
    """Names the nodes from the first convolution to the last one's activation, but for the heads."""
    needed: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type in ("Conv", "Relu") or needed.intersection(node.output):
            needed.update([*node.input, *node.output])
    activations: set[str] = set()
    names = []
    for node in graph.node:
        follows_convolution = node.op_type == "Conv" or activations.intersection(node.input)
        if follows_convolution and node.op_type in _QUANTIZED_OPERATORS and needed.intersection(node.output):
            activations.update(node.output)
            names.append(node.name)
    return names


def _skip_input_quantization(graph: onnx.GraphProto) -> None:
    """With their scale and zero point, quantizing the normalized pixels would only give the same bytes again."""
    producers = {name: node for node in graph.node for name in node.output}
    node = quantizer = next(node for node in graph.node if node.op_type == "QuantizeLinear")
    while (node := producers[node.input[0]]).op_type != "Transpose":
        graph.node.remove(node)
    quantizer.CopyFrom(onnx.helper.make_node("Identity", node.output, quantizer.output))


def quantize_network(path: Path, batches: Iterable[np.ndarray], *, takes_raw_pixels: bool = False) -> None:
    """Rewrites the file in place. A layer's range is the mean of its peaks in each of `batches`.

    With `takes_raw_pixels`, nothing but normalization lies between the input and the first convolution.
    """
    quant_pre_process(path, path, skip_symbolic_shape=True)
    graph = onnx.load(path).graph
    normalized_input = next(node for node in graph.node if node.op_type == "Conv").input[0]
    levels = {"scale": np.array(1 / PIXEL_STD, np.float32), "zero_point": np.array(PIXEL_MEAN, np.uint8)}
    quantize_static(
        path,
        path,
        _BatchReader(batches),
        per_channel=True,
        reduce_range=True,  # with all 8 bits, sums saturate on x86 CPUs without VNNI
        activation_type=QuantType.QUInt8,
        nodes_to_quantize=_find_body_nodes(graph),
        calibrate_method=CalibrationMethod.MinMax,
        extra_options={"CalibMovingAverage": True, "TensorQuantOverrides": {normalized_input: [levels]}},
    )
    model = onnx.load(path)
    if takes_raw_pixels:
        _skip_input_quantization(model.graph)
    for node in model.graph.node:  # the exporter's stack traces name files of the machine that ran it
        node.ClearField("metadata_props")
    onnx.save(model, path)


def fuse_operators(path: Path) -> None:
    """Applies in place ONNX Runtime's optimizations that suit every CPU, which halves the time to load the file."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])


def quantize_segmenter(path: Path, scenes: np.ndarray) -> None:
    """`scenes` is (N, H, W, 3). Several form each batch, because the peaks of one scene would clip too much."""
    batches = scenes.reshape(-1, 1, _SCENES_PER_BATCH * scenes.shape[1], *scenes.shape[2:])
    quantize_network(path, batches, takes_raw_pixels=True)
