"""Options and helpers that several commands share."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from partsight.cli.terminal import EXIT_BAD_INPUT, print_message, track_progress
from partsight.errors import CatalogError, PartsightError

if TYPE_CHECKING:
    from partsight.recognizer import Recognizer

DEFAULT_CATALOG_PATH = Path("parts.catalog")
PAPERS_HELP_PANEL = "The papers' tools"


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


class TextFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


CatalogOption = Annotated[
    Path | None,
    typer.Option("--catalog", metavar="FILE", help="The taught parts.", show_default=str(DEFAULT_CATALOG_PATH)),
]
WorkspaceOption = Annotated[
    Path | None, typer.Option("--workspace", metavar="FILE", help="From `partsight calibrate`, for millimeters.")
]
SegmenterOption = Annotated[
    str | None,
    typer.Option(
        "--finder", metavar="NAME", help="learned, edges or selective-search.", rich_help_panel=PAPERS_HELP_PANEL
    ),
]
ClassifierOption = Annotated[
    Path | None,
    typer.Option(
        "--namer",
        metavar="MODEL",
        help="From `partsight train`, in place of the catalog.",
        rich_help_panel=PAPERS_HELP_PANEL,
    ),
]
FormatOption = Annotated[
    OutputFormat, typer.Option("--format", case_sensitive=False, help="JSON is a line for each photo.")
]
TextFormatOption = Annotated[TextFormat, typer.Option("--format", case_sensitive=False, help="How to print.")]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Also replace files that partsight did not write. Inputs are never replaced.")
]
AssumeTaughtOption = Annotated[
    bool, typer.Option("--assume-taught", help="Give every part its likeliest name, if you know that all were taught.")
]
ImagesArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="PHOTO|DIRECTORY...", help="Directories are searched with their subdirectories.", readable=False
    ),
]


def resolve_catalog_path(path: Path | None) -> Path:
    """Returns `path`, which must exist, or else the default path, which may be missing."""
    if path is not None and not path.exists():
        raise CatalogError(f"{path}: does not exist; `partsight teach` makes a catalog")
    return path or DEFAULT_CATALOG_PATH


def resolve_writable_catalog_path(path: Path | None) -> Path:
    """Returns `path` or the default path. The file may be missing, but its directory must exist."""
    path = path or DEFAULT_CATALOG_PATH
    if not path.absolute().parent.is_dir():
        raise CatalogError(f"{path}: its directory does not exist")
    return path


def require_suffix(path: Path, *suffixes: str) -> Path:
    """Returns `path` if it has one of the lowercase `suffixes`, in any case."""
    if path.suffix.lower() not in suffixes:
        raise PartsightError(f"{path}: the name of this output must end in {' or '.join(suffixes)}")
    return path


def open_recognizer(
    catalog_path: Path | None,
    workspace_path: Path | None,
    *,
    require_parts: bool,
    assume_taught: bool = False,
    segmenter_spec: str | None = None,
    classifier_path: Path | None = None,
) -> Recognizer:
    """Returns a warmed-up recognizer. An empty catalog is an error with `require_parts` or `assume_taught`."""
    from partsight.recognizer import Recognizer

    catalog_path = resolve_catalog_path(catalog_path)
    # A missing default catalog is an empty one, so that parts can be outlined and counted before anything is taught.
    existing_path = catalog_path if catalog_path.exists() else None
    recognizer = Recognizer(
        existing_path,
        workspace=workspace_path,
        finder=segmenter_spec,
        namer=classifier_path,
        assume_taught=assume_taught,
    )
    if classifier_path is None and not recognizer.catalog.list_examples():
        problem = f"nothing is taught in {catalog_path}"
        if require_parts or assume_taught:
            recognizer.close()
            raise CatalogError(f"{problem}; first run: partsight teach PHOTO... --name NAME")
        print_message(f"{problem}, so every part is unknown; to name them, run: partsight teach PHOTO... --name NAME")
    recognizer.warm_up(track_progress)
    return recognizer


def parse_numbers(text: str, option: str, example: str, allowed_counts: Container[int]) -> list[float]:
    """Parses the value of `option`: numbers separated by commas, spaces or an x. Errors show `example`."""
    words = re.split(r"[\s,;xX]+", text.strip())
    if len(words) not in allowed_counts or not all(re.fullmatch(r"-?\d{1,9}(\.\d*)?", word) for word in words):
        raise PartsightError(f"{option} takes numbers such as {example}, not {text!r}")
    return [float(word) for word in words]


class BatchProcessor[T, Result]:
    """Maps a function over images. It reports each invalid image and continues; `finish` sets the exit status."""

    def __init__(
        self,
        items: Sequence[T],
        function: Callable[[T], Result],
        title: str,
        estimate_load: Callable[[T], float] = lambda _: 1,
    ) -> None:
        """Items whose `estimate_load` is under 1 are processed concurrently; see `map_in_threads`."""
        self._items, self._function, self._title, self._estimate_load = items, function, title, estimate_load
        self._has_failed = False

    def __iter__(self) -> Iterator[Result]:
        from partsight.utils.parallel import map_in_threads

        futures = map_in_threads(self._function, self._items, self._estimate_load)
        for _, future in zip(track_progress(self._items, self._title), futures, strict=True):
            try:
                yield future.result()
            except CatalogError:
                raise
            except PartsightError as error:
                print_message(str(error))
                self._has_failed = True

    def finish(self) -> None:
        if self._has_failed:
            raise typer.Exit(EXIT_BAD_INPUT)
