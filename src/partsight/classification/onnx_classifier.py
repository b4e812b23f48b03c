"""Runs a model from `partsight train`: an ONNX file whose metadata holds its class names and preprocessing."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from partsight.classification.gallery_classifier import MIN_CONFIDENCE, TOP_K, Prediction
from partsight.classification.preprocessing import Preprocessor
from partsight.errors import CatalogError, NetworkError, format_error
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape
from partsight.io.files import read_bytes
from partsight.io.images import ImageSource, read_image
from partsight.results import Box
from partsight.runtime.network import OnnxNetwork
from partsight.utils.names import validate_name

BLANK_CLASS_NAME = "blank"  # the class of crops that show no part
METADATA_KEY = "partsight"
_METADATA_FORMAT = 1
_MAX_MEGABYTES = 2000
_BATCH_SIZE = 32
_FEATURE_CROP_SIDE = 150


@dataclass(frozen=True)
class ModelMetadata:
    """The JSON stored under `METADATA_KEY` in a model file."""

    network: str
    class_names: list[str]
    preprocessor: Preprocessor

    def to_json(self) -> str:
        preprocessing = {"kind": self.preprocessor.kind, "side": self.preprocessor.side}
        fields = {
            "format": _METADATA_FORMAT,
            "network": self.network,
            "names": self.class_names,
            "preparation": preprocessing,
        }
        return json.dumps(fields, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> ModelMetadata:
        fields = json.loads(text)
        if fields["format"] > _METADATA_FORMAT:
            raise ValueError("it needs a newer partsight")
        names = [validate_name(name) for name in fields["names"]]
        preprocessing = fields["preparation"]
        return cls(str(fields["network"]), names, Preprocessor(preprocessing["kind"], preprocessing.get("side", 0)))


def is_blank_class(name: str | None) -> bool:
    return name is not None and name.casefold() == BLANK_CLASS_NAME


class OnnxClassifier:
    def __init__(self, path: str | os.PathLike[str], threads: int = 0) -> None:
        """`path` is an ONNX file, or a directory that contains `model.onnx`."""
        self.path = Path(path) / "model.onnx" if Path(path).is_dir() else Path(path)
        content = read_bytes(self.path, max_megabytes=_MAX_MEGABYTES)
        try:
            self._network = OnnxNetwork(content, threads)
            if METADATA_KEY not in self._network.metadata:
                raise ValueError("it has no partsight metadata")
            self.metadata = ModelMetadata.from_json(self._network.metadata[METADATA_KEY])
            probe = self.classify_crop(np.zeros((8, 8, 3), np.uint8))
            if len(probe.probabilities) != min(len(self.class_names), TOP_K):
                raise ValueError("its class names do not match its output size")
        except (NetworkError, CatalogError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise NetworkError(f"{self.path}: is not a model from `partsight train`: {format_error(error)}") from error

    @property
    def class_names(self) -> list[str]:
        return self.metadata.class_names

    def predict_probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """Return (N, classes) probabilities for N > 0 preprocessed inputs."""
        return np.concatenate(
            [self._network(inputs[start : start + _BATCH_SIZE])[0] for start in range(0, len(inputs), _BATCH_SIZE)]
        )

    def _build_prediction(self, probabilities: np.ndarray, min_confidence: float) -> Prediction:
        ranked = tuple(
            (self.class_names[index], float(probabilities[index])) for index in np.argsort(-probabilities)[:TOP_K]
        )
        name, confidence = ranked[0]
        return Prediction(name if confidence >= min_confidence else None, confidence, (), ranked)

    def classify_crop(self, crop: ImageSource) -> Prediction:
        """Return the most probable class for an image of one part, at any confidence."""
        return self._build_prediction(
            self.predict_probabilities(self.metadata.preprocessor(read_image(crop))[None])[0], 0
        )

    def classify_shapes(self, image: ImagePyramid, shapes: Sequence[Shape]) -> list[Prediction]:
        """Classify each shape. A prediction below `MIN_CONFIDENCE` has no name."""
        preprocessor, predictions = self.metadata.preprocessor, []
        for start in range(0, len(shapes), _BATCH_SIZE):
            batch = shapes[start : start + _BATCH_SIZE]
            inputs = np.array(
                [preprocessor(extract_input_crop(image, shape.box, preprocessor), shape.mask) for shape in batch]
            )
            predictions += [
                self._build_prediction(probabilities, MIN_CONFIDENCE)
                for probabilities in self.predict_probabilities(inputs)
            ]
        return predictions


def extract_input_crop(image: ImagePyramid, box: Box, preprocessor: Preprocessor) -> np.ndarray:
    return image.crop_box(box, preprocessor.side or _FEATURE_CROP_SIDE)
