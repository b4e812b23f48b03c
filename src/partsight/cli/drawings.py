"""The `--draw DIR` option of `find` and `count`."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from partsight.io.outputs import OutputPolicy, save_drawing, translate_write_errors
from partsight.results import Scene

if TYPE_CHECKING:
    import numpy as np

DrawOption = Annotated[
    Path | None,
    typer.Option("--draw", metavar="DIR", help="Draw each photo here as NAME.parts.jpg, with its parts numbered."),
]


class DrawingWriter:
    def __init__(self, directory: Path, image_paths: Sequence[str], policy: OutputPolicy) -> None:
        """Gives each image an output path that is not an input, and is unique on a case-insensitive file system."""
        self._directory = directory
        self._paths: dict[str, Path] = {}
        used_names = set()
        for image_path in dict.fromkeys(image_paths):
            suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
            candidates = (directory / f"{Path(image_path).stem}.parts{suffix}.jpg" for suffix in suffixes)
            path = next(one for one in candidates if one.name.casefold() not in used_names and not policy.is_input(one))
            policy.check_file(path)
            used_names.add(path.name.casefold())
            self._paths[image_path] = path

    def create_directory(self) -> None:
        with translate_write_errors(self._directory):
            self._directory.mkdir(parents=True, exist_ok=True)

    def write_drawing(
        self, image_path: str, scene: Scene, names: Sequence[str], regions: Mapping[str, np.ndarray] | None = None
    ) -> None:
        """See `draw_scene` for the last three arguments."""
        from partsight.io.images import read_image
        from partsight.visualization.overlay import draw_scene

        drawing = draw_scene(read_image(image_path), scene, names, regions)
        save_drawing(drawing, self._paths[image_path], quality=92, subsampling=0)
