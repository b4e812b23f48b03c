"""Tunes the embedder: a class's views move toward its prototype, and all other crops keep their embeddings."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from partsight.training.device import DEVICE
from partsight.training.embedder.network import EmbedderNet
from partsight.training.export import export_embedder
from partsight.training.loop import train_network
from partsight.training.network import TrainableNet
from partsight.training.quantization import quantize_network
from partsight.training.restoring import prepare_for_export, prepare_for_training, restore_embedder
from partsight.training.tuning.batch_sampler import IGNORE_TARGET, UNKNOWN_TARGET, Batch, BatchSampler
from partsight.training.tuning.config import TuningConfig
from partsight.training.tuning.schedule import create_tuning_schedule, prefetch_batches

_STEPS_PER_CUTOUT = 3
_LOGIT_SCALE = 14
_UNKNOWN_SIMILARITY = 0.55
_DRIFT_WEIGHT = 3.0  # parts that are taught later need the embeddings that the shipped network gave them


class _PrototypeClassifier(TrainableNet):
    head_names = ("embedder.head", "prototypes")

    def __init__(self, prototypes: np.ndarray) -> None:
        super().__init__()
        self.embedder = prepare_for_training(restore_embedder())
        # The first layers are the most expensive to train, and have the least to learn.
        for layer in (self.embedder.stem, self.embedder.body.get_submodule("1.0")):
            layer.requires_grad_(False)
        self.prototypes = nn.Embedding.from_pretrained(torch.tensor(prototypes), freeze=False)

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        crops, targets, pretrained_embeddings = (torch.from_numpy(field).to(DEVICE) for field in batch)
        embeddings = F.normalize(self.embedder(crops.float()))
        similarities = F.pad(embeddings @ F.normalize(self.prototypes.weight).T, (1, 0), value=_UNKNOWN_SIMILARITY)
        drift = 1 - (embeddings * pretrained_embeddings).sum(dim=1)
        return {
            "class": F.cross_entropy(_LOGIT_SCALE * similarities, targets, ignore_index=IGNORE_TARGET),
            "drift": _DRIFT_WEIGHT * (drift * (targets <= UNKNOWN_TARGET)).mean(),
        }


def tune_embedder(sampler: BatchSampler, elapsed_fractions: Iterable[float], config: TuningConfig) -> EmbedderNet:
    """Starts from the shipped network, and takes one step for each of `elapsed_fractions`."""
    classifier = _PrototypeClassifier(sampler.compute_class_prototypes())
    schedule = create_tuning_schedule(config.embedder_rate, _STEPS_PER_CUTOUT * sampler.cutout_count)
    with prefetch_batches(sampler.sample_batch) as batches:
        train_network(classifier, lambda _: classifier.compute_losses(next(batches)), elapsed_fractions, schedule)
    return prepare_for_export(classifier.embedder)


def export_tuned_embedder(network: EmbedderNet, sampler: BatchSampler, path: Path) -> bytes:
    """Returns the 8-bit ONNX model. `path` is a temporary file."""
    export_embedder(network, path)
    quantize_network(path, (crops for _ in range(5) for crops in np.array_split(sampler.sample_batch().crops, 6)))
    return path.read_bytes()
