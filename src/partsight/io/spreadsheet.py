"""Writes CSV that a spreadsheet application opens without evaluating users' text as formulas."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

from partsight.results import UNKNOWN_CLASS_NAME

# Text that already looks escaped is escaped again, so that `unescape_formula` restores any text exactly.
_FORMULA_START = re.compile(r"'*[=+\-@\t\r]")


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet application would evaluate."""
    return f"'{text}" if _FORMULA_START.match(text) else text


def unescape_formula(text: str) -> str:
    """The inverse of `escape_formula`."""
    return text.removeprefix("'") if _FORMULA_START.match(text) else text


class CsvWriter:
    def __init__(self, out: TextIO, header: Sequence[str], *, text_values: Iterable[str]) -> None:
        """Write `header` to `out`.

        `text_values` are all the strings that later rows may contain. If any is not ASCII, the output starts with a
        byte order mark, without which Excel does not decode it as UTF-8.
        """
        if not all(text.isascii() for text in text_values):
            out.write("\ufeff")
        self._writer = csv.writer(out, lineterminator="\n")
        self._writer.writerow(header)

    def write_row(self, *cells: object) -> None:
        self._writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in cells)


def write_stock_csv(
    out: TextIO, amounts: Mapping[str, int], descriptions: Mapping[str, str], unknown_count: int = 0
) -> None:
    """Write `name,amount,description`, the columns of Part-DB's part import. Both mappings are keyed by name."""
    writer = CsvWriter(out, ["name", "amount", "description"], text_values=[*amounts, *descriptions.values()])
    for name, amount in amounts.items():
        writer.write_row(name, amount, descriptions.get(name, ""))
    if unknown_count:
        writer.write_row(UNKNOWN_CLASS_NAME, unknown_count, "")
