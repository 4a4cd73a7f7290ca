"""The inputs of the step that is running, and of the one that is arriving."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..config import Config
from ..formats import Float21
from ..pipeline import Pipeline, add_block, register
from ..primitives import BlockRam
from ..recoders import Widener

SLOTS = 4  # two in use, and slack for reads that are still in the pipeline


class FrameBuffer(wiring.Component):
    """Store each frame's inputs as operands, in the next of ``SLOTS``.

    After ``start`` come a frame's halfwords. The first is kept as ``step``; ``narrow_inputs`` fp16
    values follow, and then pairs that each hold an operand. Reading the ``lanes`` inputs around
    ``read_address`` takes ``READ_LATENCY`` cycles.
    """

    READ_LATENCY = 1 + BlockRam.LATENCY

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "narrow_inputs": In(16),
                "start": In(1),
                "half_valid": In(1),
                "half": In(16),
                "slot": Out(range(SLOTS)),
                "step": Out(2),
                "read_slot": In(range(SLOTS)),
                "read_address": In(range(config.input_words)),
                "read_data": Out(data.ArrayLayout(Float21, config.lanes)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        lanes, lane_bits = self.config.lanes, exact_log2(self.config.lanes)
        p = self._inputs(m)
        # Writing the whole line again with each input spares the RAM a strobe for every lane.
        line = Signal(self.read_data.shape(), reset_less=True)
        for lane in range(lanes):
            with m.If(p.lanes[lane]):
                m.d.sync += line[lane].eq(p.operand)
        p.stage("gather", write=p.lanes.any())
        read_line = Cat(self.read_address[lane_bits:], self.read_slot)
        inputs = add_block(
            m,
            "inputs",
            BlockRam(width=line.shape().size, depth=1 << len(read_line)),
            write=p.write,
            write_address=p.line,
            write_data=line,
            read_address=register(m, read_line, "read_line"),
        )
        m.d.comb += self.read_data.eq(inputs.read_data)
        return m

    def _inputs(self, m: Module) -> Pipeline:
        """Each ``operand`` with its ``line`` and, if there is one, a set bit in ``lanes``."""
        lanes, lane_bits = self.config.lanes, exact_log2(self.config.lanes)
        awaiting_step, second = Signal(reset_less=True), Signal(reset_less=True)
        narrow_left = Signal(len(self.narrow_inputs) + 1, reset_less=True)
        wide = narrow_left[-1]  # the step's halfword is counted too
        m.d.sync += awaiting_step.eq(self.start | (awaiting_step & ~self.half_valid))
        with m.If(awaiting_step):
            m.d.sync += self.step.eq(self.half)
        with m.If(self.start):
            m.d.sync += [self.slot.eq(self.slot + 1), narrow_left.eq(self.narrow_inputs)]
            m.d.sync += second.eq(0)
        with m.Elif(self.half_valid & wide):
            m.d.sync += second.eq(~second)
        with m.Elif(self.half_valid):
            m.d.sync += narrow_left.eq(narrow_left - 1)

        widened = add_block(m, "widener", Widener(), i=self.half).o
        pair = Signal(32, reset_less=True)
        with m.If(self.half_valid):
            m.d.sync += pair.eq(Cat(pair[16:], self.half))
        p = Pipeline(m, start=self.start, slot=self.slot, wide=wide)
        p.stage("parse", whole=self.half_valid & ~awaiting_step & (~wide | second))
        p.skip(0, pair=pair[: Float21.as_shape().size])

        # The top bit is set for padding past the last input.
        index = Signal(exact_log2(self.config.input_words) + 1, reset_less=True)
        kept = p.whole & ~index[-1]
        m.d.sync += index.eq(Mux(p.start, 0, index + kept))
        p.stage(
            "place",
            line=Cat(index[lane_bits:-1], p.slot),
            lanes=Cat(kept & (index[:lane_bits] == lane) for lane in range(lanes)),
        )
        p.skip(Widener.LATENCY - 2)
        p.stage("choose", operand=Mux(p.wide, p.pair, widened))
        return p
