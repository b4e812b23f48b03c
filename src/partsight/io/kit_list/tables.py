"""Classifies every row of a list as a header, an entry or a skipped row, and rejects any other row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from partsight.io.kit_list.cells import count_designators, fold_header, parse_flag, parse_quantity, split_designators
from partsight.io.kit_list.columns import HEADERLESS_COLUMNS, Columns, assign_columns, format_headers, is_header_row
from partsight.io.kit_list.records import Entry, KitListError, KitListOptions, Row, SkippedRow, TableColumns
from partsight.io.kit_list.rows import DELIMITERS
from partsight.io.spreadsheet import unescape_formula

# The keys of `key,value` rows above a header whose value is not a quantity, even if it is a number.
_METADATA_KEY = re.compile(
    r"componentcount|source|tool|generator|title|project|kit|date|exported|created|year|rev|revision|version|page"
    r"|(sales|web)?order(no|number|id|date)?"
)
_SURROUNDING_PUNCTUATION = re.compile(r"^\W+|\b\W+$")
TOTAL_LABELS = {"total", "totals", "sum", "subtotal", "grandtotal"}
_NUMBER_OR_PRICE = re.compile(r"[\W\d]*")


@dataclass
class ParsedTables:
    entries: list[Entry] = field(default_factory=list)
    columns: list[TableColumns] = field(default_factory=list)
    skipped_rows: list[SkippedRow] = field(default_factory=list)


def parse_tables(rows: Sequence[Row], options: KitListOptions) -> ParsedTables:
    """Parse `rows` as one or more tables, each of which starts at a header row, or as one table without a header."""
    parser = _TableParser()
    header_indices = [index for index, row in enumerate(rows) if is_header_row(row, options)]
    if not header_indices:
        _validate_headerless_list(rows, options)
        parser.parse_table(None, rows, HEADERLESS_COLUMNS)
        return parser.finish_parsing()
    titles = list(rows[: header_indices[0]])
    layouts = []
    for start, end in pairwise([*header_indices, len(rows)]):
        header, body = rows[start], list(rows[start + 1 : end])
        if end < len(rows) and body and _is_section_title(body[-1]):
            titles.append(body.pop())
        layouts.append(assign_columns(header, body, options))
        parser.parse_table(header, body, layouts[-1])
    parser.skip_titles(titles, layouts)
    return parser.finish_parsing()


class _TableParser:
    def __init__(self) -> None:
        self._result = ParsedTables()
        self._lines_by_designator: dict[tuple[str, str], int] = {}  # by (name, designator)
        self._rows_without_quantity: list[tuple[Row, Columns]] = []

    def skip_titles(self, rows: Sequence[Row], layouts: Sequence[Columns]) -> None:
        """Skip `rows`, which are above a header, unless one could be an entry under any of `layouts`."""
        distinct_layouts = {(each.name, each.quantity, each.quantity_from_designators): each for each in layouts}
        for row in rows:
            is_metadata = len(row.cells) == 2 and _METADATA_KEY.fullmatch(fold_header(row.cells[0]))
            for columns in distinct_layouts.values():
                _reject_enclosed_rows(row, columns)
                if not is_metadata and _resembles_entry(row, columns):
                    raise KitListError("has a quantity but is above the header; move it below, or delete it", row.line)
            self._skip_row(row, "title")

    def parse_table(self, header: Row | None, body: Sequence[Row], columns: Columns) -> None:
        if header:
            _reject_enclosed_rows(header, columns)
        self._result.columns.append(
            TableColumns(
                line=header.line if header else None,
                name=columns.headers[columns.name],
                quantity=columns.headers[columns.quantity],
            )
        )
        listed_total = required_total = 0
        for row in body:
            _reject_enclosed_rows(row, columns)
            _reject_cells_without_header(row, columns)
            if _is_total_row(row, columns):
                _validate_total(row, columns, {listed_total, required_total})
                self._skip_row(row, "total")
            else:
                required_total += self._parse_entry(row, columns)
                listed_total += columns.parse_row_quantity(row) or 0

    def finish_parsing(self) -> ParsedTables:
        # KiCad's grouped BOM lists each component without a quantity, and again in a group that has one.
        for row, columns in self._rows_without_quantity:
            keys = _get_designator_keys(row, columns)
            if not keys or not all(key in self._lines_by_designator for key in keys):
                raise _create_quantity_error(row, columns)
            self._skip_row(row, "repeated in a grouped row")
        if not self._result.entries:
            raise KitListError("lists no parts")
        unassigned_lines = [entry.line for entry in self._result.entries if not entry.region]
        if unassigned_lines and any(entry.region is not None for entry in self._result.entries):
            raise KitListError("names no region; write the region's name in every row", unassigned_lines[0])
        self._result.skipped_rows.sort(key=lambda skipped: skipped["line"])
        return self._result

    def _parse_entry(self, row: Row, columns: Columns) -> int:
        """Record or skip `row`, and return the number of parts that it requires."""
        name = unescape_formula(row.get_cell(columns.name))
        quantity = columns.parse_row_quantity(row)
        if not name:
            raise KitListError(f"has no name under {columns.headers[columns.name]!r}", row.line)
        # Validated before the exclusion flags, so that a shifted cell is not read as a flag.
        if quantity is None and row.get_cell(columns.quantity):
            raise _create_quantity_error(row, columns)
        if quantity is not None:
            self._record_designators(row, columns)
        if exclusion_header := _find_exclusion(row, columns):
            self._skip_row(row, f"marked {exclusion_header}")
        elif quantity is None:
            self._rows_without_quantity.append((row, columns))
        elif quantity == 0:
            self._skip_row(row, "quantity 0")
        else:
            attributes: dict[str, str] = {}
            for index in columns.attributes:
                key = fold_header(columns.headers[index])
                attributes[f"{key} {index}" if key in attributes else key] = row.get_cell(index)
            region = None if columns.region is None else unescape_formula(row.get_cell(columns.region))
            self._result.entries.append(Entry(row.line, name, quantity, attributes, region))
            return quantity
        return 0

    def _record_designators(self, row: Row, columns: Columns) -> None:
        for key in _get_designator_keys(row, columns):
            if columns.quantity_from_designators and key in self._lines_by_designator:
                raise KitListError(f"repeats {key[1]!r} from line {self._lines_by_designator[key]}", row.line)
            self._lines_by_designator[key] = row.line

    def _skip_row(self, row: Row, reason: str) -> None:
        self._result.skipped_rows.append(SkippedRow(line=row.line, reason=reason))


def _validate_headerless_list(rows: Sequence[Row], options: KitListOptions) -> None:
    if not rows:
        raise KitListError("lists no parts")
    chosen_headers = list(filter(None, (options.name_column, options.quantity_column, options.region_column)))
    if not chosen_headers and len(rows[0].cells) == 2 and rows[0].cells[1][:1].isdigit():
        return
    likely_header = max(rows[:50], key=lambda row: len(row.cells))
    chosen = f" (looked for {format_headers(chosen_headers)})" if chosen_headers else ""
    raise KitListError(
        f"has no header with a name and a quantity column{chosen}; line {likely_header.line} has "
        f"{format_headers(likely_header.cells)}; choose with --name-column and --quantity-column, "
        "or start the list with the line name,quantity"
    )


def _is_section_title(row: Row) -> bool:
    return len(row.cells) == 1 and row.cells[0].endswith(":")


def _resembles_entry(row: Row, columns: Columns) -> bool:
    """Whether `row` could be an entry, even a malformed one, of this table or of one with another layout."""
    fields = [text for cell in row.cells for text in re.split(f"[{DELIMITERS}|]", cell)]
    bare_fields = [_SURROUNDING_PUNCTUATION.sub("", text) for text in fields]
    if any(parse_quantity(text) is not None for text in bare_fields):
        return True
    if columns.quantity_from_designators and len(fields) > 1 and any(map(count_designators, bare_fields)):
        return True
    return bool(row.get_cell(columns.name)) and any(map(str.isdigit, row.get_cell(columns.quantity)))


def _is_total_row(row: Row, columns: Columns) -> bool:
    """Whether the only text in `row` is a label such as `Total`. Its other cells are numbers or prices."""
    labels = [cell for cell in row.cells if not _NUMBER_OR_PRICE.fullmatch(cell)]
    return len(labels) == 1 and fold_header(labels[0]) in TOTAL_LABELS and row.get_cell(columns.name) in ("", *labels)


def _validate_total(row: Row, columns: Columns, valid_totals: set[int]) -> None:
    stated_total = parse_quantity(row.get_cell(columns.quantity))
    if stated_total is not None and stated_total not in valid_totals:
        raise KitListError(f"the total is {stated_total}, but the rows above add up to {max(valid_totals)}", row.line)


def _reject_enclosed_rows(row: Row, columns: Columns) -> None:
    """Two stray quotes are valid CSV, and turn the rows between them into the text of one cell."""
    if any(columns.parse_row_quantity(Row(row.line, cells)) is not None for cells in row.continuations):
        raise KitListError("has a quoted cell that encloses a later row; close its quote on this line", row.line)


def _reject_cells_without_header(row: Row, columns: Columns) -> None:
    if len(row.cells) > len(columns.headers):
        raise KitListError("has more cells than the header; put quotes around text that has a delimiter", row.line)
    for index, (cell, header) in enumerate(zip(row.cells, columns.headers, strict=False)):
        is_row_number = index == 0 and cell.isdigit()  # pandas writes its index without a header
        if cell and not header and not is_row_number:
            raise KitListError(f"has {cell[:40]!r} in column {index + 1}, which has no header", row.line)


def _find_exclusion(row: Row, columns: Columns) -> str | None:
    """Return the header of a column that excludes `row` from the kit, if there is one."""
    flags = {index: parse_flag(row.get_cell(index)) for index in columns.exclusions}
    for index, flag in flags.items():
        if flag is None:
            message = f"{row.cells[index][:40]!r} under {columns.headers[index]!r} is ambiguous"
            raise KitListError(f"{message}; write yes or no, or leave the cell empty", row.line)
    return next((columns.headers[index] for index, flag in flags.items() if flag), None)


def _get_designator_keys(row: Row, columns: Columns) -> list[tuple[str, str]]:
    designators = [] if columns.designators is None else split_designators(row.get_cell(columns.designators))
    return [(row.get_cell(columns.name), designator) for designator in designators]


def _create_quantity_error(row: Row, columns: Columns) -> KitListError:
    name, text = row.get_cell(columns.name)[:40], row.get_cell(columns.quantity)[:40]
    if columns.quantity_from_designators:
        message = f"the designators of {name!r} are {text!r}; write them as R1,R2 or R1-R4, or add a quantity column"
        return KitListError(message, row.line)
    return KitListError(f"the quantity of {name!r} is {text!r}; write a plain whole number", row.line)
