"""An ordered thread-pool map with a memory budget, and process-wide settings that threads share."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager


def map_in_threads[T, Result](
    function: Callable[[T], Result], items: Iterable[T], estimate_load: Callable[[T], float], threads: int = 0
) -> Iterator[Future[Result]]:
    """Yields the future of `function(item)` for each item in order, while later items are being processed.

    Args:
        function: Runs in a worker thread.
        items: Consumed lazily.
        estimate_load: The fraction of the memory budget that an item takes. The items in flight add up to at most 1,
            except that a single item always runs.
        threads: The number of workers; 0 means one for each core.
    """
    worker_count = threads or os.cpu_count() or 1
    min_load = 1 / (2 * worker_count)
    futures: deque[Future[Result]] = deque()
    loads: deque[float] = deque()
    pool = ThreadPoolExecutor(worker_count)
    try:
        for item in items:
            load = max(estimate_load(item), min_load)
            while futures and load + sum(loads) > 1:
                futures[0].exception()  # blocks until it is done, without raising
                loads.popleft()
                yield futures.popleft()
            futures.append(pool.submit(function, item))
            loads.append(load)
        yield from futures
    finally:
        pool.shutdown(cancel_futures=True)


class SharedSetting:
    """A reference-counted process-wide setting: the first thread to enter applies it, and the last restores it."""

    def __init__(self, apply_setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._apply_setting = apply_setting
        self._lock = threading.Lock()
        self._exit_stack = ExitStack()
        self._reference_count = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._reference_count:
                self._exit_stack.enter_context(self._apply_setting())
            self._reference_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._reference_count -= 1
                if not self._reference_count:
                    self._exit_stack.close()
