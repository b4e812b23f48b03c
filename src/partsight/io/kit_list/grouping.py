"""Merges entries that are the same part, and gives distinct labels to different parts that share a name."""

from collections.abc import Sequence

from partsight.io.kit_list.cells import fold_label
from partsight.io.kit_list.records import Entry, KitListError
from partsight.utils.names import MAX_NAME_LENGTH, is_valid_text

_PREFERRED_ATTRIBUTES = ("value", "footprint", "package")
_EMPTY_ATTRIBUTE = "-"


def group_entries(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """Group `entries` by label: the name, or `name [attribute, ...]` where entries of that name differ."""
    entries_by_name: dict[str, list[Entry]] = {}
    for entry in entries:
        entries_by_name.setdefault(fold_label(entry.name), []).append(entry)
    entries_by_label: dict[str, list[Entry]] = {}
    for same_name in entries_by_name.values():
        keys = _select_distinguishing_attributes(same_name)
        for entry in same_name:
            qualifier = ", ".join(_get_attribute(entry, key) for key in keys)
            label = f"{entry.name} [{qualifier}]" if keys else entry.name
            _validate_label(label, entry.line)
            entries_by_label.setdefault(label, []).append(entry)
    return entries_by_label


def _get_attribute(entry: Entry, key: str) -> str:
    text = entry.attributes.get(key, "")
    return _EMPTY_ATTRIBUTE if text in ("", "~") else text  # KiCad writes an empty field as ~


def _select_distinguishing_attributes(entries: Sequence[Entry]) -> list[str]:
    """Greedily select the attributes that split `entries` into more groups than the previous ones do."""
    if len(entries) == 1:
        return []
    all_keys = dict.fromkeys([*_PREFERRED_ATTRIBUTES, *(key for entry in entries for key in entry.attributes)])
    selected: list[str] = []
    identities: list[tuple[str, ...]] = [()] * len(entries)
    for key in all_keys:
        values = (fold_label(_get_attribute(entry, key)) for entry in entries)
        refined = [(*identity, value) for identity, value in zip(identities, values, strict=True)]
        if len(set(refined)) > len(set(identities)):
            selected.append(key)
            identities = refined
    return selected


def _validate_label(label: str, line: int) -> None:
    """A label must be valid as a part's name or alias, or no part could match it."""
    if len(label) > MAX_NAME_LENGTH:
        message = f"the name {label[:40]!r}... has {len(label)} characters, and the limit is {MAX_NAME_LENGTH}"
        raise KitListError(f"{message}; shorten it, or choose another column with --name-column", line)
    if not is_valid_text(label):
        raise KitListError(f"the name {label!r} contains a control character", line)
