"""`partsight parts`: lists and edits the catalog."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from partsight.cli.options import (
    CatalogOption,
    ForceOption,
    TextFormat,
    TextFormatOption,
    require_suffix,
    resolve_catalog_path,
)
from partsight.cli.terminal import format_count, print_json, print_message, print_result, print_table
from partsight.errors import CatalogError, NameConflictError, OutputError, PartsightError, format_error
from partsight.io.outputs import OutputPolicy, save_drawing, write_atomically

if TYPE_CHECKING:
    from partsight.catalog import Catalog

app = typer.Typer()

_UNDO_HINT = "`partsight parts undo` takes that back"
_AllowSimilarOption = Annotated[
    bool, typer.Option("--allow-similar", help="Accept a name that differs from another only in case or spaces.")
]


@contextmanager
def _explain_name_conflict() -> Iterator[None]:
    try:
        yield
    except NameConflictError as error:
        raise CatalogError(f"{error}; add --allow-similar if they are different parts") from error


def _resolve_path(context: typer.Context, catalog_path: Path | None) -> Path:
    """--catalog may come before or after the subcommand."""
    return resolve_catalog_path(catalog_path or context.obj)


def _open_catalog(context: typer.Context, catalog_path: Path | None) -> closing[Catalog]:
    from partsight.catalog import Catalog

    return closing(Catalog(_resolve_path(context, catalog_path)))


@app.callback(invoke_without_command=True)
def _run_default_command(
    context: typer.Context, output_format: TextFormatOption = TextFormat.TABLE, catalog_path: CatalogOption = None
) -> None:
    """List, describe, rename or forget what is taught, or undo an edit."""
    context.obj = catalog_path
    if context.invoked_subcommand is None:
        list_parts(context, output_format)


@app.command("list")
def list_parts(
    context: typer.Context, output_format: TextFormatOption = TextFormat.TABLE, catalog_path: CatalogOption = None
) -> None:
    """List the parts."""
    with _open_catalog(context, catalog_path) as catalog, catalog.read_transaction():
        parts = catalog.list_parts()
        example_counts = Counter(example.name for example in catalog.list_examples())
    if not parts:
        print_message("nothing is taught yet; run: partsight teach PHOTO... --name NAME")
    elif output_format is TextFormat.JSON:
        for part in parts:
            print_json({**part.to_dict(), "examples": example_counts[part.name]})
    else:
        rows = [(part.name, example_counts[part.name], ", ".join(part.aliases), part.description) for part in parts]
        print_table(["name", "examples", "other names", "description"], rows)


@app.command("show")
def show_part(
    context: typer.Context,
    name: str,
    sheet_path: Annotated[
        Path | None, typer.Option("--sheet", metavar="FILE.png", help="Draw its examples here.")
    ] = None,
    force: ForceOption = False,
    catalog_path: CatalogOption = None,
) -> None:
    """Show a part, its examples, and any warnings about them."""
    from partsight.recognizer import Recognizer

    catalog_path = _resolve_path(context, catalog_path)
    if sheet_path:
        OutputPolicy(force=force, inputs=[catalog_path]).check_file(require_suffix(sheet_path, ".png"))
    with Recognizer(catalog_path) as recognizer:
        part = recognizer.catalog.get_part(name)
        for line in filter(None, (part.name, part.description, part.link)):
            print_result(line)
        if part.height_mm is not None:
            print_result(f"height: {part.height_mm:g} mm")
        if part.aliases:
            print_result(f"other names: {', '.join(part.aliases)}")
        examples = [example for example in recognizer.catalog.list_examples() if example.name == part.name]
        rows = [
            (example.id, recognizer.catalog.get_image(example.image_digest).name, *map(round, example.box))
            for example in examples
        ]
        print_table(["example", "photo", "x", "y", "width", "height"], rows)
        for note in recognizer.collect_example_warnings(examples):
            print_message(note)
        if sheet_path:
            save_drawing(recognizer.draw_contact_sheet(examples), sheet_path)


@app.command("rename")
def rename_part(
    context: typer.Context,
    name: str,
    new_name: str,
    merge: Annotated[bool, typer.Option("--merge", help="Join it with the part that has the new name.")] = False,
    allow_similar: _AllowSimilarOption = False,
    catalog_path: CatalogOption = None,
) -> None:
    """Give a part another name."""
    with _open_catalog(context, catalog_path) as catalog, _explain_name_conflict():
        catalog.rename(name, new_name, merge=merge, allow_similar=allow_similar)
    print_message(f"renamed {name!r} to {new_name!r}; {_UNDO_HINT}")


@app.command("describe")
def describe_part(
    context: typer.Context,
    name: str,
    description: Annotated[str | None, typer.Argument(help="Free text. An empty one removes it.")] = None,
    link: Annotated[str | None, typer.Option("--link", metavar="URL", help="A data sheet or a shop's page.")] = None,
    new_aliases: Annotated[
        list[str] | None, typer.Option("--alias", help="Add another name, such as its value in a BOM.")
    ] = None,
    no_aliases: Annotated[bool, typer.Option("--no-aliases", help="Remove the other names that it has.")] = False,
    height_mm: Annotated[
        float | None, typer.Option("--height", metavar="MM", help="Its height when it lies at rest.")
    ] = None,
    no_height: Annotated[bool, typer.Option("--no-height", help="Remove the height that it has.")] = False,
    allow_similar: _AllowSimilarOption = False,
    catalog_path: CatalogOption = None,
) -> None:
    """Give a part a description, a link, other names or a height."""
    if description is None and link is None and height_mm is None and not (new_aliases or no_aliases or no_height):
        raise PartsightError("give a description, --link URL, --alias NAME or --height MM")
    with _open_catalog(context, catalog_path) as catalog, _explain_name_conflict():
        part = catalog.get_part(name)
        changes_aliases = bool(no_aliases or new_aliases)
        aliases = [*(() if no_aliases else part.aliases), *(new_aliases or ())] if changes_aliases else None
        catalog.describe(
            name,
            description=description,
            link=link,
            aliases=aliases,
            height_mm=height_mm,
            clear_height=no_height,
            revision=part.revision,
            allow_similar=allow_similar,
        )
    print_message(f"described {name!r}")


@app.command("forget")
def forget_part(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="The part, with all its examples.")] = None,
    example_id: Annotated[
        int | None, typer.Option("--example", metavar="NUMBER", help="Drop only this example.")
    ] = None,
    catalog_path: CatalogOption = None,
) -> None:
    """Forget a part, or one example."""
    with _open_catalog(context, catalog_path) as catalog:
        if example_id is not None:
            catalog.forget_example(example_id, part_name=name)
        elif name is not None:
            catalog.forget(name)
        else:
            raise PartsightError("give the part's name, or --example NUMBER")
    subject = repr(name) if example_id is None else f"example {example_id}"
    print_message(f"forgot {subject}; {_UNDO_HINT}, and `partsight parts erase-history` deletes its photos")


@app.command("undo")
def undo_edit(context: typer.Context, catalog_path: CatalogOption = None) -> None:
    """Undo the last edit of the catalog, teaching included. Repeat it to go further back."""
    with _open_catalog(context, catalog_path) as catalog:
        print_message(f"undid: {catalog.undo()}")


@app.command("export")
def export_catalog(
    context: typer.Context,
    output_path: Annotated[Path, typer.Argument(metavar="FILE", help="The catalog to write.")],
    force: ForceOption = False,
    catalog_path: CatalogOption = None,
) -> None:
    """Write a copy to share, without forgotten parts and without the undo history."""
    with _open_catalog(context, catalog_path) as catalog:
        catalog.check_exists()
        OutputPolicy(force=force, inputs=[catalog.path]).check_file(output_path)
        with write_atomically(output_path) as temporary_path:
            try:
                catalog.export_to(temporary_path)
            except CatalogError as error:
                cause = format_error(error.__cause__ or error)
                raise OutputError(f"{output_path}: cannot be written ({cause})") from error
    print_message(f"wrote {output_path}")


@app.command("erase-history")
def erase_history(context: typer.Context, catalog_path: CatalogOption = None) -> None:
    """Permanently delete forgotten parts, their photos, earlier tunings and the undo history."""
    with _open_catalog(context, catalog_path) as catalog:
        catalog.check_exists()
        image_count = catalog.erase_history()
    print_message(f"erased the history and {format_count(image_count, 'photo')}; earlier edits cannot be undone")
