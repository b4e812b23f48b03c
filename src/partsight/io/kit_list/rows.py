"""Splits a CSV file or a workbook into rows of text cells."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

from partsight.errors import format_error
from partsight.io.files import read_text_stream
from partsight.io.kit_list.cells import parse_quantity
from partsight.io.kit_list.columns import is_header_row
from partsight.io.kit_list.records import KitListError, KitListOptions, Row
from partsight.io.kit_list.workbooks import WORKBOOK_SIGNATURES, read_worksheet
from partsight.utils.names import normalize_text

MAX_MEGABYTES = 10
MAX_ROWS = 20_000
MAX_COLUMNS = 500
DELIMITERS = "\t;,"
_MAX_TITLE_ROWS = 50


def read_rows(file: BinaryIO, source_name: str, options: KitListOptions) -> list[Row]:
    """Return the non-empty rows of `file`, whose format is determined by its content."""
    content = file.read(MAX_MEGABYTES * 10**6 + 1)
    if len(content) > MAX_MEGABYTES * 10**6:
        raise KitListError(f"is larger than the limit of {MAX_MEGABYTES} MB")
    if content.startswith(WORKBOOK_SIGNATURES):
        records = enumerate(read_worksheet(content, options.sheet), start=1)
        return _collect_rows(row for line, cells in records if (row := _create_row(line, cells)))
    if options.sheet:
        raise KitListError(f"is not a workbook, so it has no sheet {options.sheet!r}")
    text = read_text_stream(io.BytesIO(content), source_name, max_megabytes=MAX_MEGABYTES)
    lines = io.StringIO(text, newline="").readlines()
    delimiter = min(DELIMITERS, key=lambda candidate: _rank_delimiter(lines, candidate, options))
    return _collect_rows(_parse_csv(lines, delimiter))


def _collect_rows(rows: Iterable[Row]) -> list[Row]:
    collected = list(islice(rows, MAX_ROWS + 1))
    if len(collected) > MAX_ROWS:
        raise KitListError(f"has more than the limit of {MAX_ROWS} rows")
    return collected


def _create_row(line: int, cells: list[str], continuations: tuple[list[str], ...] = ()) -> Row | None:
    """Return None for an empty row. Trailing empty cells are dropped."""
    width = max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)
    if width > MAX_COLUMNS:
        raise KitListError(f"has more than the limit of {MAX_COLUMNS} columns", line)
    return Row(line, list(map(normalize_text, cells[:width])), continuations) if width else None


def _parse_csv(lines: list[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    start_line = 1
    try:
        for cells in reader:
            later_lines = lines[start_line : reader.line_num]
            continuations = tuple(_parse_continuations(later_lines, delimiter))
            if row := _create_row(start_line, cells, continuations):
                yield row
            start_line = reader.line_num + 1
    except csv.Error as error:
        message = f'is not valid CSV ({format_error(error)}); close each quote, and write " inside quotes as ""'
        raise KitListError(message, start_line) from error


def _parse_continuations(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    """Parse each line as a record of its own, with and without its quotes, because any of them may be unintended."""
    for line in lines:
        for text in (line, line.replace('"', "")):
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            yield list(map(normalize_text, cells))


def _rank_delimiter(lines: list[str], delimiter: str, options: KitListOptions) -> tuple[int, int]:
    """Rank lowest the delimiter that gives the earliest header, then a leading `name,quantity` row, then most cells."""
    rows: list[Row] = []
    with suppress(KitListError):  # The final parse reports the error if this delimiter is chosen.
        for row in islice(_parse_csv(lines, delimiter), _MAX_TITLE_ROWS):
            if is_header_row(row, options):
                return 0, row.line
            rows.append(row)
    if rows and len(rows[0].cells) == 2 and parse_quantity(rows[0].cells[1]) is not None:
        return 1, 0
    return 2, -sum(len(row.cells) for row in rows)
