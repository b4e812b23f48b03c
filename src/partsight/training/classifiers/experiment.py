"""Runs one experiment: from a dataset and a config to `model.onnx`, `report.json` and the plots."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from partsight.classification.onnx_classifier import ModelMetadata, OnnxClassifier
from partsight.datasets.samples import CropDataset
from partsight.errors import FormatError
from partsight.io.outputs import translate_write_errors, write_text_file
from partsight.training.classifiers import splits
from partsight.training.classifiers.augmentation import detect_arbitrary_rotation
from partsight.training.classifiers.config import SVM_NETWORKS, TrainingConfig
from partsight.training.classifiers.distributed import ProcessGroup, join_process_group
from partsight.training.classifiers.export import count_parameters, fold_batch_norms, write_model
from partsight.training.classifiers.metrics import compute_metrics
from partsight.training.classifiers.networks import build_network
from partsight.training.classifiers.plots import draw_plots
from partsight.training.classifiers.trainer import EpochMetrics, LabeledArrays, Trainer, compute_logits
from partsight.utils.progress import ProgressCallback

_MODEL_FILENAME = "model.onnx"
_REPORT_FILENAME = "report.json"


def _select_samples(dataset: CropDataset, indices: np.ndarray) -> LabeledArrays:
    return dataset.inputs[indices], dataset.labels[indices]


def _resolve_augmentation(config: TrainingConfig, dataset: CropDataset, train_indices: np.ndarray) -> TrainingConfig:
    if config.augment != "auto":
        return config
    has_arbitrary_rotation = (
        dataset.inputs.ndim == 2
        or dataset.has_arbitrary_rotation
        or detect_arbitrary_rotation(*_select_samples(dataset, train_indices), dataset.groups[train_indices])
    )
    return config.model_copy(update={"augment": "any" if has_arbitrary_rotation else "upright"})


def _fit_network(
    dataset: CropDataset,
    split: splits.Split,
    config: TrainingConfig,
    checkpoint_path: Path,
    process_group: ProcessGroup,
    on_progress: ProgressCallback,
) -> tuple[nn.Module, list[EpochMetrics]]:
    train, validation = _select_samples(dataset, split.train), _select_samples(dataset, split.validation)
    if config.network in SVM_NETWORKS:
        from partsight.training.classifiers.svm import fit_svm

        return fit_svm(config, len(dataset.names), train, validation), []
    digest = hashlib.sha256(json.dumps([config.model_dump(), dataset.names]).encode())
    for array in (*train, *validation):
        digest.update(array.tobytes())
    run_key = digest.hexdigest()
    torch.manual_seed(config.seed)
    trainer = Trainer(build_network(config, len(dataset.names)), config, train, validation, process_group)
    trainer.load_checkpoint(checkpoint_path, run_key)
    stage = f"resuming from epoch {len(trainer.history)}" if trainer.history else "training"
    network = trainer.run_epochs(checkpoint_path, run_key, lambda fraction: on_progress(fraction, stage))
    return network, trainer.history


def _compute_accuracy(network: nn.Module, inputs: np.ndarray, labels: np.ndarray) -> float | None:
    return float(np.mean(compute_logits(network, inputs).argmax(dim=1).numpy() == labels)) if len(labels) else None


def _create_splits(dataset: CropDataset, config: TrainingConfig, *, has_test_dataset: bool) -> list[splits.Split]:
    """Return the cross-validation folds, if any, followed by the split of the final model."""
    percentages = (*config.split[:2], 0 if has_test_dataset else config.split[2])
    split = splits.split_stratified(dataset.labels, dataset.groups, percentages, config.seed)
    if not config.folds:
        return [split]
    folds = splits.generate_folds(dataset.labels, dataset.groups, split, config.folds, config.seed)
    if len(folds) < config.folds:
        raise FormatError(f"{dataset.source}: has too few images for {config.folds} folds")
    return [*folds, split]


def train_and_export(
    dataset: CropDataset,
    config: TrainingConfig,
    directory: Path,
    test_dataset: CropDataset | None,
    on_progress: ProgressCallback,
) -> dict[str, Any] | None:
    """Return the report on the main process. With `test_dataset`, none of `dataset` is held out for testing."""
    start_time = time.monotonic()
    all_splits = _create_splits(dataset, config, has_test_dataset=test_dataset is not None)
    split, fold_count = all_splits[-1], len(all_splits) - 1
    if test_dataset:
        test_inputs, test_labels = test_dataset.inputs, test_dataset.remap_labels(dataset.names)
    else:
        test_inputs, test_labels = _select_samples(dataset, split.test)
    config = _resolve_augmentation(config, dataset, split.train)
    # Checkpoints are replaced and deleted without a check, so their names must not be those of a user's files.
    checkpoint_paths = [directory / f".partsight-checkpoint-{index}.pt" for index in range(len(all_splits))]
    accuracies = []
    with join_process_group() as process_group:
        if process_group.is_main_process:
            with translate_write_errors(directory):
                directory.mkdir(parents=True, exist_ok=True)
        for index, (fold, checkpoint_path) in enumerate(zip(all_splits, checkpoint_paths, strict=True)):

            def report_progress(fraction: float, stage: str, index: int = index) -> None:
                if process_group.is_main_process:
                    prefix = f"fold {index + 1}: " if index < fold_count else ""
                    on_progress((index + fraction) / len(all_splits), prefix + stage)

            network, history = _fit_network(dataset, fold, config, checkpoint_path, process_group, report_progress)
            accuracies.append(_compute_accuracy(network, *_select_samples(dataset, fold.validation)))
    if not process_group.is_main_process:
        return None

    network = fold_batch_norms(network)
    metadata = ModelMetadata(config.network, dataset.names, config.preprocessor)
    write_model(network, metadata, dataset.inputs[0], directory / _MODEL_FILENAME)
    # The test runs the exported file, so that the metrics are those of the model that the user gets.
    probabilities = np.empty((0, len(dataset.names)))
    if len(test_labels):
        probabilities = OnnxClassifier(directory).predict_probabilities(test_inputs)
    report = {
        "network": config.network,
        "parameters": count_parameters(network),
        "validation_accuracy": accuracies[-1],
        "fold_accuracies": accuracies[:-1],
        **compute_metrics(dataset.names, test_labels, probabilities),
        "pictures": {"train": len(split.train), "validation": len(split.validation), "test": len(test_labels)},
        "recipe": config.model_dump(exclude_unset=True),
        "processes": process_group.world_size,
        "seconds": round(time.monotonic() - start_time, 1),
        "history": [epoch.to_dict() for epoch in history],
    }
    draw_plots(directory, dataset.names, history, test_labels, probabilities)
    write_text_file(directory / _REPORT_FILENAME, json.dumps(report, ensure_ascii=False, indent=1))
    for checkpoint_path in checkpoint_paths:
        checkpoint_path.unlink(missing_ok=True)
    return report
