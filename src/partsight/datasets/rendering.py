"""Renders training images into one directory per class.

A file of the same name is replaced, so a command must first apply its `OutputPolicy` to the patterns below.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from partsight.errors import FormatError
from partsight.io.meshes import read_mesh
from partsight.io.outputs import translate_write_errors
from partsight.synthesis import glyphs
from partsight.synthesis.mesh_views import render_sphere_views
from partsight.utils.names import fold_name
from partsight.utils.progress import ProgressWrapper, ignore_progress

VIEW_FILENAME_PATTERNS = ("[0-9][0-9]-[0-9][0-9][0-9].png",)
CHARACTER_FILENAME_PATTERNS = ("[0-9][0-9][0-9].png", "[1-9][0-9][0-9][0-9].png")


def _create_class_directories(output_directory: Path, class_names: Sequence[str]) -> list[Path]:
    directories = [output_directory / name for name in class_names]
    for directory in directories:
        with translate_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
    return directories


def _save_image(pixels: np.ndarray, path: Path) -> None:
    with translate_write_errors(path):
        Image.fromarray(pixels).save(path)


def render_mesh_views(
    mesh_paths: Sequence[Path],
    output_directory: Path,
    *,
    step_degrees: int = 10,
    side_px: int = 128,
    progress: ProgressWrapper = ignore_progress,
) -> int:
    """Render one class per mesh, named after its file, as ELEVATION-AZIMUTH.png. Return the number of images."""
    paths_by_name: dict[str, Path] = {}
    for path in mesh_paths:
        read_mesh(path)
        if (other := paths_by_name.setdefault(fold_name(path.stem), path)) is not path:
            raise FormatError(f"{path}: would be the same class as {other}; rename one")
    image_count = 0
    directories = _create_class_directories(output_directory, [path.stem for path in mesh_paths])
    for path, directory in progress(list(zip(mesh_paths, directories, strict=True)), "Rendering"):
        for elevation, azimuth, pixels in render_sphere_views(read_mesh(path), step_degrees, side_px):
            _save_image(pixels, directory / f"{elevation:02}-{azimuth:03}.png")
            image_count += 1
    return image_count


def render_kannada_characters(
    output_directory: Path,
    *,
    composed: bool = False,
    images_per_class: int = 100,
    side_px: int = 64,
    fonts: Sequence[Path] = (),
    seed: int = 0,
    progress: ProgressWrapper = ignore_progress,
) -> int:
    """Render the 48 base letters, or with `composed` the 468 syllables. Return the number of images."""
    faces, texts = glyphs.load_kannada_fonts(fonts), glyphs.COMPOSED_CHARACTERS if composed else glyphs.BASE_CHARACTERS
    rng = np.random.default_rng(seed)
    directories = _create_class_directories(output_directory, texts)
    for text, directory in progress(list(zip(texts, directories, strict=True)), "Rendering"):
        for index in range(images_per_class):
            _save_image(glyphs.render_scene_character(rng, text, faces, side_px), directory / f"{index:03}.png")
    return len(texts) * images_per_class
