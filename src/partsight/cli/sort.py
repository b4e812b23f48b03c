"""`partsight sort`: pick-and-place sorting with a robot."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from partsight.cli.options import (
    CatalogOption,
    ForceOption,
    TextFormat,
    TextFormatOption,
    WorkspaceOption,
    require_suffix,
    resolve_catalog_path,
)
from partsight.cli.terminal import format_count, print_json, print_message, print_result, track_progress
from partsight.errors import PartsightError, require_extra
from partsight.io.outputs import OutputPolicy, write_atomically, write_signed_file

if TYPE_CHECKING:
    from partsight.robot.arm import Pick
    from partsight.robot.cell import Cell


def _print_pick(pick: Pick, output_format: TextFormat) -> None:
    if output_format is TextFormat.JSON:
        print_json(pick.to_dict())
        return
    opening = f", opening {pick.opening:.1f} mm" if pick.opening else ""
    timing = "" if pick.time is None else f", time {pick.time:.3f}"
    position = f"at {pick.x:.1f}, {pick.y:.1f} mm, yaw {pick.yaw:.0f}"
    print_result(f"{pick.name} ({pick.confidence:.2f}) {position}{opening}{timing}")


def _save_snapshot(cell: Cell, path: Path, policy: OutputPolicy) -> None:
    from PIL import Image

    from partsight.robot.factory import capture_snapshot
    from partsight.workspace.intrinsics import write_intrinsics

    # A snapshot cannot be made again, so it gets no signature, and only --force replaces it.
    policy.check_file(require_suffix(path, ".jpg", ".jpeg", ".png"))
    pixels, lens = capture_snapshot(cell)
    with write_atomically(path) as temporary_path:
        Image.fromarray(pixels).save(temporary_path, quality=95)
    print_message(f"saved {path}")
    if lens and not (lens_path := path.with_name("robot-lens.json")).exists():
        write_intrinsics(lens_path, lens, pixels.shape[1], len(pixels))
        print_message(f"saved the camera's lens too; give `partsight calibrate` --intrinsics {lens_path}")


def sort_parts(
    cell_path: Annotated[
        Path | None, typer.Argument(metavar="[CELL.toml]", help="Without one, a simulated robot sorts rendered parts.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the picks, and move nothing.")] = False,
    snapshot_path: Annotated[
        Path | None,
        typer.Option("--photo", metavar="FILE", help="Only save what the cell's camera sees, to teach from."),
    ] = None,
    animation_path: Annotated[Path, typer.Option("--animation", metavar="FILE.gif", help="Of a simulated run.")] = Path(
        "partsight-sort.gif"
    ),
    clears_collision: Annotated[
        bool, typer.Option("--clear-collision", help="Only reset a Niryo's collision flag. Check the cell first.")
    ] = False,
    output_format: TextFormatOption = TextFormat.TABLE,
    force: ForceOption = False,
    catalog_path: CatalogOption = None,
    workspace_path: WorkspaceOption = None,
) -> None:
    """Have a robot put each part in its name's bin. This is no safety guard: keep people clear."""
    from partsight.robot.animation import Animation
    from partsight.robot.cell import Cell, SimulatedConfig
    from partsight.robot.factory import clear_collision, open_sorting_system
    from partsight.robot.simulated import KNOWN_DESIGNS, SimulatedArm

    cell = Cell.load(cell_path) if cell_path else Cell()
    policy = OutputPolicy(force=force, inputs=[cell_path, catalog_path, workspace_path])
    if clears_collision:
        clear_collision(cell)
        print_message("cleared the collision flag")
        return
    if snapshot_path:
        _save_snapshot(cell, snapshot_path, policy)
        return
    is_animated = not (dry_run or cell.belt)
    if isinstance(cell.robot, SimulatedConfig):
        if catalog_path or workspace_path:
            raise PartsightError(
                "the simulated robot brings its own catalog and workspace; for yours, give a cell file"
            )
        if is_animated:
            policy.check_file(require_suffix(animation_path, ".gif"))
        print_message("a simulated robot is taught rendered parts, and sorts them; a cell file can name a real one")
    cell = cell.model_copy(update={"workspace": workspace_path or cell.workspace})
    catalog_path = resolve_catalog_path(catalog_path or cell.catalog)
    pick_count = 0
    with (
        require_extra("robot", "MQTT"),
        open_sorting_system(cell, catalog_path, enable_motion=not dry_run, progress=track_progress) as (sorter, arm),
    ):
        animation = (
            Animation(arm, list(cell.bins or KNOWN_DESIGNS)) if isinstance(arm, SimulatedArm) and is_animated else None
        )
        with suppress(KeyboardInterrupt) if cell.belt else nullcontext():  # only an interrupt ends a belt's run
            for pick in sorter.plan_picks() if dry_run else sorter.sort_parts(arm):
                _print_pick(pick, output_format)
                pick_count += 1
                if animation:
                    animation.add_pick(pick)
    remaining = ", ".join(f"{count} {reason}" for reason, count in sorter.remaining_parts.most_common())
    print_message(
        f"{'would make' if dry_run else 'made'} {format_count(pick_count, 'pick')}; left {remaining or 'nothing'}"
    )
    if animation:
        with write_signed_file(animation_path) as temporary_path:
            animation.save(temporary_path)
        print_message(f"watch it in {animation_path}")
