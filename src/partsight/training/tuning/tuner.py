"""Runs one tuning, which changes the catalog in a single edit at its end."""

import logging
import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import torch

from partsight.catalog import Catalog, TunedModels
from partsight.errors import CatalogError, FormatError, PartsightError
from partsight.gallery.feature_cache import FeatureCache, build_feature_cache, load_feature_cache, load_stored_image
from partsight.gallery.features import FeatureExtractor
from partsight.gallery.gallery import Gallery
from partsight.inference.pipeline import Pipeline
from partsight.io.labels import LabeledImage, read_labeled_dataset
from partsight.recognizer import Recognizer
from partsight.runtime.blas import limit_blas_threads
from partsight.runtime.network import WEIGHTS_DIRECTORY
from partsight.training.export import EMBEDDER_FILENAME, SEGMENTER_FILENAME
from partsight.training.tuning.batch_sampler import BatchSampler
from partsight.training.tuning.calibration import ValidationScore, fit_logit_offset
from partsight.training.tuning.collection import collect_tuning_dataset
from partsight.training.tuning.config import TuningConfig
from partsight.training.tuning.copy_paste import CopyPasteGenerator
from partsight.training.tuning.dataset import TuningDataset
from partsight.training.tuning.embedder import export_tuned_embedder, tune_embedder
from partsight.training.tuning.segmenter import export_tuned_segmenter, tune_segmenter
from partsight.training.tuning.time_budget import TimeBudget
from partsight.training.tuning.validation import SCENE_COUNT, evaluate_networks
from partsight.utils.progress import ProgressCallback
from partsight.utils.subsampling import subsample_evenly

MAX_MINUTES = 24 * 60
MIN_F1_GAIN = 0.03
"""The validation scenes resemble the training scenes, so a smaller gain on them may be a loss on real photos."""
_MIN_BROAD_CLASS_FRACTION = 0.25  # otherwise the shipped embedder stays, which rejects untaught look-alikes better
_MAX_TUNED_EMBEDDER_OFFSET = -0.5  # it draws untaught parts toward the taught ones too, which validation cannot see
_TIMED_EXAMPLE_COUNT = 5
_EXPORT_SECONDS = 7  # for each network, on an idle core
_QUANTIZATION_COST_IN_EXAMPLES = 50  # it takes about as long as extracting the features of this many
_MAX_CLOSING_FRACTION = 0.7


@dataclass(frozen=True)
class TuningResult:
    before: ValidationScore
    after: ValidationScore
    held_out_count: int
    """If it is 0, the scores are for examples that tuning trained on."""
    unknown_class_names: list[str]
    """Names in the labeled set that the catalog lacks."""
    logit_offset: float = 0
    """Of the refitted decision. `after` includes it."""

    @property
    def is_accepted(self) -> bool:
        """Whether F1 rose by at least `MIN_F1_GAIN`, and no more parts were misnamed."""
        is_better = self.after.f1 - self.before.f1 >= MIN_F1_GAIN
        return is_better and self.after.misnamed_fraction <= self.before.misnamed_fraction


@contextmanager
def _use_training_settings(network_count: int) -> Iterator[None]:
    """Divides the cores among the networks and their batch samplers, and suppresses the exporter's warnings."""
    threads, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(max((threads - threads // 4) // network_count, 1))
    cv2.setNumThreads(1)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), limit_blas_threads():
            yield
    finally:
        logging.disable(logging.NOTSET)
        cv2.setNumThreads(opencv_threads)
        torch.set_num_threads(threads)


def _read_validated_dataset(labeled_path: str | os.PathLike[str]) -> list[LabeledImage]:
    images, problems = read_labeled_dataset(labeled_path), []
    if not all(label.box for image in images for label in image.labels):
        raise FormatError(f"{labeled_path}: has no boxes; for a folder of photos for each part, use `partsight teach`")
    for image in images:
        try:
            image.validate_labels()
        except PartsightError as error:
            problems.append(str(error))
    if problems:
        raise FormatError("\n".join(problems))
    return images


def _estimate_closing_seconds(catalog: Catalog, cache: FeatureCache, pipeline: Pipeline) -> float:
    """Estimates the time after training: export, quantization, feature extraction with the new networks, validation."""
    timings = []
    for example in cache.examples[subsample_evenly(cache.examples, _TIMED_EXAMPLE_COUNT)]:
        start_time = time.monotonic()
        image = load_stored_image(catalog, example.image_digest)
        pipeline.process_image(image)
        inference_end_time = time.monotonic()
        cache.feature_extractor.extract_example_features(image, example.box)
        timings.append((inference_end_time - start_time, time.monotonic() - inference_end_time))
    seconds_per_image, seconds_per_example = map(median, zip(*timings, strict=True))
    example_count = len(cache.examples) + _QUANTIZATION_COST_IN_EXAMPLES
    image_count = len(cache.annotations_by_digest) + 2.5 * SCENE_COUNT
    return 2 * _EXPORT_SECONDS + seconds_per_example * example_count + seconds_per_image * image_count


def _train_models(
    dataset: TuningDataset,
    sampler: BatchSampler | None,
    budget: TimeBudget,
    closing_seconds: float,
    config: TuningConfig,
) -> TunedModels:
    """Without a `sampler`, the embedder stays the shipped one."""
    end_seconds = budget.total_seconds - min(closing_seconds, _MAX_CLOSING_FRACTION * budget.remaining_seconds)
    iterate_progress = partial(budget.iterate_progress_until, end_seconds, step_count=config.step_count)
    # Networks this small gain little from a second core each, so the two train concurrently.
    with ThreadPoolExecutor(1) as executor:
        embedder_job = executor.submit(tune_embedder, sampler, iterate_progress(), config) if sampler else None
        try:
            generator = CopyPasteGenerator(dataset, 0)
            segmenter = tune_segmenter(generator, iterate_progress("training"), config)
            embedder = embedder_job.result() if embedder_job else None
        except BaseException:
            budget.stop()
            raise
    budget.report_progress("exporting the networks")
    with tempfile.TemporaryDirectory() as directory:
        return TunedModels(
            export_tuned_segmenter(segmenter, generator, Path(directory, SEGMENTER_FILENAME)),
            export_tuned_embedder(embedder, sampler, Path(directory, EMBEDDER_FILENAME))
            if embedder and sampler
            else (WEIGHTS_DIRECTORY / EMBEDDER_FILENAME).read_bytes(),
            {},
        )


def _compare_networks(
    catalog: Catalog, caches: list[FeatureCache], dataset: TuningDataset, max_offset: float, config: TuningConfig
) -> TuningResult:
    """`caches` are those of the current and the tuned networks."""
    tuned_cache = caches[1]
    cutouts = dataset.held_out or {cutout.example_id: cutout for cutout in dataset.cutouts if cutout.example_id}
    cutouts = {example.id: cutouts[example.id] for example in tuned_cache.examples if example.id in cutouts}
    if not cutouts:
        raise CatalogError(f"{catalog.path}: has no example left to validate the tuning; teach some, and tune again")
    current, tuned = evaluate_networks(
        catalog, caches, cutouts, is_held_out=bool(dataset.held_out), withhold_classes=not config.assume_taught
    )
    before = current.compute_score()
    offset = fit_logit_offset(tuned, before.misnamed_fraction, max_offset)
    unknown_class_names = dataset.group_by_class().keys() - {example.name for example in tuned_cache.examples}
    return TuningResult(before, tuned.compute_score(offset), len(dataset.held_out), sorted(unknown_class_names), offset)


def store_tuning(catalog: Catalog, models: TunedModels, cache: FeatureCache) -> None:
    """Stores `models` and the features that they extracted, in one transaction."""
    with catalog.write_transaction():
        catalog.add_tuned_models(models)
        catalog.write_cache_entries(cache.feature_extractor.cache_key, cache.pending_entries)


def tune_catalog(
    recognizer: Recognizer,
    *,
    minutes: float = 5,
    labeled_path: str | os.PathLike[str] | None = None,
    on_progress: ProgressCallback = lambda _fraction, _stage: None,
    config: TuningConfig | None = None,
) -> TuningResult:
    """Fine-tunes the shipped networks on the catalog, and stores them in it if they beat its current ones.

    Args:
        recognizer: Gives the catalog and the workspace.
        minutes: The total time budget.
        labeled_path: A dataset in which every part has a box, to learn from as well.
        on_progress: Receives the elapsed fraction of `minutes` and the name of the stage.
        config: Overrides the default settings.
    """
    if not 0 < minutes <= MAX_MINUTES:
        raise PartsightError(f"tuning takes more than 0 and at most {MAX_MINUTES} minutes, not {minutes:g}")
    catalog, budget = recognizer.catalog, TimeBudget(minutes * 60, on_progress)
    config = config or TuningConfig()
    labeled_images = _read_validated_dataset(labeled_path) if labeled_path else []
    cache = load_feature_cache(catalog, recognizer.feature_extractor)
    if not cache.examples:
        raise CatalogError(f"nothing is taught in {catalog.path}; first run: partsight teach PHOTO... --name NAME")
    with catalog.write_transaction():  # a read-only catalog fails now, and not after training
        gallery = Gallery(cache)
    closing_seconds = _estimate_closing_seconds(catalog, cache, Pipeline.from_gallery(gallery))
    with limit_blas_threads():
        dataset = collect_tuning_dataset(
            catalog, cache, gallery.scales, labeled_images, recognizer.calibrate_image, budget
        )
        sampler = BatchSampler(dataset, FeatureExtractor.from_pretrained(1).embedder)
    with_embedder = config.assume_taught or sampler.broad_class_fraction >= _MIN_BROAD_CLASS_FRACTION
    with _use_training_settings(1 + with_embedder):
        models = _train_models(dataset, sampler if with_embedder else None, budget, closing_seconds, config)
    budget.report_progress("comparing with the former networks")
    tuned_cache = build_feature_cache(catalog, FeatureExtractor.from_tuned_models(models))
    current_cache = load_feature_cache(catalog, recognizer.feature_extractor)
    max_offset = _MAX_TUNED_EMBEDDER_OFFSET if with_embedder and not config.assume_taught else 0
    result = _compare_networks(catalog, [current_cache, tuned_cache], dataset, max_offset, config)
    if result.is_accepted:
        logit_bias = {example.id: result.logit_offset for example in tuned_cache.examples}
        store_tuning(catalog, replace(models, logit_bias=logit_bias), tuned_cache)
    return result
