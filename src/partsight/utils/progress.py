"""Callback types for reporting progress."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

ProgressWrapper = Callable[[Sequence[Any], str], Iterable[Any]]
"""Takes the items of a task and its title, and yields the items while it displays the progress."""
ProgressCallback = Callable[[float, str], None]
"""Takes the completed fraction, from 0 to 1, and the name of the current stage."""


def ignore_progress(items: Sequence[Any], _title: str) -> Iterable[Any]:
    return items
