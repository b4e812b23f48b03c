"""Weights as safetensors files of float16, with the fraction of their training that is done."""

import time
from collections.abc import Iterator
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import nn

from partsight.io.outputs import write_atomically

_FORMAT_VERSION = "2"
_SAVE_INTERVAL_S = 60


def save_checkpoint(network: nn.Module, path: Path, progress: float = 1) -> None:
    """Biases and batch norm statistics stay in float32, whose range they need."""
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, {"format_version": _FORMAT_VERSION, "progress": str(progress)}))


def read_progress(path: Path) -> float:
    """Returns 0 if there is no checkpoint of this format."""
    if not path.exists():
        return 0
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    return float(metadata["progress"]) if metadata.get("format_version") == _FORMAT_VERSION else 0


def load_checkpoint[Network: nn.Module](network: Network, path: Path) -> Network:
    network.load_state_dict(load_file(path))
    return network.eval()


def iterate_with_checkpoints(network: nn.Module, path: Path, seconds: float) -> Iterator[float]:
    """Yields the elapsed fraction of `seconds`, from where the checkpoint at `path` left off, and keeps it current."""
    saved_at = time.monotonic()
    started = saved_at - read_progress(path) * seconds
    while (progress := (time.monotonic() - started) / seconds) < 1:
        yield progress
        if time.monotonic() - saved_at > _SAVE_INTERVAL_S:
            save_checkpoint(network, path, progress)
            saved_at = time.monotonic()
    save_checkpoint(network, path)
