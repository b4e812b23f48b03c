"""Small ONNX models with random weights, and datasets of drawn shapes."""

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from partsight.classification.onnx_classifier import METADATA_KEY, ModelMetadata
from partsight.classification.preprocessing import Preprocessor

CORNER_COUNTS = {"triangle": 3, "square": 4, "disc": 40}


def draw_polygon(corners, rotation=0.0, radius=26.0, side=64, center=None):
    angles = rotation + np.arange(corners) * 2 * np.pi / corners
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * radius + (center or side / 2)
    return cv2.fillPoly(np.zeros((side, side), np.uint8), [np.rint(points * 16).astype(np.int32)], 255, shift=4)


def write_shape_dataset(directory, images_per_class=14, seed=0):
    """Write one directory per class of dark polygons on a light background."""
    rng = np.random.default_rng(seed)
    for name, corners in CORNER_COUNTS.items():
        (directory / name).mkdir(parents=True)
        for index in range(images_per_class):
            mask = draw_polygon(corners, rng.uniform(0, 7), rng.uniform(25, 30))
            gray = np.where(mask, 50, 210) + rng.integers(0, 6, mask.shape)
            Image.fromarray(gray.astype(np.uint8)).save(directory / name / f"{index}.png")
    return directory


def write_contour_model(path, layers, names=tuple(CORNER_COUNTS), seed=0, gain=1.0):
    """`layers` are ("Conv", channels, kernel, attributes), ("MaxPool", window), ("Gemm", outputs) or (operator,)."""
    rng, channels, length = np.random.default_rng(seed), 1, 180
    tensors = [numpy_helper.from_array(np.array([-1, 1, 180]), "shape")]
    nodes = [helper.make_node("Reshape", ["input", "shape"], ["0"])]

    def add_node(operator, shapes=(), **attributes):
        tensor_names = [f"tensor {len(tensors) + index}" for index in range(len(shapes))]
        for name, shape in zip(tensor_names, shapes, strict=True):
            values = rng.normal(0, gain / np.prod(shape[1:]) ** 0.5 if shape[1:] else 0.1, shape)
            tensors.append(numpy_helper.from_array(values.astype(np.float32), name))
        inputs = [nodes[-1].output[0], *tensor_names]
        nodes.append(helper.make_node(operator, inputs, [str(len(nodes))], f"layer{len(nodes)}", **attributes))

    for operator, *sizes in [*layers, ("Gemm", len(names))]:
        if operator == "Conv":
            outputs, kernel, attributes = sizes
            add_node("Conv", [(outputs, channels, kernel), (outputs,)], **attributes)
            valid_length = (
                length + sum(attributes.get("pads", [0])) - attributes.get("dilations", [1])[0] * (kernel - 1)
            )
            channels, length = outputs, -(-valid_length // attributes.get("strides", [1])[0])
        elif operator == "MaxPool":
            add_node("MaxPool", kernel_shape=sizes[:1], strides=sizes[-1:])
            length = (length - sizes[0]) // sizes[-1] + 1
        elif operator == "Gemm":
            add_node("Flatten")
            add_node("Gemm", [(sizes[0], channels * length), (sizes[0],)], transB=1)
            channels, length = sizes[0], 1
        else:
            add_node(operator)
    add_node("Softmax")
    graph_ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("input", nodes[-1].output[0])
    ]
    graph = helper.make_graph(nodes, "test", *graph_ports, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(
        model, {METADATA_KEY: ModelMetadata("contour-cnn", list(names), Preprocessor("contour")).to_json()}
    )
    onnx.save(model, path)
    return path
