"""Reads the expected contents of a kit from a CSV file or a workbook. docs/kit-lists.md specifies the format.

Every row is read, skipped for a recognized reason, or rejected by line number, so a list is never read in part.
"""

from pathlib import Path
from typing import BinaryIO

from partsight.io.files import open_binary_file
from partsight.io.kit_list.cells import fold_label
from partsight.io.kit_list.grouping import group_entries
from partsight.io.kit_list.records import KitList, KitListError, KitListOptions, KitListReport
from partsight.io.kit_list.rows import read_rows
from partsight.io.kit_list.tables import parse_tables

__all__ = ["KitList", "KitListOptions", "KitListReport", "fold_label", "parse_kit_list", "read_kit_list"]

_DEFAULT_OPTIONS = KitListOptions()


def read_kit_list(path: Path, options: KitListOptions = _DEFAULT_OPTIONS) -> KitList:
    """Read the list at `path`. Raises `FormatError` if any row or column is ambiguous."""
    with open_binary_file(path) as file:
        return parse_kit_list(file, str(path), options)


def parse_kit_list(file: BinaryIO, source_name: str, options: KitListOptions = _DEFAULT_OPTIONS) -> KitList:
    """Like `read_kit_list`, for an open file. `source_name` identifies it in error messages."""
    try:
        tables = parse_tables(read_rows(file, source_name, options), options)
        return KitList(group_entries(tables.entries), tables.columns, tables.skipped_rows)
    except KitListError as error:
        raise error.to_format_error(source_name) from error
