"""Whose turn it is, and which of a stream's banks is which."""

from amaranth.build import Platform
from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..config import MAX_STREAMS, Config
from ..isa import Step
from ..pipeline import register
from ..protocol import Settings
from .ports import Arrival, Backlog, Banks, Run, StoredFrame, Turn


class Turns(wiring.Component):
    """Give each frame to the next stream, starting again from the first with each RUN."""

    def __init__(self, config: Config) -> None:
        super().__init__(
            {
                "settings": In(Settings),  # the streams, and where each keeps its vectors
                "banks": In(Banks()),  # swapped here as each stream takes a step
                "run": In(Run()),  # its start goes back to the first stream
                "arrival": In(Arrival()),  # its end makes a turn pending
                "stored": In(StoredFrame()),  # the frame that has arrived
                "turn": Out(Turn(config)),  # that frame, with its stream's context
                "backlog": Out(Backlog()),  # at most that one frame waits
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        context, settings = self.turn.context, self.settings
        banks, step = self.banks.latest, self.stored.step
        stream = Signal(range(MAX_STREAMS))
        whose = register(m, Cat(stream == n for n in range(MAX_STREAMS)), "whose")
        wraps = register(m, stream == settings.last_stream[: len(stream)], "wraps")
        taken = register(m, self.turn.take, "taken")
        swapped = banks ^ Mux(register(m, self.turn.take & context.swaps, "swapping"), whose, 0)
        m.d.sync += [
            self.turn.pending.eq(self.arrival.end | (self.turn.pending & ~self.turn.take)),
            banks.eq(Mux(self.banks.load, settings.banks, swapped)),
            context.slot.eq(self.stored.slot),
            context.reset.eq(step == Step.RESET),
            context.hold.eq(step == Step.HOLD),
            context.swaps.eq((step != Step.HOLD) & ~settings.resumes[0]),
        ]
        with m.If(self.arrival.end):
            m.d.sync += context.latest_bank.eq((banks & whose).any())
        m.d.comb += [
            self.backlog.room.eq(~self.turn.pending),
            self.backlog.empty.eq(self.turn.idle),
        ]

        counters = [
            (stream, 0, 1),
            (context.base, settings.stream_base, settings.stream_stride),
            (context.park_base, settings.park_base, settings.park_stride),
        ]
        with m.If(self.run.start | (taken & wraps)):
            m.d.sync += [counter.eq(first) for counter, first, _ in counters]
        with m.Elif(taken):
            m.d.sync += [counter.eq(counter + stride) for counter, _, stride in counters]
        return m
