"""The types that the stages of the kit list reader exchange. Line numbers start at 1."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypedDict

from partsight.errors import FormatError


class KitListError(Exception):
    """A rejected list or row. `parse_kit_list` adds the file name and converts it to a `FormatError`."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line

    def to_format_error(self, source_name: str) -> FormatError:
        location = f"{source_name}, line {self.line}" if self.line else source_name
        return FormatError(f"{location}: {self}")


@dataclass(frozen=True, slots=True, kw_only=True)
class KitListOptions:
    """The user's choice of column headers and worksheet. None selects automatically."""

    name_column: str | None = None
    quantity_column: str | None = None
    sheet: str | None = None
    by_region: bool = False
    """Whether to read the column that assigns each row to a region, if the list has one."""
    region_column: str | None = None


@dataclass(frozen=True, slots=True)
class Row:
    """A non-empty CSV record or worksheet row, with normalized whitespace."""

    line: int
    cells: list[str]
    continuations: tuple[list[str], ...] = ()
    """For a CSV record that spans lines: the cells of each later line, parsed as if it were a record."""

    def get_cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


@dataclass(frozen=True, slots=True)
class Entry:
    """A row that requires `quantity` parts."""

    line: int
    name: str
    quantity: int
    attributes: dict[str, str]
    """The cells that can distinguish parts of one name, by folded header."""
    region: str | None = None


class TableColumns(TypedDict):
    """The headers of the columns that were read. `line` is None for a list without a header row."""

    line: int | None
    name: str
    quantity: str


class SkippedRow(TypedDict):
    line: int
    reason: str


class MergedRows(TypedDict):
    name: str
    lines: list[int]


class KitListReport(TypedDict):
    """How a list was read."""

    quantities: dict[str, int]
    columns: list[TableColumns]
    merged: list[MergedRows]
    skipped: list[SkippedRow]


class KitList(Mapping[str, int]):
    """Maps each label to its quantity. A label is a name, qualified where rows of that name are different parts."""

    def __init__(
        self, entries_by_label: dict[str, list[Entry]], columns: list[TableColumns], skipped_rows: list[SkippedRow]
    ) -> None:
        self._entries_by_label = entries_by_label
        self._columns = columns
        self._skipped_rows = skipped_rows

    def __getitem__(self, label: str) -> int:
        return sum(entry.quantity for entry in self._entries_by_label[label])

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries_by_label)

    def __len__(self) -> int:
        return len(self._entries_by_label)

    @property
    def by_region(self) -> dict[str, dict[str, int]]:
        """The quantities by region and label. Empty unless a region column was read."""
        quantities: dict[str, dict[str, int]] = {}
        for label, entries in self._entries_by_label.items():
            for entry in entries:
                if entry.region is not None:
                    region_quantities = quantities.setdefault(entry.region, {})
                    region_quantities[label] = region_quantities.get(label, 0) + entry.quantity
        return quantities

    def build_report(self, part_names: Mapping[str, str]) -> KitListReport:
        """`part_names` maps labels to the catalog parts that they match. Labels of one part count as merged."""
        lines_by_key: dict[tuple[str, str | None], list[int]] = {}
        for label, entries in self._entries_by_label.items():
            for entry in entries:
                lines_by_key.setdefault((part_names.get(label, label), entry.region), []).append(entry.line)
        merged = [MergedRows(name=key[0], lines=sorted(lines)) for key, lines in lines_by_key.items() if len(lines) > 1]
        return KitListReport(quantities=dict(self), columns=self._columns, merged=merged, skipped=self._skipped_rows)
