"""Validates edits of a part's metadata, and detects names and edits that conflict."""

from collections.abc import Collection, Iterable
from urllib.parse import urlsplit

from partsight.catalog.records import PartInfo
from partsight.errors import CatalogError, ConflictError, NameConflictError
from partsight.utils.names import fold_name, is_valid_text, normalize_text

MAX_HEIGHT_MM = 1000
_MAX_TEXT_LENGTH = 10_000


def validate_text(text: str) -> str:
    if len(text) > _MAX_TEXT_LENGTH or not is_valid_text(normalize_text(text)):
        raise CatalogError(f"a description or link takes up to {_MAX_TEXT_LENGTH} printable characters")
    return normalize_text(text)


def validate_link(text: str) -> str:
    link = validate_text(text)
    if link and urlsplit(link.partition("//")[0]).scheme not in ("http", "https"):
        raise CatalogError(f"the link {link!r} must start with http:// or https://")
    return link


def validate_height(height_mm: float) -> float:
    if not 0 <= height_mm <= MAX_HEIGHT_MM:
        raise CatalogError(f"a height must be from 0 to {MAX_HEIGHT_MM} mm, not {height_mm:g}")
    return float(height_mm)


def find_similar_name(name: str, parts: Collection[PartInfo]) -> str | None:
    """Returns the part whose name or alias equals `name` by `fold_name`. None if `name` is exactly a part's name."""
    if any(part.name == name for part in parts):
        return None
    key = fold_name(name)
    return next((part.name for part in parts if key in map(fold_name, (part.name, *part.aliases))), None)


def check_distinct_name(name: str, parts: Collection[PartInfo]) -> None:
    """Raises `NameConflictError` if `find_similar_name` finds a part."""
    if existing_name := find_similar_name(name, parts):
        is_alias = fold_name(existing_name) != fold_name(name)
        relation = "matches an alias of" if is_alias else "differs only in case or spaces from"
        raise NameConflictError(f"{name!r} {relation} the part {existing_name!r}", existing_name)


def check_revision(part: PartInfo, revision: str | None, fields: Iterable[str] | None = None) -> None:
    """Raises `ConflictError` if any of `fields`, by default all, differs from when `PartInfo.revision` was read."""
    if revision is None:
        return
    digests, seen_digests = part.compute_field_digests(), revision.split(".")
    if changed := [key for key in (digests if fields is None else fields) if digests[key] not in seen_digests]:
        raise ConflictError(f"{part.name!r} was not saved, because another edit has changed its {', '.join(changed)}")
