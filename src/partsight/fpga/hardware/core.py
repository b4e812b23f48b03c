"""The top-level module: AXI4-Stream video in, and a packet out. `fpga.host` describes the packet."""

from pathlib import Path

from amaranth.back import verilog
from amaranth.hdl import Cat, ClockSignal, Instance, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from partsight.fpga.hardware.blocks import build_ram, create_axi_stream_ports
from partsight.fpga.hardware.front_end import FrontEnd
from partsight.fpga.hardware.network import NetworkEngine
from partsight.fpga.host import CORE_MODULE, FRONT_END_MODULE, NETWORK_MODULE
from partsight.fpga.program import Program
from partsight.geometry.radii import SECTOR_COUNT


def _instantiate_module(m: Module, name: str, component: wiring.Component) -> None:
    """Each module has its own Verilog file, so that it can be used, simulated and synthesized separately."""
    members = component.signature.members.items()
    ports = [("i" if member.flow == In else "o", port, getattr(component, port)) for port, member in members]
    m.submodules[name] = Instance(name, ("i", "clk", ClockSignal()), ("i", "rst", ResetSignal()), *ports)


class Core(wiring.Component):
    """`s_axis_tuser` marks a frame's first pixel. Lines are counted, so `s_axis_tlast` is not needed."""

    def __init__(self, front_end: FrontEnd, network: NetworkEngine) -> None:
        self._front_end, self._network = front_end, network
        super().__init__(create_axi_stream_ports(8) | {"s_axis_tuser": In(1), "threshold": In(8), "dark": In(1)})

    def elaborate(self, _platform: object) -> Module:
        m, front_end, network = Module(), self._front_end, self._network
        _instantiate_module(m, FRONT_END_MODULE, front_end)
        _instantiate_module(m, NETWORK_MODULE, network)
        m.d.comb += [
            front_end.pixel.eq(self.s_axis_tdata),
            front_end.valid.eq(self.s_axis_tvalid),
            front_end.first.eq(self.s_axis_tuser),
            front_end.threshold.eq(self.threshold),
            front_end.dark.eq(self.dark),
            self.s_axis_tready.eq(front_end.ready),
            # No back-pressure is needed: the front end waits until the previous packet has been sent.
            network.s_axis_tdata.eq(front_end.radius),
            network.s_axis_tvalid.eq(front_end.radius_valid),
        ]
        index, is_transferred = Signal(range(SECTOR_COUNT + 1)), self.m_axis_tvalid & self.m_axis_tready
        next_index = Signal.like(index, name="following")
        m.d.comb += next_index.eq(Mux(index == SECTOR_COUNT - 1, 0, index + 1))
        advances_index = Signal(name="moves")
        with m.If(front_end.radius_valid | advances_index):
            m.d.sync += index.eq(next_index)
        write = front_end.radius_valid, index, front_end.radius
        radius = build_ram(
            m, front_end.radius.shape(), SECTOR_COUNT, write=write, read=Mux(advances_index, next_index, index)
        )

        def send_word(word: Value, valid: Value | int, next_state: str, is_last: Value | int = 1) -> None:
            m.d.comb += [self.m_axis_tdata.eq(word), self.m_axis_tvalid.eq(valid)]
            with m.If(is_transferred & is_last):
                m.next = next_state

        # The state and signal names appear in the generated Verilog.
        with m.FSM():
            with m.State("class"):
                m.d.comb += network.m_axis_tready.eq(self.m_axis_tready)
                send_word(Cat(network.m_axis_tdata[:16], front_end.flags), network.m_axis_tvalid, "centre")
            with m.State("centre"):
                send_word(Cat(front_end.x, front_end.y), 1, "longest")
            with m.State("longest"):
                send_word(Cat(front_end.start, front_end.longest), 1, "scores")
            with m.State("scores"):
                m.d.comb += network.m_axis_tready.eq(self.m_axis_tready)
                send_word(network.m_axis_tdata, network.m_axis_tvalid, "radii", network.m_axis_tlast)
            with m.State("radii"):
                m.d.comb += [advances_index.eq(is_transferred), self.m_axis_tlast.eq(index == SECTOR_COUNT - 1)]
                m.d.comb += front_end.release.eq(is_transferred & self.m_axis_tlast)
                send_word(radius, 1, "class", self.m_axis_tlast)
        return m


def write_verilog(program: Program, frame_size: tuple[int, int], directory: Path) -> None:
    """Write the three modules to `directory`. `frame_size` is (width, height) in pixels."""
    front_end, network = FrontEnd(program.network, *frame_size), NetworkEngine(program)
    for name, component in (
        (FRONT_END_MODULE, front_end),
        (NETWORK_MODULE, network),
        (CORE_MODULE, Core(front_end, network)),
    ):
        text = verilog.convert(component, name=name, emit_src=False, strip_internal_attrs=True)
        (directory / f"{name}.v").write_text(text, encoding="utf-8")
