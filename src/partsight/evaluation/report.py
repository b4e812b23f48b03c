"""Runs a recognizer on labeled images, and collects the metrics and thumbnails of the mistakes."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from partsight.evaluation.metrics import DetectionMatch, DetectionMetrics
from partsight.geometry.pyramid import ImagePyramid
from partsight.io.images import get_file_name, get_source_name
from partsight.io.labels import LabeledImage
from partsight.io.outputs import save_drawing, write_text_file
from partsight.recognizer import Recognizer
from partsight.visualization.confusion_matrix import MAX_CLASSES, draw_confusion_matrix
from partsight.visualization.contact_sheet import MAX_TILES, Tile, create_thumbnail, draw_tile_sheet

_REPORT_FILENAME, _MISTAKES_FILENAME, _CONFUSION_FILENAME = "report.json", "mistakes.png", "confusion.png"
OUTPUT_FILENAMES = (_REPORT_FILENAME, _MISTAKES_FILENAME, _CONFUSION_FILENAME)


def _categorize_mistake(match: DetectionMatch) -> str:
    if match.part is None:
        return "Not found"
    if match.label is None:
        return "Named, but no labeled part is there" if match.part.name else "Unknown, and no labeled part is there"
    return "Wrong name" if match.part.name else "Left unknown"


def _create_tile(image: ImagePyramid, file_name: str, match: DetectionMatch) -> Tile:
    label, part = match.label, match.part
    box = part.box if part else (label and label.box) or (0, 0, image.width, image.height)
    expected = f"is {label.name}" if label else ""
    predicted = f"said {part.name}" if part and part.name else ""
    caption_lines = [expected, predicted or file_name] if label else [file_name, predicted]
    return Tile(create_thumbnail(image, box, np.array(part.outline) if part else None), caption_lines)


class Evaluation:
    """Accumulates results image by image. A detection matches a label if their boxes' IoU is at least `min_iou`."""

    def __init__(self, recognizer: Recognizer, min_iou: float = 0.5) -> None:
        self._recognizer = recognizer
        self.metrics = DetectionMetrics(min_iou)
        self._tiles_by_category: dict[str, list[Tile]] = {}

    def add_image(self, labeled_image: LabeledImage) -> None:
        pixels, labels = labeled_image.load_image_and_labels()
        scene = self._recognizer.find(pixels, label=get_source_name(labeled_image.source))
        image = ImagePyramid(pixels)
        for match in self.metrics.add_scene(labels, scene):
            if match.is_correct:
                continue
            tiles = self._tiles_by_category.setdefault(_categorize_mistake(match), [])
            if len(tiles) < MAX_TILES:
                tiles.append(_create_tile(image, get_file_name(labeled_image.source), match))

    def to_dict(self) -> dict[str, Any]:
        counts, row_names, column_names = self.metrics.compute_confusion_matrix()
        confusion = {"truth": row_names, "answer": column_names, "counts": counts.tolist()}
        return {**self.metrics.compute_summary(), "names": self.metrics.compute_class_metrics(), "confusion": confusion}

    def save_report(self, directory: Path) -> None:
        """Writes `OUTPUT_FILENAMES` to an existing directory. The confusion matrix needs at most `MAX_CLASSES`."""
        write_text_file(directory / _REPORT_FILENAME, json.dumps(self.to_dict(), ensure_ascii=False, indent=1))
        groups = dict(sorted(self._tiles_by_category.items(), reverse=True))
        save_drawing(draw_tile_sheet(groups or {"No mistakes": []}), directory / _MISTAKES_FILENAME)
        if len(self.metrics.get_class_names()) <= MAX_CLASSES:
            matrix = draw_confusion_matrix(*self.metrics.compute_confusion_matrix())
            save_drawing(matrix, directory / _CONFUSION_FILENAME)
