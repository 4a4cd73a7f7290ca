"""The one place where the datapath can be kept waiting: the start of an instruction."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..bus import Access
from ..config import Config
from ..isa import Instruction
from ..pipeline import add_block, register
from ..protocol import Region
from ..table import Table
from .turns import context_layout

_CYCLES = Instruction.as_shape()["cycles"]
_PREFETCH_STAGES = Table.LATENCY + 2


class Pacer(wiring.Component):
    """Start each instruction ``cycles`` after the last, or later for want of a frame or of room.

    ``start`` marks the first cycle in which ``index``, ``last`` and ``context`` describe an
    instruction; they then stand until the next. ``take`` claims the pending frame.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "access": In(Access),
                "running": In(1),
                "first_instruction": In(range(config.program_words)),
                "last_instruction": In(range(config.program_words)),
                "reply_room": In(1),
                "pending": In(1),
                "pending_context": In(context_layout(config)),
                "take": Out(1),
                "idle": Out(1),
                "start": Out(1),
                "index": Out(range(config.program_words)),
                "last": Out(1),
                "context": Out(context_layout(config)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        go = Signal()
        advance = Signal()
        first = Signal(init=1)

        # Durations wait in a pipeline that moves only on demand, which hides the RAM's latency.
        ahead = Signal.like(self.index, reset_less=True)
        wraps = register(m, ahead == self.last_instruction, "wraps")
        assert _CYCLES.offset == 0
        table = Table(_CYCLES.shape, self.config.program_words, Region.PROGRAM)
        add_block(m, "durations", table, access=self.access, address=ahead, advance=advance)
        cycles = Signal(_CYCLES.shape, reset_less=True)
        countdown = Signal(signed(_CYCLES.width + 1), reset_less=True)
        filled = Signal(_PREFETCH_STAGES)
        lasts = Signal(_PREFETCH_STAGES, reset_less=True)
        with m.If(advance):
            m.d.sync += [
                ahead.eq(Mux(wraps, self.first_instruction, ahead + 1)),
                cycles.eq(table.entry),
                countdown.eq(cycles - 3),  # to turn negative a cycle before the next `go`
                filled.eq(Cat(1, filled)),
                lasts.eq(Cat(wraps, lasts)),
            ]

        remaining = Signal.like(countdown, reset_less=True)
        expired = Signal(init=1)
        m.d.sync += remaining.eq(Mux(go, countdown, remaining - 1))
        due = (expired | remaining[-1]) & ~go
        ready = due & filled[-1] & self.reply_room & (self.pending | ~first)
        m.d.sync += [
            expired.eq(due),
            go.eq(ready),
            self.take.eq(ready & first),
            advance.eq(ready | (self.running & ~filled[-1] & ~advance)),
            self.idle.eq(due & first & ~self.pending),
            self.start.eq(go),
        ]
        with m.If(go):
            m.d.sync += [
                first.eq(lasts[-1]),
                self.last.eq(lasts[-1]),
                self.index.eq(Mux(first, self.first_instruction, self.index + 1)),
            ]
        with m.If(self.take):
            m.d.sync += self.context.eq(self.pending_context)
        with m.If(~self.running):
            m.d.sync += [ahead.eq(self.first_instruction), filled.eq(0)]
        return m
