"""Data-parallel training under `torchrun`. Without it, the process group has one member."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed, nn

from partsight.training.device import DEVICE


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only the main process accesses the output directory, so machines need no shared disk."""
        return self.rank == 0

    def run_on_main_process[T](self, function: Callable[[], T]) -> T:
        """Call `function` on the main process, and broadcast its result."""
        result: list[Any] = [function() if self.is_main_process else None]
        if self.world_size > 1:
            distributed.broadcast_object_list(result)
        return result[0]

    def wrap_data_parallel(self, network: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(network) if self.world_size > 1 else network


@contextmanager
def join_process_group() -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup()
        return
    if DEVICE.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    distributed.init_process_group()
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
