"""Compares counts with the recorded stock of a location, and records them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from partsight.catalog import Catalog
from partsight.counting import sum_scenes
from partsight.errors import ConnectionFailedError, PartsightError
from partsight.inventree.client import InvenTreeClient, InvenTreeError
from partsight.inventree.matching import PartMatcher
from partsight.inventree.records import Location, StockItem
from partsight.results import Scene

NOT_IN_PHOTOS = "not in the photos"


@dataclass(frozen=True)
class StockLine:
    name: str
    """The catalog's name or, for a part that it lacks, the server's."""
    counted: int
    recorded: float | None
    """The sum of its stock items in the location. None if there is none."""
    stock_item_id: int | None
    problem: str | None
    """Why `counted` is not written."""

    @property
    def is_writable(self) -> bool:
        return self.problem is None

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "counted": self.counted,
            "recorded": self.recorded,
            "stock_item": self.stock_item_id,
            "problem": self.problem,
        }


@dataclass(frozen=True)
class StockPlan:
    location: Location
    lines: list[StockLine]
    warnings: list[str]
    """Reasons why the counts may be wrong. With any, no line is writable."""

    def to_dict(self) -> dict[str, Any]:
        lines = [line.to_dict() for line in self.lines]
        return {"location": self.location.path, "lines": lines, "warnings": self.warnings}


class StockWriteError(InvenTreeError):
    """Writing stopped. The lines in `written` are recorded, and the message also lists the others."""

    def __init__(self, message: str, written: list[StockLine]) -> None:
        super().__init__(message)
        self.written = written


def _get_item_problem(items: Sequence[StockItem]) -> str | None:
    if not items:
        return "has no stock item in this location"
    if len(items) > 1:
        return f"has several stock items here: {', '.join(str(item.id) for item in items)}"
    (item,) = items
    if item.serial or item.is_building:
        return "has a serial number" if item.serial else "is in production"
    return None if item.part.is_countable else f"is recorded in {item.part.units}, not in pieces"


def plan_stock_count(
    client: InvenTreeClient,
    catalog: Catalog,
    scenes: Sequence[Scene],
    location: Location,
    *,
    zero_names: Collection[str] = (),
) -> StockPlan:
    """Returns a line for each part that is in `scenes` or in stock in `location`. It writes nothing.

    `scenes` must show all of the location's stock of their parts, each part once. A count of 0 is writable only for
    the `StockLine.name`s in `zero_names`.
    """
    total, matcher = sum_scenes(scenes), PartMatcher(client, catalog.list_parts())
    warnings = list(total.warnings)
    if total.unknown:
        warnings.append(f"{total.unknown} of the parts have no name, and may belong to any line. Name or remove them.")
    items_by_name: dict[str, list[StockItem]] = defaultdict(list)
    for item in client.list_stock_items(location):
        name = matcher.match_part(item.part)
        items_by_name[name or matcher.get_label(item.part)].append(item)
    for name in zero_names:
        if name not in items_by_name:
            raise InvenTreeError(f"{name!r} cannot be set to 0, because {location.path!r} has no stock of that name")
    lines = []
    for name in sorted({*total.counts, *items_by_name}):
        counted, items = total.counts.get(name, 0), items_by_name[name]
        if not counted and name not in zero_names:
            problem: str | None = NOT_IN_PHOTOS
        else:
            problem = "the count is doubtful" if warnings else _get_item_problem(items)
        recorded = sum(item.quantity for item in items) if items else None
        lines.append(StockLine(name, counted, recorded, items[0].id if len(items) == 1 else None, problem))
    return StockPlan(location, lines, warnings)


def _format_lines(lines: Sequence[StockLine]) -> str:
    return ", ".join(f"{line.name} = {line.counted}" for line in lines) or "nothing"


def write_stock_count(client: InvenTreeClient, plan: StockPlan) -> list[StockLine]:
    """Records the writable lines of a `plan` that the user has confirmed, and returns them.

    Raises:
        StockWriteError: If their stock has changed since the plan was made, or if a request fails.
    """
    lines = [line for line in plan.lines if line.is_writable]
    quantities = {item.id: item.quantity for item in client.list_stock_items(plan.location)}
    if changed := [line.name for line in lines if quantities.get(line.stock_item_id or 0) != line.recorded]:
        raise StockWriteError(f"nothing was written, because the stock of {', '.join(changed)} has just changed", [])
    for index, line in enumerate(lines):
        assert line.stock_item_id is not None
        try:
            client.record_count(line.stock_item_id, line.counted)
        except PartsightError as error:
            # Without a valid reply, the server may have processed the request.
            uncertain = [line] if isinstance(error, ConnectionFailedError) else []
            report = [
                str(error),
                f"written: {_format_lines(lines[:index])}",
                *([f"perhaps written, check it on the server: {_format_lines(uncertain)}"] if uncertain else []),
                f"not written: {_format_lines(lines[index + len(uncertain) :])}",
            ]
            raise StockWriteError("\n".join(report), lines[:index]) from None
    return lines
