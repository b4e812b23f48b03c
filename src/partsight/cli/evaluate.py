"""`partsight eval`: detection metrics on a labeled dataset."""

from pathlib import Path
from typing import Annotated

import typer

from partsight.cli.options import (
    BatchProcessor,
    CatalogOption,
    ClassifierOption,
    ForceOption,
    SegmenterOption,
    TextFormat,
    TextFormatOption,
    WorkspaceOption,
    open_recognizer,
)
from partsight.cli.terminal import print_json, print_message, print_result, print_table
from partsight.io.outputs import OutputPolicy

_METRIC_TITLES = {"f1": "F1", "map50": "mAP50", "mabo": "MABO", "count_error": "count error a photo"}


def evaluate_catalog(
    dataset_path: Annotated[
        Path, typer.Argument(metavar="SET", help="A fully labeled set, or a subdirectory of photos for each part.")
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Where the report and its images go.")
    ] = Path("evaluation"),
    min_iou: Annotated[
        float, typer.Option("--overlap", min=0.01, max=1, help="The minimum IoU of a detection and its label.")
    ] = 0.5,
    output_format: TextFormatOption = TextFormat.TABLE,
    force: ForceOption = False,
    catalog_path: CatalogOption = None,
    workspace_path: WorkspaceOption = None,
    segmenter_spec: SegmenterOption = None,
    classifier_path: ClassifierOption = None,
) -> None:
    """Score the catalog on labeled photos, with a confusion matrix and a contact sheet of mistakes."""
    from partsight.evaluation.report import OUTPUT_FILENAMES, Evaluation
    from partsight.io.labels import read_labeled_dataset

    images = read_labeled_dataset(dataset_path, for_evaluation=True)
    dataset_files = [path for image in images for path in (str(image.source), image.label_path)]
    policy = OutputPolicy(force=force, inputs=[*dataset_files, catalog_path, workspace_path, classifier_path])
    with (
        open_recognizer(
            catalog_path,
            workspace_path,
            require_parts=False,
            segmenter_spec=segmenter_spec,
            classifier_path=classifier_path,
        ) as recognizer,
        policy.open_directory(output_directory, OUTPUT_FILENAMES, remove_previous=True),
    ):
        evaluation = Evaluation(recognizer, min_iou)
        batch = BatchProcessor(images, evaluation.add_image, "Scoring")
        list(batch)
        evaluation.save_report(output_directory)
        known_names = set(recognizer.class_names)
    report = evaluation.to_dict()
    if output_format is TextFormat.JSON:
        print_json(report)
    else:
        rows = [(name, *scores.values()) for name, scores in report["names"].items()]
        print_table(["name", "parts", "precision", "recall", "F1"], rows)
        print_result()
        summary = evaluation.metrics.compute_summary()
        summary_rows = [(_METRIC_TITLES.get(key, key), value) for key, value in summary.items() if value is not None]
        print_table(["in all", ""], summary_rows)
    if untaught_names := sorted(report["names"].keys() - known_names):
        print_message(f"labeled but not taught, so counted as misses: {', '.join(untaught_names)}")
    print_message(f"the report, the confusion matrix and the mistakes are in {output_directory}")
    batch.finish()
