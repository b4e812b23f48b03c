"""The `partsight` command: parse, call, print. Commands import the heavy libraries only when they run."""

import atexit
import gc
import os
import sys
import traceback
from contextlib import suppress
from typing import Annotated

import typer

from partsight.cli import (
    calibrate,
    classify,
    count,
    demo,
    evaluate,
    find,
    fpga,
    inventree,
    label,
    parts,
    render,
    serve,
    sort,
    teach,
    train,
    tune,
    watch,
)
from partsight.cli.options import PAPERS_HELP_PANEL
from partsight.cli.terminal import EXIT_BAD_INPUT, EXIT_BROKEN_PIPE, configure_streams, print_message
from partsight.errors import PartsightError, format_error

_GC_THRESHOLD = 100_000  # new objects; the imports create many, and none is garbage

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("demo")(demo.show_demo)
app.command("serve")(serve.serve_web_app)
app.command("teach", no_args_is_help=True)(teach.teach_parts)
app.command("find", no_args_is_help=True)(find.find_parts)
app.command("count", no_args_is_help=True)(count.count_parts)
app.command("eval", no_args_is_help=True)(evaluate.evaluate_catalog)
app.command("tune")(tune.tune_networks)
app.command("label", no_args_is_help=True)(label.write_draft_labels)
app.command("sheet", no_args_is_help=True)(calibrate.write_marker_sheet)
app.command("calibrate", no_args_is_help=True)(calibrate.calibrate_workspace)
app.command("watch", no_args_is_help=True)(watch.watch_source)
app.command("sort")(sort.sort_parts)
app.add_typer(parts.app, name="parts")
app.add_typer(inventree.app, name="inventree")
app.command("train", no_args_is_help=True, rich_help_panel=PAPERS_HELP_PANEL)(train.train_classifier)
app.command("classify", no_args_is_help=True, rich_help_panel=PAPERS_HELP_PANEL)(classify.classify_images)
app.command("fpga", no_args_is_help=True, rich_help_panel=PAPERS_HELP_PANEL)(fpga.generate_fpga_core)
app.add_typer(render.app, name="render", rich_help_panel=PAPERS_HELP_PANEL)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"partsight {version('partsight')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Show it a few photos of each part, and it finds, names and counts them. Start with: partsight demo"""


def _describe_failure(error: Exception) -> str:
    if isinstance(error, PartsightError):
        return str(error)
    if isinstance(error, MemoryError) or "Insufficient memory" in str(error):  # the latter is from OpenCV
        return "there is not enough memory; close other programs, or use smaller photos"
    if isinstance(error, OSError):
        return f"{error.filename or 'input or output failed'}: {format_error(error)}"
    return "".join(traceback.format_exception(error))


def _configure_runtime() -> None:
    """Avoids work that would add a tenth to a short command."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # spares the collections at exit a traversal of every module
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # inference limits BLAS to one thread anyway


def main() -> None:
    """Runs the command. No error exits with status 1, which is reserved for a failed check."""
    _configure_runtime()
    configure_streams()
    try:
        try:
            app(prog_name="partsight")
        finally:
            sys.stdout.flush()
    except SystemExit as request:
        if isinstance(request.__context__, BrokenPipeError):  # Typer and Rich turn that into status 1
            sys.exit(EXIT_BROKEN_PIPE)
        raise
    except BrokenPipeError:
        sys.exit(EXIT_BROKEN_PIPE)
    except Exception as error:
        with suppress(OSError):
            for line in _describe_failure(error).splitlines():
                print_message(line)
        sys.exit(EXIT_BAD_INPUT)
