"""Images with their annotations, and the geometry that the label readers share."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

import numpy as np

from partsight.errors import CatalogError, FormatError
from partsight.io.images import ImageSource, get_source_name, read_image, read_image_size
from partsight.results import UNKNOWN_CLASS_NAME, Box
from partsight.utils.names import fold_name, validate_name

MAX_LABEL_FILE_MEGABYTES = 500
_ELLIPSE_VERTEX_COUNT = 32

type Point = tuple[float, float]


@dataclass(frozen=True)
class Label:
    name: str
    box: Box | None = None
    """In pixels of the upright image. Without a box, the image shows one or more instances of `name`."""
    outline: tuple[Point, ...] = ()


def compute_bounding_box(points: Iterable[Sequence[float]]) -> Box:
    xs, ys = ([float(value) for value in values] for values in zip(*points, strict=True))
    if not all(map(math.isfinite, xs + ys)):
        raise ValueError("a coordinate is not a finite number")
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)


def _place_offsets(offsets: Iterable[Point], center: Point, degrees: float) -> list[Point]:
    """Rotates `offsets` from +x toward +y, which is clockwise in an image, and adds `center`."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return [(round(center[0] + x * cos - y * sin, 3), round(center[1] + x * sin + y * cos, 3)) for x, y in offsets]


def compute_box_corners(box: Box, degrees: float = 0) -> list[Point]:
    """Returns the corners of `box` after a clockwise rotation about its center."""
    x, y, width, height = box
    offsets = [(sign_x * width / 2, sign_y * height / 2) for sign_x, sign_y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    return _place_offsets(offsets, (x + width / 2, y + height / 2), degrees)


def compute_ellipse_polygon(center: Point, radii: Point, degrees: float = 0) -> list[Point]:
    """Returns a polygon that approximates an ellipse after a clockwise rotation about `center`."""
    angles = (math.tau * index / _ELLIPSE_VERTEX_COUNT for index in range(_ELLIPSE_VERTEX_COUNT))
    offsets = [(radii[0] * math.cos(angle), radii[1] * math.sin(angle)) for angle in angles]
    return _place_offsets(offsets, center, degrees)


def rotate_box(box: Box, degrees: float) -> Box:
    """Returns the axis-aligned box around `box` after a clockwise rotation about its center."""
    return compute_bounding_box(compute_box_corners(box, degrees)) if degrees and min(box[2:]) > 0 else box


@dataclass
class LabeledImage:
    source: ImageSource
    labels: list[Label] = field(default_factory=list)
    size: tuple[int, int] | None = None
    """The width and height that the boxes refer to."""
    ignored_boxes: list[Box] = field(default_factory=list)
    """Boxes of crowds and of unknown parts, which are neither a class nor background."""
    label_path: Path | None = None
    """The file that contains the labels."""

    def add_label(self, name: str, box: Box, outline: Iterable[Sequence[float]] = (), *, location: str) -> None:
        """Validates and adds a label. `location` identifies it within `label_path` in error messages."""
        points = tuple((float(x), float(y)) for x, y in outline)
        is_finite = math.isfinite(sum(box) + sum(map(sum, points)))
        if not (is_finite and min(box[2:]) > 0):
            raise FormatError(f"{self.label_path}: {location} has a box with no area: {list(box)}")
        if fold_name(name) == UNKNOWN_CLASS_NAME:
            self.ignored_boxes.append(box)
            return
        try:
            self.labels.append(Label(validate_name(name), box, points if len(points) > 2 else ()))
        except CatalogError as error:
            raise FormatError(f"{self.label_path}: {location}: {error}") from error

    def _clip_labels(self, width: int, height: int) -> list[Label]:
        source_name = get_source_name(self.source) or "the image"
        if self.label_path:
            source_name += f" (labeled in {self.label_path})"
        if self.size is not None and self.size != (width, height):
            raise FormatError(
                f"{source_name}: is {width}x{height} when upright, but its labels are for "
                f"{self.size[0]}x{self.size[1]}; export the set again together with its photos"
            )
        labels = []
        for label in self.labels:
            clipped_box = None
            if label.box is not None:
                x, y, box_width, box_height = label.box
                left, top = max(x, 0), max(y, 0)
                clipped_box = left, top, min(x + box_width, width) - left, min(y + box_height, height) - top
                if not min(clipped_box[2:]) >= 1:
                    raise FormatError(f"{source_name}: the box {list(label.box)} of {label.name!r} covers none of it")
            labels.append(replace(label, name=validate_name(label.name), box=clipped_box))
        return labels

    def validate_labels(self) -> None:
        """Raises the label errors of `load_image_and_labels`, without decoding the image."""
        self._clip_labels(*read_image_size(self.source))

    def load_image_and_labels(self) -> tuple[np.ndarray, list[Label]]:
        """Returns RGB pixels of shape (height, width, 3), and the labels with their boxes clipped to them."""
        pixels = read_image(self.source)
        return pixels, self._clip_labels(pixels.shape[1], pixels.shape[0])


def resolve_image_path(label_path: Path, file_name: str, split: str | None = None) -> Path:
    """Finds the image `file_name` beside `label_path`, or in an image directory beside or above it.

    `split` names a subdirectory to try. It defaults to the end of the stem, as in `instances_train2017.json`.
    """
    relative_path = Path(PureWindowsPath(file_name).as_posix())
    directory, parent = label_path.parent, label_path.absolute().parent.parent
    split = split or label_path.stem.rpartition("_")[2]
    search_directories = (
        *(directory, directory / "images" / split, directory / "images"),
        *(parent / "images" / split, parent / "images", parent / "JPEGImages", parent / split),
    )
    for suffix_path in (relative_path, relative_path.name):
        for search_directory in search_directories:
            if (path := search_directory / suffix_path).is_file():
                return path
    raise FormatError(f"{label_path}: names the photo {file_name!r}, which is not beside it or in an images directory")
