"""From writes on the bus to weights, each with its place in the array."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..bus import Access, listen
from ..config import ROWS, Config
from ..formats import Weight
from ..pipeline import add_block
from ..protocol import Region
from ..recoders import WeightRecoder
from .weights import locate, ram_count


def load_layout(config: Config) -> data.StructLayout:
    """A weight, and a set bit each for its lane, column and RAM. With no lane, there is none."""
    return data.StructLayout(
        {
            "lanes": config.lanes,
            "columns": config.columns,
            "rams": ram_count(config),
            "address": range(config.weight_slots),
            "weight": Weight,
        }
    )


class Loader(wiring.Component):
    """Serve ``Region.WEIGHTS``, a weight a cycle."""

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__({"access": In(Access), "load": Out(load_layout(config))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, p = self.config, listen(m, self.access, Region.WEIGHTS)
        layout = {"lane": range(config.lanes), "address": range(config.weight_slots)}
        line = Signal(data.StructLayout(layout | {"row": range(ROWS)}), reset_less=True)
        columns = Signal(config.columns, reset_less=True)
        with m.If(p.start):
            m.d.sync += [line.eq(p.offset), columns.eq(1)]
        with m.Elif(p.write):
            m.d.sync += [line.eq(line.as_value() + columns[-1]), columns.eq(columns.rotate_left(1))]

        weight = add_block(m, "recoder", WeightRecoder(), i=p.data).o
        ram, address = locate(config, line.row, line.address)
        p.stage("locate", lane=line.lane, columns=columns, ram=ram, address=address)
        p.stage(
            "decode",
            lanes=Mux(p.write, Cat(p.lane == n for n in range(config.lanes)), 0),
            rams=Cat(p.ram == n for n in range(ram_count(config))),
        )
        p.skip(WeightRecoder.LATENCY - 2, weight=weight)
        m.d.comb += [self.load[name].eq(getattr(p, name)) for name, _ in self.load.shape()]
        return m
