"""Prints the results of `count` as a table, JSON or CSV."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from partsight.cli.terminal import format_count, print_json, print_message, print_result, print_table
from partsight.io.spreadsheet import CsvWriter, write_stock_csv
from partsight.results import UNKNOWN_CLASS_NAME

if TYPE_CHECKING:
    from partsight.counting import Total
    from partsight.inference.kit import KitCheck
    from partsight.io.kit_list import KitListReport

type Row = tuple[object, ...]


@dataclass(frozen=True, slots=True)
class CountReport:
    """The result for one photo, or for the sum of several."""

    source: str | int
    """The photo's path, or the number of photos."""
    total: Total
    regions: Mapping[str, Total] = field(default_factory=dict)
    """If there are regions, the last item is the rest of the photo."""
    check: KitCheck | None = None
    checked_total: Total | None = None
    """The parts that `check` covers, if the list does not name regions."""
    region_checks: Mapping[str, KitCheck] = field(default_factory=dict)
    unknown_sizes: Counter[str] = field(default_factory=Counter)
    """The number of unknown parts by standard size."""

    @property
    def title(self) -> str:
        return self.source if isinstance(self.source, str) else format_count(self.source, "photo")


def _build_count_rows(total: Total, *, by_group: bool) -> list[Row]:
    rows: list[Row] = [*total.counts.items()]
    if by_group:
        return rows + [(f"{UNKNOWN_CLASS_NAME} group {number}", count) for number, count in total.groups.items()]
    return [*rows, (UNKNOWN_CLASS_NAME, total.unknown)] if total.unknown else rows


def _build_check_rows(total: Total, check: KitCheck) -> list[Row]:
    """Returns the name, count, expected count and status of each part."""
    counts = Counter(total.counts)
    rows: list[Row] = []
    for name in sorted({*counts, *check.missing}):
        missing, extra = check.missing.get(name, 0), check.extra.get(name, 0)
        status = f"{missing} missing" if missing else f"{extra} extra" if extra else "ok"
        rows.append((name, counts[name], counts[name] + missing - extra, status))
    rows += [(label, "", quantity, "not taught") for label, quantity in check.untaught.items()]
    if check.unknown:
        rows.append((UNKNOWN_CLASS_NAME, check.unknown, 0, "not recognized"))
    return rows


def _iterate_rows(report: CountReport, *, by_group: bool) -> Iterator[tuple[Row, Row]]:
    """Yields each row with its region's name as a 1-tuple, or with an empty tuple if the rows are not by region."""
    if report.check and report.checked_total:
        yield from ((row, ()) for row in _build_check_rows(report.checked_total, report.check))
    elif report.check:
        for name, check in report.region_checks.items():
            yield from ((row, (name,)) for row in _build_check_rows(report.regions[name], check) or [("", 0, 0, "ok")])
    elif report.regions:
        for number, (name, total) in enumerate(report.regions.items(), 1):
            empty_rows: list[Row] = [("", 0)] if number < len(report.regions) else []
            yield from ((row, (name,)) for row in _build_count_rows(total, by_group=by_group) or empty_rows)
    else:
        yield from ((row, ()) for row in _build_count_rows(report.total, by_group=by_group))


def _print_warnings(report: CountReport) -> None:
    for warning in report.total.warnings:
        print_message(f"{report.source}: {warning}" if isinstance(report.source, str) else warning)


def print_report_table(report: CountReport) -> None:
    if check := report.check:
        result = "complete" if check.passed else "the count is in doubt" if check.has_warnings else "does not match"
    else:
        result = format_count(report.total.total, "part")
    print_result(f"{report.title}: {result}")
    header = ["name", "count", *(["expected", ""] if check else [])]
    if rows := [(*region, *row) for row, region in _iterate_rows(report, by_group=len(report.total.groups) > 1)]:
        print_table(header if len(rows[0]) == len(header) else ["region", *header], rows)
    if report.unknown_sizes:
        sizes = ", ".join(f"{count} of {size}" for size, count in report.unknown_sizes.most_common())
        print_result(f"  unknown parts by size: {sizes}")
    _print_warnings(report)


def print_report_json(report: CountReport, list_report: KitListReport | None) -> None:
    result: dict[str, Any] = {"photo" if isinstance(report.source, str) else "photos": report.source}
    result |= report.total.to_dict()
    if report.regions:
        regions: dict[str, dict[str, Any]] = {name: {**total.to_dict()} for name, total in report.regions.items()}
        for name, check in report.region_checks.items():
            regions[name]["kit"] = check.to_dict()
        _, outside = regions.popitem()
        result |= {"regions": regions, "outside": outside}
    print_json(result | {"kit": report.check.to_dict(), "kit_list": list_report} if report.check else result)


def create_csv_writer(text_values: Sequence[str], *, has_kit: bool, by_region: bool) -> CsvWriter:
    header = ["name", "amount", *["expected", "status"] * has_kit, "photo", *["region"] * by_region]
    return CsvWriter(sys.stdout, header, text_values=text_values)


def write_report_csv(report: CountReport, writer: CsvWriter) -> None:
    for row, region in _iterate_rows(report, by_group=False):
        writer.write_row(*row, report.source, *region)
    _print_warnings(report)


def write_sum_csv(report: CountReport, descriptions: Mapping[str, str]) -> None:
    if report.regions:
        texts = [*report.total.counts, *descriptions.values(), *report.regions]
        writer = CsvWriter(sys.stdout, ["name", "amount", "description", "region"], text_values=texts)
        for row, region in _iterate_rows(report, by_group=False):
            writer.write_row(*row, descriptions.get(str(row[0]), ""), *region)
    else:
        write_stock_csv(sys.stdout, report.total.counts, descriptions, report.total.unknown)
    _print_warnings(report)


def _format_line_numbers(lines: list[int]) -> str:
    return f"{'lines' if len(lines) > 1 else 'line'} {', '.join(map(str, lines))}"


def print_list_report(source_name: str, report: KitListReport, *, has_untaught: bool) -> None:
    """Says how the kit list was read."""
    for name, quantity in dict.fromkeys((table["name"], table["quantity"]) for table in report["columns"]):
        print_message(f"{source_name}: names from {name!r}, quantities from {quantity!r}")
    for merged in report["merged"]:
        print_message(f"{source_name}: merged {_format_line_numbers(merged['lines'])} as {merged['name']!r}")
    lines_by_reason: dict[str, list[int]] = defaultdict(list)
    for skipped in report["skipped"]:
        lines_by_reason[skipped["reason"]].append(skipped["line"])
    for reason, lines in lines_by_reason.items():
        print_message(f"{source_name}: skipped {_format_line_numbers(lines)} ({reason})")
    if has_untaught:
        print_message(
            f'{source_name}: to match a "not taught" line to a part, run: partsight parts describe PART --alias TEXT'
        )
