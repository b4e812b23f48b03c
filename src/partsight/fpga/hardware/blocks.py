"""Pipelined building blocks. Each adds logic to a module and returns its result after a fixed latency."""

from collections.abc import Sequence

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value, signed, unsigned
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Member, Out

LOOKUP_CYCLES = 4


def create_axi_stream_ports(input_bits: int) -> dict[str, Member]:
    """Return the ports of an input stream and a 32-bit output stream, named so that Vivado groups them."""
    input_ports = {"s_axis_tdata": In(input_bits), "s_axis_tvalid": In(1), "s_axis_tready": Out(1)}
    return input_ports | {
        "m_axis_tdata": Out(32),
        "m_axis_tvalid": Out(1),
        "m_axis_tready": In(1),
        "m_axis_tlast": Out(1),
    }


def delay_signal(m: Module, value: Value, cycles: int = 1, shape: Shape | None = None, *, reset: bool = False) -> Value:
    """Register `value` for `cycles`. Only valid flags need `reset`."""
    for _ in range(cycles):
        register = Signal(value.shape() if shape is None else shape, reset_less=not reset)
        m.d.sync += register.eq(value)
        value = register
    return value


def build_delay_line(m: Module, value: Value, cycles: int, *, reset: bool = False) -> list[Value]:
    """Return `value` delayed by 0 to `cycles` cycles."""
    values = [value]
    for _ in range(cycles):
        values.append(delay_signal(m, values[-1], reset=reset))
    return values


def build_ram(
    m: Module, shape: Shape, depth: int, *, write: tuple[Value, Value, Value], read: Value, write_through: bool = False
) -> Value:
    """`write` is (enable, address, data) and `read` is an address. The read latency is one cycle.

    With `write_through`, a read returns the data written in the same cycle.
    """
    attributes = {"ram_style": "distributed"} if write_through else {}  # block RAM is too slow to be followed by logic
    memory = Memory(shape=shape, depth=max(depth, 2), init=[], attrs=attributes)
    m.submodules += memory
    # Amaranth names the Verilog wires after these two variables.
    writing = memory.write_port()
    reading = memory.read_port(transparent_for=[writing] * write_through)
    m.d.comb += [
        writing.en.eq(write[0]),
        writing.addr.eq(write[1]),
        writing.data.eq(write[2]),
        reading.addr.eq(read),
    ]
    return reading.data


def _build_rom(m: Module, address: Value, words: Sequence[int], bits: int) -> Value:
    """The latency is two cycles: block RAM has a long clock-to-output delay, so its output is registered."""
    memory = Memory(shape=unsigned(max(bits, 1)), depth=max(len(words), 2), init=words)
    m.submodules += memory
    port = memory.read_port()
    m.d.comb += port.addr.eq(address)
    return delay_signal(m, port.data)


def infer_shape(values: np.ndarray) -> Shape:
    low, high = int(values.min()), int(values.max())
    return signed(max(high, -low - 1).bit_length() + 1) if low < 0 else unsigned(max(high.bit_length(), 1))


def build_lookup_table(m: Module, row: Value, table: np.ndarray, *, columns_per_word: int = 64) -> list[Value]:
    """Return one row of an integer `table` after `LOOKUP_CYCLES`. Duplicate rows are stored once."""
    unique_rows, row_indices = np.unique(table, axis=0, return_inverse=True)
    index, cells = _build_rom(m, row, row_indices.ravel().tolist(), (len(unique_rows) - 1).bit_length()), list[Value]()
    for start in range(0, table.shape[1], columns_per_word):
        columns = unique_rows[:, start : start + columns_per_word]
        shapes = [infer_shape(column) for column in columns.T]
        offsets = np.cumsum([0, *(shape.width for shape in shapes)]).tolist()
        fields = list(zip(shapes, offsets, strict=False))
        words = [
            sum(value % 2**shape.width << offset for value, (shape, offset) in zip(values, fields, strict=True))
            for values in columns.tolist()
        ]
        word = _build_rom(m, index, words, offsets[-1])
        for shape, offset in fields:
            cells.append(
                word[offset : offset + shape.width].as_signed() if shape.signed else word[offset : offset + shape.width]
            )
    return cells


def resize_value(value: Value, bits: int) -> Value:
    """Truncate `value` to `bits`, or extend it according to its signedness."""
    return Cat(value, (value[-1] if value.shape().signed else Const(0, 1)).replicate(bits))[:bits]


def multiply_in_logic(first: Value, second: Value) -> Value:
    """Multiply combinationally by shifts and adds, which synthesis does not map to a DSP slice."""
    terms = [Mux(second[bit], first, 0).shift_left(bit) for bit in range(len(second))]
    if second.shape().signed:
        terms[-1] = -terms[-1]
    while len(terms) > 1:
        terms = [*terms[2:], terms[0] + terms[1]]
    return terms[0][: len(first) + len(second)].as_signed()


def sum_pairs(m: Module, values: Sequence[Value]) -> list[Value]:
    """Add adjacent values, with a latency of one cycle."""
    return [
        delay_signal(m, values[index] + values[index + 1] if index + 1 < len(values) else values[index])
        for index in range(0, len(values), 2)
    ]


def build_adder_tree(m: Module, values: Sequence[Value]) -> Value:
    """Sum `values`, with a latency of one cycle per tree level."""
    return values[0] if len(values) == 1 else build_adder_tree(m, sum_pairs(m, values))


def build_divider(m: Module, dividend: Value, divisor: Value, bits: int) -> Value:
    """Return a quotient that fits in `bits`, after `bits` cycles. `divisor` must stay constant meanwhile."""
    remainder, digits = dividend[bits:], dividend[:bits]
    for _ in range(bits):
        shifted = Cat(digits[-1], remainder)
        difference = shifted - divisor
        remainder = delay_signal(m, Mux(difference[-1], shifted, difference), shape=divisor.shape())
        digits = delay_signal(m, Cat(~difference[-1], digits[:-1]))
    return digits
