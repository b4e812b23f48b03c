"""The plots of a report: learning curves, confusion matrix and ROC curves."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import auc, confusion_matrix, roc_curve

from partsight.io.outputs import save_drawing, write_signed_file
from partsight.training.classifiers.trainer import EpochMetrics
from partsight.visualization.confusion_matrix import MAX_CLASSES, draw_confusion_matrix

_PLOT_FILENAMES = ("curves.png", "confusion.png", "roc.png")
_MAX_ROC_CURVES = 8


def _plot_learning_curves(history: Sequence[EpochMetrics]) -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for label, field in (("training", metric), ("validation", f"validation_{metric}")):
            axes.plot(range(1, len(history) + 1), [getattr(epoch, field) for epoch in history], label=label)
        axes.set(xlabel="epoch", ylabel=metric)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
    return figure


def _plot_roc_curves(class_names: Sequence[str], labels: np.ndarray, probabilities: np.ndarray) -> Figure:
    """A class whose name the font cannot render is identified by its row in the confusion matrix."""
    figure = Figure((6, 5), layout="constrained")
    axes = figure.subplots()
    curves = {label: roc_curve(labels == label, probabilities[:, label])[:2] for label in np.unique(labels).tolist()}
    hardest = sorted(curves, key=lambda label: auc(*curves[label]))[:_MAX_ROC_CURVES]
    lines = [axes.plot(*curves[label])[0] for label in hardest]
    legend_names = [
        class_names[label][:30] if max(class_names[label]) < "\u0530" else f"class {label + 1}" for label in hardest
    ]
    legend = axes.legend(
        lines, [f"{name} ({auc(*curves[label]):.3f})" for name, label in zip(legend_names, hardest, strict=True)]
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    title = f"ROC of the {len(hardest)} hardest classes" if len(curves) > len(hardest) else "ROC"
    axes.set(xlabel="false positive rate", ylabel="true positive rate", title=f"{title}, with the area under each")
    return figure


def draw_plots(
    directory: Path,
    class_names: Sequence[str],
    history: Sequence[EpochMetrics],
    labels: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    """Write the plots that apply, and delete those of an earlier run that do not."""
    curves_path, confusion_path, roc_path = paths = [directory / name for name in _PLOT_FILENAMES]
    for path in paths:
        path.unlink(missing_ok=True)
    with warnings.catch_warnings(action="ignore"):
        if history:
            with write_signed_file(curves_path) as temporary_path:
                _plot_learning_curves(history).savefig(temporary_path)
        if len(set(labels)) > 1:
            with write_signed_file(roc_path) as temporary_path:
                _plot_roc_curves(class_names, labels, probabilities).savefig(temporary_path)
        if len(labels) and len(class_names) <= MAX_CLASSES:
            counts = confusion_matrix(labels, probabilities.argmax(axis=1), labels=range(len(class_names)))
            save_drawing(draw_confusion_matrix(counts, class_names, class_names), confusion_path)
