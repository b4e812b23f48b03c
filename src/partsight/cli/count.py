"""`partsight count`: counts for each photo or region, their sum, or a check against a kit list."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from partsight.cli import count_output as output
from partsight.cli.count_output import CountReport
from partsight.cli.drawings import DrawingWriter, DrawOption
from partsight.cli.options import (
    AssumeTaughtOption,
    BatchProcessor,
    CatalogOption,
    ForceOption,
    FormatOption,
    ImagesArgument,
    OutputFormat,
    WorkspaceOption,
    open_recognizer,
)
from partsight.cli.terminal import EXIT_CHECK_FAILED
from partsight.errors import FormatError, PartsightError, require_extra
from partsight.io.outputs import OutputPolicy
from partsight.results import Scene

if TYPE_CHECKING:
    from partsight.catalog import PartInfo
    from partsight.counting import Region
    from partsight.io.kit_list import KitList

_KIT_HELP_PANEL, _REGION_HELP_PANEL = "Kit check", "Compartments"
_INVENTREE_PREFIX = "inventree:"
_REGION_FILE_SUFFIXES = (".json", ".csv", ".tsv", ".txt", ".xlsx", ".ods")


def _load_regions(region_specs: Sequence[str], grid: str | None) -> list[Region]:
    """Returns the regions of `--region` and `--grid`. With both, each region is divided by the grid."""
    from partsight.counting import create_grid, parse_region, read_regions
    from partsight.counting.regions import validate_regions

    regions: list[Region] = []
    for spec in region_specs:
        if spec.lower().endswith(_REGION_FILE_SUFFIXES):
            regions += read_regions(spec)
            continue
        try:
            regions.append(parse_region(spec, default_name=str(len(regions) + 1)))
        except PartsightError as error:
            raise PartsightError(f"--region {spec[:80]!r}: {error}") from error
    validate_regions(regions)
    if grid is None:
        return regions
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[xX×*,]\s*(\d{1,9})\s*", grid)):
        raise PartsightError(f"--grid takes ROWSxCOLUMNS such as 4x6, not {grid!r}")
    cells: list[Region] = []
    areas: Sequence[Region | None] = [*regions] or [None]
    for area in areas:
        cells += create_grid(int(match[1]), int(match[2]), area, f"{area.name} " if area and len(regions) > 1 else "")
        validate_regions(cells)
    return cells


def _load_kit_list(source: str, parts: Sequence[PartInfo], column_options: dict[str, Any]) -> KitList:
    """`column_options` are the fields of `KitListOptions`."""
    from partsight.io.kit_list import KitListOptions, read_kit_list

    options = KitListOptions(**column_options)
    if not source.lower().startswith(_INVENTREE_PREFIX):
        return read_kit_list(Path(source), options)
    if options != KitListOptions(by_region=options.by_region):
        raise PartsightError(f"{source}: is not a file, so it has no columns or sheets to choose")
    with require_extra("inventree", "InvenTree"):
        from partsight.inventree import InvenTreeClient, read_bom
    return read_bom(InvenTreeClient.from_environment(), source[len(_INVENTREE_PREFIX) :], parts)


class _KitChecker:
    """Checks each region against its rows of the list or, if the list names no regions, all regions together."""

    def __init__(self, source: str, kit_list: KitList, parts: Sequence[PartInfo], regions: Sequence[Region]) -> None:
        from partsight.inference.kit import Kit, create_region_kits

        names, by_region = [region.name for region in regions], kit_list.by_region
        try:
            self.kit = Kit(kit_list, parts)
            self.region_kits = create_region_kits(by_region, parts, names) if by_region else {}
        except FormatError as error:
            raise FormatError(f"{source}: {error}") from error
        self.list_report = kit_list.build_report(self.kit.part_names)

    def add_checks(self, report: CountReport) -> CountReport:
        from partsight.counting import Total
        from partsight.inference.kit import merge_checks

        has_warnings = bool(report.total.warnings)
        if self.region_kits:
            checks = {
                name: kit.check_counts(
                    report.regions[name].counts, report.regions[name].unknown, has_warnings=has_warnings
                )
                for name, kit in self.region_kits.items()
            }
            return replace(report, check=merge_checks(checks.values()), region_checks=checks)
        *_, outside = report.regions.values() or [Total()]
        counts = dict(Counter(report.total.counts) - Counter(outside.counts))
        inside = Total(counts, report.total.unknown - outside.unknown)
        check = self.kit.check_counts(inside.counts, inside.unknown, has_warnings=has_warnings)
        return replace(report, check=check, checked_total=inside)


def _count_photo(scene: Scene, regions: Sequence[Region]) -> CountReport:
    from partsight.counting import count_scene, split_scene
    from partsight.counting.regions import OUTSIDE_REGION_NAME

    scenes = {}
    if regions:
        split = split_scene(scene, regions)
        scenes = {**split.regions, OUTSIDE_REGION_NAME: split.outside}
    totals = {name: count_scene(region_scene) for name, region_scene in scenes.items()}
    sizes = Counter(size for part in scene.parts if not part.name and part.mm and (size := part.mm.standard_size))
    return CountReport(str(scene.photo), count_scene(scene), totals, unknown_sizes=sizes)


def _sum_reports(reports: Sequence[CountReport]) -> CountReport:
    from partsight.counting.totals import sum_totals

    names = reports[0].regions if reports else ()
    regions = {name: sum_totals((report.title, report.regions[name]) for report in reports) for name in names}
    total = sum_totals((report.title, report.total) for report in reports)
    sizes = sum((report.unknown_sizes for report in reports), Counter[str]())
    return CountReport(len(reports), total, regions, unknown_sizes=sizes)


def _create_kit_option(flag: str, metavar: str, help_text: str) -> object:
    return typer.Option(flag, metavar=metavar, help=help_text, rich_help_panel=_KIT_HELP_PANEL)


def count_parts(
    image_sources: ImagesArgument,
    sum_counts: Annotated[bool, typer.Option("--sum", help="Sum the counts. As CSV, Part-DB imports it.")] = False,
    assume_taught: AssumeTaughtOption = False,
    region_specs: Annotated[
        list[str] | None,
        typer.Option(
            "--region",
            metavar="SHAPE|FILE",
            help="Count in NAME=X,Y,WIDTH,HEIGHT, in the polygon NAME=X1,Y1,X2,Y2,X3,Y3,..., or in each region of a "
            "JSON or CSV file. Repeatable.",
            rich_help_panel=_REGION_HELP_PANEL,
        ),
    ] = None,
    grid: Annotated[
        str | None,
        typer.Option(
            "--grid",
            metavar="ROWSxCOLUMNS",
            help="Count in each cell of a grid over the photo, or over each --region.",
            rich_help_panel=_REGION_HELP_PANEL,
        ),
    ] = None,
    kit_source: Annotated[
        str | None,
        _create_kit_option(
            "--expect",
            "LIST",
            "Check each photo against a name,quantity list or a BOM: CSV, .xlsx, .ods or inventree:ASSEMBLY.",
        ),
    ] = None,
    name_column: Annotated[str | None, _create_kit_option("--name-column", "HEADER", "The list's names.")] = None,
    quantity_column: Annotated[
        str | None, _create_kit_option("--quantity-column", "HEADER", "The list's quantities.")
    ] = None,
    region_column: Annotated[str | None, _create_kit_option("--region-column", "HEADER", "The list's regions.")] = None,
    sheet: Annotated[str | None, _create_kit_option("--sheet", "NAME", "The list's worksheet.")] = None,
    output_format: FormatOption = OutputFormat.TABLE,
    drawing_directory: DrawOption = None,
    force: ForceOption = False,
    catalog: CatalogOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Count the parts in photos, taught or not, or check that a kit is complete."""
    from partsight.io.images import estimate_memory_fraction, expand_image_sources

    has_kit = kit_source is not None
    if sum_counts and has_kit:
        raise PartsightError("--expect checks each photo separately, so it cannot be combined with --sum")
    if not has_kit and (name_column or quantity_column or region_column or sheet):
        raise PartsightError("--name-column, --quantity-column, --region-column and --sheet require --expect")
    regions = _load_regions(region_specs or (), grid) if region_specs or grid is not None else []
    if region_column and not regions:
        raise PartsightError("--region-column requires --region or --grid")
    columns = {"name_column": name_column, "quantity_column": quantity_column, "region_column": region_column}
    list_options = {**columns, "sheet": sheet, "by_region": bool(regions)}
    paths = list(map(str, expand_image_sources(image_sources)))
    policy = OutputPolicy(force=force, inputs=[*paths, catalog, workspace, kit_source])
    drawings = DrawingWriter(drawing_directory, paths, policy) if drawing_directory else None
    all_passed = True
    with open_recognizer(catalog, workspace, require_parts=has_kit, assume_taught=assume_taught) as recognizer:
        parts = recognizer.catalog.list_parts()
        names = [part.name for part in parts]
        kit_list = None if kit_source is None else _load_kit_list(kit_source, parts, list_options)
        checker = None if kit_list is None else _KitChecker(str(kit_source), kit_list, parts, regions)
        if checker and output_format is not OutputFormat.JSON:
            output.print_list_report(str(kit_source), checker.list_report, has_untaught=bool(checker.kit.untaught))
        if drawings:
            drawings.create_directory()

        def process_image(path: str) -> CountReport:
            scene = recognizer.find(path)
            report = _count_photo(scene, regions)
            if drawings:
                polygons = {region.name: region.get_vertices(scene.width, scene.height) for region in regions}
                drawings.write_drawing(path, scene, names, polygons)
            return checker.add_checks(report) if checker else report

        batch = BatchProcessor(paths, process_image, "Counting", estimate_memory_fraction)
        writer = None
        if output_format is OutputFormat.CSV and not sum_counts:
            texts = [*paths, *names, *(region.name for region in regions), *(kit_list or ())]
            by_region = bool(checker.region_kits if checker else regions)
            writer = output.create_csv_writer(texts, has_kit=has_kit, by_region=by_region)
        for report in [_sum_reports(list(batch))] if sum_counts else batch:
            all_passed &= report.check is None or report.check.passed
            if output_format is OutputFormat.JSON:
                output.print_report_json(report, checker.list_report if checker else None)
            elif output_format is OutputFormat.TABLE:
                output.print_report_table(report)
            elif writer:
                output.write_report_csv(report, writer)
            else:
                output.write_sum_csv(report, {part.name: part.description for part in parts})
    batch.finish()
    if not all_passed:
        raise typer.Exit(EXIT_CHECK_FAILED)
