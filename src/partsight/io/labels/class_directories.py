"""Classification datasets: a subdirectory of photos for each class, optionally inside or around split directories."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from partsight.errors import CatalogError, FormatError
from partsight.io.images import list_image_files
from partsight.io.labels.records import Label, LabeledImage
from partsight.io.labels.splits import parse_split_name, select_split
from partsight.utils.names import validate_name

_CONTAINER_NAME = re.compile(
    r"images?|imgs?|photos|data|JPEGImages|labels|annotations|masks|Segmentation(Class|Object)", re.IGNORECASE
)


def is_container_name(name: str) -> bool:
    """Returns whether a directory name, such as `images`, denotes a type of file and not a class."""
    return bool(_CONTAINER_NAME.fullmatch(name))


def is_layout_name(name: str) -> bool:
    """Returns whether a directory name denotes a split or a container, and not a class."""
    return bool(parse_split_name(name) or is_container_name(name))


def _get_class_path(directory: Path, image_path: Path) -> tuple[str, ...]:
    """Returns the directory names between `directory` and the image, without the layout names."""
    return tuple(name for name in image_path.parent.relative_to(directory).parts if not is_layout_name(name))


def _check_not_nested(directory: Path, class_name: str, image_paths: Sequence[Path]) -> None:
    """Subdirectories of a class may be different parts or different sessions, and their names do not tell which."""
    subdirectories = {_get_class_path(directory, path): path.parent for path in image_paths}
    if len(subdirectories) > 1:
        first, second, *_ = subdirectories.values()
        raise FormatError(
            f"{first} and {second}: would be merged into the part {class_name!r}; if they show different parts, give "
            "each its own top-level directory, and otherwise put the photos in one directory, or teach them with --name"
        )


def read_class_directories(directory: Path, *, for_evaluation: bool) -> list[LabeledImage]:
    """Labels each photo with the name of its class directory. Photos directly in `directory` have no class."""

    def get_splits(path: Path) -> set[str]:
        return {split for name in path.parent.relative_to(directory).parts if (split := parse_split_name(name))}

    image_paths = [path for path in list_image_files(directory) if path.parent != directory]
    if not image_paths:
        raise FormatError(f"{directory}: has no subdirectory of photos for each part; to teach one part, add --name")
    split_paths = [path for path in image_paths if get_splits(path)]
    if 0 < len(split_paths) < len(image_paths):
        unsplit_path = next(path for path in image_paths if not get_splits(path))
        raise FormatError(
            f"{split_paths[0].parent}: is named like a split, but {unsplit_path.parent} is in none; "
            "move or rename one of them, or teach it with --name"
        )
    paths_by_class = defaultdict(list)
    for path in select_split(image_paths, get_splits, for_evaluation=for_evaluation):
        if not (class_path := _get_class_path(directory, path)):
            raise FormatError(
                f"{path.parent}: has photos, but no subdirectory for each part and no COCO, YOLO, VOC, CVAT or LabelMe "
                "labels; to teach them as one part, add --name"
            )
        paths_by_class[class_path[0]].append(path)
    images = []
    for class_name, paths in paths_by_class.items():
        _check_not_nested(directory, class_name, paths)
        try:
            validate_name(class_name)
        except CatalogError as error:
            raise FormatError(f"{paths[0].parent}: {error}") from error
        images += [LabeledImage(path, [Label(class_name)]) for path in paths]
    return images
