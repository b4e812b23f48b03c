"""`partsight label`: writes detections as a labeled dataset."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from partsight.cli.find import print_warnings
from partsight.cli.options import (
    BatchProcessor,
    CatalogOption,
    ForceOption,
    ImagesArgument,
    WorkspaceOption,
    open_recognizer,
)
from partsight.cli.terminal import format_count, print_message
from partsight.io.outputs import OutputPolicy


class LabelFormat(StrEnum):
    COCO = "coco"
    YOLO = "yolo"
    VOC = "voc"


def write_draft_labels(
    image_sources: ImagesArgument,
    label_format: Annotated[LabelFormat, typer.Option("--to", case_sensitive=False, help="The format.")],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Where the photos and their labels go.")
    ],
    force: ForceOption = False,
    catalog_path: CatalogOption = None,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Write draft labels with outlines, to correct in a labeling tool."""
    from partsight.io.images import expand_image_sources, read_image
    from partsight.io.labels.drafts import DraftLabelWriter

    image_paths = list(map(str, expand_image_sources(image_sources)))
    writer = DraftLabelWriter(output_directory, label_format)
    policy = OutputPolicy(force=force, inputs=[*image_paths, catalog_path, workspace_path])
    with (
        open_recognizer(catalog_path, workspace_path, require_parts=False) as recognizer,
        policy.open_directory(output_directory, writer.output_patterns, remove_previous=True),
    ):

        def label_image(path: str) -> int:
            pixels = read_image(path)
            scene = recognizer.find(pixels, label=path)
            writer.add_scene(pixels, scene)
            print_warnings(scene)
            return scene.unknown

        batch = BatchProcessor(image_paths, label_image, "Labeling")
        unknown_count = sum(batch)
        writer.write_labels([part.name for part in recognizer.catalog.list_parts()])
    parts = format_count(sum(len(image.labels) for image in writer.images), "part")
    photos = format_count(len(writer.images), "photo")
    print_message(f"drafted {parts} ({unknown_count} unknown) in {photos}, in {output_directory}; check them by eye")
    batch.finish()
