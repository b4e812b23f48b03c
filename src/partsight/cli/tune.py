"""`partsight tune`: fine-tunes the networks on a catalog."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from partsight.cli.options import CatalogOption, TextFormat, WorkspaceOption, open_recognizer, resolve_catalog_path
from partsight.cli.terminal import (
    format_count,
    open_progress_bar,
    print_json,
    print_message,
    print_result,
    throttle_progress,
    track_progress,
)
from partsight.errors import PartsightError, require_extra

if TYPE_CHECKING:
    from partsight.training.tuning.tuner import TuningResult


def _print_progress_event(fraction: float, stage: str) -> None:
    print_json({"event": "progress", "fraction": fraction, "stage": stage})


def _print_result_event(message: str, *, is_accepted: bool) -> None:
    print_json({"event": "result", "accepted": is_accepted, "message": message})


def _undo_tuning(catalog_path: Path | None, output_format: TextFormat) -> None:
    from partsight.recognizer import Recognizer

    with Recognizer(resolve_catalog_path(catalog_path)) as recognizer:
        recognizer.catalog.drop_tuned_models()
        recognizer.warm_up(track_progress)
        message = f"went back to the {'tuning before' if recognizer.catalog.tuning_edit_id else 'shipped networks'}"
    if output_format is TextFormat.JSON:
        _print_result_event(message, is_accepted=True)
    else:
        print_message(message)


def _print_tuning_result(result: TuningResult, output_format: TextFormat) -> None:
    before, after = result.before, result.after
    held_out = f"{format_count(result.held_out_count, 'example')} kept aside"
    scores = (
        f"F1 {before.f1:.3f} before, {after.f1:.3f} after ({after.f1 - before.f1:+.3f}), "
        f"on {after.part_count} views of {held_out if result.held_out_count else 'the tuned examples'}"
    )
    decision = "not clearly better, so the catalog keeps its networks"
    if result.is_accepted:
        decision = "better, so the catalog now uses the tuned networks"
    elif after.misnamed_fraction > before.misnamed_fraction:
        decision = "it would name more untaught parts, so the catalog keeps its networks"
    warnings = []
    if result.unknown_class_names:
        names = ", ".join(result.unknown_class_names)
        warnings.append(f"labeled but not taught, so they stay unknown until you teach them: {names}")
    if not result.held_out_count:
        warnings.append("no part has three examples, so none could be kept aside, and the score is optimistic")
    if output_format is TextFormat.JSON:
        _print_result_event("; ".join([scores, decision, *warnings]), is_accepted=bool(result.is_accepted))
        return
    for warning in warnings:
        print_message(warning)
    print_result(scores)
    print_result(decision)
    if result.is_accepted:
        print_message("`partsight tune --undo` goes back")


def tune_networks(
    minutes: Annotated[float, typer.Option("--minutes", min=0.1, max=1440, help="The total time budget.")] = 5,
    labeled_path: Annotated[
        Path | None,
        typer.Option("--labelled", metavar="SET", help="Also learn from a set in which every part is labeled."),
    ] = None,
    assume_taught: Annotated[
        bool,
        typer.Option(
            "--assume-taught", help="Every part that may appear is taught. Names more parts, and more untaught ones."
        ),
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the networks before the last tuning.")] = False,
    output_format: Annotated[
        TextFormat, typer.Option("--format", case_sensitive=False, help="JSON is a line for each event.")
    ] = TextFormat.TABLE,
    catalog_path: CatalogOption = None,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Fine-tune the networks on the catalog's parts and background. Needs the train extra."""
    start_time = time.monotonic()
    if undo:
        if labeled_path or assume_taught:
            raise PartsightError("--undo cannot be combined with --labelled or --assume-taught")
        _undo_tuning(catalog_path, output_format)
        return
    progress = (
        nullcontext(throttle_progress(_print_progress_event, step_percent=1))
        if output_format is TextFormat.JSON
        else open_progress_bar()
    )
    with open_recognizer(catalog_path, workspace_path, require_parts=True) as recognizer:
        with require_extra("train", "tuning"):
            from partsight.training import tuning
        elapsed_minutes = (time.monotonic() - start_time) / 60
        remaining_minutes = max(minutes - elapsed_minutes, minutes / 2)
        try:
            with progress as on_progress:
                result = tuning.tune_catalog(
                    recognizer,
                    minutes=remaining_minutes,
                    labeled_path=labeled_path,
                    on_progress=on_progress,
                    config=tuning.TuningConfig(assume_taught=assume_taught),
                )
        except KeyboardInterrupt:
            print_message("stopped; the catalog is as it was")
            raise
    _print_tuning_result(result, output_format)
