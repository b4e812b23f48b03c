"""`partsight sheet` and `partsight calibrate`: the marker sheet, and the workspace file."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from partsight.cli.options import ForceOption, parse_numbers, require_suffix
from partsight.cli.terminal import print_message, print_result
from partsight.errors import OutputError, PartsightError
from partsight.io.outputs import OutputPolicy, write_signed_file

if TYPE_CHECKING:
    from partsight.workspace import Workspace
    from partsight.workspace.intrinsics import CameraIntrinsics

_LENS_PANEL, _PARALLAX_PANEL = "Lens", "Parallax"


class Paper(StrEnum):
    A4 = "a4"
    LETTER = "letter"


def write_marker_sheet(
    output_path: Annotated[Path, typer.Argument(metavar="FILE.pdf")],
    paper: Annotated[Paper, typer.Option("--paper", case_sensitive=False)] = Paper.A4,
    force: ForceOption = False,
) -> None:
    """Write a sheet of markers to print, for measuring in millimeters."""
    from partsight.workspace.sheet import render_sheet_pdf

    OutputPolicy(force=force).check_file(require_suffix(output_path, ".pdf"))
    with write_signed_file(output_path) as temporary_path:
        temporary_path.write_bytes(render_sheet_pdf(paper))
    print_message(
        f"print {output_path} at actual size, photograph it, and run: partsight calibrate FILE --markers PHOTO"
    )


def _load_intrinsics(intrinsics: Path | None, checkerboard: Path | None, corners: str) -> CameraIntrinsics | None:
    from partsight.io.images import expand_image_sources
    from partsight.workspace.intrinsics import calibrate_from_checkerboards, read_intrinsics

    if intrinsics and checkerboard:
        raise PartsightError("give the lens by --intrinsics or by --checkerboard, not both")
    if checkerboard:
        if not (match := re.fullmatch(r"([3-9]|[1-9]\d)[xX]([3-9]|[1-9]\d)", corners)):
            raise PartsightError(f"--corners takes two counts from 3 to 99, such as 9x6, not {corners!r}")
        lens = calibrate_from_checkerboards(expand_image_sources(checkerboard), (int(match[1]), int(match[2])))
        print_result(f"lens: from {lens.image_count} photos, to {lens.error_px:.2f} pixels")
        return lens
    return read_intrinsics(intrinsics) if intrinsics else None


def _parse_heights(texts: list[str]) -> dict[str, float]:
    from partsight.geometry.plane import DEFAULT_HEIGHT_KEY
    from partsight.utils.names import normalize_text

    pairs = (text.rpartition("=") for text in texts)
    return {
        normalize_text(name) or DEFAULT_HEIGHT_KEY: parse_numbers(number, "--height", "5.5", (1,))[0]
        for name, _, number in pairs
    }


def _is_workspace_file(path: Path) -> bool:
    from partsight.workspace import Workspace

    try:
        Workspace.load(path)
    except PartsightError:
        return False
    return True


def _print_workspace_summary(workspace: Workspace) -> None:
    from partsight.workspace.model import WARNING_ERROR_MM

    if markers := workspace.markers:
        marker_type = "the marker sheet" if markers.kind == "sheet" else "four ring markers"
        print_result(
            f"{marker_type}, {markers.spacing[0]:g} x {markers.spacing[1]:g} mm between the corner markers' centers"
        )
    if workspace.error_mm is None:
        print_result("calibration error: unknown, as any four points fit; add a fifth to check them")
    else:
        print_result(f"calibration error: {workspace.error_mm:.2f} mm (root mean square)")
        if workspace.error_mm > WARNING_ERROR_MM:
            print_message("that is large; check that the surface is flat, and correct the lens with --checkerboard")
    if workspace.homography and not workspace.reference_image:
        print_message(
            "without a photo, a moved camera cannot be noticed; add one of the empty surface after the options"
        )
    elif workspace.reference_image and not workspace.reference_image.has_texture:
        print_message("the photo is too plain to show that the camera has moved; draw a few crosses on the surface")


def calibrate_workspace(
    output_path: Annotated[Path, typer.Argument(metavar="FILE", help="The workspace file to write.")],
    image_sources: Annotated[
        list[Path] | None, typer.Argument(metavar="[PHOTO]...", help="Of the markers; with --points, one as reference.")
    ] = None,
    use_markers: Annotated[
        bool, typer.Option("--markers", help="The photos show the marker sheet or Niryo's four rings.")
    ] = False,
    points: Annotated[
        Path | None, typer.Option("--points", metavar="POINTS.json", help="Four or more pixels with their millimeters.")
    ] = None,
    spacing: Annotated[
        str | None, typer.Option("--spacing", metavar="MM[xMM]", help="Between the centers of ring markers.")
    ] = None,
    bar_length_mm: Annotated[
        float, typer.Option("--bar", min=20, max=500, help="The length of the sheet's bar as printed.")
    ] = 100,
    is_fixed_camera: Annotated[
        bool, typer.Option("--fixed", help="The camera is fixed, so the markers may be removed.")
    ] = False,
    boundary: Annotated[
        str | None,
        typer.Option("--boundary", metavar='"X,Y X,Y X,Y..."', help="In millimeters. Nothing outside it is a part."),
    ] = None,
    checkerboard: Annotated[
        Path | None,
        typer.Option(
            "--checkerboard", metavar="DIRECTORY", help="Photos of a checkerboard.", rich_help_panel=_LENS_PANEL
        ),
    ] = None,
    corners: Annotated[
        str, typer.Option("--corners", help="The board's inner corners.", rich_help_panel=_LENS_PANEL)
    ] = "9x6",
    intrinsics: Annotated[
        Path | None,
        typer.Option("--intrinsics", metavar="FILE.json", help="A lens that is known.", rich_help_panel=_LENS_PANEL),
    ] = None,
    height: Annotated[
        list[str] | None,
        typer.Option(
            "--height",
            metavar="[NAME=]MM",
            help="Of all parts or one, in place of an estimate.",
            rich_help_panel=_PARALLAX_PANEL,
        ),
    ] = None,
    camera_height: Annotated[
        float | None,
        typer.Option("--camera-height", metavar="MM", help="In place of an estimate.", rich_help_panel=_PARALLAX_PANEL),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Make a workspace file, which gives positions and sizes in millimeters."""
    from partsight.io.images import expand_image_sources
    from partsight.workspace.calibration import CameraSetup, calibrate_from_markers, calibrate_from_points

    images = expand_image_sources(image_sources or [])
    checkerboard_images = expand_image_sources(checkerboard or [])
    policy = OutputPolicy(force=force, inputs=[*map(str, images + checkerboard_images), points, intrinsics])
    try:
        policy.check_file(output_path, _is_workspace_file)
    except OutputError as error:  # if FILE is omitted, the first photo takes its position
        raise OutputError(f"{error}\nFILE comes before the photos, and {output_path} is no workspace") from error
    if use_markers == bool(points) or (use_markers and not images):
        raise PartsightError("give either --markers PHOTO... or --points POINTS.json")
    if points and (len(images) > 1 or spacing):
        raise PartsightError("--points takes at most one photo, and no --spacing")
    spacing_mm = parse_numbers(spacing, "--spacing", "174 or 194x150", (1, 2)) if spacing else None
    if spacing_mm and min(spacing_mm) <= 0:
        raise PartsightError(f"--spacing must be positive, not {spacing}")
    coordinates = parse_numbers(boundary, "--boundary", "0,0 100,0 100,80", range(6, 2001, 2)) if boundary else []
    polygon = list(zip(coordinates[::2], coordinates[1::2], strict=True))
    setup = CameraSetup(
        _load_intrinsics(intrinsics, checkerboard, corners), polygon, camera_height, _parse_heights(height or [])
    )
    if points:
        workspace = calibrate_from_points(points, images[0] if images else None, setup)
    else:
        workspace = calibrate_from_markers(
            images,
            setup,
            spacing=(spacing_mm[0], spacing_mm[-1]) if spacing_mm else None,
            bar_length_mm=bar_length_mm,
            is_fixed_camera=is_fixed_camera,
        )
    workspace.save(output_path)
    _print_workspace_summary(workspace)
    print_message(f"now run: partsight find PHOTO --workspace {output_path}")
