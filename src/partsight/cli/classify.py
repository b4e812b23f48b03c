"""`partsight classify`: runs a trained classifier on whole images."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from partsight.cli.options import BatchProcessor, FormatOption, OutputFormat
from partsight.cli.terminal import print_json, print_table
from partsight.io.spreadsheet import CsvWriter

_COLUMNS = ("photo", "name", "confidence")


def classify_images(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help="A model.onnx from `partsight train`.")],
    image_sources: Annotated[list[Path], typer.Argument(metavar="IMAGE|DIRECTORY...", help="Each shows one object.")],
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """Print the most likely class of each image."""
    from partsight.classification.onnx_classifier import OnnxClassifier
    from partsight.io.images import expand_image_sources

    classifier = OnnxClassifier(model_path)
    image_paths = list(map(str, expand_image_sources(image_sources)))

    def classify_image(path: str) -> tuple[str, str | None, float]:
        prediction = classifier.classify_crop(path)
        return path, prediction.name, round(prediction.confidence, 3)

    batch = BatchProcessor(image_paths, classify_image, "Classifying")
    if output_format is OutputFormat.JSON:
        for row in batch:
            print_json(dict(zip(_COLUMNS, row, strict=True)))
    elif output_format is OutputFormat.CSV:
        writer = CsvWriter(sys.stdout, _COLUMNS, text_values=classifier.class_names + image_paths)
        for row in batch:
            writer.write_row(*row)
    elif rows := list(batch):
        print_table(_COLUMNS, rows)
    batch.finish()
