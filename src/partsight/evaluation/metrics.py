"""Compares scenes with their labels. `docs/accuracy.md` defines each metric."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from partsight.geometry.matching import match_boxes
from partsight.geometry.shape import compute_box_iou
from partsight.io.labels import Label
from partsight.results import UNKNOWN_CLASS_NAME, Part, Scene

_MAP_MIN_IOU = 0.5


@dataclass(frozen=True)
class DetectionMatch:
    """A label and its detection. A missed label has no part, and a spurious detection has no label."""

    label: Label | None
    part: Part | None

    @property
    def is_correct(self) -> bool:
        return self.label is not None and self.part is not None and self.label.name == self.part.name


def _compute_iou_matrix(labels: Sequence[Label], parts: Sequence[Part]) -> np.ndarray:
    """Returns shape (labels, parts). A label without a box has an IoU of 1 with every part."""
    iou = compute_box_iou([label.box or (0, 0, 0, 0) for label in labels], [part.box for part in parts])
    iou[[label.box is None for label in labels]] = 1
    return iou


def match_detections(labels: Sequence[Label], parts: Sequence[Part], min_iou: float) -> list[DetectionMatch]:
    """Matches one to one by descending IoU, pairs with the same name first. Unmatched labels and parts follow."""
    iou = _compute_iou_matrix(labels, parts)
    has_same_name = np.array([label.name == part.name for label in labels for part in parts], bool).reshape(iou.shape)
    unmatched_labels, unmatched_parts = dict(enumerate(labels)), dict(enumerate(parts))
    matches = [
        DetectionMatch(unmatched_labels.pop(label_index), unmatched_parts.pop(part_index))
        for label_index, part_index in match_boxes(iou, min_iou, is_preferred=has_same_name)
    ]
    matches += [DetectionMatch(label, None) for label in unmatched_labels.values()]
    return matches + [DetectionMatch(None, part) for part in unmatched_parts.values()]


def compute_average_precision(detections: Sequence[tuple[float, bool]], label_count: int) -> float:
    """Returns the area under the precision envelope, as in PASCAL VOC since 2010.

    Args:
        detections: The confidence of each detection of one class, and whether it is a true positive.
        label_count: The number of labeled instances of that class.
    """
    ranked = sorted(detections, key=lambda detection: -detection[0])
    is_true_positive = np.array([is_correct for _, is_correct in ranked], bool)
    precision = np.cumsum(is_true_positive) / np.arange(1, len(ranked) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[is_true_positive].sum() / label_count)


def _compute_rates(correct_count: int, predicted_count: int, label_count: int) -> dict[str, float]:
    return {
        "precision": correct_count / max(predicted_count, 1),
        "recall": correct_count / max(label_count, 1),
        "f1": 2 * correct_count / max(predicted_count + label_count, 1),
    }


@dataclass
class DetectionMetrics:
    """Accumulates detection metrics over scenes."""

    min_iou: float = 0.5
    image_count: int = 0
    pair_counts: Counter[tuple[str | None, str | None, bool]] = field(default_factory=Counter)
    """By true name (None for background), predicted name (None for unknown), and whether a part was detected."""
    _detections_by_class: dict[str, list[tuple[float, bool]]] = field(default_factory=lambda: defaultdict(list))
    _best_ious_by_class: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    _total_count_error: int = 0

    def add_scene(self, labels: Sequence[Label], scene: Scene) -> list[DetectionMatch]:
        matches = match_detections(labels, scene.parts, self.min_iou)
        self.image_count += 1
        for match in matches:
            label, part = match.label, match.part
            self.pair_counts[label.name if label else None, part.name if part else None, part is not None] += 1
        true_counts, predicted_counts = Counter(label.name for label in labels), Counter(scene.counts())
        self._total_count_error += (true_counts - predicted_counts).total() + (predicted_counts - true_counts).total()
        if all(label.box for label in labels):
            self._add_box_statistics(labels, scene.parts)
        return matches

    def _add_box_statistics(self, labels: Sequence[Label], parts: Sequence[Part]) -> None:
        """Records what MABO and mAP need. As mAP defines it, detections take labels in order of confidence."""
        parts = sorted(parts, key=lambda part: -part.confidence)
        iou = _compute_iou_matrix(labels, parts)
        label_names = np.array([label.name for label in labels])
        for label, label_ious in zip(labels, iou, strict=True):
            self._best_ious_by_class[label.name].append(float(label_ious.max(initial=0)))
        for part_index, part in enumerate(parts):
            if part.name is None:
                continue
            same_class_ious = iou[:, part_index] * (label_names == part.name)
            is_true_positive = bool(same_class_ious.max(initial=0) >= _MAP_MIN_IOU)
            if is_true_positive:
                iou[same_class_ious.argmax()] = 0
            self._detections_by_class[part.name].append((part.confidence, is_true_positive))

    def get_class_names(self) -> list[str]:
        """Returns the names that occur in labels or predictions, sorted."""
        return sorted({name for key in self.pair_counts for name in key[:2] if name is not None})

    def compute_class_metrics(self) -> dict[str, dict[str, float]]:
        label_counts: Counter[str | None] = Counter()
        predicted_counts: Counter[str | None] = Counter()
        for (true_name, predicted_name, _), count in self.pair_counts.items():
            label_counts[true_name] += count
            predicted_counts[predicted_name] += count
        return {
            name: {
                "parts": label_counts[name],
                **_compute_rates(self.pair_counts[name, name, True], predicted_counts[name], label_counts[name]),
            }
            for name in self.get_class_names()
        }

    def compute_summary(self) -> dict[str, float | None]:
        """Returns the metrics over all classes. `map50` and `mabo` are None for a dataset without boxes."""
        label_count = sum(count for (name, _, _), count in self.pair_counts.items() if name is not None)
        predicted_count = sum(count for (_, name, _), count in self.pair_counts.items() if name is not None)
        correct_count = sum(self.pair_counts[name, name, True] for name in self.get_class_names())
        average_precisions = [
            compute_average_precision(self._detections_by_class[name], len(best_ious))
            for name, best_ious in self._best_ious_by_class.items()
        ]
        mean_best_ious = [np.mean(best_ious) for best_ious in self._best_ious_by_class.values()]
        return {
            "photos": self.image_count,
            "parts": label_count,
            **_compute_rates(correct_count, predicted_count, label_count),
            "map50": float(np.mean(average_precisions)) if average_precisions else None,
            "mabo": float(np.mean(mean_best_ious)) if mean_best_ious else None,
            "count_error": self._total_count_error / max(self.image_count, 1),
        }

    def compute_confusion_matrix(self) -> tuple[np.ndarray, list[str], list[str]]:
        """Returns counts of shape (classes + 1, classes + 2), the true names of the rows, and the predicted names."""
        names = self.get_class_names()
        indices: dict[str | None, int] = {name: index for index, name in enumerate(names)}
        background_row, unknown_column, missed_column = -1, -2, -1
        counts = np.zeros((len(names) + 1, len(names) + 2), int)
        for (true_name, predicted_name, is_detected), count in self.pair_counts.items():
            column = indices.get(predicted_name, unknown_column) if is_detected else missed_column
            counts[indices.get(true_name, background_row), column] = count
        return counts, [*names, "(no part)"], [*names, UNKNOWN_CLASS_NAME, "(not found)"]
