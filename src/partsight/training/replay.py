"""A buffer of rendered samples on the training device, which worker processes keep refilling.

Rendering a sample costs more than learning from it, so each is used many times before it is replaced.
"""

import multiprocessing
import threading
from collections.abc import Callable
from multiprocessing.queues import Queue
from typing import Protocol, Self

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from partsight.training.device import DEVICE

type Chunk = tuple[np.ndarray, ...]
"""Arrays that share their first axis."""

_RENDER_TIMEOUT_S = 300


class Renderer(Protocol):
    def render_chunk(self) -> Chunk: ...


def _run_worker(create_renderer: Callable[[int], Renderer], seed: int, queue: Queue[Chunk]) -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)
    renderer = create_renderer(seed)
    while True:
        queue.put(renderer.render_chunk())


class ReplayBuffer:
    def __init__(
        self, create_renderer: Callable[[int], Renderer], seeds: range, max_bytes: float, min_rows: int = 0
    ) -> None:
        """Starts one worker for each of `seeds`, which the picklable `create_renderer` takes, and waits for `min_rows`.

        A fast device would otherwise memorize the first few rows.
        """
        context = multiprocessing.get_context("spawn")
        self._queue: Queue[Chunk] = context.Queue(len(seeds))
        self._workers = [
            context.Process(target=_run_worker, args=(create_renderer, seed, self._queue), daemon=True)
            for seed in seeds
        ]
        for worker in self._workers:
            worker.start()
        first_chunk = self._queue.get(timeout=_RENDER_TIMEOUT_S)
        self._capacity = int(max_bytes / sum(array[0].nbytes for array in first_chunk))
        samples = (torch.from_numpy(array[0:1]) for array in first_chunk)
        self._fields = [one.new_empty((self._capacity, *one.shape[1:]), device=DEVICE) for one in samples]
        self.rendered_count = 0
        self._store_chunk(first_chunk)
        while self.rendered_count < min_rows:
            self._store_chunk(self._queue.get(timeout=_RENDER_TIMEOUT_S))
        threading.Thread(target=self._receive_chunks, daemon=True).start()

    def _store_chunk(self, chunk: Chunk) -> None:
        rows = (torch.arange(len(chunk[0]), device=DEVICE) + self.rendered_count) % self._capacity
        for field, array in zip(self._fields, chunk, strict=True):
            field[rows] = torch.from_numpy(array).to(DEVICE)
        self.rendered_count += len(rows)

    def _receive_chunks(self) -> None:
        while True:
            self._store_chunk(self._queue.get())

    def sample_batch(self, count: int) -> list[Tensor]:
        """Returns `count` random rows of each array. Newer rows are likelier, since older ones had their turns."""
        if not all(worker.is_alive() for worker in self._workers):
            raise RuntimeError("a rendering worker has stopped")
        rendered_count = self.rendered_count
        filled = min(rendered_count, self._capacity)
        # Stratified quantiles make it rare that a row appears twice, and so is its own negative.
        quantiles = (torch.randperm(count, device=DEVICE) + torch.rand(count, device=DEVICE)) / count
        rows = (rendered_count - 1 - (quantiles**1.3 * filled).long().clamp(max=filled - 1)) % self._capacity
        return [field[rows] for field in self._fields]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.terminate()
