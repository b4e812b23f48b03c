"""Parses regions from the text of `--region`, and from JSON, LabelMe, CSV and workbook files."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any, BinaryIO

from partsight.counting.regions import Region, validate_regions
from partsight.errors import FormatError, PartsightError, format_error
from partsight.io.files import open_binary_file, read_text_stream
from partsight.io.kit_list.cells import fold_header
from partsight.io.kit_list.records import KitListError, KitListOptions, Row
from partsight.io.kit_list.rows import MAX_MEGABYTES, read_rows
from partsight.io.kit_list.tables import TOTAL_LABELS
from partsight.io.spreadsheet import unescape_formula

# "1,200" is 1.2 or 1200 depending on the locale, so a comma before exactly three digits does not match.
_COORDINATE = re.compile(r"([-+]?(?:\d{1,9}(?:\.\d*|,(?!\d{3}(?!\d))\d+)?|\.\d+)(?:[eE][-+]?\d\d?)?) ?(%|px)?")
_NAME_HEADERS = ("name", "region", "compartment", "label")
_BOX_HEADERS = (("x", "y", "width", "height"), ("x", "y", "w", "h"), ("left", "top", "width", "height"))


def _create_rectangle(name: str, corners: Sequence[Sequence[float]], relative: bool = False) -> Region:
    (left, right), (top, bottom) = map(sorted, zip(*corners, strict=True))
    return Region.from_box(name, (left, top, right - left, bottom - top), relative)


def _create_region(name: str, texts: Sequence[str], *, has_corners: bool = False) -> Region:
    """`texts` are the coordinates of vertices. Four are a box, or with `has_corners` two opposite corners."""
    numbers, is_percentage = [], set()
    for text in texts:
        if not (match := _COORDINATE.fullmatch(text)):
            raise FormatError(f"the coordinate {text[:40]!r} is not a plain number, such as 120, 120.5 or 25%")
        is_percentage.add(match[2] == "%")
        numbers.append(float(match[1].replace(",", ".")) / (100 if match[2] == "%" else 1))
    if len(numbers) < 4 or len(numbers) % 2:
        raise FormatError(f"a region needs X,Y,WIDTH,HEIGHT, or X,Y for 3 or more vertices, not {len(numbers)} numbers")
    if len(is_percentage) > 1:
        raise FormatError(f"the region {name!r} mixes pixels and percentages; use one of them")
    relative, vertices = is_percentage.pop(), list(batched(numbers, 2, strict=True))
    if len(vertices) > 2:
        return Region(name, vertices, relative)
    if has_corners:
        return _create_rectangle(name, vertices, relative)
    return Region.from_box(name, (numbers[0], numbers[1], numbers[2], numbers[3]), relative)


def parse_region(text: str, default_name: str) -> Region:
    """Parses `[NAME=]X,Y,WIDTH,HEIGHT` or `[NAME=]X1,Y1,X2,Y2,X3,Y3,...`, in pixels or with `%`."""
    name, coordinates = re.split(r"[=:](?=[^=:]*$)", f"{default_name}={text}" if not re.search("[=:]", text) else text)
    return _create_region(name, re.findall(r"[^\s,;]+", coordinates))


def _parse_json_region(item: dict[str, Any]) -> Region:
    match item:
        case {"label": str(name), "shape_type": "rectangle", "points": [_, _] as corners}:
            return _create_rectangle(name, corners)
        case {"label": str(name), "points": list(points)} if item.get("shape_type", "polygon") == "polygon":
            return Region(name, points)
        case {"name": str(name), "polygon": list(points)} if isinstance(item.get("relative", False), bool):
            return Region(name, points, item.get("relative", False))
        case {"name": str(name), "box": [x, y, width, height]} if isinstance(item.get("relative", False), bool):
            return Region.from_box(name, (x, y, width, height), item.get("relative", False))
    raise FormatError('needs a "name", and a "box" or a "polygon"; from LabelMe, a rectangle or a polygon')


def _parse_json(text: str, source_name: str) -> Iterator[Region]:
    try:
        content = json.loads(text, object_pairs_hook=lambda pairs: {key.lower(): value for key, value in pairs})
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{source_name}: is not valid JSON ({format_error(error)})") from error
    items = content.get("regions", content.get("shapes")) if isinstance(content, dict) else content
    if not isinstance(items, list):
        raise FormatError(f'{source_name}: needs a list of regions, as in [{{"name": "A", "box": [0, 0, 90, 60]}}]')
    for number, item in enumerate(items, 1):
        try:
            yield _parse_json_region(item)
        except PartsightError as error:
            raise FormatError(f"{source_name}, region {number}: {error}") from error
        except (TypeError, OverflowError) as error:
            raise FormatError(f"{source_name}, region {number}: has a coordinate that is not a number") from error


def _find_columns(row: Row) -> tuple[list[int], bool] | None:
    """For a header, returns the indices of the name and the coordinates, and whether these are vertices."""
    keys = [fold_header(cell) for cell in row.cells]
    vertex_headers = [f"{axis}{number}" for number in range(1, len(keys)) if f"x{number}" in keys for axis in "xy"]
    name_header = next((header for header in _NAME_HEADERS if header in keys), None)
    for headers in (*_BOX_HEADERS, vertex_headers):
        if name_header and headers and set(headers) <= set(keys):
            return list(map(keys.index, (name_header, *headers))), headers is vertex_headers
    return None


def _parse_rows(rows: Sequence[Row]) -> Iterator[Region]:
    """Rows above the first header are titles. A table without a header has the name and then the coordinates."""
    layouts = list(map(_find_columns, rows))
    layout = None
    for row, header_layout in zip(rows, layouts, strict=True):
        layout = header_layout or layout
        is_title = not layout and any(layouts) and sum(bool(_COORDINATE.fullmatch(cell)) for cell in row.cells) < 4
        if header_layout or is_title:
            continue
        name, *texts = map(row.get_cell, layout[0]) if layout else row.cells
        if fold_header(name) in TOTAL_LABELS:
            raise KitListError(f"{name!r} may be a sum and not a region; delete the row, or rename it", row.line)
        while texts and not texts[-1]:
            texts.pop()
        try:
            yield _create_region(unescape_formula(name), texts, has_corners=bool(layout and layout[1]))
        except PartsightError as error:
            raise KitListError(str(error), row.line) from error


def parse_region_file(file: BinaryIO, source_name: str) -> list[Region]:
    """Like `read_regions`, for an open file. The suffix `.json` in `source_name` selects JSON."""
    if source_name.lower().endswith(".json"):
        regions = list(_parse_json(read_text_stream(file, source_name, max_megabytes=MAX_MEGABYTES), source_name))
    else:
        try:
            regions = list(_parse_rows(read_rows(file, source_name, KitListOptions())))
        except KitListError as error:
            raise error.to_format_error(source_name) from error
    if not regions:
        raise FormatError(f"{source_name}: lists no regions")
    try:
        validate_regions(regions)
    except PartsightError as error:
        raise FormatError(f"{source_name}: {error}") from error
    return regions


def read_regions(path: str | os.PathLike[str]) -> list[Region]:
    """Reads a JSON, LabelMe, CSV, .xlsx or .ods file. Raises `FormatError` if any region is invalid."""
    with open_binary_file(Path(path)) as file:
        return parse_region_file(file, str(path))
