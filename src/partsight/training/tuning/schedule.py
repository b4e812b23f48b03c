"""The learning rate schedule and the batch prefetching that both tuned networks use."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from partsight.training.loop import Schedule

_WARM_UP_STEPS = 15
_MIN_DAMPING = 0.45


def create_tuning_schedule(peak_rate: float, sufficient_steps: int) -> Schedule:
    """A warm-up and a linear decay.

    Many more than `sufficient_steps` would overfit the cut-outs, so a machine that takes them gets a lower rate.
    """

    def compute_rate(step: int, elapsed: float) -> float:
        damping = min(max(math.sqrt(sufficient_steps * elapsed / step), _MIN_DAMPING), 1)
        return peak_rate * damping * min(step / _WARM_UP_STEPS, 1.02 - elapsed)

    return compute_rate


@contextmanager
def prefetch_batches[Batch](sample_batch: Callable[[], Batch]) -> Iterator[Iterator[Batch]]:
    """Yields an endless iterator that samples its next batch in another thread."""
    with ThreadPoolExecutor(1) as executor:

        def iterate_batches() -> Iterator[Batch]:
            future = executor.submit(sample_batch)
            while True:
                batch, future = future.result(), executor.submit(sample_batch)
                yield batch

        yield iterate_batches()
