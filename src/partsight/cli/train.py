"""`partsight train`: trains a classifier on crops."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from partsight.cli.options import ForceOption, SegmenterOption, parse_numbers
from partsight.cli.terminal import open_progress_bar, print_message, print_result, print_table, track_progress
from partsight.errors import require_extra
from partsight.io.outputs import OutputPolicy

_MAX_TABLE_ROWS = 12
_OUTPUT_PATTERNS = ("model.onnx", "report.json", "curves.png", "roc.png", "confusion.png")


def _create_network_option(flag: str, help_text: str) -> Any:
    return typer.Option(flag, help=help_text, rich_help_panel="The network (defaults are its own)", show_default=False)


def _create_training_option(flag: str, help_text: str) -> Any:
    return typer.Option(
        flag, help=help_text, rich_help_panel="The training (defaults are the network's)", show_default=False
    )


def _print_report(report: dict[str, Any]) -> None:
    tested = [(name, *scores.values()) for name, scores in report["classes"].items() if scores["pictures"]]
    hardest = sorted(tested, key=lambda row: row[2])[:_MAX_TABLE_ROWS]
    if hardest:
        title = "hardest classes" if len(hardest) < len(tested) else "class"
        rows = [(name, "" if precision is None else precision, *rest) for name, precision, *rest in hardest]
        print_table([title, "precision", "recall", "tested"], rows)
    if folds := report["fold_accuracies"]:
        print_result(f"cross-validation: {sum(folds) / len(folds):.1%}, from {min(folds):.1%} to {max(folds):.1%}")
    accuracy = f"{report['test_accuracy']:.1%} of {report['pictures']['test']}" if tested else "nothing was set aside"
    print_result(f"{report['network']}, {report['parameters']:,} parameters; test: {accuracy}")


def train_classifier(
    crops: Annotated[
        Path,
        typer.Argument(metavar="CROPS", help="A subdirectory of images for each class, a catalog, or a labeled set."),
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Where the model, its report and the plots go.")
    ],
    network: Annotated[
        str,
        typer.Option(
            "--network",
            metavar="NAME",
            help="auto, kit-cnn, kit-svm, shallow, pca-svm, tiny-cnn, aksharanet, contour-cnn, contour-lenet, "
            "or any model of timm's.",
        ),
    ] = "auto",
    test: Annotated[
        Path | None, typer.Option("--test", metavar="CROPS", help="Test on these, and set none aside.")
    ] = None,
    force: ForceOption = False,
    segmenter_spec: SegmenterOption = None,
    size: Annotated[int | None, _create_network_option("--size", "The input's side in pixels.")] = None,
    pretrained: Annotated[
        bool | None, _create_network_option("--pretrained/--from-scratch", "auto and timm's.")
    ] = None,
    width: Annotated[float | None, _create_network_option("--width", "aksharanet: a factor on its channels.")] = None,
    depth: Annotated[int | None, _create_network_option("--depth", "aksharanet: segments in each module.")] = None,
    filters: Annotated[
        int | None, _create_network_option("--filters", "tiny-cnn: the paper's configuration 1, 2 or 3.")
    ] = None,
    hidden: Annotated[int | None, _create_network_option("--hidden", "shallow: its neurons.")] = None,
    features: Annotated[
        str | None, _create_network_option("--features", "kit-svm: pixels, aspect-hue, colour or censure.")
    ] = None,
    kernel: Annotated[
        str | None, _create_network_option("--kernel", "SVMs: linear, quadratic, cubic or gaussian.")
    ] = None,
    components: Annotated[
        int | None, _create_network_option("--components", "SVMs: principal components, or 0 for no PCA.")
    ] = None,
    epochs: Annotated[int | None, _create_training_option("--epochs", "At most.")] = None,
    batch: Annotated[int | None, _create_training_option("--batch", "Images in each step, over all processes.")] = None,
    optimizer: Annotated[
        str | None, _create_training_option("--optimiser", "sgd (with momentum), adamw or lbfgs.")
    ] = None,
    rate: Annotated[float | None, _create_training_option("--rate", "The learning rate.")] = None,
    drop_period: Annotated[
        int | None, _create_training_option("--drop-period", "Epochs between drops of the rate; 0 anneals it smoothly.")
    ] = None,
    drop_factor: Annotated[
        float | None, _create_training_option("--drop-factor", "What each drop multiplies the rate by.")
    ] = None,
    patience: Annotated[
        int | None, _create_training_option("--patience", "Stop after so many epochs without a lower validation loss.")
    ] = None,
    augment: Annotated[
        str | None, _create_training_option("--augment", "none, shift, upright, any (any rotation), or auto.")
    ] = None,
    split: Annotated[
        str | None, _create_training_option("--split", "Percent for training, validation and test, as in 70,15,15.")
    ] = None,
    folds: Annotated[int | None, _create_training_option("--folds", "Cross-validate with so many folds first.")] = None,
    seed: Annotated[int | None, _create_training_option("--seed", "For the split and the training.")] = None,
) -> None:
    """Train a classifier, for `find --namer` and `classify`. After a kill, the same command resumes."""
    from partsight.training.classifiers import train

    settings: dict[str, Any] = {
        "network": network,
        "size": size,
        "pretrained": pretrained,
        "width": width,
        "depth": depth,
        "filters": filters,
        "hidden": hidden,
        "features": features,
        "kernel": kernel,
        "components": components,
        "epochs": epochs,
        "batch": batch,
        "optimiser": optimizer,
        "rate": rate,
        "drop_factor": drop_factor,
        "drop_period": drop_period,
        "patience": patience,
        "augment": augment,
        "split": split,
        "folds": folds,
        "seed": seed,
    }
    if split is not None:
        settings["split"] = parse_numbers(split.replace("/", ","), "--split", "70,15,15", [3])
    is_main_process = os.environ.get("RANK", "0") == "0"  # under torchrun, only rank 0 prints and writes
    policy = OutputPolicy(force=force, inputs=[crops, test])
    outputs = policy.open_directory(output_directory, _OUTPUT_PATTERNS) if is_main_process else nullcontext()
    with require_extra("train", "training"), outputs, open_progress_bar() as on_progress:
        if is_main_process:
            settings |= {"progress": track_progress, "report": on_progress, "note": print_message}
        report = train(crops, output_directory, test=test, finder=segmenter_spec, **settings)
    if report:
        _print_report(report)
        print_message(f"model.onnx, report.json and the plots are in {output_directory}")
