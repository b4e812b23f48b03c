"""Tunings of a few fixed steps on the rendered rig. `score.py` measures what real tunings achieve."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from rig import PART_DESIGNS, STUDIO, TRAY_COUNTS, UNKNOWN_DESIGNS, expand_designs, render_teaching_images, render_tray

pytest.importorskip("torch", reason="the train extra is not installed")

import torch

from partsight import PartsightError, Recognizer
from partsight.catalog import Example, TunedModels
from partsight.classification.gallery_classifier import Prediction
from partsight.gallery.features import FeatureExtractor
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.labels import Label
from partsight.runtime.network import WEIGHTS_DIRECTORY
from partsight.synthesis import kinds
from partsight.synthesis.studio import Design, capture_pixels
from partsight.training.device import DEVICE
from partsight.training.restoring import restore_embedder, restore_segmenter
from partsight.training.segmenter.trainer import compute_batch_losses
from partsight.training.tuning import TuningConfig, TuningResult, class_variation, tune_catalog, validation
from partsight.training.tuning.batch_sampler import BatchSampler
from partsight.training.tuning.calibration import Outcomes, ValidationScore, compute_naming_offset, fit_logit_offset
from partsight.training.tuning.collection import collect_tuning_dataset
from partsight.training.tuning.collector import CutoutCollector
from partsight.training.tuning.copy_paste import CopyPasteGenerator
from partsight.training.tuning.dataset import select_held_out_examples
from partsight.training.tuning.embedder import tune_embedder
from partsight.training.tuning.segmenter import tune_segmenter
from partsight.training.tuning.time_budget import TimeBudget


@pytest.fixture(scope="module", autouse=True)
def memoize_sprites():
    """Each tuning renders the same thousand parts."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(kinds, "build_sprite", functools.cache(kinds.build_sprite))
        yield


@pytest.fixture(scope="module")
def tuned_catalog_path(taught_catalog_path, tmp_path_factory):
    """The shipped networks leave too little to gain on the rig, so this replaces a tuning that rejects every part."""
    path = shutil.copy(taught_catalog_path, tmp_path_factory.mktemp("tuned"))
    with Recognizer(path) as recognizer:
        networks = [(WEIGHTS_DIRECTORY / name).read_bytes() for name in ("finder.onnx", "describer.onnx")]
        logit_bias = {example.id: -50.0 for example in recognizer.catalog.list_examples()}
        recognizer.catalog.add_tuned_models(TunedModels(*networks, logit_bias))
        result = tune_catalog(recognizer, minutes=60, config=TuningConfig(step_count=6))
    assert (result.is_accepted, result.held_out_count) == (True, 4)
    assert result.after.f1 > 0.85
    return path


@pytest.fixture(scope="module")
def screw_dataset():
    """Four examples each of two screws of the same length."""
    designs = {"first": Design("screw", 1, 90), "second": Design("screw", 2, 90)}
    names = [*designs] * 4
    compositor = STUDIO.scatter_parts([designs[name] for name in names], 0)
    labels = [Label(name, compute_mask_box(compositor.labels == label)) for label, name in enumerate(names, 1)]
    collector = CutoutCollector(FeatureExtractor.from_pretrained().segmentation_network, [0.002])
    collector.add_labeled_image(ImagePyramid(capture_pixels(compositor)), labels, [])
    return collector.dataset


@pytest.fixture
def tuned_recognizer(tuned_catalog_path, working_directory):
    with Recognizer(shutil.copy(tuned_catalog_path, working_directory)) as recognizer:
        yield recognizer


def assert_untuned_and_working(recognizer):
    assert recognizer.catalog.tuning_edit_id == 0
    assert recognizer.find(render_tray()).counts() == TRAY_COUNTS


def test_tuning_lowers_the_segmentation_loss_on_new_scenes(screw_dataset):
    generator = CopyPasteGenerator(screw_dataset, 0)
    scenes = [generator.generate_scene() for _ in range(16)]
    batch = [torch.from_numpy(np.stack(field)).to(DEVICE) for field in zip(*scenes, strict=True)]
    tuned = tune_segmenter(generator, np.arange(20) / 20, TuningConfig(link_logit_offset=0))
    with torch.no_grad():
        before, after = (
            sum(compute_batch_losses(network.to(DEVICE), *batch).values()) for network in (restore_segmenter(), tuned)
        )
    assert after < before


def test_tuning_widens_the_margin_between_classes_on_new_crops(screw_dataset):
    sampler = BatchSampler(screw_dataset, FeatureExtractor.from_pretrained(1).embedder)
    crops, targets, _ = sampler.sample_batch()

    @torch.no_grad()
    def compute_margin(network):
        """Returns the mean cosine similarity within a class, minus that between the classes."""
        embeddings = torch.nn.functional.normalize(network(torch.from_numpy(crops).float()))
        first, second = (embeddings[targets == target].mean(dim=0) for target in (1, 2))
        return (first - second).square().sum() / 2

    tuned = tune_embedder(sampler, np.arange(15) / 15, TuningConfig())
    assert compute_margin(tuned) > compute_margin(restore_embedder())


@pytest.mark.parametrize(
    ("f1", "misnamed_fraction", "expected"),
    [(0.84, 0.1, True), (0.84, 0, True), (0.82, 0, False), (0.79, 0, False), (0.95, 0.11, False)],
)
def test_acceptance_needs_a_clearly_higher_f1_and_no_more_misnamed_parts(f1, misnamed_fraction, expected):
    result = TuningResult(ValidationScore(0.8, 100, 0.1), ValidationScore(f1, 100, misnamed_fraction), 4, [])
    assert result.is_accepted is expected


def test_narrow_classes_keep_the_shipped_embedder(tuned_recognizer):
    models = tuned_recognizer.catalog.get_tuned_models()
    assert models.embedder_onnx == (WEIGHTS_DIRECTORY / "describer.onnx").read_bytes()
    assert models.segmenter_onnx != (WEIGHTS_DIRECTORY / "finder.onnx").read_bytes()


def test_a_broad_class_tunes_the_embedder_and_lowers_the_offset(monkeypatch):
    monkeypatch.setattr(TuningResult, "is_accepted", True)
    monkeypatch.setattr(class_variation, "_MIN_NARROW_SIMILARITY", 0.9)
    monkeypatch.setattr(class_variation, "_MIN_KIND_SIMILARITY", 0)
    monkeypatch.setattr(validation, "SCENE_COUNT", 4)
    with Recognizer() as recognizer:
        for seed in range(5):
            recognizer.teach("screw", render_teaching_images(Design("screw", seed, 90), 1))
        result = tune_catalog(recognizer, minutes=60, config=TuningConfig(step_count=2))
        assert (
            recognizer.catalog.get_tuned_models().embedder_onnx != (WEIGHTS_DIRECTORY / "describer.onnx").read_bytes()
        )
        assert len(recognizer.find(render_tray()).parts) == sum(TRAY_COUNTS.values())
    assert result.logit_offset <= -0.5


@pytest.mark.parametrize("seed", range(20))
def test_at_the_naming_offset_the_likeliest_class_has_half_of_the_probability(seed):
    odds = np.exp(np.random.default_rng(seed).uniform(-4, 4) - np.array([0, 2, 3]))
    prediction = Prediction(probabilities=tuple(zip("abc", odds / (1 + odds.sum()), strict=True)))
    odds *= np.exp(compute_naming_offset(prediction))
    assert odds[0] / (1 + odds.sum()) == pytest.approx(0.5)


@pytest.mark.parametrize(("max_misnamed_fraction", "expected"), [(0.5, 0), (0, -1)])
def test_the_refitted_offset_is_only_as_low_as_the_untaught_parts_require(max_misnamed_fraction, expected):
    outcomes = Outcomes(3, [-3, -1.3, -0.6], [True] * 3, [-0.8, 2])
    assert fit_logit_offset(outcomes, max_misnamed_fraction) == expected


def test_a_tuned_catalog_counts_enrolls_and_rejects_unknown_parts(tuned_recognizer):
    assert tuned_recognizer.feature_extractor.cache_key != FeatureExtractor.from_pretrained().cache_key
    assert tuned_recognizer.find(render_tray()).counts() == TRAY_COUNTS
    tuned_recognizer.teach("gear", render_teaching_images(UNKNOWN_DESIGNS[0], 3))
    tuned_recognizer.catalog.forget("chip")
    scene = tuned_recognizer.find(STUDIO.render_image([*UNKNOWN_DESIGNS, PART_DESIGNS["chip"], PART_DESIGNS["nut"]], 5))
    assert (scene.counts(), scene.unknown) == ({"gear": 1, "nut": 1}, 3)


def test_undo_restores_the_networks_and_keeps_what_was_taught_since(tuned_recognizer, run_cli):
    tuned_recognizer.teach("gear", render_teaching_images(UNKNOWN_DESIGNS[0], 2))
    assert "tuning before" in run_cli("tune", "--undo").stderr
    assert "shipped networks" in run_cli("tune", "--undo").stderr
    assert tuned_recognizer.feature_extractor.cache_key == FeatureExtractor.from_pretrained().cache_key
    assert tuned_recognizer.find(STUDIO.render_image([UNKNOWN_DESIGNS[0]], 5)).counts() == {"gear": 1}
    assert "is not tuned" in run_cli("tune", "--undo", status=2).stderr


def test_without_pytorch_a_tuned_catalog_runs_and_tune_says_what_to_install(tuned_recognizer):
    def run_without_torch(*arguments):
        program = "import sys; sys.modules['torch'] = None; from partsight.cli import main; main()"
        return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=False)

    assert "10 parts" in run_without_torch("count", "tray.png").stdout
    process = run_without_torch("tune")
    assert (process.returncode, 'pip install ".[train]"' in process.stderr) == (2, True)


def test_worse_networks_are_not_stored(taught_recognizer):
    config = TuningConfig(assume_taught=True, step_count=3, embedder_rate=0.2, link_logit_offset=-30)
    result = tune_catalog(taught_recognizer, minutes=60, config=config)
    assert result.after.f1 < result.before.f1
    assert (result.after.misnamed_fraction, result.logit_offset) == (0, 0)
    assert_untuned_and_working(taught_recognizer)


def test_ctrl_c_leaves_the_catalog_unchanged(taught_recognizer):
    def interrupt_training(_fraction, stage):
        if stage == "training":
            raise KeyboardInterrupt

    original_bytes = Path("parts.catalog").read_bytes()
    with pytest.raises(KeyboardInterrupt):
        tune_catalog(taught_recognizer, minutes=60, on_progress=interrupt_training)
    assert Path("parts.catalog").read_bytes() == original_bytes


def test_a_kill_while_the_tuning_is_stored_changes_nothing(tuned_catalog_path, working_directory):
    program = """
import os, sys
from partsight.catalog import Catalog
from partsight.gallery.feature_cache import build_feature_cache
from partsight.gallery.features import FeatureExtractor
from partsight.training.tuning.tuner import store_tuning
def exit_abruptly(catalog, *_):
    assert catalog.tuning_edit_id
    os._exit(9)
catalog, models = Catalog("parts.catalog"), Catalog(sys.argv[1]).get_tuned_models()
cache = build_feature_cache(catalog, FeatureExtractor.from_pretrained())
Catalog.write_cache_entries = exit_abruptly
store_tuning(catalog, models, cache)
"""
    assert subprocess.run([sys.executable, "-c", program, tuned_catalog_path], check=False).returncode == 9
    with Recognizer("parts.catalog") as recognizer:
        assert_untuned_and_working(recognizer)


def test_a_full_disk_while_the_tuning_is_stored_changes_nothing(taught_recognizer, tuned_catalog_path):
    resource = pytest.importorskip("resource", reason="Windows has no limit on the size of files")
    with Recognizer(tuned_catalog_path) as tuned_recognizer:
        models = tuned_recognizer.catalog.get_tuned_models()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path("parts.catalog").stat().st_size + 10**6, limits[1]))
    try:
        with pytest.raises(PartsightError, match=r"parts\.catalog: cannot be used"):
            taught_recognizer.catalog.add_tuned_models(models)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_untuned_and_working(taught_recognizer)


def test_bad_labels_are_reported_by_file_before_any_training(taught_recognizer, working_directory):
    for name in "ab":
        box = "<xmin>900</xmin><ymin>1</ymin><xmax>950</xmax><ymax>9</ymax>"
        part = f"<object><name>nut</name><bndbox>{box}</bndbox></object>"
        Path(f"{name}.xml").write_text(f"<annotation><filename>tray.png</filename>{part}</annotation>")
    with pytest.raises(PartsightError, match=r"a\.xml.*covers none of it\n.*b\.xml"):
        tune_catalog(taught_recognizer, labeled_path=working_directory)
    Path("tray.png").unlink()
    with pytest.raises(PartsightError, match=r"a\.xml: names the \w+ 'tray.png'"):
        tune_catalog(taught_recognizer, labeled_path=working_directory)


def compute_mask_box(mask):
    return tuple(map(float, cv2.boundingRect(mask.view(np.uint8))))


def test_unlabeled_parts_are_never_background():
    compositor = STUDIO.scatter_parts([*expand_designs(TRAY_COUNTS), *UNKNOWN_DESIGNS], 2)
    collector = CutoutCollector(FeatureExtractor.from_pretrained().segmentation_network, [0.001])
    example = Example(1, "board", "digest", compute_mask_box(compositor.labels == 1))
    collector.add_partially_labeled_image(ImagePyramid(capture_pixels(compositor)), [example])
    (background,) = collector.dataset.backgrounds
    unlabeled_interiors = cv2.erode((compositor.labels > 1).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    assert (background.labels[unlabeled_interiors] != 0).mean() > 0.99
    assert (background.labels[compositor.labels == 0] == 0).mean() > 0.8


def test_corrections_become_labeled_cutouts_and_negatives():
    compositor = STUDIO.scatter_parts([PART_DESIGNS["nut"]] * 9 + [UNKNOWN_DESIGNS[0]], 2)
    with Recognizer() as recognizer:
        photo = recognizer.open_photo(capture_pixels(compositor))
        *nut_boxes, gear_box = (compute_mask_box(compositor.labels == label) for label in range(1, 11))
        photo.name_parts(nut_boxes, "nut")
        photo.remove_parts([gear_box])
        cache, budget = recognizer.warm_up().feature_cache, TimeBudget(3600, lambda *_: None)
        dataset = collect_tuning_dataset(recognizer.catalog, cache, [0.001], [], recognizer.calibrate_image, budget)
    assert len(cache.examples) <= 5
    assert [cutout.name for cutout in [*dataset.cutouts, *dataset.held_out.values()]] == ["nut"] * 9
    assert [cutout.box for cutout in dataset.negatives] == [pytest.approx(gear_box, abs=4)]
    assert (dataset.backgrounds[0].labels[compositor.labels == 10] == 0).mean() > 0.95


def test_every_box_of_a_labeled_image_becomes_a_labeled_cutout():
    compositor = STUDIO.scatter_parts(expand_designs(TRAY_COUNTS), 2)
    names = [name for name, count in TRAY_COUNTS.items() for _ in range(count)]
    labels = [Label(name, compute_mask_box(compositor.labels == label)) for label, name in enumerate(names, 1)]
    collector = CutoutCollector(FeatureExtractor.from_pretrained().segmentation_network, [0.002])
    collector.add_labeled_image(ImagePyramid(capture_pixels(compositor)), labels, [])
    assert {name: len(cutouts) for name, cutouts in collector.dataset.group_by_class().items()} == TRAY_COUNTS


def test_nothing_is_held_out_from_a_class_with_few_examples():
    examples = [Example(index, name, str(index), (0, 0, 1, 1)) for index, name in enumerate("aabbbbbcccccccccc")]
    assert sorted(example.name for example in select_held_out_examples(examples)) == ["b", "c", "c"]
