"""The time that a tuning may take, and its progress reports."""

import time
from collections.abc import Iterator

from partsight.utils.progress import ProgressCallback


class TimeBudget:
    def __init__(self, seconds: float, on_progress: ProgressCallback) -> None:
        self.total_seconds, self._on_progress, self._start_time = seconds, on_progress, time.monotonic()
        self._is_stopped = False

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def remaining_seconds(self) -> float:
        return self.total_seconds - self.elapsed_seconds

    def report_progress(self, stage: str) -> None:
        self._on_progress(min(self.elapsed_seconds / self.total_seconds, 1), stage)

    def stop(self) -> None:
        """Makes `iterate_progress_until` raise `InterruptedError` in every thread."""
        self._is_stopped = True

    def iterate_progress_until(
        self, end_seconds: float, stage: str | None = None, *, step_count: int | None = None
    ) -> Iterator[float]:
        """Yields, at least once, the elapsed fraction of the time from its first item to `end_seconds`.

        Args:
            end_seconds: Counted from the start of the budget.
            stage: If given, it is reported with each item.
            step_count: If given, the fractions are those of this many steps, whatever the time.
        """
        start_seconds, fraction, step = self.elapsed_seconds, 0.0, 0
        duration = max(end_seconds - start_seconds, 1e-3)
        while fraction < 1:
            if self._is_stopped:
                raise InterruptedError
            if stage:
                self.report_progress(stage)
            yield fraction
            step += 1
            fraction = step / step_count if step_count else (self.elapsed_seconds - start_seconds) / duration
