"""Runs an ONNX network on the CPU."""

import hashlib
import threading
import time
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from partsight.errors import NetworkError, format_error

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
_CONTENTION_COOLDOWN_S = 0.5

# For programs that imported ONNX Runtime before `partsight/__init__.py` could set ORT_DISABLE_TELEMETRY.
onnxruntime.disable_telemetry_events()


def _create_session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # fatal only, because errors are also raised
    # The segmenter and the embedder alternate, so the idle threads of one must not spin while the other runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # ONNX Runtime's exceptions have no other common base class
        raise NetworkError(f"a network cannot be loaded ({format_error(error)})") from error


class OnnxNetwork:
    """A thread-safe network. A single caller uses all threads; concurrent callers use one each, for throughput."""

    def __init__(self, model: bytes, threads: int = 0) -> None:
        """`model` is the content of an ONNX file. `threads` = 0 means one for each core."""
        self._model, self._threads = model, threads
        self._parallel_session = _create_session(model, threads)
        self._input_names = [node.name for node in self._parallel_session.get_inputs()]
        self._run_lock = threading.Lock()
        self._contended_until = 0.0
        self.cache_key = hashlib.sha256(model).hexdigest()[:16]

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._parallel_session.get_modelmeta().custom_metadata_map)

    @cached_property
    def _single_thread_session(self) -> onnxruntime.InferenceSession:
        return self._parallel_session if self._threads == 1 else _create_session(self._model, 1)

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Takes the inputs, and returns the outputs, in the order in which the model declares them."""
        is_only_caller = self._run_lock.acquire(blocking=False)
        if not is_only_caller:
            self._contended_until = time.monotonic() + _CONTENTION_COOLDOWN_S
        try:
            is_contended = time.monotonic() < self._contended_until
            session = self._single_thread_session if is_contended else self._parallel_session
            return list(session.run(None, dict(zip(self._input_names, inputs, strict=True))))
        except Exception as error:
            raise NetworkError(f"a network cannot be run ({format_error(error)[:200]})") from error
        finally:
            if is_only_caller:
                self._run_lock.release()


@cache
def load_pretrained_network(name: str, threads: int = 0) -> OnnxNetwork:
    """Loads `weights/{name}.onnx`, once for each process and thread count."""
    return OnnxNetwork((WEIGHTS_DIRECTORY / f"{name}.onnx").read_bytes(), threads)
