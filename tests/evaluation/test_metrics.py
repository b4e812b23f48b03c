import pytest

from partsight import Part, Scene
from partsight.evaluation.metrics import DetectionMetrics, compute_average_precision
from partsight.io.labels import Label


def create_part(name, x, confidence=0.9, width=10):
    return Part(name, confidence, (x, 0, width, 10), [], (x, 5), 0)


def test_metrics_match_a_worked_example():
    labels = [Label(name, (x, 0, 10, 10)) for name, x in [("a", 0), ("a", 20), ("b", 40), ("b", 60), ("b", 80)]]
    parts = [
        create_part("a", 0),
        create_part("b", 20, 0.95),
        create_part("b", 40, width=8),
        create_part(None, 60),
        create_part("a", 200, 0.6),
    ]
    metrics = DetectionMetrics()
    metrics.add_scene(labels, Scene(None, 300, 10, parts))
    assert metrics.compute_summary() == pytest.approx(
        {
            **{"photos": 1, "parts": 5, "precision": 2 / 4, "recall": 2 / 5, "f1": 4 / 9},
            **{"map50": (1 / 2 + 1 / 6) / 2, "mabo": (1 + 1.8 / 3) / 2, "count_error": 1},
        }
    )
    assert metrics.compute_confusion_matrix()[0].tolist() == [[1, 1, 0, 0], [0, 1, 1, 1], [1, 0, 0, 0]]


def test_a_duplicate_detection_is_a_false_positive():
    metrics = DetectionMetrics()
    metrics.add_scene([Label("a")], Scene(None, 30, 10, [create_part("a", 0), create_part("a", 1)]))
    summary = metrics.compute_summary()
    assert (summary["precision"], summary["recall"], summary["map50"]) == (0.5, 1, None)


def test_average_precision_uses_the_precision_envelope():
    assert compute_average_precision([(0.9, True), (0.8, False), (0.7, True), (0.6, True)], 4) == (1 + 0.75 + 0.75) / 4
    assert compute_average_precision([], 3) == 0
