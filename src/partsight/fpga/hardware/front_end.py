"""Computes a centroid and 180 radii from one gray pixel per cycle. `fpga.outline` is its reference model."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from partsight.fpga.fixed_point import FixedPointNetwork
from partsight.fpga.hardware.blocks import build_divider, build_ram, delay_signal, resize_value
from partsight.fpga.host import CENTER_BITS, GUARD_BITS, PacketFlags
from partsight.fpga.outline import ANGLE_BITS, ARCTANGENTS, FULL_TURN, MAX_CORNERS
from partsight.geometry.radii import SECTOR_COUNT

_POLAR_CYCLES = len(ARCTANGENTS) + 2
_SETTLING_CYCLES = 4  # for the last pixel to reach the sums
_DIVISION_CYCLES = 64  # enough for each coordinate of the centroid


def _build_cordic(m: Module, x: Value, y: Value, bits: int) -> tuple[Value, Value]:
    """Return the length, of `bits` bits, and the sector index after `_POLAR_CYCLES`."""
    coordinate_shape, angle_shape = signed(bits + 1), signed(FULL_TURN.bit_length() + 1)
    angle = delay_signal(m, Mux(x < 0, FULL_TURN // 2, 0), shape=angle_shape)
    x, y = (delay_signal(m, Mux(x < 0, -signal, signal), shape=coordinate_shape) for signal in (x, y))

    def add_or_subtract(first: Value, second: Value, subtract: Value) -> Value:
        extended = resize_value(second, len(first))
        return delay_signal(m, first + (extended ^ subtract.replicate(len(first))) + subtract, shape=first.shape())

    for stage, arctangent in enumerate(ARCTANGENTS):
        angle = delay_signal(m, angle + Mux(y[-1], -arctangent, arctangent), shape=angle_shape)
        x, y = add_or_subtract(x, y.shift_right(stage), y[-1]), add_or_subtract(y, x.shift_right(stage), ~y[-1])
    sector = angle.shift_right(ANGLE_BITS)
    return delay_signal(m, x[:bits]), delay_signal(m, Mux(sector < 0, sector + SECTOR_COUNT, sector), shape=unsigned(8))


class FrontEnd(wiring.Component):
    """Outputs one radius per cycle, without stalls. The other outputs are held from then until `release`."""

    def __init__(self, network: FixedPointNetwork, width: int, height: int) -> None:
        self._network, self._width, self._height = network, width, height
        self._center_bits = max(width, height).bit_length() + CENTER_BITS
        self._length_bits = self._center_bits + GUARD_BITS + 2  # for the diagonal, and the CORDIC's gain
        pixels = {"pixel": In(8), "valid": In(1), "first": In(1), "ready": Out(1), "threshold": In(8), "dark": In(1)}
        results = {
            "flags": Out(len(PacketFlags)),
            "x": Out(16),
            "y": Out(16),
            "start": Out(8),
            "longest": Out(self._length_bits),
        }
        radii = {"radius": Out(network.input_bits), "radius_valid": Out(1), "release": In(1)}
        super().__init__(pixels | results | radii)

    def _build_scanner(self, m: Module, corner_to_read: Value) -> tuple[Value, list[Signal], Signal, Value]:
        """Return the end-of-frame flag, [area, sum of x, sum of y], the corner count and the corner that is read."""
        width, height = self._width, self._height
        next_x, next_y, in_frame = Signal(range(width)), Signal(range(height)), Signal()
        is_accepted = self.valid & self.ready & (self.first | in_frame)  # pixels before a frame's first are dropped
        column, row = Mux(self.first, 0, next_x), Mux(self.first, 0, next_y)
        ends_row, in_last_row = ~self.first & (next_x == width - 1), ~self.first & (next_y == height - 1)
        with m.If(is_accepted):
            m.d.sync += [next_x.eq(Mux(ends_row, 0, column + 1)), next_y.eq(row + ends_row)]
            m.d.sync += in_frame.eq(~(ends_row & in_last_row))
        foreground, is_valid = (
            delay_signal(m, (self.pixel > self.threshold) ^ self.dark),
            delay_signal(m, is_accepted, reset=True),
        )
        x, y = delay_signal(m, column), delay_signal(m, row)
        on_left, on_top, at_end = (
            delay_signal(m, column == 0),
            delay_signal(m, row == 0),
            delay_signal(m, ends_row | in_last_row),
        )
        above = build_ram(m, unsigned(1), width, write=(is_valid, x, foreground), read=column) & ~on_top
        previous, previous_above = Signal(reset_less=True), Signal(name="above_before", reset_less=True)
        with m.If(is_valid):
            m.d.sync += [previous.eq(foreground), previous_above.eq(above)]
        left, diagonal = previous & ~on_left, previous_above & ~on_left
        is_corner = delay_signal(m, is_valid & (Cat(left, above, diagonal) != foreground.replicate(3)))
        is_part, is_cut = (
            delay_signal(m, is_valid & foreground),
            delay_signal(m, is_valid & foreground & (on_left | on_top | at_end)),
        )
        convex_corner, concave_corner = (
            delay_signal(m, is_valid & foreground & ~left & ~above & ~diagonal),
            delay_signal(m, is_valid & ~diagonal & left & above),
        )
        x, y, starts_frame = (
            delay_signal(m, x),
            delay_signal(m, y),
            delay_signal(m, self.valid & self.ready & self.first, reset=True),
        )

        area, corners = Signal(range(width * height + 1)), Signal(range(MAX_CORNERS + 1))
        sums = [area, Signal(len(area) + len(x)), Signal(len(area) + len(y))]
        euler_number, cut_off, crowded = Signal(signed(len(area) + 1)), Signal(), Signal()
        has_room = corners != MAX_CORNERS
        with m.If(starts_frame):  # one cycle before the frame's first pixel is accumulated
            m.d.sync += [signal.eq(0) for signal in (*sums, corners, euler_number, cut_off, crowded)]
        with m.Else():
            with m.If(is_part):
                m.d.sync += [signal.eq(signal + increment) for signal, increment in zip(sums, (1, x, y), strict=True)]
            m.d.sync += [
                corners.eq(corners + (is_corner & has_room)),
                euler_number.eq(euler_number + (convex_corner - concave_corner)),
            ]
            m.d.sync += [cut_off.eq(cut_off | is_cut), crowded.eq(crowded | is_corner & ~has_room)]
        m.d.sync += self.flags.eq(Cat(area == 0, cut_off, euler_number > 1, crowded))  # in the order of `PacketFlags`
        write = is_corner & has_room, corners, Cat(x, y)
        corner = delay_signal(m, build_ram(m, unsigned(len(x) + len(y)), MAX_CORNERS, write=write, read=corner_to_read))
        return is_accepted & ends_row & in_last_row, sums, corners, corner

    def _build_sector_bins(
        self, m: Module, corner: Value, valid: Value, clear: tuple[Value, Value], read: tuple[Value, Value]
    ) -> Value:
        """Store each sector's longest radius. `clear` and `read` are (enable, sector); the read latency is 1."""
        x_bits = (self._width - 1).bit_length()
        x, y = (
            delay_signal(m, (coordinate.shift_left(CENTER_BITS) - center[: self._center_bits]).shift_left(GUARD_BITS))
            for coordinate, center in ((corner[:x_bits], self.x), (corner[x_bits:], self.y))
        )
        length, sector = _build_cordic(m, x, y, self._length_bits)
        length, delayed_sector, valid = (
            delay_signal(m, length),
            delay_signal(m, sector),
            delay_signal(m, valid, _POLAR_CYCLES + 2, reset=True),
        )
        write_enable = Signal(name="writes")
        write = write_enable, Mux(clear[0], clear[1], delayed_sector), Mux(clear[0], 0, length)
        stored_radius = build_ram(
            m, length.shape(), SECTOR_COUNT, write=write, read=Mux(read[0], read[1], sector), write_through=True
        )
        m.d.comb += write_enable.eq(clear[0] | valid & (length > stored_radius))
        with m.If(clear[0]):
            m.d.sync += [self.longest.eq(0), self.start.eq(0)]
        with m.Elif(
            valid & (Cat(~delayed_sector, length) > Cat(~self.start, self.longest))
        ):  # a tie goes to the first sector
            m.d.sync += [self.longest.eq(length), self.start.eq(delayed_sector)]
        return stored_radius

    def elaborate(self, _platform: object) -> Module:
        m, count, sector = Module(), Signal(range(MAX_CORNERS + 1)), Signal(range(SECTOR_COUNT))
        ends_frame, (area, sum_x, sum_y), corners, corner = self._build_scanner(m, count)
        bits = max(self._center_bits, self._network.input_fraction_bits + 1)
        divisor = Signal(max(len(area), self._length_bits), reset_less=True)
        dividend = Signal(len(divisor) + bits, reset_less=True)
        result, is_empty = build_divider(m, dividend, divisor, bits), self.flags[0]

        def count_until(is_done: Value, next_state: str) -> None:
            m.d.sync += count.eq(Mux(is_done, 0, count + 1))
            with m.If(is_done):
                m.next = next_state

        with m.FSM() as fsm:
            with m.State("scanning"), m.If(ends_frame):
                m.next = "centring"
            with m.State("centring"):  # also clears the sectors
                is_y = count >= _DIVISION_CYCLES
                m.d.sync += [dividend.eq(Mux(is_y, sum_y, sum_x).shift_left(CENTER_BITS)), divisor.eq(area)]
                center = Mux(is_empty, 0, result + 2 ** (CENTER_BITS - 1))
                with m.If(is_y):
                    m.d.sync += self.y.eq(center)
                with m.Else():
                    m.d.sync += self.x.eq(center)
                count_until(count == SECTOR_COUNT - 1, "binning")
            with m.State("binning"):
                count_until(count == corners, "draining")
            with m.State("draining"):
                m.d.sync += [sector.eq(self.start), divisor.eq(self.longest)]
                count_until(count == _POLAR_CYCLES + 2 * _SETTLING_CYCLES, "giving")
            with m.State("giving"):
                m.d.sync += sector.eq(Mux(sector == SECTOR_COUNT - 1, 0, sector + 1))
                count_until(count == SECTOR_COUNT - 1, "holding")
            with m.State("holding"), m.If(self.release):
                m.next = "scanning"
        m.d.comb += self.ready.eq(fsm.ongoing("scanning"))
        is_corner = delay_signal(m, fsm.ongoing("binning") & (count != corners), 2, reset=True)
        is_emitting = fsm.ongoing("giving")
        stored_radius = self._build_sector_bins(
            m, corner, is_corner, (fsm.ongoing("centring"), count), (is_emitting, sector)
        )
        sector_radius = delay_signal(m, stored_radius)
        # An empty sector repeats the previous radius.
        with m.If(delay_signal(m, is_emitting, 2, reset=True) & sector_radius.any()):
            m.d.sync += dividend.eq(sector_radius.shift_left(self._network.input_fraction_bits) + self.longest[1:])
        m.d.sync += self.radius.eq(
            Mux(is_empty, 0, Mux(result > self._network.input_limit, self._network.input_limit, result))
        )
        m.d.comb += self.radius_valid.eq(delay_signal(m, is_emitting, bits + 4, reset=True))
        return m
