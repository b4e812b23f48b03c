"""Writes detections as a labeled dataset, for a person to correct."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from partsight.io.labels import coco, voc, yolo
from partsight.io.labels.records import Label, LabeledImage, compute_box_corners
from partsight.io.outputs import write_atomically
from partsight.results import UNKNOWN_CLASS_NAME, Part, Scene


class _Layout(NamedTuple):
    image_directory: str
    label_patterns: tuple[str, ...]
    write_labels: Callable[[Path, Sequence[LabeledImage], Sequence[str]], None]


_LAYOUTS = {
    "coco": _Layout("images", ("annotations.json",), coco.write_coco),
    "yolo": _Layout("images", ("data.yaml", "labels/*.txt"), yolo.write_yolo),
    "voc": _Layout("JPEGImages", ("Annotations/*.xml",), voc.write_voc),
}


def _create_label(part: Part) -> Label:
    outline = [(x, y) for x, y in part.outline] if len(part.outline) > 2 else compute_box_corners(part.box)
    return Label(part.name or UNKNOWN_CLASS_NAME, part.box, tuple(outline))


class DraftLabelWriter:
    """Writes a dataset to `directory`, in the `layout` "coco", "yolo" or "voc"."""

    def __init__(self, directory: Path, layout: str) -> None:
        self._directory, self._layout = directory, _LAYOUTS[layout]
        self._used_stems: set[str] = set()
        self.images: list[LabeledImage] = []

    @property
    def output_patterns(self) -> list[str]:
        """Glob patterns of the files that it writes, for `OutputPolicy.open_directory`."""
        return [f"{self._layout.image_directory}/*.jpg", *self._layout.label_patterns]

    def add_scene(self, pixels: np.ndarray, scene: Scene) -> None:
        """Saves `pixels` without metadata, so that every tool sees the orientation that the labels refer to."""
        base_stem = Path(scene.photo or "photo").stem.encode(errors="replace").decode().replace("?", "_")
        stems = itertools.chain([base_stem], (f"{base_stem}-{number}" for number in itertools.count(2)))
        stem = next(stem for stem in stems if stem.casefold() not in self._used_stems)
        self._used_stems.add(stem.casefold())
        path = self._directory / self._layout.image_directory / f"{stem}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            Image.fromarray(pixels).save(temporary_path, quality=95, subsampling=0)
        self.images.append(LabeledImage(path, list(map(_create_label, scene.parts)), (scene.width, scene.height)))

    def write_labels(self, class_names: Sequence[str]) -> None:
        """Writes the label files. Class ids follow the order of `class_names`."""
        used_names = (label.name for image in self.images for label in image.labels)
        if self.images:
            self._layout.write_labels(self._directory, self.images, list(dict.fromkeys([*class_names, *used_names])))
