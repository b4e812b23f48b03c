"""Detects the format of a labeled dataset, and reads one split of it."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from partsight.errors import FormatError, format_error
from partsight.io.directories import find_files
from partsight.io.files import read_bytes, read_text
from partsight.io.images import list_image_files
from partsight.io.labels import coco, cvat, labelme, voc, yolo
from partsight.io.labels.class_directories import is_container_name, is_layout_name, read_class_directories
from partsight.io.labels.records import MAX_LABEL_FILE_MEGABYTES, LabeledImage
from partsight.io.labels.splits import find_split_words, select_split


@contextmanager
def _translate_parse_errors(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise FormatError(f"{path}: is not a {format_name} file: {error} is missing") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, LookupError, SyntaxError) as error:
        raise FormatError(f"{path}: is not a {format_name} file ({format_error(error)})") from error


def _read_json(path: Path) -> list[LabeledImage]:
    with _translate_parse_errors(path, "COCO or LabelMe"):
        content = json.loads(read_text(path, max_megabytes=MAX_LABEL_FILE_MEGABYTES))
    with _translate_parse_errors(path, "COCO"):
        if "shapes" not in content:
            return coco.read_coco(path, content)
    with _translate_parse_errors(path, "LabelMe"):
        return labelme.read_labelme(path, content)


def _parse_xml(path: Path) -> ElementTree.Element:
    with _translate_parse_errors(path, "VOC or CVAT"):
        return ElementTree.fromstring(read_bytes(path, max_megabytes=MAX_LABEL_FILE_MEGABYTES))


def _read_xml(path: Path, *, for_evaluation: bool) -> list[LabeledImage]:
    root = _parse_xml(path)
    if root.tag == cvat.ROOT_TAG:
        with _translate_parse_errors(path, "CVAT"):
            return cvat.read_cvat(path, root, for_evaluation=for_evaluation)
    with _translate_parse_errors(path, "VOC"):
        return [voc.read_voc(path, root)] if root.tag == voc.ROOT_TAG else []


def _detect_format(path: Path) -> str | None:
    """Returns the label format of a JSON or XML file, or None if it has other content."""
    if path.suffix.lower() == ".xml":
        return {voc.ROOT_TAG: "VOC", cvat.ROOT_TAG: "CVAT"}.get(_parse_xml(path).tag)
    text = read_text(path, max_megabytes=MAX_LABEL_FILE_MEGABYTES)
    if '"annotations"' in text:
        return "COCO"
    # A truncated LabelMe file lacks `imagePath`, which follows the shapes.
    return "LabelMe" if '"imagePath"' in text or '"shape_type"' in text else None


def _read_file(path: Path, *, for_evaluation: bool) -> list[LabeledImage]:
    match path.suffix.lower():
        case ".json":
            return _read_json(path)
        case ".xml":
            return _read_xml(path, for_evaluation=for_evaluation)
        case ".yaml" | ".yml":
            config = yolo.read_config(path)
            return yolo.read_yolo(path.parent, config if config.class_names else None, for_evaluation=for_evaluation)
        case ".txt" if path.absolute().parent.parts[-2:] == ("ImageSets", "Main"):
            xml_paths = voc.list_image_set_files(path)
            return [image for xml_path in xml_paths for image in _read_xml(xml_path, for_evaluation=for_evaluation)]
    return []


def _select_index_file(directory: Path, index_paths: Sequence[Path], *, for_evaluation: bool) -> Path:
    """Returns the COCO or CVAT file of one split."""
    paths = select_split(
        index_paths, lambda path: find_split_words(path.relative_to(directory)), for_evaluation=for_evaluation
    )
    if len(paths) > 1:
        choices = ", ".join(path.relative_to(directory).as_posix() for path in paths[:5])
        raise FormatError(f"{directory}: holds several label files ({choices}); name the one to use")
    return paths[0]


def _select_per_image_files(directory: Path, formats: Mapping[Path, str | None], *, for_evaluation: bool) -> list[Path]:
    """Returns the LabelMe and VOC files of one split. If an image has both, LabelMe takes precedence."""
    read_image_sets = cache(voc.read_image_sets)

    def get_splits(path: Path) -> set[str]:
        return read_image_sets(path.parent).get(path.stem) or find_split_words(path.parent.relative_to(directory))

    paths = [
        path
        for path, label_format in formats.items()
        if label_format == "LabelMe" or (label_format == "VOC" and formats.get(path.with_suffix(".json")) != "LabelMe")
    ]
    return select_split(paths, get_splits, for_evaluation=for_evaluation)


def _check_no_class_directory_ignored(directory: Path, images: Sequence[LabeledImage]) -> None:
    """Raises if the label files of `images` leave out a photo in a directory that may be named after its class."""
    image_paths = [Path(str(image.source)) for image in images]
    labeled_paths = {path.resolve() for path in image_paths}
    selected_splits = {frozenset(find_split_words(os.path.relpath(path.parent, directory))) for path in image_paths}
    label_suffixes = {image.label_path.suffix for image in images if image.label_path}
    for path in list_image_files(directory):
        names = path.parent.relative_to(directory).parts
        has_class_name = any(not is_layout_name(name) and not find_split_words(name) for name in names)
        is_in_selected_split = find_split_words(Path(*names)) in selected_splits
        if not has_class_name or not is_in_selected_split or any(map(is_container_name, names)):
            continue
        # An image of another split has a label file too.
        has_label_file = any(path.with_suffix(suffix).exists() for suffix in label_suffixes)
        if path.resolve() not in labeled_paths and not has_label_file:
            raise FormatError(
                f"{path}: has no labels, so it would be ignored because of the label file {images[0].label_path}; "
                "to use the directory names, remove the label files; to use the labels, name their file or directory"
            )


def _read_directory(directory: Path, *, for_evaluation: bool) -> list[LabeledImage]:
    paths = find_files(directory, lambda path: path.suffix.lower() in (".json", ".xml"))
    formats = {path: _detect_format(path) for path in paths}
    index_paths = [path for path in paths if formats[path] in ("COCO", "CVAT")]
    if index_paths:
        label_paths = [_select_index_file(directory, index_paths, for_evaluation=for_evaluation)]
    else:
        label_paths = _select_per_image_files(directory, formats, for_evaluation=for_evaluation)
    if label_paths:
        images = [image for path in label_paths for image in _read_file(path, for_evaluation=for_evaluation)]
        if not images:
            raise FormatError(f"{label_paths[0]}: lists no photos")
    elif not (images := yolo.read_yolo(directory, for_evaluation=for_evaluation)):
        return read_class_directories(directory, for_evaluation=for_evaluation)
    if len(index_paths) < 2:  # otherwise the other index files account for the remaining photos
        _check_no_class_directory_ignored(directory, images)
    return images


def read_labeled_dataset(source: str | os.PathLike[str], *, for_evaluation: bool = False) -> list[LabeledImage]:
    """Reads a COCO, YOLO, VOC, CVAT or LabelMe dataset, or a directory with a subdirectory for each class.

    Args:
        source: The dataset's directory, or its main file.
        for_evaluation: Of a dataset with splits, read the test split, or else the validation split, instead of the
            training split.
    """
    path = Path(source)
    if not path.exists():
        raise FormatError(f"{path}: does not exist")
    if path.is_dir():
        return _read_directory(path, for_evaluation=for_evaluation)
    images = _read_file(path, for_evaluation=for_evaluation)
    if not images and path.suffix.lower() != ".json":
        raise FormatError(f"{path}: is not a COCO, YOLO, VOC, CVAT or LabelMe set; to teach a photo, add --name")
    return images
