"""Schedules every clock cycle of the network engine.

At each step, each memory bank outputs one value, and each lane accumulates the dot product of those values with
its own weights. The scheduler permutes the weights to match the bank that holds each value, so the hardware needs
no shifter and is independent of the layer structure.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from partsight.errors import HardwareError
from partsight.fpga.fixed_point import FixedPointNetwork
from partsight.fpga.layers import PADDING
from partsight.geometry.radii import SECTOR_COUNT

MAX_STEPS = 65_536
_MAX_LOGIC_MULTIPLIER_FRACTION = 0.04
_DSP_PORT_BITS = 25  # of a DSP48E1


class MultiplierArray(NamedTuple):
    """The dimensions of the engine, which computes `lanes * banks` products per cycle."""

    lanes: int
    banks: int
    paired: bool  # two lanes share each multiplier
    logic_multipliers: int = 0  # multipliers built from adders, which complete the array

    @property
    def multipliers(self) -> int:
        """The number of DSP slices."""
        return self.lanes * self.banks // (1 + self.paired) - self.logic_multipliers

    @property
    def adder_tree_cycles(self) -> int:
        """The latency from the products to their sum."""
        return (self.banks - 1).bit_length() + self.paired

    @property
    def latency(self) -> int:
        """The number of steps from a job's last step to the first that may read its results."""
        return self.adder_tree_cycles + 10


def compute_pair_offset(network: FixedPointNetwork) -> int | None:
    """Return the bit offset of a second weight in a multiplier's port, or None if it does not fit.

    The field below the offset holds the sum of two products.
    """
    offset = (2 * network.max_value * (2 ** (network.weight_bits - 1) - 1)).bit_length() + 1
    return offset if offset + network.weight_bits <= _DSP_PORT_BITS else None


class _Task(NamedTuple):
    """A range of pooled outputs of a layer, one per lane. It runs one job for each position in the pooling window."""

    layer: int
    outputs: np.ndarray
    jobs: list[list[np.ndarray]]  # for each step of each job, the inputs that it reads


@dataclass
class Step:
    layer: int = 0
    reads: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # indices of the layer's inputs
    outputs: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # empty for an idle step
    pool_index: int = 0  # position in the pooling window
    is_first: bool = False
    is_last: bool = False


@dataclass
class Program:
    network: FixedPointNetwork
    array: MultiplierArray
    steps: list[Step]

    @property
    def base_addresses(self) -> list[int]:
        """The bank address at which each layer's outputs start. The last item is the depth of the banks."""
        rows = [-(-fixed.layer.output_count // self.array.banks) for fixed in self.network.layers[:-1]]
        return [0, *np.cumsum(rows, dtype=int).tolist()]

    def get_step_weights(self, step: Step) -> np.ndarray:
        """Return the (lanes, banks) weights of `step`."""
        weights, layer = np.zeros(self.array[:2], np.int64), self.network.layers[step.layer].layer
        positions, channels = np.divmod(step.outputs, len(layer.weights))
        matches = layer.taps[positions * layer.pool_size + step.pool_index][:, None] == step.reads[:, None]
        weights[: len(channels), step.reads % self.array.banks] = (matches * layer.weights[channels, None]).sum(axis=2)
        return weights


def _count_required_outputs(network: FixedPointNetwork) -> list[int]:
    """Return, for each layer, the number of outputs that affect the scores. Pooling drops the rest."""
    counts = [network.class_count]
    for fixed in reversed(network.layers[1:]):
        positions = -(-counts[0] // len(fixed.layer.weights)) * fixed.layer.pool_size
        counts.insert(0, int(fixed.layer.taps[:positions].max()) + 1)
    return counts


def _split_reads_into_steps(inputs: np.ndarray, banks: int) -> list[np.ndarray]:
    """Split the input indices so that each step reads each bank at most once."""
    indices = np.unique(inputs[inputs != PADDING])
    if not len(indices):
        return [indices]
    step_indices = (indices - indices[0]) // banks
    return np.split(indices, np.flatnonzero(np.diff(step_indices)) + 1)


def _partition_layer(
    network: FixedPointNetwork, layer_index: int, count: int, array: MultiplierArray
) -> Iterator[_Task]:
    """Partition the first `count` outputs into tasks of at most `array.lanes`, with the fewest steps in total."""
    layer = network.layers[layer_index].layer
    channels, jobs = len(layer.weights), dict[tuple[int, int], list[list[np.ndarray]]]()

    def get_jobs(start: int, end: int) -> list[list[np.ndarray]]:
        if (key := (start // channels, (end - 1) // channels + 1)) not in jobs:
            taps = layer.taps[key[0] * layer.pool_size : key[1] * layer.pool_size]
            jobs[key] = [
                _split_reads_into_steps(taps[pool_index :: layer.pool_size], array.banks)
                for pool_index in range(layer.pool_size)
            ]
        return jobs[key]

    best = {count: (0, -count)}  # by start index: the remaining steps, and the negated end of the first task
    for start in reversed(range(count)):
        ends = {
            min(start + array.lanes, count),
            *range((start // channels + 1) * channels, min(start + array.lanes, count), channels),
        }
        best[start] = min((best[end][0] + sum(map(len, get_jobs(start, end))), -end) for end in ends)
    start = 0
    while start < count:
        end = -best[start][1]
        yield _Task(layer_index, np.arange(start, end), get_jobs(start, end))
        start = end


def schedule_program(network: FixedPointNetwork, array: MultiplierArray) -> Program:
    """Schedule each task as early as its inputs allow. One radius arrives at each of the first 180 steps."""
    queues = [
        list(_partition_layer(network, layer_index, count, array))[::-1]
        for layer_index, count in enumerate(_count_required_outputs(network))
    ]
    not_ready = 2**40
    ready_steps = [np.arange(SECTOR_COUNT), *(np.full(fixed.layer.output_count, not_ready) for fixed in network.layers)]
    steps: list[Step] = []
    score_port_free_step = 0  # one score is output per cycle

    def compute_start_step(task: _Task) -> int:
        reads = [inputs for job in task.jobs for inputs in job]
        earliest_starts = [
            int(ready_steps[task.layer][inputs].max(initial=0)) - index for index, inputs in enumerate(reads)
        ]
        return max(
            len(steps), *earliest_starts, (score_port_free_step - len(reads) + 1) * (task.layer == len(queues) - 1)
        )

    while any(queues):
        start, layer_index = min(
            (compute_start_step(queue[-1]), layer_index) for layer_index, queue in enumerate(queues) if queue
        )
        task = queues[layer_index].pop()
        steps += [Step() for _ in range(start - len(steps))]
        for pool_index, job in enumerate(task.jobs):
            steps += [
                Step(layer_index, reads, task.outputs, pool_index, index == 0, index == len(job) - 1)
                for index, reads in enumerate(job)
            ]
        ready_steps[layer_index + 1][task.outputs] = len(steps) - 1 + array.latency
        if layer_index == len(queues) - 1:
            score_port_free_step = len(steps) - 1 + len(task.outputs)
    return Program(network, array, steps + [Step() for _ in range(SECTOR_COUNT + 1 - len(steps))])


def find_fastest_program(network: FixedPointNetwork, multipliers: int, *, paired: bool) -> Program:
    """Search the array dimensions. Lanes never exceed banks, so a job's results are stored in one cycle."""
    products = multipliers * (1 + paired)
    if (
        product_count := sum(fixed.layer.taps.size * len(fixed.layer.weights) for fixed in network.layers)
    ) > MAX_STEPS * products:
        raise HardwareError(f"its {product_count:,} products take over {MAX_STEPS:,} cycles; give more --multipliers")
    arrays = []
    for lanes in range(1 + paired, int(products**0.5) + 1, 1 + paired):
        arrays.append(MultiplierArray(lanes, products // lanes, paired))
        # One more bank may save a step in every job of a layer, which is worth a few multipliers in logic.
        wider = MultiplierArray(lanes, products // lanes + 1, paired)
        if paired and (excess := wider.multipliers - multipliers) <= _MAX_LOGIC_MULTIPLIER_FRACTION * multipliers:
            arrays.append(wider._replace(logic_multipliers=excess))
    programs = (schedule_program(network, array) for array in arrays[len(arrays) // 3 :])
    return min(programs, key=lambda program: len(program.steps) + program.array.latency)
