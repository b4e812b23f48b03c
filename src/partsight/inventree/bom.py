"""Reads an assembly's bill of materials as a kit list."""

from collections.abc import Iterable

from partsight.catalog import PartInfo
from partsight.inventree.client import InvenTreeClient, InvenTreeError
from partsight.inventree.matching import PartMatcher
from partsight.inventree.records import BomLine
from partsight.io.kit_list import KitList
from partsight.io.kit_list.records import Entry, SkippedRow


def _get_skip_reason(line: BomLine, *, is_in_catalog: bool) -> str | None:
    if line.optional:
        return "optional"
    if not (line.part.is_countable and line.quantity.is_integer()):
        return f"{line.quantity:g} {line.part.units}".strip() + " is not a number of pieces"
    return "consumable, and not in the catalog" if line.consumable and not is_in_catalog else None


def read_bom(client: InvenTreeClient, assembly: str, parts: Iterable[PartInfo] = ()) -> KitList:
    """Returns the quantities for one `assembly`, given as for `InvenTreeClient.get_part`.

    A line is labeled with the name of the one of the catalog's `parts` that it matches, or else with its own name.
    Subassemblies are not expanded.
    """
    matcher, entries, skipped = PartMatcher(client, parts), dict[str, list[Entry]](), list[SkippedRow]()
    for number, line in enumerate(client.list_bom_lines(client.get_part(assembly)), 1):
        name = matcher.match_part(line.part)
        if reason := _get_skip_reason(line, is_in_catalog=name is not None):
            skipped.append(SkippedRow(line=number, reason=f"{line.part.name}: {reason}"))
        else:
            label = name or matcher.get_label(line.part)
            entries.setdefault(label, []).append(Entry(number, label, int(line.quantity), {}))
    if not entries:
        raise InvenTreeError(f"the BOM of {assembly!r} has no required parts that can be counted")
    return KitList(entries, [], skipped)
