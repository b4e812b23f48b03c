"""Reads the cells of an .xlsx, .xls or .ods workbook as text."""

import io
import zipfile

from python_calamine import CalamineError, CalamineWorkbook, CellError

from partsight.errors import format_error
from partsight.io.kit_list.columns import format_headers
from partsight.io.kit_list.records import KitListError

_ZIP_SIGNATURE = b"PK\x03\x04"
WORKBOOK_SIGNATURES = (_ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
MAX_UNCOMPRESSED_MEGABYTES = 100
MAX_CELLS = 2_000_000


def read_worksheet(content: bytes, sheet_name: str | None) -> list[list[str]]:
    """Return the rows of a worksheet from cell A1. Without `sheet_name`, only one worksheet may contain data."""
    try:
        _validate_uncompressed_size(content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            all_names = workbook.sheet_names
            if sheet_name and sheet_name not in all_names:
                raise KitListError(f"has no sheet {sheet_name!r}; its sheets are {format_headers(all_names)}")
            names = [sheet_name] if sheet_name else all_names
            sheets = {name: rows for name in names if any(map(any, rows := _read_cells(workbook, name)))}
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
        raise KitListError(f"is not a readable .xlsx, .xls or .ods workbook ({format_error(error)})") from error
    if len(sheets) > 1:
        raise KitListError(f"has data in several sheets: {format_headers(list(sheets))}; choose one with --sheet")
    return next(iter(sheets.values()), [])


def _validate_uncompressed_size(content: bytes) -> None:
    if content.startswith(_ZIP_SIGNATURE):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_MEGABYTES * 10**6:
                raise KitListError(f"is larger than the limit of {MAX_UNCOMPRESSED_MEGABYTES} MB when uncompressed")


def _read_cells(workbook: CalamineWorkbook, sheet_name: str) -> list[list[str]]:
    sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    last_row, last_column = sheet.end or (0, 0)
    if (last_row + 1) * (last_column + 1) > MAX_CELLS:
        raise KitListError(f"sheet {sheet_name!r} spans more than the limit of {MAX_CELLS} cells")
    return [list(map(_format_cell, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]


def _format_cell(value: object) -> str:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, float):
        return f"{value:.15g}"  # the precision of a spreadsheet: 2.0 and 1.9999999999999998 are both "2"
    return str(value)
