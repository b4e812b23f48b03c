"""A classifier's metrics on its test set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support


def _replace_nan(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def compute_metrics(class_names: Sequence[str], labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    """Return report fields for (N,) `labels` and (N, classes) `probabilities`. An undefined ratio is None."""
    if not len(labels):
        classes = {name: {"precision": None, "recall": None, "pictures": 0} for name in class_names}
        return {"test_accuracy": None, "classes": classes}
    predictions = probabilities.argmax(axis=1)
    precisions, recalls, _, supports = precision_recall_fscore_support(
        labels, predictions, labels=range(len(class_names)), average=None, zero_division=np.nan
    )
    return {
        "test_accuracy": float(np.mean(predictions == labels)),
        "classes": {
            name: {"precision": _replace_nan(precision), "recall": _replace_nan(recall), "pictures": int(support)}
            for name, precision, recall, support in zip(class_names, precisions, recalls, supports, strict=True)
        },
    }
