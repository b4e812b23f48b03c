"""`partsight teach`: enrolls parts from photos, a labeled dataset or a mesh."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from partsight.cli.options import (
    CatalogOption,
    ForceOption,
    WorkspaceOption,
    require_suffix,
    resolve_writable_catalog_path,
)
from partsight.cli.terminal import format_count, print_message, print_table, track_progress
from partsight.errors import OutputError, PartsightError
from partsight.io.outputs import OutputPolicy, save_drawing


def _list_input_images(sources: Sequence[Path], *, is_dataset: bool) -> list[str]:
    from partsight.io.images import expand_image_sources
    from partsight.io.labels import read_labeled_dataset

    if is_dataset:
        return [str(image.source) for image in read_labeled_dataset(sources[0])]
    return list(map(str, expand_image_sources(sources)))


def teach_parts(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIRECTORY|SET|MESH|PHOTO...",
            help="A directory with a subdirectory of photos for each part, a COCO, YOLO, VOC, CVAT or LabelMe set, "
            "an STL, OBJ or PLY file, or photos with --name or --empty.",
            readable=False,
        ),
    ],
    name: Annotated[
        str | None, typer.Option("--name", help="The part that the photos show, once or several times.")
    ] = None,
    is_background: Annotated[bool, typer.Option("--empty", help="The photos show only the background.")] = False,
    color: Annotated[
        str | None,
        typer.Option("--colour", help="Of a mesh's part: steel, brass, or as in CSS.", show_default="steel to black"),
    ] = None,
    unit: Annotated[
        str | None,
        typer.Option("--unit", help="Of a mesh: mm, cm, in or m.", show_default="mm, or m for a part under 1 mm"),
    ] = None,
    sheet_path: Annotated[
        Path | None,
        typer.Option("--sheet", metavar="FILE", help="Where to draw the new examples.", show_default="CATALOG.png"),
    ] = None,
    force: ForceOption = False,
    catalog_path: CatalogOption = None,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Teach parts from about five photos each. No boxes are needed."""
    from partsight.io.meshes import is_mesh_file
    from partsight.recognizer import Recognizer

    is_mesh = any(map(is_mesh_file, sources))
    is_dataset = not (is_mesh or is_background) and name is None
    if is_mesh and (is_background or len(sources) > 1):
        raise PartsightError("a mesh is taught by itself: partsight teach MESH --name NAME")
    if not is_mesh and (color or unit):
        raise PartsightError("--colour and --unit are for a mesh: an STL, OBJ or PLY file")
    if is_background and name is not None:
        raise PartsightError("--empty is for photos without parts, so it cannot be combined with --name")
    catalog_path = resolve_writable_catalog_path(catalog_path)
    if is_dataset and len(sources) > 1:
        raise PartsightError("say what the photos show, with --name NAME or --empty; or give one directory or set")
    # Without --force only a drawing can be replaced, and a drawing is never read as a photo.
    input_images = _list_input_images(sources, is_dataset=is_dataset) if force else []
    policy = OutputPolicy(force=force, inputs=[*sources, *input_images, catalog_path, workspace_path])
    if sheet_path:
        policy.check_file(require_suffix(sheet_path, ".png"))
    with Recognizer(catalog_path, workspace=workspace_path) as recognizer:
        if is_mesh:
            part_name = sources[0].stem if name is None else name
            result = recognizer.teach_mesh(part_name, sources[0], colour=color, unit=unit, progress=track_progress)
        elif is_background:
            result = recognizer.teach_empty(sources, progress=track_progress)
        elif name is not None:
            result = recognizer.teach(name, sources, progress=track_progress)
        else:
            result = recognizer.teach_set(sources[0], progress=track_progress)
        for note in result.notes:
            print_message(note)
        if not result.examples:
            summary = f"learned the surface from {format_count(result.background_count, 'photo')}"
            print_message(summary if result.background_count else "nothing new to learn")
            return
        total_counts = Counter(example.name for example in recognizer.catalog.list_examples())
        new_counts = Counter(example.name for example in result.examples)
        rows = [(part, new_counts[part], total_counts[part]) for part in sorted(new_counts)]
        print_table(["part", "new examples", "in all"], rows)
        sheet_path = sheet_path or catalog_path.with_name(f"{catalog_path.name}.png")
        try:
            policy.check_file(sheet_path)
            save_drawing(recognizer.draw_contact_sheet(result.examples), sheet_path)
            print_message(f"see what was learned in {sheet_path}")
        except OutputError as error:  # the catalog edit is committed, so the command has succeeded
            print_message(f"the contact sheet was not saved: {error}")
