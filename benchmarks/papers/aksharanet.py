"""AksharaNet against MobileNetV2, the patience and drop-period studies, and the cost of the paper's five networks."""

import numpy as np
from runs import Benchmark, create_run, measure_milliseconds, print_table

from partsight.classification.onnx_classifier import ModelMetadata, OnnxClassifier
from partsight.datasets.rendering import render_kannada_characters
from partsight.training.classifiers.config import TrainingConfig
from partsight.training.classifiers.export import count_parameters, fold_batch_norms, write_model
from partsight.training.classifiers.networks import build_network

SEEDS = range(1)  # the two networks differ by far more than seeds do
PAPER_SETTINGS = {"size": 64, "optimiser": "sgd", "rate": 0.01, "batch": 35, "augment": "shift", "split": (75, 15, 10)}
COMPARED_NETWORKS = {"aksharanet": PAPER_SETTINGS, "mobilenetv2_100": PAPER_SETTINGS | {"pretrained": False}}
INPUT_SIZES = {"aksharanet": 299, "mobilenetv2_100": 224, "resnet50": 224, "inception_v3": 299, "legacy_xception": 299}
STUDY_EPOCHS = 20


def measure_network_cost(benchmark: Benchmark, network: str, size: int) -> tuple[object, ...]:
    """The network is untrained, because neither its size nor its latency depends on the weights."""
    config = TrainingConfig.for_network(network, size=size, pretrained=None if network == "aksharanet" else False)
    model, crop = fold_batch_norms(build_network(config, 48)), np.zeros((size, size, 3), np.uint8)
    write_model(
        model,
        ModelMetadata(network, list(map(str, range(48))), config.preprocessor),
        crop,
        benchmark.work_directory / "untrained.onnx",
    )
    classifier = OnnxClassifier(benchmark.work_directory / "untrained.onnx", threads=1)
    return (
        network,
        size,
        f"{count_parameters(model):,}",
        f"{measure_milliseconds(lambda: classifier.classify_crop(crop), 20):.1f}",
    )


def main() -> None:
    benchmark = Benchmark(__doc__)
    handwritten, scenes = (
        benchmark.data_directory / "crops" / name for name in ("kannada-handwritten", "scene-characters")
    )
    if not (rendered := benchmark.work_directory / "rendered-kannada").exists():
        render_kannada_characters(rendered.with_suffix(".partial"))
        rendered.with_suffix(".partial").rename(rendered)
    epoch_budgets = {handwritten: 20, scenes: 10, rendered: 8}  # epochs
    comparison_runs = {
        (crops, network): [create_run(crops, network, epochs=epochs, seed=seed, **base_settings) for seed in SEEDS]
        for crops, epochs in epoch_budgets.items()
        for network, base_settings in COMPARED_NETWORKS.items()
    }
    auto_runs = {crops: [create_run(crops, "auto", seed=seed) for seed in SEEDS] for crops in (handwritten, scenes)}
    auto_runs[rendered] = [create_run(rendered, "auto", epochs=epoch_budgets[rendered])]

    def create_study_runs(**settings):
        return [
            create_run(handwritten, network, epochs=STUDY_EPOCHS, **base_settings, **settings)
            for network, base_settings in COMPARED_NETWORKS.items()
        ]

    periods = {period: create_study_runs(drop_period=period) for period in (5, 10)}
    patiences = {patience: create_study_runs(drop_period=10, patience=patience) for patience in (1, 3)} | {
        "none": periods[10]
    }
    all_runs = [
        run
        for runs in (*comparison_runs.values(), *auto_runs.values(), *periods.values(), *patiences.values())
        for run in runs
    ]
    benchmark.train_runs(sorted(all_runs, key=lambda run: run.settings.get("seed", 0)))

    rows = [
        (
            crops.name,
            epochs,
            *(benchmark.format_accuracy(comparison_runs[crops, network]) for network in COMPARED_NETWORKS),
            benchmark.format_accuracy(auto_runs[crops]),
        )
        for crops, epochs in epoch_budgets.items()
    ]
    print_table("Test accuracy, percent", ["set", "epochs", *COMPARED_NETWORKS, "auto"], rows)
    rows = [
        (
            patience,
            *(f"{benchmark.format_accuracy([run])} after {len(benchmark.read_report(run)['history'])}" for run in runs),
        )
        for patience, runs in patiences.items()
    ]
    print_table("Accuracy, and the epoch of the stop", ["patience", *COMPARED_NETWORKS], rows)
    periods["none: cosine annealing"] = [comparison_runs[handwritten, network][0] for network in COMPARED_NETWORKS]
    rows = [(period, *(benchmark.format_accuracy([run]) for run in runs)) for period, runs in periods.items()]
    print_table("Step decay by 0.1", ["period in epochs", *COMPARED_NETWORKS], rows)
    sizes = [*INPUT_SIZES.items(), *((network, 64) for network in COMPARED_NETWORKS)]
    print_table(
        "With 48 classes",
        ["network", "input", "parameters", "ms"],
        (measure_network_cost(benchmark, network, size) for network, size in sizes),
    )


if __name__ == "__main__":
    main()
