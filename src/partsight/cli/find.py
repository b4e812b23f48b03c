"""`partsight find`: the parts in each photo, as a table, JSON, CSV or a drawing."""

import sys
from collections.abc import Sequence

from partsight.cli.drawings import DrawingWriter, DrawOption
from partsight.cli.options import (
    AssumeTaughtOption,
    BatchProcessor,
    CatalogOption,
    ClassifierOption,
    ForceOption,
    FormatOption,
    ImagesArgument,
    OutputFormat,
    SegmenterOption,
    WorkspaceOption,
    open_recognizer,
)
from partsight.cli.terminal import format_count, print_json, print_message, print_result, print_table
from partsight.io.outputs import OutputPolicy
from partsight.io.spreadsheet import CsvWriter
from partsight.results import UNKNOWN_CLASS_NAME, Part, Scene

_COLUMNS = (
    *("photo", "name", "confidence", "x", "y", "width", "height", "center_x", "center_y", "angle"),
    *("touching", "cut_off", "candidates"),
)
_MM_COLUMNS = ("mm_x", "mm_y", "mm_length", "mm_width", "mm_angle", "mm_heading", "mm_uncertainty", "mm_standard_size")


def _build_table_row(part: Part, *, in_mm: bool) -> tuple[object, ...]:
    geometry: Sequence[object]
    if not in_mm:
        geometry = [round(value) for value in (*part.center, *part.box[2:], part.angle)]
    elif mm := part.mm:
        geometry = [mm.format_value(mm.x), mm.format_value(mm.y), mm.format_size(), round(mm.angle)]
    else:
        geometry = [""] * 4
    flags = ["touching" if part.touching else "", "cut off" if part.cut_off else ""]
    remarks = filter(None, [part.mm.standard_size if part.mm else None, " or ".join(part.candidates), *flags])
    return part.name or UNKNOWN_CLASS_NAME, part.confidence if part.name else "", *geometry, ", ".join(remarks)


def _print_scene_table(scene: Scene, *, in_mm: bool) -> None:
    print_result(f"{scene.photo}: {format_count(len(scene.parts), 'part')}")
    geometry_columns = ("x mm", "y mm", "size") if in_mm else ("x", "y", "width", "height")
    if rows := [_build_table_row(part, in_mm=in_mm) for part in scene.parts]:
        notes_column = "notes" if any(row[-1] for row in rows) else ""
        print_table(["name", "confidence", *geometry_columns, "angle", notes_column], rows)


def _write_scene_csv(scene: Scene, writer: CsvWriter) -> None:
    for part in scene.parts:
        flags = int(part.touching), int(part.cut_off), " | ".join(part.candidates)
        mm = part.mm
        mm_values = (
            (mm.x, mm.y, mm.length, mm.width, mm.angle, mm.heading, mm.uncertainty, mm.standard_size) if mm else ()
        )
        writer.write_row(
            scene.photo, part.name, part.confidence, *part.box, *part.center, part.angle, *flags, *mm_values
        )


def print_warnings(scene: Scene) -> None:
    for warning in scene.warnings:
        print_message(f"{scene.photo}: {warning}")


def find_parts(
    image_sources: ImagesArgument,
    output_format: FormatOption = OutputFormat.TABLE,
    assume_taught: AssumeTaughtOption = False,
    drawing_directory: DrawOption = None,
    force: ForceOption = False,
    catalog_path: CatalogOption = None,
    workspace_path: WorkspaceOption = None,
    segmenter_spec: SegmenterOption = None,
    classifier_path: ClassifierOption = None,
) -> None:
    """Find, outline and name every part in photos."""
    from partsight.io.images import estimate_memory_fraction, expand_image_sources

    image_paths = list(map(str, expand_image_sources(image_sources)))
    policy = OutputPolicy(force=force, inputs=[*image_paths, catalog_path, workspace_path, classifier_path])
    drawings = DrawingWriter(drawing_directory, image_paths, policy) if drawing_directory else None
    with open_recognizer(
        catalog_path,
        workspace_path,
        require_parts=False,
        assume_taught=assume_taught,
        segmenter_spec=segmenter_spec,
        classifier_path=classifier_path,
    ) as recognizer:
        class_names = recognizer.class_names
        if drawings:
            drawings.create_directory()

        def process_image(path: str) -> Scene:
            scene = recognizer.find(path)
            if drawings:
                drawings.write_drawing(path, scene, class_names)
            return scene

        writer = None
        if output_format is OutputFormat.CSV:
            columns = _COLUMNS + _MM_COLUMNS if workspace_path else _COLUMNS
            writer = CsvWriter(sys.stdout, columns, text_values=class_names + image_paths)
        batch = BatchProcessor(image_paths, process_image, "Finding", estimate_memory_fraction)
        for scene in batch:
            if output_format is OutputFormat.JSON:
                print_json(scene.to_dict())
                continue
            if writer:
                _write_scene_csv(scene, writer)
            else:
                _print_scene_table(scene, in_mm=bool(workspace_path))
            print_warnings(scene)
    batch.finish()
