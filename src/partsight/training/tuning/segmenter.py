"""Tunes the segmenter on copy-paste scenes."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from partsight.segmentation.votes import FIRST_LINK_CHANNEL
from partsight.training.device import DEVICE
from partsight.training.export import export_segmenter
from partsight.training.loop import train_network
from partsight.training.quantization import quantize_segmenter
from partsight.training.restoring import prepare_for_export, prepare_for_training, restore_segmenter
from partsight.training.segmenter.network import SegmenterNet
from partsight.training.segmenter.trainer import compute_batch_losses
from partsight.training.tuning.config import TuningConfig
from partsight.training.tuning.copy_paste import CopyPasteGenerator
from partsight.training.tuning.schedule import create_tuning_schedule, prefetch_batches

_BATCH_SIZE = 8
_STEPS_PER_CUTOUT = 6
_CALIBRATION_SCENE_COUNT = 32


def tune_segmenter(
    generator: CopyPasteGenerator, elapsed_fractions: Iterable[float], config: TuningConfig
) -> SegmenterNet:
    """Starts from the shipped network, and takes one step for each of `elapsed_fractions`."""
    network = prepare_for_training(restore_segmenter())

    def sample_batch() -> list[Tensor]:
        fields = zip(*(generator.generate_scene() for _ in range(_BATCH_SIZE)), strict=True)
        return [torch.from_numpy(np.stack(field)).to(DEVICE) for field in fields]

    schedule = create_tuning_schedule(config.segmenter_rate, _STEPS_PER_CUTOUT * len(generator.dataset.cutouts))
    with prefetch_batches(sample_batch) as batches:
        train_network(network, lambda _: compute_batch_losses(network, *next(batches)), elapsed_fractions, schedule)
    network.vote_head.bias.data[FIRST_LINK_CHANNEL:] += config.link_logit_offset
    shipped = restore_segmenter().state_dict()
    for name, tensor in prepare_for_export(network).state_dict().items():
        tensor.lerp_(shipped[name], config.shipped_segmenter_weight)
    return network


def export_tuned_segmenter(network: SegmenterNet, generator: CopyPasteGenerator, path: Path) -> bytes:
    """Returns the 8-bit ONNX model. `path` is a temporary file."""
    export_segmenter(network, path)
    quantize_segmenter(path, np.array([generator.generate_scene().pixels for _ in range(_CALIBRATION_SCENE_COUNT)]))
    return path.read_bytes()
