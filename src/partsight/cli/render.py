"""`partsight render`: synthetic classification datasets."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from partsight.cli.options import ForceOption
from partsight.cli.terminal import format_count, print_message, track_progress
from partsight.io.outputs import OutputPolicy

app = typer.Typer(no_args_is_help=True, help="Render class directories to train on, from meshes or fonts.")

OutputDirectoryOption = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="Gets a subdirectory for each class.")
]
SizeOption = Annotated[int, typer.Option("--size", min=16, max=1024, help="The side of each image, in pixels.")]


def _build_output_patterns(class_names: Iterable[str], filename_patterns: Sequence[str]) -> list[str]:
    return [f"{glob.escape(name)}/{pattern}" for name in class_names for pattern in filename_patterns]


@app.command("views", no_args_is_help=True)
def render_views(
    mesh_paths: Annotated[list[Path], typer.Argument(metavar="MESH...", help="STL, OBJ or PLY, with z up.")],
    output_directory: OutputDirectoryOption,
    step_degrees: Annotated[
        int, typer.Option("--step", min=2, max=90, help="Degrees between views; 10 gives 324.")
    ] = 10,
    side_px: SizeOption = 128,
    force: ForceOption = False,
) -> None:
    """Views of each mesh from all around and above."""
    from partsight.datasets.rendering import VIEW_FILENAME_PATTERNS, render_mesh_views

    patterns = _build_output_patterns([path.stem for path in mesh_paths], VIEW_FILENAME_PATTERNS)
    with OutputPolicy(force=force, inputs=mesh_paths).open_directory(output_directory, patterns, remove_previous=True):
        view_count = render_mesh_views(
            mesh_paths, output_directory, step_degrees=step_degrees, side_px=side_px, progress=track_progress
        )
    print_message(f"rendered {format_count(view_count, 'view')} in {output_directory}")


@app.command("kannada", no_args_is_help=True)
def render_kannada(
    output_directory: OutputDirectoryOption,
    composed: Annotated[bool, typer.Option("--composed", help="The 468 syllables, not the 48 letters.")] = False,
    images_per_class: Annotated[int, typer.Option("--each", min=1, max=10_000, help="Images of each class.")] = 100,
    font_paths: Annotated[
        list[Path] | None, typer.Option("--font", metavar="FILE", show_default="Debian's Kannada fonts")
    ] = None,
    side_px: SizeOption = 64,
    seed: Annotated[int, typer.Option("--seed", min=0)] = 0,
    force: ForceOption = False,
) -> None:
    """Kannada characters as on signboards."""
    from partsight.datasets.rendering import CHARACTER_FILENAME_PATTERNS, render_kannada_characters
    from partsight.synthesis import glyphs

    policy = OutputPolicy(force=force, inputs=font_paths or ())
    patterns = _build_output_patterns(
        glyphs.COMPOSED_CHARACTERS if composed else glyphs.BASE_CHARACTERS, CHARACTER_FILENAME_PATTERNS
    )
    with policy.open_directory(output_directory, patterns, remove_previous=True):
        image_count = render_kannada_characters(
            output_directory,
            composed=composed,
            images_per_class=images_per_class,
            side_px=side_px,
            fonts=font_paths or (),
            seed=seed,
            progress=track_progress,
        )
    print_message(f"rendered {format_count(image_count, 'character')} in {output_directory}")
