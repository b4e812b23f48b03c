"""Normalization and validation of class names."""

import unicodedata

from partsight.errors import CatalogError
from partsight.results import UNKNOWN_CLASS_NAME

MAX_NAME_LENGTH = 200


def normalize_text(text: str) -> str:
    """Collapses whitespace and applies NFC, because macOS decomposes the accents in directory names."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def is_valid_text(text: str) -> bool:
    """Returns whether `text` is free of control characters and surrogates."""
    return all(unicodedata.category(character) not in ("Cc", "Cs") for character in text)


def validate_name(text: str) -> str:
    """Returns the normalized `text`, or raises `CatalogError` if it cannot be a class name."""
    name = normalize_text(text)
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise CatalogError(f"a name needs 1 to {MAX_NAME_LENGTH} characters, and {name[:20]!r} has {len(name)}")
    if not is_valid_text(name):
        raise CatalogError(f"the name {name!r} contains a character that is not text")
    if fold_name(name) == UNKNOWN_CLASS_NAME:
        raise CatalogError(f"the name {name!r} is reserved for parts that are not recognized; choose another")
    return name


def fold_name(text: str) -> str:
    """Returns a key that ignores case, whitespace and compatibility variants such as the two ohm signs."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())
