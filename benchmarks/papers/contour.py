"""The contour paper's tables, on rendered views of 19 meshes, and on COIL-20 with ranges of angles held out."""

import shutil
from pathlib import Path

import numpy as np
from runs import Benchmark, TrainingRun, create_run, format_percent, print_table

from partsight.classification.preprocessing import Preprocessor
from partsight.datasets.rendering import render_mesh_views
from partsight.datasets.samples import load_dataset
from partsight.io.images import read_image
from partsight.training.classifiers.splits import split_stratified

SEEDS = range(5)
SPLIT = (60, 20, 20)
MIN_CIRCLE_RADIUS_RATIO = 0.95  # a plain circle's shortest radius is at least this fraction of its longest
HELD_OUT_ANGLES = [range(start, start + 30) for start in (30, 150, 270)]  # degrees


def list_mesh_paths(directory: Path) -> list[Path]:
    kit = [f"assembly-kit/{number:02}*" for number in (1, 2, 4, 5, 7, 8, 14, 17)]
    patterns = ["gazebo/*.stl", *kit, "factory/*nut_m12*", "factory/*gear_medium*"]
    return [path for pattern in patterns for path in sorted(directory.glob(pattern))]


def prepare_mesh_views(benchmark: Benchmark) -> Path:
    if not (views := benchmark.work_directory / "views").exists():
        shutil.rmtree(views.with_suffix(".partial"), ignore_errors=True)
        render_mesh_views(list_mesh_paths(benchmark.data_directory / "pool" / "meshes"), views.with_suffix(".partial"))
        views.with_suffix(".partial").rename(views)
    return views


def prepare_coil_dataset(benchmark: Benchmark) -> tuple[Path, Path]:
    split_directories = benchmark.work_directory / "coil-seen", benchmark.work_directory / "coil-unseen"
    for path in (benchmark.data_directory / "crops" / "coil-20").glob("*/*.png"):
        directory = split_directories[any(int(path.stem) in angles for angles in HELD_OUT_ANGLES)] / path.parent.name
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, directory / path.name)
    return split_directories


def format_accuracy_without_circles(benchmark: Benchmark, runs: list[TrainingRun]) -> str:
    dataset, accuracies = load_dataset(runs[0].crops, Preprocessor("contour")), []
    for run in runs:
        test = split_stratified(dataset.labels, dataset.groups, SPLIT, run.settings["seed"]).test
        test = test[dataset.inputs[test].min(axis=1) < MIN_CIRCLE_RADIUS_RATIO]
        predictions = benchmark.load_model(run).predict_probabilities(dataset.inputs[test]).argmax(axis=1)
        accuracies.append(np.mean(predictions == dataset.labels[test]))
    return format_percent(accuracies)


def main() -> None:
    benchmark = Benchmark(__doc__)
    views, (train_directory, test_directory) = prepare_mesh_views(benchmark), prepare_coil_dataset(benchmark)
    contours = {
        "contour-cnn": (97.81, [create_run(views, "contour-cnn", seed=seed) for seed in SEEDS]),
        "contour-lenet": (95.94, [create_run(views, "contour-lenet", seed=seed) for seed in SEEDS[:2]]),
    }
    image_settings = {"size": 64, "epochs": 4, "split": SPLIT, "augment": "upright"}
    table_13_runs = {
        "contour-cnn": ("98.33, 27,354, 38", contours["contour-cnn"][1][0]),
        "MobileNetV2": ("98.5, 2,282,323, 57", create_run(views, "mobilenetv2_100", **image_settings)),
        "ResNet-18 (paper: 50)": ("97.9, 23,626,643, 118", create_run(views, "resnet18", **image_settings)),
    }
    coil = {
        "contour-cnn": create_run(train_directory, "contour-cnn", test=test_directory),
        "contour-lenet": create_run(train_directory, "contour-lenet", test=test_directory),
        "auto": create_run(train_directory, "auto", test=test_directory, epochs=8),
    }
    contour_runs = [run for _, runs in contours.values() for run in runs]
    benchmark.train_runs([*contour_runs, *(run for _, run in table_13_runs.values()), *coil.values()])

    rows = [
        (name, paper, benchmark.format_accuracy(runs), format_accuracy_without_circles(benchmark, runs))
        for name, (paper, runs) in contours.items()
    ]
    print_table("Its Table 8", ["network", "paper", "all views", "without plain circles"], rows)
    view = read_image(views / "gear" / "50-030.png")
    rows = [
        (
            name,
            paper,
            benchmark.format_accuracy([run]),
            benchmark.format_parameter_count(run),
            benchmark.measure_latency(run, view),
        )
        for name, (paper, run) in table_13_runs.items()
    ]
    print_table("Its Table 13", ["network", "paper: %, parameters, ms", "ours, %", "parameters", "ms"], rows)
    print_table(
        "COIL-20",
        ["network", "unseen angles, %"],
        [(name, benchmark.format_accuracy([run])) for name, run in coil.items()],
    )


if __name__ == "__main__":
    main()
