"""The network engine, which executes a `Program`: 180 radii in, then the class index and every score out."""

import numpy as np
from amaranth.hdl import Array as SignalArray
from amaranth.hdl import Cat, Module, Mux, Shape, Signal, Value, signed, unsigned
from amaranth.lib import wiring

from partsight.fpga.fixed_point import count_signed_bits
from partsight.fpga.hardware.blocks import (
    LOOKUP_CYCLES,
    build_adder_tree,
    build_delay_line,
    build_lookup_table,
    build_ram,
    create_axi_stream_ports,
    delay_signal,
    multiply_in_logic,
    resize_value,
    sum_pairs,
)
from partsight.fpga.program import Program, compute_pair_offset
from partsight.geometry.radii import SECTOR_COUNT

# The cycles, from the start of a step, at which its signals are valid.
_ADDRESS_CYCLE = LOOKUP_CYCLES
_OPERAND_CYCLE = _ADDRESS_CYCLE + 2


def _saturate_value(m: Module, value: Value, limit: int, relu: Value | bool) -> Value:
    """Clip `value` to the magnitude `limit`, and with `relu` at zero. The latency is two cycles."""
    above, below, negative = (
        delay_signal(m, condition) for condition in (value > limit, value < -limit, (value < 0) & relu)
    )
    truncated = delay_signal(m, value, shape=signed(count_signed_bits(limit)))
    return delay_signal(m, Mux(negative, 0, Mux(above, limit, Mux(below, -limit, truncated))), shape=truncated.shape())


class _Engine:
    """Builds the datapath. A step that waits for its radius inserts a pipeline bubble, which `_valid` marks."""

    def __init__(self, m: Module, program: Program, step: Value, advance: Value) -> None:
        self._m, self._program, self._layers = m, program, program.network.layers
        self._lanes, self._banks = program.array[:2]
        self._sum_cycle = _OPERAND_CYCLE + 1 + program.array.adder_tree_cycles
        self._step, self._valid = (
            build_delay_line(m, step, self._sum_cycle + 1),
            build_delay_line(m, advance, self._sum_cycle + 4, reset=True),
        )
        max_value = program.network.max_value
        is_signed = not all(item.layer.relu for item in self._layers[:-1])
        self._value_shape: Shape = (
            signed(count_signed_bits(max_value)) if is_signed else unsigned(max_value.bit_length())
        )

    def _look_up_table(self, cycle: int, table: np.ndarray | list[list[int]], **options: int) -> list[Value]:
        """Return the current step's row of `table`, valid `cycle` cycles after the step starts."""
        return build_lookup_table(self._m, self._step[cycle - LOOKUP_CYCLES], np.array(table, np.int64), **options)

    def _is_final(self, layer: int) -> bool:
        return layer == len(self._layers) - 1

    def _build_operands(self, radius: Value, writes: list[tuple[Value, Value, Value]]) -> list[Value]:
        m, steps, bases = self._m, self._program.steps, self._program.base_addresses
        rows, arrivals = np.zeros((len(steps), self._banks), int), np.zeros((len(steps), 3), int)
        for index, step in enumerate(steps):
            base = bases[step.layer - 1] if step.layer else 0
            rows[index, step.reads % self._banks] = base + step.reads // self._banks
            arrivals[index] = (
                (*divmod(index, self._banks), step.layer == 0)
                if index < SECTOR_COUNT
                else (0, self._banks, step.layer == 0)
            )
        # A radius is written in the cycle in which its step reads, so that step may already use it.
        row, bank, from_radii = self._look_up_table(_ADDRESS_CYCLE, arrivals)
        radius, from_radii, operands = delay_signal(m, radius, _ADDRESS_CYCLE), delay_signal(m, from_radii), []
        for index, address in enumerate(self._look_up_table(_ADDRESS_CYCLE, rows)):
            arrival = self._valid[_ADDRESS_CYCLE] & (bank == index), row, radius
            input_value = build_ram(
                m, radius.shape(), -(-SECTOR_COUNT // self._banks), write=arrival, read=address, write_through=True
            )
            activation = build_ram(m, self._value_shape, bases[-1], write=writes[index], read=address)
            operands.append(delay_signal(m, Mux(from_radii, input_value, activation), shape=self._value_shape))
        return operands

    def _build_dot_products(self, operands: list[Value]) -> list[Value]:
        m, step_weights = self._m, np.array([self._program.get_step_weights(step) for step in self._program.steps])
        offset = compute_pair_offset(self._program.network) if self._program.array.paired else None
        if offset:  # a negative lower weight borrows from the upper one, so that concatenation equals addition
            step_weights[:, 1::2] -= step_weights[:, ::2] < 0
        cells = self._look_up_table(
            _OPERAND_CYCLE,
            step_weights.reshape(len(step_weights), -1),
            columns_per_word=self._banks * (2 if offset else 1),
        )
        lanes = [cells[start : start + self._banks] for start in range(0, len(cells), self._banks)]
        if not offset:
            return [
                build_adder_tree(
                    m, [delay_signal(m, weight * operand) for weight, operand in zip(lane, operands, strict=True)]
                )
                for lane in lanes
            ]
        sums, logic_budget = [], iter(range(self._program.array.logic_multipliers))
        for low_weights, high_weights in zip(lanes[::2], lanes[1::2], strict=True):
            products = []
            for low, high, operand in zip(low_weights, high_weights, operands, strict=True):
                pair = Cat(resize_value(low, offset), resize_value(high, self._program.network.weight_bits)).as_signed()
                products.append(
                    delay_signal(
                        m, pair * operand if next(logic_budget, None) is None else multiply_in_logic(pair, operand)
                    )
                )
            packed_sums = sum_pairs(m, products)
            sums.append(build_adder_tree(m, [delay_signal(m, item[:offset].as_signed()) for item in packed_sums]))
            sums.append(
                build_adder_tree(
                    m,
                    [
                        delay_signal(m, item.shift_right(offset) + item[offset - 1], shape=signed(offset))
                        for item in packed_sums
                    ],
                )
            )
        return sums

    def _build_accumulators(self, sums: list[Value]) -> list[Value]:
        m, steps = self._m, self._program.steps
        table = np.zeros((len(steps), 1 + self._lanes), np.int64)
        for row, step in zip(table, steps, strict=True):
            biases = self._layers[step.layer].layer.biases
            if step.is_first:
                row[0], row[1 : 1 + len(step.outputs)] = 1, biases[step.outputs % len(biases)]
        first, *starts = self._look_up_table(self._sum_cycle, table)
        accumulators = [Signal(signed(self._program.network.sum_bits), reset_less=True) for _ in sums]
        with m.If(self._valid[self._sum_cycle]):
            for accumulator, start, lane_sum in zip(accumulators, starts, sums, strict=True):
                m.d.sync += accumulator.eq(Mux(first, start, accumulator) + lane_sum)
        return list(accumulators)

    def _build_write_back(self, accumulators: list[Value]) -> list[tuple[Value, Value, Value]]:
        """Shift, saturate and pool each lane, and return (enable, address, data) for each bank."""
        m, steps, hidden = self._m, self._program.steps, self._layers[:-1] or self._layers
        shifts = sorted({item.shift for item in hidden})
        layers = [self._layers[0 if self._is_final(step.layer) else step.layer] for step in steps]
        shift_index, relu = self._look_up_table(
            self._sum_cycle + 1, [[shifts.index(item.shift), item.layer.relu] for item in layers]
        )
        is_job_done, starts_window = self._look_up_table(
            self._sum_cycle + 4, [[step.is_last, step.pool_index == 0] for step in steps]
        )
        relu, pooled = delay_signal(m, relu), []
        for accumulator in accumulators:
            shifted = delay_signal(
                m,
                SignalArray(accumulator.shift_right(shift) for shift in shifts)[shift_index],
                shape=accumulator.shape(),
            )
            value = _saturate_value(m, shifted, hidden[0].saturation_limit, relu)
            pooled.append(best := Signal(self._value_shape, reset_less=True))
            with m.If(self._valid[self._sum_cycle + 4] & is_job_done & (starts_window | (value > best))):
                m.d.sync += best.eq(value)
        table = np.zeros((len(steps), self._banks, 3), int)
        for row, step in zip(table, steps, strict=True):
            if (
                step.is_last
                and not self._is_final(step.layer)
                and step.pool_index == self._layers[step.layer].layer.pool_size - 1
            ):
                rows, banks = np.divmod(step.outputs, self._banks)
                row[banks] = np.column_stack(
                    [np.ones_like(banks), self._program.base_addresses[step.layer] + rows, range(len(banks))]
                )
        cells, valid = (
            self._look_up_table(self._sum_cycle + 5, table.reshape(len(steps), -1)),
            delay_signal(m, self._valid[-1], reset=True),
        )
        return [
            (
                delay_signal(m, enable & valid),
                delay_signal(m, address),
                delay_signal(m, SignalArray(pooled)[lane], shape=self._value_shape),
            )
            for enable, address, lane in zip(cells[::3], cells[1::3], cells[2::3], strict=True)
        ]

    def build_score_stream(self, radius: Value) -> tuple[Value, Value]:
        """Return (valid, score), with one score per cycle in class order."""
        m, final = self._m, self._layers[-1]
        writes = [
            (Signal(), Signal(range(max(self._program.base_addresses[-1], 2))), Signal(self._value_shape))
            for _ in range(self._banks)
        ]
        accumulators = self._build_accumulators(self._build_dot_products(self._build_operands(radius, list(writes))))
        for ports, values in zip(writes, self._build_write_back(accumulators), strict=True):
            m.d.comb += [port.eq(value) for port, value in zip(ports, values, strict=True)]
        counts = [[len(step.outputs) * (step.is_last and self._is_final(step.layer))] for step in self._program.steps]
        (count,), left = self._look_up_table(self._sum_cycle + 1, counts), Signal(range(self._lanes + 1))
        new_scores = [
            accumulator.shift_right(final.shift) for accumulator in accumulators[: self._program.network.class_count]
        ]
        queue = [Signal(new_scores[0].shape(), reset_less=True) for _ in new_scores]
        with m.If(self._valid[self._sum_cycle + 1] & count.any()):
            m.d.sync += [
                left.eq(count),
                *(register.eq(score) for register, score in zip(queue, new_scores, strict=True)),
            ]
        with m.Else():
            m.d.sync += [
                left.eq(left - left.any()),
                *(queue[position].eq(queue[position + 1]) for position in range(len(queue) - 1)),
            ]
        return delay_signal(m, left.any(), 2, reset=True), _saturate_value(m, queue[0], final.saturation_limit, False)


class NetworkEngine(wiring.Component):
    """After the 180th radius, it accepts no input until the last output word has been sent."""

    def __init__(self, program: Program) -> None:
        self._program = program
        super().__init__(create_axi_stream_ports(-(-program.network.input_bits // 8) * 8))

    def elaborate(self, _platform: object) -> Module:
        m, network, steps = Module(), self._program.network, len(self._program.steps)
        step, taking, running, advance = Signal(range(steps)), Signal(init=1), Signal(), Signal()
        m.d.comb += [self.s_axis_tready.eq(taking), advance.eq(running | taking & self.s_axis_tvalid)]
        with m.If(advance):
            m.d.sync += step.eq(step + 1)
            with m.If(step == SECTOR_COUNT - 1):
                m.d.sync += [taking.eq(0), running.eq(1)]
            with m.If(step == steps - 1):
                m.d.sync += [running.eq(0), step.eq(0)]
        score_valid, score = _Engine(m, self._program, step, advance).build_score_stream(
            self.s_axis_tdata[: network.input_bits]
        )

        stored, sent = Signal(range(network.class_count + 1)), Signal(range(network.class_count + 1))
        best, winner = Signal.like(score, reset_less=True), Signal(range(network.class_count))
        with m.If(score_valid):
            m.d.sync += stored.eq(stored + 1)
            with m.If((stored == 0) | (score > best)):
                m.d.sync += [best.eq(score), winner.eq(stored)]
        is_transferred = self.m_axis_tvalid & self.m_axis_tready
        stored_score = build_ram(
            m,
            score.shape(),
            network.class_count,
            write=(score_valid, stored, score),
            read=Mux(is_transferred, sent, sent - 1),
        )
        m.d.comb += [
            self.m_axis_tvalid.eq((stored == network.class_count) & ~running & ~taking),
            self.m_axis_tdata.eq(Mux(sent == 0, winner, stored_score)),
            self.m_axis_tlast.eq(sent == network.class_count),
        ]
        with m.If(is_transferred):
            m.d.sync += sent.eq(sent + 1)
            with m.If(self.m_axis_tlast):
                m.d.sync += [sent.eq(0), stored.eq(0), taking.eq(1)]
        return m
