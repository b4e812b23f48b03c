"""Few-shot detection, classification, counting and measurement of loose parts in photos."""

import os
from typing import TYPE_CHECKING, Any

from partsight.errors import PartsightError
from partsight.results import Millimetres, Part, Scene

if TYPE_CHECKING:
    from partsight.recognizer import Recognizer

__all__ = ["Millimetres", "Part", "PartsightError", "Recognizer", "Scene"]

# Without this, importing ONNX Runtime writes a device id and queues a telemetry event. Python runs this module before
# any other module of the package.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `partsight --help` does not load OpenCV and ONNX Runtime.
    if name == "Recognizer":
        from partsight.recognizer import Recognizer

        return Recognizer
    raise AttributeError(f"module 'partsight' has no attribute {name!r}")
