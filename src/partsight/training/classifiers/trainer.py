"""Trains a neural network epoch by epoch, and resumes from a checkpoint after an interruption."""

import copy
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from partsight.errors import PartsightError
from partsight.io.outputs import write_atomically
from partsight.training.classifiers.augmentation import augment_batch
from partsight.training.classifiers.config import TrainingConfig
from partsight.training.classifiers.distributed import ProcessGroup
from partsight.training.device import DEVICE, use_mixed_precision

type LabeledArrays = tuple[np.ndarray, np.ndarray]  # inputs and labels

_CHECKPOINT_FORMAT_VERSION = 1
_CHECKPOINT_SECONDS = 10
_WARMUP_FRACTION = 0.08
_MIN_STEPS_PER_EPOCH = 8  # an epoch iterates over a small dataset several times
_LABEL_SMOOTHING, _L2_PENALTY = 0.1, 5e-4
_MAX_BATCH_ELEMENTS = 1_000_000


class EpochMetrics(NamedTuple):
    """The validation metrics are None without a validation set."""

    rate: float
    loss: float
    accuracy: float
    validation_loss: float | None
    validation_accuracy: float | None

    def to_dict(self) -> dict[str, float | None]:
        return {
            "rate": self.rate,
            "loss": self.loss,
            "accuracy": self.accuracy,
            "validation_loss": self.validation_loss,
            "validation_accuracy": self.validation_accuracy,
        }


@torch.no_grad()
def compute_logits(network: nn.Module, inputs: np.ndarray) -> Tensor:
    device = next(network.parameters()).device
    batches = torch.from_numpy(inputs).split(max(_MAX_BATCH_ELEMENTS // math.prod(inputs.shape[1:]), 1))
    return torch.cat([network.eval()(batch.to(device).float()).cpu() for batch in batches])


def _create_optimizer(network: nn.Module, config: TrainingConfig) -> torch.optim.Optimizer:
    if config.optimiser == "lbfgs":
        return torch.optim.LBFGS(network.parameters(), max_iter=20, history_size=10, line_search_fn="strong_wolfe")
    groups: list[dict[str, Any]] = [
        {"params": [weights for weights in network.parameters() if weights.ndim > 1]},
        {"params": [weights for weights in network.parameters() if weights.ndim <= 1], "weight_decay": 0},
    ]
    if config.optimiser == "sgd":
        return torch.optim.SGD(groups, config.rate, momentum=0.9, weight_decay=1e-4, fused=True)
    return torch.optim.AdamW(groups, config.rate, weight_decay=0.05, fused=True)


def compute_learning_rate(config: TrainingConfig, epoch: float) -> float:
    """Step decay every `drop_period` epochs, or without one, linear warmup and cosine annealing."""
    if config.optimiser == "lbfgs":  # the line search sets the step size
        return 1
    if config.drop_period:
        return config.rate * config.drop_factor ** (epoch // config.drop_period)
    progress = epoch / config.epochs
    return config.rate * min(progress / _WARMUP_FRACTION + 0.02, (1 + math.cos(math.pi * progress)) / 2)


def should_stop_early(history: list[EpochMetrics], patience: int) -> bool:
    """Whether the last `patience` epochs had no new lowest validation loss, as in MATLAB. 0 disables it."""
    losses = [epoch.validation_loss for epoch in history if epoch.validation_loss is not None]
    return bool(patience and losses) and len(losses) - 1 - int(np.argmin(losses)) >= patience


class Trainer:
    def __init__(
        self,
        network: nn.Module,
        config: TrainingConfig,
        train: LabeledArrays,
        validation: LabeledArrays,
        process_group: ProcessGroup,
    ) -> None:
        if config.optimiser == "lbfgs" and process_group.world_size > 1:
            raise PartsightError(
                "lbfgs is a full-batch optimizer, so it cannot run in several processes under torchrun"
            )
        self._network, self._config, self._validation, self._process_group = (
            network.to(DEVICE),
            config,
            validation,
            process_group,
        )
        if train[0].ndim == 4:
            network.to(memory_format=torch.channels_last)
        self._inputs, self._labels = map(torch.from_numpy, train)
        self._augment = config.augment
        if config.optimiser == "lbfgs":  # the objective must be the same at each step
            self._augment = "none"
            if config.augment == "any":
                self._inputs = torch.cat([self._inputs.rot90(quarter_turns, (1, 2)) for quarter_turns in range(4)])
                self._labels = self._labels.repeat(4)
        self._optimizer = _create_optimizer(network, config)
        self._parallel_network = process_group.wrap_data_parallel(network)
        self._best_state: dict[str, Tensor] = {}
        self.history: list[EpochMetrics] = []

    def _sample_batches(self, epoch: int) -> list[Tensor]:
        """Return this process's sample indices for each batch."""
        if self._config.optimiser == "lbfgs":
            return [torch.arange(len(self._labels))]
        sample_count, batch_size = len(self._labels), max(self._config.batch, 2 * self._process_group.world_size)
        rng = np.random.default_rng([self._config.seed, epoch])
        order = np.concatenate(
            [rng.permutation(sample_count) for _ in range(max(_MIN_STEPS_PER_EPOCH * batch_size // sample_count, 1))]
        )
        batches = np.array_split(order, len(order) // batch_size)
        return [
            torch.from_numpy(indices[self._process_group.rank :: self._process_group.world_size]) for indices in batches
        ]

    def _run_step(self, indices: Tensor) -> Tensor:
        """Return the batch's summed loss and its number of correct predictions."""
        inputs = augment_batch(self._inputs[indices].to(DEVICE).float(), self._augment)
        labels, sums = self._labels[indices].to(DEVICE), torch.zeros(2, device=DEVICE)

        def compute_loss() -> Any:
            self._optimizer.zero_grad()
            with use_mixed_precision(DEVICE.type == "cuda" or self._config.pretrained):
                logits = self._parallel_network(inputs).float()
            loss = F.cross_entropy(logits, labels, label_smoothing=_LABEL_SMOOTHING * self._config.pretrained)
            sums[0], sums[1] = loss.detach() * len(labels), (logits.argmax(dim=1) == labels).sum()
            if self._config.optimiser == "lbfgs":  # L-BFGS has no weight decay option
                loss = loss + _L2_PENALTY * sum(
                    weights.square().sum() for weights in self._network.parameters() if weights.ndim > 1
                )
            loss.backward()
            return loss

        self._optimizer.step(compute_loss)
        return sums

    def _run_epoch(self, on_progress: Callable[[float], None]) -> EpochMetrics:
        epoch = len(self.history)
        torch.manual_seed(hash((self._config.seed, epoch, self._process_group.rank)))
        self._network.train()
        batches, sums = self._sample_batches(epoch), torch.zeros(2, device=DEVICE)
        for step, indices in enumerate(batches):
            for group in self._optimizer.param_groups:
                group["lr"] = compute_learning_rate(self._config, epoch + step / len(batches))
            sums += self._run_step(indices)
            on_progress((epoch + (step + 1) / len(batches)) / self._config.epochs)
        loss, accuracy = (sums / sum(map(len, batches))).tolist()
        return self._process_group.run_on_main_process(
            lambda: EpochMetrics(
                compute_learning_rate(self._config, epoch), loss, accuracy, *self._evaluate_validation_set()
            )
        )

    def _evaluate_validation_set(self) -> tuple[float | None, float | None]:
        if not len(labels := torch.from_numpy(self._validation[1])):
            return None, None
        logits = compute_logits(self._network, self._validation[0])
        return float(F.cross_entropy(logits, labels)), float((logits.argmax(dim=1) == labels).float().mean())

    def _save_checkpoint(self, checkpoint_path: Path, run_key: str) -> None:
        state = {
            "format_version": _CHECKPOINT_FORMAT_VERSION,
            "key": run_key,
            "network": self._network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "best": self._best_state,
            "history": [tuple(epoch) for epoch in self.history],
        }
        with write_atomically(checkpoint_path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(state, file)

    def load_checkpoint(self, checkpoint_path: Path, run_key: str) -> None:
        """`run_key` identifies the data and the config. A checkpoint with another key or format is ignored."""
        saved = self._process_group.run_on_main_process(
            lambda: checkpoint_path.exists() and torch.load(checkpoint_path, "cpu", weights_only=True)
        )
        if saved and saved.get("format_version") == _CHECKPOINT_FORMAT_VERSION and saved["key"] == run_key:
            self._network.load_state_dict(saved["network"])
            self._optimizer.load_state_dict(saved["optimizer"])
            self._best_state, self.history = saved["best"], [EpochMetrics(*epoch) for epoch in saved["history"]]

    def run_epochs(self, checkpoint_path: Path, run_key: str, on_progress: Callable[[float], None]) -> nn.Module:
        """Return the final network, or with early stopping the one with the lowest validation loss."""
        last_save_time = -math.inf
        while len(self.history) < self._config.epochs and not should_stop_early(self.history, self._config.patience):
            self.history.append(self._run_epoch(on_progress))
            if not math.isfinite(self.history[-1].loss):
                raise PartsightError(f"training diverged in epoch {len(self.history)}; try a lower --rate")
            if self._config.patience and not should_stop_early(self.history, 1):
                self._best_state = copy.deepcopy(self._network.state_dict())
            if self._process_group.is_main_process and time.monotonic() - last_save_time > _CHECKPOINT_SECONDS:
                self._save_checkpoint(checkpoint_path, run_key)
                last_save_time = time.monotonic()
        if self._process_group.is_main_process:
            self._save_checkpoint(checkpoint_path, run_key)
        if self._best_state:
            self._network.load_state_dict(self._best_state)
        return self._network.cpu().eval()
