"""The papers' classifiers, and one trainer for them."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from partsight.classification.onnx_classifier import BLANK_CLASS_NAME, is_blank_class
from partsight.datasets.samples import load_dataset, validate_training_dataset
from partsight.gallery.features import FeatureExtractor
from partsight.segmentation.multiscale import MultiScaleSegmenter
from partsight.segmentation.registry import create_segmenter
from partsight.training.classifiers.config import NETWORKS, TrainingConfig
from partsight.utils.progress import ProgressCallback, ProgressWrapper, ignore_progress


def train(
    crops: str | os.PathLike[str],
    out: str | os.PathLike[str],
    network: str = "auto",
    *,
    test: str | os.PathLike[str] | None = None,
    finder: str | None = None,
    progress: ProgressWrapper = ignore_progress,
    report: ProgressCallback = lambda *_: None,
    note: Callable[[str], None] = lambda _: None,
    **settings: Any,
) -> dict[str, Any] | None:
    """Train a classifier as `partsight train` does, and return the content of `report.json`.

    Under `torchrun`, processes other than the first return None.

    Args:
        crops: A directory with a subdirectory for each class, a catalog or a labeled dataset.
        out: The output directory.
        network: One of `NETWORKS`, or the name of a timm model.
        test: A separate test set. With it, no samples of `crops` are held out for testing.
        finder: The segmenter that extracts the crops from a labeled dataset.
        progress: Wraps the iteration over the images.
        report: Receives the completed fraction of the training and a description.
        note: Receives warnings.
        settings: Fields of `TrainingConfig`.
    """
    config = TrainingConfig.for_network(network, **settings)
    if config.network not in NETWORKS:
        from partsight.training.classifiers.networks import validate_network_name

        validate_network_name(config.network)
    segmenter = None
    if finder is not None:
        segmenter = create_segmenter(finder) or MultiScaleSegmenter(
            FeatureExtractor.from_pretrained().segmentation_network
        )
    load_crops = partial(load_dataset, preprocessor=config.preprocessor, segmenter=segmenter, progress=progress)
    dataset = load_crops(crops, add_blanks=config.network == "kit-cnn")
    validate_training_dataset(dataset)
    test_dataset = None if test is None else load_crops(test, for_evaluation=True)
    if config.network == "kit-cnn" and not any(map(is_blank_class, dataset.names)):
        note(
            f"{crops}: has no class {BLANK_CLASS_NAME!r} of crops without a part, "
            "so a segmenter's false positives will get names"
        )

    # Imported last, because PyTorch takes seconds to load.
    from partsight.training.classifiers.experiment import train_and_export

    return train_and_export(dataset, config, Path(out), test_dataset, report)
