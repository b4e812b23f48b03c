"""`partsight inventree`: pulls parts from an InvenTree server, and records counts in its stock."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from partsight.cli.options import (
    CatalogOption,
    ImagesArgument,
    TextFormat,
    TextFormatOption,
    WorkspaceOption,
    open_recognizer,
    resolve_writable_catalog_path,
)
from partsight.cli.terminal import (
    EXIT_CHECK_FAILED,
    format_count,
    print_json,
    print_message,
    print_result,
    print_table,
    track_progress,
)
from partsight.errors import PartsightError

if TYPE_CHECKING:
    from partsight.inventree import StockPlan
    from partsight.recognizer import Recognizer
    from partsight.results import Scene

app = typer.Typer(
    no_args_is_help=True,
    help="Pull parts from InvenTree, and record counts there. Set INVENTREE_API_HOST and INVENTREE_API_TOKEN.",
)


@app.command("pull", no_args_is_help=True)
def pull_remote_parts(
    references: Annotated[
        list[str] | None, typer.Argument(metavar="[PART]...", help="An IPN, a name, or id:NUMBER.")
    ] = None,
    assembly: Annotated[str | None, typer.Option("--assembly", metavar="PART", help="The parts of its BOM.")] = None,
    location: Annotated[str | None, typer.Option("--location", metavar="L", help="The parts in stock there.")] = None,
    search_text: Annotated[
        str | None, typer.Option("--search", metavar="TEXT", help="The parts that the server's search finds.")
    ] = None,
    catalog_path: CatalogOption = None,
) -> None:
    """Copy names, IPNs, descriptions and links to the catalog, with the parts' pictures as first examples."""
    from partsight.inventree import InvenTreeClient, pull_parts
    from partsight.recognizer import Recognizer

    catalog_path, client = resolve_writable_catalog_path(catalog_path), InvenTreeClient.from_environment()
    parts = [client.get_part(reference) for reference in references or ()]
    listed = [line.part for line in client.list_bom_lines(client.get_part(assembly))] if assembly else []
    listed += [item.part for item in client.list_stock_items(client.get_location(location))] if location else []
    # A part that is nested in another record lacks some fields.
    parts += [client.get_part(f"id:{part_id}") for part_id in dict.fromkeys(part.id for part in listed)]
    parts += client.search_parts(search_text, limit=None) if search_text else []
    if not parts:
        raise PartsightError("no parts are selected; give PART, or an --assembly, --location or --search that has some")
    with Recognizer(catalog_path) as recognizer:
        result = pull_parts(recognizer, client, parts, progress=track_progress)
    for note in result.notes:
        print_message(note)
    print_result(
        f"pulled {format_count(len(result.names), 'part')} and {format_count(result.example_count, 'example')}"
    )


def _find_scenes(recognizer: Recognizer, paths: list[str]) -> list[Scene]:
    """Raises for a photo that is given twice, whose parts would be recorded twice."""
    scenes, paths_by_digest = [], dict[str, str]()
    for path in track_progress(paths, "Counting"):
        photo = recognizer.open_photo(path)
        if photo.digest in paths_by_digest:
            raise PartsightError(f"{path}: is the same photo as {paths_by_digest[photo.digest]}; give each photo once")
        paths_by_digest[photo.digest] = path
        scenes.append(photo.process().scene)
    return scenes


def _format_quantity(quantity: float | None) -> int | str:
    """Returns a whole `quantity` as an int, which `print_table` aligns to the right."""
    if quantity is None:
        return ""
    return int(quantity) if quantity.is_integer() else f"{quantity:.12g}"


def _print_plan(plan: StockPlan) -> None:
    print_result(f"{plan.location.path}:")
    rows = [(line.name, _format_quantity(line.recorded), line.counted, line.problem or "") for line in plan.lines]
    print_table(["name", "recorded", "counted", "why not written"], rows)
    for warning in plan.warnings:
        print_message(warning)


@app.command("count", no_args_is_help=True)
def count_stock(
    image_sources: ImagesArgument,
    location: Annotated[str, typer.Option("--location", metavar="L", help="A path, a name, or id:NUMBER.")],
    is_confirmed: Annotated[bool, typer.Option("--yes", help="Write without asking.")] = False,
    zero_names: Annotated[
        list[str] | None,
        typer.Option("--zero", metavar="NAME", help="Record 0 if no photo shows it. That deletes its stock item."),
    ] = None,
    output_format: TextFormatOption = TextFormat.TABLE,
    catalog_path: CatalogOption = None,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Show the recorded and the counted stock of a location, and write the counts once you confirm."""
    from partsight.inventree import InvenTreeClient, plan_stock_count, write_stock_count
    from partsight.inventree.stock import NOT_IN_PHOTOS
    from partsight.io.images import expand_image_sources

    paths, client = list(map(str, expand_image_sources(image_sources))), InvenTreeClient.from_environment()
    stock_location = client.get_location(location)
    with open_recognizer(catalog_path, workspace_path, require_parts=True) as recognizer:
        scenes = _find_scenes(recognizer, paths)
        plan = plan_stock_count(client, recognizer.catalog, scenes, stock_location, zero_names=zero_names or ())
    if output_format is TextFormat.TABLE:
        _print_plan(plan)
    writable_count = sum(line.is_writable for line in plan.lines)
    if writable_count and not is_confirmed and output_format is TextFormat.TABLE and sys.stdin.isatty():
        is_confirmed = typer.confirm(f"Write {format_count(writable_count, 'count')}?", err=True)
    written = write_stock_count(client, plan) if is_confirmed and writable_count else []
    if output_format is TextFormat.JSON:
        print_json({**plan.to_dict(), "written": [line.name for line in written]})
    elif written:
        print_message(f"wrote {format_count(len(written), 'count')}")
    else:
        print_message("nothing was written" + ("; --yes writes without asking" if writable_count else ""))
    if plan.warnings or any(line.problem not in (None, NOT_IN_PHOTOS) for line in plan.lines):
        raise typer.Exit(EXIT_CHECK_FAILED)
