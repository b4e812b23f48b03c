"""Selects the training or the evaluation split of a dataset."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path, PureWindowsPath

from partsight.io.files import read_text
from partsight.io.labels.records import MAX_LABEL_FILE_MEGABYTES

_SPLIT_WORD = re.compile(r"(?<![a-z])(train|test|val)(?:id|ing|idation)?(?![a-z])", re.IGNORECASE)
_SPLIT_NAME = re.compile(
    r"(?:obj_)?(trainval|train|test|val)(?:id|ing|idation)?[_ -]?(?:\d*|set|data|images)", re.IGNORECASE
)


def find_split_words(text: object) -> set[str]:
    """Returns which of "train", "val" and "test" occur as words in a path or name."""
    return {word.lower() for word in _SPLIT_WORD.findall(str(text))}


def parse_split_name(name: str) -> str | None:
    """Returns "train", "val", "trainval" or "test" if `name` denotes that split and nothing else."""
    match = _SPLIT_NAME.fullmatch(name)
    return match[1].lower() if match else None


def read_split_list(path: Path) -> list[str]:
    """Returns the file names, without directories, in a VOC or Darknet list with one image on each line."""
    lines = read_text(path, max_megabytes=MAX_LABEL_FILE_MEGABYTES).splitlines()
    return [PureWindowsPath(line.strip().strip('"')).name for line in lines if line.strip()]


def read_split_lists(paths: Iterable[Path]) -> dict[str, set[str]]:
    """Maps each image name, with and without its suffix, to its splits, from the lists named like `train.txt`."""
    splits_by_name = defaultdict(set)
    for path in paths:
        if split := parse_split_name(path.stem):
            for name in read_split_list(path):
                splits_by_name[name].add(split)
                if path.parent.name != "Main":  # VOC lists stems, which may contain dots
                    splits_by_name[Path(name).stem].add(split)
    return dict(splits_by_name)


def select_split[T](items: Sequence[T], get_splits: Callable[[T], Collection[str]], *, for_evaluation: bool) -> list[T]:
    """Returns the training items or, with `for_evaluation`, the test items or else the validation items.

    If there is no such split, returns the items outside the opposite split, or else all items.
    """
    item_splits = [(item, set(get_splits(item))) for item in items]
    for split in ("test", "val") if for_evaluation else ("train",):
        if selected := [item for item, splits in item_splits if split in splits]:
            return selected
    excluded_splits = {"train", "trainval"} if for_evaluation else {"test", "val"}
    return [item for item, splits in item_splits if not splits & excluded_splits] or list(items)
