"""Whose turn it is, and which of a stream's banks is which."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..config import MAX_STREAMS, Config
from ..isa import Step
from ..pipeline import register
from ..protocol import Settings
from .frames import SLOTS


def context_layout(config: Config) -> data.StructLayout:
    """What a frame's instructions need to know about its stream."""
    return data.StructLayout(
        {
            "slot": range(SLOTS),
            "base": range(config.vector_words),
            "park_base": range(config.bias_words),
            "latest_bank": 1,
            "swaps": 1,
            "reset": 1,
            "hold": 1,
        }
    )


class Turns(wiring.Component):
    """Give each frame to the next stream, starting again from the first at ``run_start``.

    ``pending`` rises at a frame's ``end``; ``context`` then describes it, from its ``slot`` and
    ``step``, until ``take``. ``banks`` are the status's, and ``set_banks`` loads the settings'.
    """

    def __init__(self, config: Config) -> None:
        super().__init__(
            {
                "settings": In(Settings),
                "set_banks": In(1),
                "run_start": In(1),
                "slot": In(range(SLOTS)),
                "step": In(2),
                "end": In(1),
                "pending": Out(1),
                "context": Out(context_layout(config)),
                "take": In(1),
                "banks": Out(MAX_STREAMS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        context, settings = self.context, self.settings
        stream = Signal(range(MAX_STREAMS))
        turn = register(m, Cat(stream == n for n in range(MAX_STREAMS)), "turn")
        wraps = register(m, stream == settings.last_stream[: len(stream)], "wraps")
        taken = register(m, self.take, "taken")
        swapped = self.banks ^ Mux(register(m, self.take & context.swaps, "swapping"), turn, 0)
        m.d.sync += [
            self.pending.eq(self.end | (self.pending & ~self.take)),
            self.banks.eq(Mux(self.set_banks, settings.banks, swapped)),
            context.slot.eq(self.slot),
            context.reset.eq(self.step == Step.RESET),
            context.hold.eq(self.step == Step.HOLD),
            context.swaps.eq((self.step != Step.HOLD) & ~settings.resumes[0]),
        ]
        with m.If(self.end):
            m.d.sync += context.latest_bank.eq((self.banks & turn).any())

        counters = [
            (stream, 0, 1),
            (context.base, settings.stream_base, settings.stream_stride),
            (context.park_base, settings.park_base, settings.park_stride),
        ]
        with m.If(self.run_start | (taken & wraps)):
            m.d.sync += [counter.eq(first) for counter, first, _ in counters]
        with m.Elif(taken):
            m.d.sync += [counter.eq(counter + stride) for counter, _, stride in counters]
        return m
