"""Searches a directory tree so that no input is skipped silently or listed twice."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from partsight.errors import FormatError, format_error

_HIDDEN_NAME = re.compile(r"\.\D")  # ".1uF cap" starts with a number, and is not meant to be hidden
_SYSTEM_NAME = re.compile(
    r"""__MACOSX | @eaDir | @Recycle | \#recycle | \$RECYCLE\.BIN | System\ Volume\ Information | lost\+found
    | \.(_.* | .*trash.* | .*thumb.* | .*cache.* | pending-.* | partial-.* | venv.* | git.* | hg | svn | dvc | idea
        | vscode | tox | hypothesis | ipynb_checkpoints | picasaoriginals | stversions | sync | snapshots? | dropbox.*
        | AppleDouble | Spotlight-V100 | fseventsd | TemporaryItems | DocumentRevisions-V100)""",
    re.IGNORECASE | re.VERBOSE,
)


def is_ignored_name(name: str) -> bool:
    """Returns whether a file name is hidden, or belongs to an operating system, a file server or a tool."""
    return bool(_HIDDEN_NAME.match(name) or _SYSTEM_NAME.fullmatch(name))


def _list_entries(directory: Path) -> list[Path]:
    try:
        return sorted(entry for entry in directory.iterdir() if not _SYSTEM_NAME.fullmatch(entry.name))
    except OSError as error:
        raise FormatError(f"{directory}: cannot be read ({format_error(error)})") from error


def find_files(directory: Path, is_match: Callable[[Path], bool], *, reject_hidden: bool = False) -> list[Path]:
    """Returns the files under `directory` that satisfy `is_match`, in order of name.

    Symbolic links to directories are followed, and each directory is listed once. System files are skipped. So are
    other hidden files and directories, but with `reject_hidden`, one that contains a match raises `FormatError`.
    """
    root = directory.resolve()
    visited = {root, *root.parents}

    def walk_entry(entry: Path) -> Iterator[Path]:
        if entry.is_dir():
            target = entry.resolve()
            is_alias = entry.is_symlink() and target.is_relative_to(root)
            is_reachable = is_alias and not any(map(is_ignored_name, target.relative_to(root).parts))
            if target not in visited and not is_reachable:
                visited.add(target)
                yield from walk_directory(entry)
        elif is_match(entry):
            yield entry
        elif entry.is_symlink() and not entry.exists() and not entry.suffix:
            raise FormatError(f"{entry}: is a link to {entry.readlink()}, which does not exist")

    def walk_directory(parent: Path) -> Iterator[Path]:
        # Hidden entries come last, so that a visible link to a hidden directory is listed.
        entries = _list_entries(parent)
        for entry in entries:
            if not is_ignored_name(entry.name):
                yield from walk_entry(entry)
        for entry in entries:
            if reject_hidden and is_ignored_name(entry.name) and any(walk_entry(entry)):
                raise FormatError(f"{entry}: is hidden, so its photos would be skipped; rename it, or move it away")

    return list(walk_directory(directory))
