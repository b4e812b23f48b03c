"""Recognizes header rows and assigns a role to each column. Headers are compared after `fold_header`."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import groupby

from partsight.io.kit_list.cells import count_designators, fold_header, parse_quantity
from partsight.io.kit_list.records import KitListError, KitListOptions, Row

# In order of precedence.
_PRIMARY_NAME_HEADERS = ("name", "partname", "componentname", "itemname", "value", "val", "designation")
# Programs disagree on which of these is the name. It takes a known layout, or the user, to choose between them.
_SECONDARY_NAME_HEADERS = {
    *("part", "item", "component", "product", "description", "comment"),
    *("partnumber", "partno", "mpn", "manufacturerpartnumber"),
}
# The headers that identify a program's export, and the header of its name column.
_VENDOR_LAYOUTS = (
    ({"comment", "designator", "value", "supplierpart"}, "comment"),  # EasyEDA Pro, whose Value is often empty
    ({"lcscpartnumber", "package", "description"}, "description"),  # LCSC
    ({"mouser", "description"}, "description"),
    ({"mouserno", "description"}, "description"),
    ({"customerreference", "manufacturerpartnumber", "description"}, "description"),  # Digi-Key
    ({"itemno", "partnumber"}, "partnumber"),  # SolidWorks
    ({"bomstructure", "partnumber"}, "partnumber"),  # Inventor
)
_QUANTITY_HEADERS = {"quantity", "qty", "qnty", "amount", "count", "pcs", "pieces", "orderqty", "orderquantity"}
# Used only without one of the above. Headers such as "Qty in stock" or "Package quantity" must not match.
_QUALIFIED_QUANTITY_HEADER = re.compile(
    r"(total|required|build|default)?(qty|quantity)(required|needed|ordered|per(kit|set|pcb|board|assembly))?"
)
_DESIGNATOR_HEADERS = {"designator", "designators", "reference", "references", "ref", "refs", "refdes"}
_FOOTPRINT_HEADERS = {"footprint", "package"}
_EXCLUSION_HEADERS = {"dnp", "dnf", "donotpopulate", "donotplace", "excludefrombom", "excludedfrombom"}
_INDEX_HEADERS = {"", "id", "no", "index", "item", "itemno", "line", "row", "pos", "position"}
_REGION_HEADERS = ("region", "compartment", "cell", "slot", "pocket", "bin")  # in order of precedence
_LEVEL_HEADERS = {"level", "bomlevel"}
# Columns that describe a row and not its part. Any other column can distinguish two parts of the same name.
_BOOKKEEPING_HEADER = re.compile(
    r"notes?|remarks?|photo|expected|status|bag|box|bin|step|assembly|optional|consumable|datasheet|libpart|cmpname"
    r"|region|compartment|slot|pocket"
    r"|supplier|vendor|customer(no|reference)?|backorder|excludefromboard|ext(usd|eur|gbp)?|amount|count"
    r"|.*(qty|quantity|price|cost|total|location|available|leadtime).*"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Columns:
    """The column indices of one table."""

    headers: list[str]
    name: int
    quantity: int
    quantity_from_designators: bool = False
    designators: int | None = None
    region: int | None = None
    exclusions: Sequence[int] = ()
    attributes: Sequence[int] = ()

    def parse_row_quantity(self, row: Row) -> int | None:
        parse_cell = count_designators if self.quantity_from_designators else parse_quantity
        return parse_cell(row.get_cell(self.quantity))


HEADERLESS_COLUMNS = Columns(headers=["column 1", "column 2"], name=0, quantity=1)


def format_headers(headers: Sequence[str]) -> str:
    """Quote the first 30 non-empty `headers` for an error message."""
    return ", ".join([repr(header[:40]) for header in headers if header][:30])


def is_header_row(row: Row, options: KitListOptions) -> bool:
    """Whether `row` has a header for names, a header for quantities or designators, and no quantity of its own."""
    if any(parse_quantity(cell) is not None for cell in row.cells):
        return False
    keys = [fold_header(cell) for cell in row.cells]
    if options.name_column:
        has_name = fold_header(options.name_column) in keys
    else:
        has_name = not _SECONDARY_NAME_HEADERS.union(_PRIMARY_NAME_HEADERS).isdisjoint(keys)
    has_designators = not _DESIGNATOR_HEADERS.isdisjoint(keys) and not _FOOTPRINT_HEADERS.isdisjoint(keys)
    return has_name and (
        bool(_find_quantity_columns(keys, options)) or (has_designators and not options.quantity_column)
    )


def assign_columns(header: Row, body: Sequence[Row], options: KitListOptions) -> Columns:
    """Assign roles to the columns of a table. `header` satisfies `is_header_row`, and `body` is the rows below it."""
    keys = [fold_header(cell) for cell in header.cells]
    numeric = {index for index in range(len(keys)) if _is_numeric_column(body, index)}
    name = _require_single_column(header, _find_name_columns(keys, numeric, options), "name")
    designators = next(iter(_find_columns(keys, _DESIGNATOR_HEADERS)), None)
    row_numbers = [index for index in _find_columns(keys, _INDEX_HEADERS) if index != name]
    exclusions = _find_columns(keys, _EXCLUSION_HEADERS)
    region = _find_region_column(header, keys, options)
    assigned = {name, designators, region, *numeric.intersection(row_numbers), *exclusions}
    attributes = [i for i, key in enumerate(keys) if i not in assigned and not _BOOKKEEPING_HEADER.fullmatch(key)]

    quantity_candidates = _find_quantity_columns(keys, options)
    if not quantity_candidates and designators is not None:
        # A column of integers may be the quantity under an unrecognized header.
        unexplained = [index for index in attributes if index in numeric and keys[index] not in _FOOTPRINT_HEADERS]
        quantity_candidates = [designators, *unexplained]
    quantity = _require_single_column(header, quantity_candidates, "quantity")
    if quantity == name:
        raise KitListError(f"{header.cells[name]!r} cannot be both the name and the quantity column", header.line)

    _reject_adjacent_table(header, body, name, quantity)
    _reject_nested_rows(body, row_numbers, _find_columns(keys, _LEVEL_HEADERS))
    return Columns(
        headers=header.cells,
        name=name,
        quantity=quantity,
        quantity_from_designators=quantity == designators,
        designators=designators,
        region=region,
        exclusions=exclusions,
        attributes=[index for index in attributes if index != quantity],
    )


def _find_columns(keys: Sequence[str], headers: Container[str]) -> list[int]:
    return [index for index, key in enumerate(keys) if key in headers]


def _is_numeric_column(body: Sequence[Row], index: int) -> bool:
    cells = [cell for row in body if (cell := row.get_cell(index))]
    return bool(cells) and all(parse_quantity(cell) is not None for cell in cells)


def _find_name_columns(keys: Sequence[str], numeric: Container[int], options: KitListOptions) -> list[int]:
    if options.name_column:
        return _find_columns(keys, {fold_header(options.name_column)})
    preferred = [
        *(key for signature, key in _VENDOR_LAYOUTS if signature.issubset(keys) and "name" not in keys),
        *(key for key in _PRIMARY_NAME_HEADERS if key in keys),
        *(["comment"] if {"comment", "designator"}.issubset(keys) else []),  # JLCPCB
    ]
    if preferred:
        return _find_columns(keys, {preferred[0]})
    candidates = _find_columns(keys, _SECONDARY_NAME_HEADERS)
    without_row_numbers = [index for index in candidates if not (index in numeric and keys[index] in _INDEX_HEADERS)]
    return without_row_numbers or candidates


def _find_quantity_columns(keys: Sequence[str], options: KitListOptions) -> list[int]:
    if options.quantity_column:
        return _find_columns(keys, {fold_header(options.quantity_column)})
    qualified = [index for index, key in enumerate(keys) if _QUALIFIED_QUANTITY_HEADER.fullmatch(key)]
    return _find_columns(keys, _QUANTITY_HEADERS) or qualified


def _find_region_column(header: Row, keys: Sequence[str], options: KitListOptions) -> int | None:
    if options.region_column and fold_header(options.region_column) not in keys:
        message = f"has no column {options.region_column!r}; its headers are {format_headers(header.cells)}"
        raise KitListError(message, header.line)
    headers = [fold_header(options.region_column)] if options.region_column else _REGION_HEADERS * options.by_region
    key = next((key for key in headers if key in keys), None)
    return None if key is None else _require_single_column(header, _find_columns(keys, {key}), "region")


def _require_single_column(header: Row, candidates: Sequence[int], role: str) -> int:
    if len(candidates) == 1:
        return candidates[0]
    titles = [header.cells[index] for index in candidates]
    if len(set(map(fold_header, titles))) < len(titles):
        raise KitListError(f"repeats the {role} column; put tables below each other, not side by side", header.line)
    raise KitListError(
        f"the {role} column is ambiguous: {format_headers(titles)}; choose one with --{role}-column", header.line
    )


def _reject_adjacent_table(header: Row, body: Sequence[Row], name: int, quantity: int) -> None:
    """Reject a block of columns that is set off by an empty header and holds both text and quantities."""
    for has_header, group in groupby(range(len(header.cells)), key=lambda index: bool(header.cells[index])):
        block = list(group)
        if not has_header or name in block or quantity in block:
            continue
        for row in body:
            is_quantity = {parse_quantity(cell) is not None for index in block if (cell := row.get_cell(index))}
            if is_quantity == {True, False}:
                message = f"has a second table from column {block[0] + 1}; put tables below each other"
                raise KitListError(f"{message}, or remove the empty column", header.line)


def _reject_nested_rows(body: Sequence[Row], row_numbers: Sequence[int], levels: Sequence[int]) -> None:
    """Reject a multi-level BOM: its quantities are per subassembly, and it lists both subassemblies and their parts."""
    for row in body:
        has_nested_number = any(re.fullmatch(r"\d+(\.[1-9]\d*)+", row.get_cell(index)) for index in row_numbers)
        if has_nested_number or any((parse_quantity(row.get_cell(index)) or 0) > 1 for index in levels):
            raise KitListError("belongs to a subassembly; export a single-level or parts-only BOM", row.line)
