"""The one place where the datapath can be kept waiting: the start of an instruction."""

from amaranth.build import Platform
from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..bus import Access
from ..config import Config
from ..isa import Instruction
from ..pipeline import add_block, register
from ..protocol import Region, Settings
from ..table import Table
from .ports import Run, Turn, context_layout

_CYCLES = Instruction.as_shape()["cycles"]
_PREFETCH_STAGES = Table.LATENCY + 2


class Pacer(wiring.Component):
    """Start each instruction ``cycles`` after the last, or later for want of a frame or of room.

    ``index``, ``last`` and ``context`` stand from one ``start`` until the next.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "access": In(Access),  # the bus, which writes the program
                "settings": In(Settings),  # say where the program starts and ends
                "run": In(Run()),  # the program is looked up while it is active
                "turn": In(Turn(config)),  # the frame that the program runs on next
                "reply_room": In(1),  # an instruction may start
                "start": Out(1),  # the first cycle of an instruction
                "index": Out(range(config.program_words)),  # which it is
                "last": Out(1),  # it ends the program
                "context": Out(context_layout(config)),  # its frame's
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        go = Signal()
        advance = Signal()
        first = Signal(init=1)
        first_index = self.settings.first_instruction[: len(self.index)]
        last_index = self.settings.last_instruction[: len(self.index)]

        # Durations wait in a pipeline that moves only on demand, which hides the RAM's latency.
        ahead = Signal.like(self.index, reset_less=True)
        wraps = register(m, ahead == last_index, "wraps")
        assert _CYCLES.offset == 0
        table = Table(_CYCLES.shape, self.config.program_words, Region.PROGRAM)
        add_block(m, "durations", table, access=self.access, address=ahead, advance=advance)
        cycles = Signal(_CYCLES.shape, reset_less=True)
        countdown = Signal(signed(_CYCLES.width + 1), reset_less=True)
        filled = Signal(_PREFETCH_STAGES)
        lasts = Signal(_PREFETCH_STAGES, reset_less=True)
        with m.If(advance):
            m.d.sync += [
                ahead.eq(Mux(wraps, first_index, ahead + 1)),
                cycles.eq(table.entry),
                countdown.eq(cycles - 3),  # to turn negative a cycle before the next `go`
                filled.eq(Cat(1, filled)),
                lasts.eq(Cat(wraps, lasts)),
            ]

        remaining = Signal.like(countdown, reset_less=True)
        expired = Signal(init=1)
        m.d.sync += remaining.eq(Mux(go, countdown, remaining - 1))
        due = (expired | remaining[-1]) & ~go
        ready = due & filled[-1] & self.reply_room & (self.turn.pending | ~first)
        m.d.sync += [
            expired.eq(due),
            go.eq(ready),
            self.turn.take.eq(ready & first),
            advance.eq(ready | (self.run.active & ~filled[-1] & ~advance)),
            self.turn.idle.eq(due & first & ~self.turn.pending),
            self.start.eq(go),
        ]
        with m.If(go):
            m.d.sync += [
                first.eq(lasts[-1]),
                self.last.eq(lasts[-1]),
                self.index.eq(Mux(first, first_index, self.index + 1)),
            ]
        with m.If(self.turn.take):
            m.d.sync += self.context.eq(self.turn.context)
        with m.If(~self.run.active):
            m.d.sync += [ahead.eq(first_index), filled.eq(0)]
        return m
