"""Terminal output. Results go to stdout; messages and progress go to stderr."""

import io
import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from partsight.errors import OutputError, format_error
from partsight.utils.progress import ProgressCallback

EXIT_CHECK_FAILED, EXIT_BAD_INPUT = 1, 2
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE, which shells report for other programs
_LOG_STEP_PERCENT = 5


class _StandardOutput(io.TextIOWrapper):
    """Raises `BrokenPipeError` or `OutputError` for the first write error, and discards all later output."""

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # or the flush at exit would fail again
            if isinstance(error, BrokenPipeError):
                raise
            raise OutputError(f"standard output: cannot be written ({format_error(error)})") from error

    def write(self, text: str) -> int:
        with self._translate_errors():
            return super().write(text)

    def flush(self) -> None:
        with self._translate_errors():
            super().flush()


def configure_streams() -> None:
    """Selects UTF-8, where Windows would write its legacy code page to a pipe, and makes write errors name stdout."""
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout = _StandardOutput(sys.stdout.buffer, "utf-8", "backslashreplace", line_buffering=True)


def _replace_control_characters(value: object) -> str:
    """A file name may contain escape sequences that a terminal would execute."""
    return "".join("?" if unicodedata.category(character) == "Cc" else character for character in str(value))


def print_message(message: str) -> None:
    print(_replace_control_characters(message), file=sys.stderr)


def print_result(line: str = "") -> None:
    print(_replace_control_characters(line), flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False), flush=True)


def _format_cell(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, float) else _replace_control_characters(value)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints aligned columns, numbers to the right. Nothing is wrapped or truncated, so that lines can be searched."""
    from rich.cells import cell_len

    text_rows = [list(map(_format_cell, row)) for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*text_rows, strict=True)]
    numeric_flags = [any(isinstance(row[column], int | float) for row in rows) for column in range(len(header))]
    for text_row in text_rows:
        cells = []
        for text, width, is_numeric in zip(text_row, widths, numeric_flags, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if is_numeric else text + padding)
        print("  ".join(("", *cells)).rstrip())


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def track_progress[T](items: Sequence[T], title: str) -> Iterable[T]:
    """Yields `items`, with a progress bar if stderr is a terminal."""
    if len(items) < 2 or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    # Rich must not redirect a piped stdout to the terminal.
    console = Console(stderr=True, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(items, description=title)


def throttle_progress(callback: ProgressCallback, step_percent: int) -> ProgressCallback:
    """Rounds fractions down to a multiple of `step_percent`, and drops a call that repeats the previous one."""
    previous_call = None

    def report_progress(fraction: float, stage: str) -> None:
        nonlocal previous_call
        percent = int(round(fraction * 100, 6)) // step_percent * step_percent
        if (percent, stage) != previous_call:
            previous_call = percent, stage
            callback(percent / 100, stage)

    return report_progress


@contextmanager
def open_progress_bar() -> Iterator[ProgressCallback]:
    """Yields a callback that updates a bar or, if stderr is not a terminal, prints a line every 5%."""
    if not sys.stderr.isatty():
        yield throttle_progress(lambda fraction, stage: print_message(f"{fraction:.0%} {stage}"), _LOG_STEP_PERCENT)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda fraction, stage: bar.update(task, completed=fraction, description=stage)
