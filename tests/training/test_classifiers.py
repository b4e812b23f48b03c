import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from models import CORNER_COUNTS, draw_polygon, write_shape_dataset
from PIL import Image
from rig import TRAY_COUNTS, render_tray

from partsight import PartsightError, Recognizer
from partsight.classification.onnx_classifier import OnnxClassifier
from partsight.training.classifiers import splits, train, trainer
from partsight.training.classifiers.config import TrainingConfig
from partsight.training.classifiers.export import count_parameters, fold_batch_norms
from partsight.training.classifiers.metrics import compute_metrics
from partsight.training.classifiers.networks import build_network


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return write_shape_dataset(tmp_path_factory.mktemp("shapes"), images_per_class=30)


@pytest.fixture(autouse=True)
def single_thread():
    previous_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(previous_count)


@pytest.mark.parametrize(
    ("network", "size", "classes", "count"),
    [("kit-cnn", 300, 14, 3_617_294), ("kit-cnn", 150, 31, 529_887), ("contour-cnn", None, 19, 27_354)],
)
def test_parameter_counts_match_the_papers(network, size, classes, count):
    assert (
        count_parameters(fold_batch_norms(build_network(TrainingConfig.for_network(network, size=size), classes)))
        == count
    )


@pytest.mark.parametrize(
    ("network", "settings", "min_accuracy"),
    [
        ("shallow", {"epochs": 5}, 0.9),
        ("pca-svm", {"kernel": "gaussian", "folds": 3}, 0.9),
        ("kit-svm", {}, 0.9),
        ("kit-svm", {"features": "censure"}, 0.5),
        ("tiny-cnn", {"filters": 2}, 0.9),
        ("contour-cnn", {"epochs": 8}, 0.9),
        ("contour-lenet", {"epochs": 14}, 0.9),
        ("kit-cnn", {"size": 90, "epochs": 6, "batch": 8}, 0.6),
        ("aksharanet", {"size": 32, "width": 0.25, "depth": 2, "epochs": 8, "batch": 16}, 0.6),
        ("auto", {"size": 48, "epochs": 5, "batch": 16}, 0.6),
    ],
)
def test_each_network_trains_and_exports_with_its_report(network, settings, min_accuracy, shapes, tmp_path):
    report = train(shapes, tmp_path, network, **settings)
    assert report == json.loads((tmp_path / "report.json").read_text(encoding="utf-8")) | {"recipe": report["recipe"]}
    assert report["test_accuracy"] >= min_accuracy
    assert len(report["fold_accuracies"]) == settings.get("folds", 0)
    assert set(report["classes"]) == set(CORNER_COUNTS) == set(OnnxClassifier(tmp_path).class_names)
    assert {"model.onnx", "confusion.png", "roc.png"} <= {path.name for path in tmp_path.iterdir()}


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 25)), min_size=12), st.integers(0, 99))
def test_splits_partition_samples_and_keep_duplicates_together(samples, seed):
    labels, groups = np.array(samples).T
    outer_split = splits.split_stratified(labels, groups, (70, 15, 15), seed)
    for split in (outer_split, *splits.generate_folds(labels, groups, outer_split, 3, seed)):
        assert sorted(np.concatenate(split)) == list(range(len(samples)))
        assert sum(len(set(groups[subset])) for subset in split) == len(set(groups))


def test_undefined_metrics_are_none():
    metrics = compute_metrics("abc", np.array([0, 0, 1]), np.eye(3)[[0, 2, 0]])
    assert metrics["test_accuracy"] == pytest.approx(1 / 3)
    assert metrics["classes"] == {
        "a": {"precision": 0.5, "recall": 0.5, "pictures": 2},
        "b": {"precision": None, "recall": 0, "pictures": 1},
        "c": {"precision": 0, "recall": None, "pictures": 0},
    }


def test_step_decay_and_early_stopping():
    config = TrainingConfig.for_network("tiny-cnn", drop_period=5, drop_factor=0.5)
    assert [trainer.compute_learning_rate(config, epoch) for epoch in (0, 4.9, 5, 10)] == [0.02, 0.02, 0.01, 0.005]
    history = [trainer.EpochMetrics(0, 0, 0, loss, 0) for loss in (3, 2, 2.5, 2.1)]
    assert [trainer.should_stop_early(history, patience) for patience in (0, 2, 3)] == [False, True, False]


def test_resumed_training_matches_uninterrupted_training(shapes, tmp_path):
    def interrupt_training(fraction, _stage):
        if fraction > 0.6:
            raise KeyboardInterrupt

    settings, stages = {"epochs": 4, "augment": "any"}, []
    uninterrupted = train(shapes, tmp_path / "complete", "tiny-cnn", **settings)
    with pytest.raises(KeyboardInterrupt):
        train(shapes, tmp_path / "interrupted", "tiny-cnn", report=interrupt_training, **settings)
    resumed = train(
        shapes, tmp_path / "interrupted", "tiny-cnn", report=lambda _, stage: stages.append(stage), **settings
    )
    assert stages[0].startswith("resuming from epoch")
    assert resumed["history"] == uninterrupted["history"]
    assert not list((tmp_path / "interrupted").glob("*.pt"))


def test_two_processes_train_one_model_that_runs_without_pytorch(shapes, tmp_path):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    arguments = ["-m", "partsight", "train", shapes, "--network", "contour-cnn", "--epochs", "8", "--out", tmp_path]
    subprocess.run([*launcher, *arguments], check=True, capture_output=True)
    report = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))
    assert (report["processes"], report["test_accuracy"]) == (2, 1)
    Image.fromarray(draw_polygon(3, 1, 100, 256)).save(tmp_path / "new.png")
    command = "import sys; sys.modules['torch'] = None; from partsight.cli import main; main()"
    arguments = ["classify", tmp_path / "model.onnx", tmp_path / "new.png", "--format", "json"]
    line = json.loads(subprocess.check_output([sys.executable, "-c", command, *arguments]))
    assert (list(line), line["name"]) == (["photo", "name", "confidence"], "triangle")


def test_model_trained_on_catalog_classifies_scene(run_cli, working_directory):
    train("parts.catalog", "model", "contour-cnn", epochs=40, split=(100, 0, 0))
    (working_directory / "parts.catalog").unlink()
    names = [
        part["name"]
        for part in json.loads(run_cli("find", "tray.png", "--namer", "model", "--format", "json").stdout)["parts"]
    ]
    assert (names.count("screw"), names.count("nut"), len(names)) == (TRAY_COUNTS["screw"], TRAY_COUNTS["nut"], 10)


def test_blank_class_is_sampled_from_background_and_never_reported(working_directory):
    assert "blank" in train("parts.catalog", "model", "kit-cnn", size=90, epochs=1)["classes"]
    recognizer = Recognizer(finder="edges", namer="model/model.onnx")
    assert recognizer.class_names == sorted(TRAY_COUNTS)
    assert "blank" not in recognizer.find(render_tray()).counts()


@pytest.mark.parametrize(
    ("corrupt_dataset", "settings", "message"),
    [
        (lambda crops: (crops / "empty").mkdir(), {}, "empty: contains no images"),
        (lambda crops: (crops / "disc" / "0.png").write_text("no"), {}, "0.png: is not a photo"),
        (
            lambda crops: [shutil.rmtree(crops / name) for name in ("disc", "square")],
            {},
            "only the class 'triangle'",
        ),
        (None, {"network": "resnet19"}, "there is no network 'resnet19'"),
        (None, {"network": "shallow", "kernel": "cubic"}, "shallow has no setting kernel"),
        (None, {"split": (70, 20, 20)}, "add up to 100"),
        (None, {"folds": 50}, "too few images for 50 folds"),
    ],
)
def test_invalid_input_is_rejected_before_writing(corrupt_dataset, settings, message, tmp_path):
    crops = write_shape_dataset(tmp_path / "crops", images_per_class=3)
    if corrupt_dataset:
        corrupt_dataset(crops)
    with pytest.raises(PartsightError, match=message):
        train(crops, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
