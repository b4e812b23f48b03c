"""Measures class-agnostic detection before and after teaching, and the accuracy of names in each confidence bin."""

import argparse
import json
from itertools import pairwise
from pathlib import Path

import numpy as np

from partsight import Recognizer
from partsight.evaluation.metrics import DetectionMatch, match_detections
from partsight.io.labels import read_labeled_dataset

CONFIDENCE_BIN_EDGES = (0.5, 0.7, 0.8, 0.9, 0.95, 1.001)
# Datasets that are scored at a lower IoU have boxes too loose to match by IoU alone, and are skipped.
MIN_IOU = 0.5


def match_test_images(recognizer: Recognizer, directory: Path) -> list[DetectionMatch]:
    images = (image.load_image_and_labels() for image in read_labeled_dataset(directory / "test.json"))
    return [
        match for pixels, labels in images for match in match_detections(labels, recognizer.find(pixels).parts, MIN_IOU)
    ]


def format_detection_metrics(matches: list[DetectionMatch]) -> str:
    """Recall and precision of the boxes, whatever their names."""
    matched_count = sum(bool(match.label and match.part) for match in matches)
    label_count = sum(bool(match.label) for match in matches)
    part_count = sum(bool(match.part) for match in matches)
    return f"recall {matched_count / label_count:.2f}, precision {matched_count / part_count:.2f}"


def print_reliability(title: str, matches: list[DetectionMatch]) -> None:
    named = [(match.part.confidence, match.is_correct) for match in matches if match.part and match.part.name]
    confidences, is_correct = np.array(named).T
    for low, high in pairwise(CONFIDENCE_BIN_EDGES):
        if (is_in_bin := (confidences >= low) & (confidences < high)).any():
            accuracy = is_correct[is_in_bin].mean()
            print(f"{title}, confidence {low:.2f} to {high:.2f}: {is_in_bin.sum()} names, accuracy {accuracy:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+", help="directories with teach.json and test.json")
    closed_set_matches, open_set_matches = [], []
    for directory in parser.parse_args().datasets:
        if json.loads((directory / "test.json").read_text(encoding="utf-8"))["info"]["match_iou"] < MIN_IOU:
            continue
        with Recognizer() as recognizer:
            untaught_matches = match_test_images(recognizer, directory)
            recognizer.teach_set(directory / "teach.json")
            taught_matches = match_test_images(recognizer, directory)
            print(
                f"{directory.name}: nothing taught: {format_detection_metrics(untaught_matches)}; "
                f"taught: {format_detection_metrics(taught_matches)}"
            )
            closed_set_matches += taught_matches
            for part in recognizer.catalog.list_parts()[1::3]:
                recognizer.catalog.forget(part.name)
            open_set_matches += match_test_images(recognizer, directory)
    print_reliability("all taught", closed_set_matches)
    print_reliability("a third untaught", open_set_matches)


if __name__ == "__main__":
    main()
