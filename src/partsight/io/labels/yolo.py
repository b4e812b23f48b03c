"""YOLO in the Darknet and Ultralytics layouts: a text file for each image, and the class names in a separate file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PureWindowsPath

import numpy as np

from partsight.errors import FormatError, format_error
from partsight.io.directories import find_files
from partsight.io.files import read_text
from partsight.io.images import list_image_files, read_image_size
from partsight.io.labels.records import MAX_LABEL_FILE_MEGABYTES, LabeledImage, compute_bounding_box
from partsight.io.labels.splits import find_split_words, parse_split_name, read_split_lists, select_split
from partsight.io.outputs import write_text_file

_CONFIG_PATTERNS = ("*.yaml", "*.yml", "*.names", "classes.txt", "*.labels", "labels/classes.txt")
_NESTED_CONFIG_PATTERNS = ("*/*.labels", "*/*.names", "*/classes.txt", "labels/*/classes.txt")
_METADATA_STEMS = ("classes", "readme", "labelmap", "license", "notes")
_MAX_NORMALIZED_COORDINATE = 1.5  # larger values are probably pixels


@dataclass(frozen=True)
class YoloConfig:
    """The content of `data.yaml`, or of a plain list of class names."""

    class_names: dict[int, str]
    split_directories: list[tuple[str, tuple[str, ...]]] = field(default_factory=list)
    """Each split with the last components of the path of an image directory."""
    has_keypoints: bool = False


def read_config(path: Path) -> YoloConfig:
    """Reads `data.yaml`, or a file with a class name on each line. Other YAML gives no class names."""
    import yaml

    text = read_text(path, max_megabytes=10)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return YoloConfig(dict(enumerate(line.strip() for line in text.strip().splitlines())))
    try:
        content = yaml.load(text, yaml.BaseLoader)  # only strings, so that names such as 0805 or NO are preserved
        content = content if isinstance(content, dict) else {}
        names = content.get("names", [])
        if isinstance(names, str):
            raise ValueError("`names` must be a list or a mapping")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        class_names = {int(class_id): name for class_id, name in pairs if isinstance(name, str)}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise FormatError(f"{path}: is not a YOLO data file ({format_error(error)})") from error
    split_directories = []
    for split in ("train", "val", "test"):
        values = content.get(split) or []
        for value in values if isinstance(values, list) else [values]:
            split_directories.append((split, tuple(part for part in PureWindowsPath(str(value)).parts if part != "..")))
    return YoloConfig(class_names, split_directories, has_keypoints="kpt_shape" in content)


def _find_config(directory: Path) -> YoloConfig | None:
    """Searches `directory`, its subdirectories and, because it may be one split, the two directories above it."""
    searches = [(directory, pattern) for pattern in _CONFIG_PATTERNS + _NESTED_CONFIG_PATTERNS]
    searches += [(parent, pattern) for parent in directory.absolute().parents[:2] for pattern in _CONFIG_PATTERNS]
    paths = (path for parent, pattern in searches for path in sorted(parent.glob(pattern, case_sensitive=False)))
    configs = (read_config(path) for path in paths if not path.name.startswith("."))
    return next((config for config in configs if config.class_names), None)


def _replace_directory_name(path: Path, old_name: str, new_name: str) -> Path:
    """Replaces the last `old_name` among the last three components of `path`, to map `labels` to `images` or back."""
    parts = list(path.absolute().parts)
    if old_name in parts[-3:]:
        parts[len(parts) - 1 - parts[::-1].index(old_name)] = new_name
    return Path(*parts)


def _parse_line(line: str, location: str, config: YoloConfig) -> tuple[str, np.ndarray]:
    """Returns the class name and normalized points of shape (N, 2): a polygon, or two corners of a box."""
    try:
        class_id, *values = map(float, line.split())
    except ValueError:
        class_id, values = 0, []
    if len(values) < 4 or not class_id.is_integer():
        raise FormatError(f"{location}: is not a class number and a box or an outline")
    if class_id not in config.class_names:
        raise FormatError(f"{location}: class {class_id:g} is not among the {len(config.class_names)} names")
    point_count = 2 if config.has_keypoints else len(values) // 2  # a confidence may follow
    points = np.reshape(values[: 2 * point_count], (-1, 2))
    if not np.abs(points).max() <= _MAX_NORMALIZED_COORDINATE:
        raise FormatError(f"{location}: lies outside its photo; YOLO's numbers run from 0 to 1")
    if point_count == 2:
        center, size = points
        points = np.array([center - size / 2, center + size / 2])
    return config.class_names[int(class_id)], points


def _read_label_file(label_path: Path, image_path: Path, config: YoloConfig) -> LabeledImage:
    size = read_image_size(image_path)
    image = LabeledImage(image_path, size=size, label_path=label_path)
    for line_number, line in enumerate(read_text(label_path, max_megabytes=MAX_LABEL_FILE_MEGABYTES).splitlines(), 1):
        if line.strip():
            name, normalized_points = _parse_line(line, f"{label_path}, line {line_number}", config)
            points = (normalized_points * size).round(2).tolist()
            image.add_label(name, compute_bounding_box(points), points, location=f"line {line_number}")
    return image


def _pair_label_files(text_paths: Sequence[Path]) -> dict[Path, Path | None]:
    """Maps each label file to its image, or to None if that is missing. Other text files are left out."""

    @cache
    def index_images(directory: Path) -> dict[str, Path]:
        paths = list_image_files(directory) if directory.is_dir() else []
        return {path.stem: path for path in paths if path.parent == directory}

    image_paths = {}
    for path in text_paths:
        image_directory = _replace_directory_name(path.parent, "labels", "images")
        image_path = index_images(path.parent).get(path.stem) or index_images(image_directory).get(path.stem)
        is_metadata = path.name.lower().partition(".")[0] in _METADATA_STEMS or parse_split_name(path.stem)
        if image_path or not is_metadata:
            image_paths[path] = image_path
    return image_paths


def read_yolo(directory: Path, config: YoloConfig | None = None, *, for_evaluation: bool) -> list[LabeledImage]:
    """Reads one split of the dataset in `directory`. Returns no images if it is not a YOLO dataset."""
    label_directory = _replace_directory_name(directory, "images", "labels")
    if label_directory != directory.absolute() and label_directory.is_dir():
        directory = label_directory
    text_paths = find_files(directory, lambda path: path.suffix.lower() == ".txt")
    image_paths = _pair_label_files(text_paths)
    if not image_paths:
        return []
    if not (config := config or _find_config(directory)):
        if any("labels" in path.absolute().parts[-3:] for path in image_paths):
            raise FormatError(f"{directory}: has YOLO labels, but no data.yaml, classes.txt or obj.names to name them")
        return []
    listed_splits = read_split_lists(path for path in text_paths if path not in image_paths)

    def get_splits(label_path: Path) -> set[str]:
        # A directory name takes precedence, because the same file name may occur in several splits.
        if splits := find_split_words(label_path.parent.relative_to(directory)):
            return splits
        parts = (image_paths[label_path] or label_path).parent.absolute().parts
        configured_splits = {split for split, suffix in config.split_directories if parts[-len(suffix) :] == suffix}
        return configured_splits | listed_splits.get(label_path.stem, set())

    images = []
    for label_path in select_split(list(image_paths), get_splits, for_evaluation=for_evaluation):
        if not (image_path := image_paths[label_path]):
            raise FormatError(f"{label_path}: has no photo of that name, beside it or in an images directory")
        images.append(_read_label_file(label_path, image_path, config))
    return images


def write_yolo(directory: Path, images: Sequence[LabeledImage], class_names: Sequence[str]) -> None:
    """Writes `data.yaml`, and `labels/STEM.txt` with the outlines of each image."""
    import yaml

    (directory / "labels").mkdir(exist_ok=True)
    class_ids = {name: class_id for class_id, name in enumerate(class_names)}
    for image in images:
        lines = []
        for label in image.labels:
            coordinates = np.divide(label.outline, image.size or 1).clip(0, 1).ravel()
            lines.append(f"{class_ids[label.name]} {' '.join(f'{value:.6f}' for value in coordinates)}\n")
        write_text_file(directory / "labels" / f"{Path(str(image.source)).stem}.txt", "".join(lines))
    config = {"train": "images", "val": "images", "names": dict(enumerate(class_names))}
    text = yaml.safe_dump(config, allow_unicode=True)
    write_text_file(directory / "data.yaml", f"# Model-labelled by partsight\n{text}")
