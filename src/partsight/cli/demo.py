"""`partsight demo`."""

from pathlib import Path
from typing import Annotated

import typer

from partsight.cli.options import ForceOption
from partsight.cli.terminal import print_message, print_result, print_table, track_progress
from partsight.io.outputs import OutputPolicy

_DEFAULT_DIRECTORY = Path("partsight-demo")


def show_demo(
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="Where its files go.")] = _DEFAULT_DIRECTORY,
    force: ForceOption = False,
) -> None:
    """Teach rendered parts from close-ups, then count a tray from farther away. Needs no photos and no network."""
    from partsight.cli.demo_data import CATALOG_FILENAME, OVERLAY_FILENAME, TRAY_FILENAME, run_demo

    print_message("rendering five close-ups of each part, and teaching from them")
    scene, true_counts = run_demo(out, OutputPolicy(force=force), track_progress)
    counts = scene.counts()
    print_result(f"{out / TRAY_FILENAME} (rendered)")
    rows = [
        (name or "(unknown)", counts.get(name, 0) if name else scene.unknown, true_count)
        for name, true_count in true_counts.items()
    ]
    print_table(["name", "counted", "really there"], rows)
    print_message(
        f"look at {out / OVERLAY_FILENAME}, "
        f"then try: partsight find {out / TRAY_FILENAME} --catalog {out / CATALOG_FILENAME}"
    )
