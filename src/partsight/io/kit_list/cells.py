"""Parses single cells: headers, labels, quantities, reference designators and exclusion flags."""

import re
import unicodedata

from partsight.utils.names import fold_name

# "1.000" is 1 or 1000 depending on the locale, so exactly three decimals do not match.
_QUANTITY = re.compile(r"[x×]? ?(\d{1,9})(?:[.,](?:0{1,2}|0{4,}))? ?(?:[x×]|pcs?\.?|pieces?|ea|each)?", re.IGNORECASE)
# M as a unit prefix: in 1M, 4M7, 1 MΩ or 8MHz, but not in M3 or 10MM.
_MEGA_PREFIX = re.compile(r"(?<=\d)(?:M(?=\d)| ?M(?=(?i:ohms?|hz|[ωrhfwva])?(?![^\W_])))")
_SPACE_BETWEEN_DIGITS = re.compile(r"(?<=\d)\s+(?=\d)")
_RANGE_SEPARATOR = re.compile(r" ?(?:[-–~…]|\.{2,3}) ?")
_DESIGNATOR = re.compile(r"[^\W\d]+\d\w*")
_DESIGNATOR_RANGE = re.compile(r"([^\W\d]+)(\d{1,6})-\1?(\d{1,6})")
_FALSE_FLAGS = {"", "0", "no", "n", "false"}
_TRUE_FLAGS = {"1", "yes", "y", "true", "x", "✓", "dnp", "dnf", "donotpopulate", "excluded", "excludedfrombom"}


def fold_header(text: str) -> str:
    """Keep only the lowercase letters and digits: `Order Qty.` becomes `orderqty`."""
    return re.sub(r"[\W_]", "", fold_name(text))


def fold_label(text: str) -> str:
    """Like `fold_name`, but keep the case and spaces that change a value: 1MΩ is not 1mΩ, and 1 1/2 is not 11/2."""
    normalized = unicodedata.normalize("NFKC", text)
    with_prefixes = _MEGA_PREFIX.sub("<mega>", normalized)
    return fold_name(_SPACE_BETWEEN_DIGITS.sub("<space>", with_prefixes))


def parse_quantity(text: str) -> int | None:
    """Return the integer in `2`, `2.0`, `2,00`, `2x` or `2 pcs`, and None for anything else."""
    match = _QUANTITY.fullmatch(text)
    return int(match[1]) if match else None


def split_designators(text: str) -> list[str]:
    """Split `R1, R4 - R6` into `R1` and `R4-R6`."""
    return re.findall(r"[^\s,;]+", _RANGE_SEPARATOR.sub("-", text))


def count_designators(text: str) -> int | None:
    """Return 4 for `R1, R4-R6`, and None unless `text` consists of reference designators."""
    count = 0
    for token in split_designators(text):
        if (bounds := _DESIGNATOR_RANGE.fullmatch(token)) and int(bounds[2]) < int(bounds[3]):
            count += int(bounds[3]) - int(bounds[2]) + 1
        elif _DESIGNATOR.fullmatch(token):
            count += 1
        else:
            return None
    return count or None


def parse_flag(text: str) -> bool | None:
    """Return the value of a cell in an exclusion column, and None if it is neither true nor false."""
    folded = fold_name(text)
    return False if folded in _FALSE_FLAGS else True if folded in _TRUE_FLAGS else None
