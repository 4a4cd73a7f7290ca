"""The inputs of the step that is running, and of the one that is arriving."""

from amaranth.build import Platform
from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..config import Config
from ..formats import Float21
from ..pipeline import Pipeline, add_block, register
from ..primitives import BlockRam
from ..protocol import Settings
from ..recoders import Widener
from .ports import Arrival, InputRead, StoredFrame


class FrameBuffer(wiring.Component):
    """Store each frame's inputs as operands, in the next of ``SLOTS``.

    A frame's first halfword is kept as ``step``; ``narrow_inputs`` fp16 values follow, and then
    pairs that each hold an operand.
    """

    READ_LATENCY = 1 + BlockRam.LATENCY

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "settings": In(Settings),  # say how many inputs are fp16
                "arrival": In(Arrival()),  # the frames to store
                "stored": Out(StoredFrame()),  # the latest of them
                "read": In(InputRead(config)),  # for the datapath
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        lanes, lane_bits = self.config.lanes, exact_log2(self.config.lanes)
        p = self._inputs(m)
        # Writing the whole line again with each input spares the RAM a strobe for every lane.
        line = Signal(self.read.operands.shape(), reset_less=True)
        for lane in range(lanes):
            with m.If(p.lanes[lane]):
                m.d.sync += line[lane].eq(p.operand)
        p.stage("gather", write=p.lanes.any())
        read_line = Cat(self.read.address[lane_bits:], self.read.slot)
        inputs = add_block(
            m,
            "inputs",
            BlockRam(width=line.shape().size, depth=1 << len(read_line)),
            write=p.write,
            write_address=p.line,
            write_data=line,
            read_address=register(m, read_line, "read_line"),
        )
        m.d.comb += self.read.operands.eq(inputs.read_data)
        return m

    def _inputs(self, m: Module) -> Pipeline:
        """Each ``operand`` with its ``line`` and, if there is one, a set bit in ``lanes``."""
        lanes, lane_bits = self.config.lanes, exact_log2(self.config.lanes)
        arrival, stored, narrow_inputs = self.arrival, self.stored, self.settings.narrow_inputs
        awaiting_step, second = Signal(reset_less=True), Signal(reset_less=True)
        narrow_left = Signal(len(narrow_inputs) + 1, reset_less=True)
        wide = narrow_left[-1]  # the step's halfword is counted too
        m.d.sync += awaiting_step.eq(arrival.start | (awaiting_step & ~arrival.valid))
        with m.If(awaiting_step):
            m.d.sync += stored.step.eq(arrival.half)
        with m.If(arrival.start):
            m.d.sync += [stored.slot.eq(stored.slot + 1), narrow_left.eq(narrow_inputs)]
            m.d.sync += second.eq(0)
        with m.Elif(arrival.valid & wide):
            m.d.sync += second.eq(~second)
        with m.Elif(arrival.valid):
            m.d.sync += narrow_left.eq(narrow_left - 1)

        widened = add_block(m, "widener", Widener(), i=arrival.half).o
        pair = Signal(32, reset_less=True)
        with m.If(arrival.valid):
            m.d.sync += pair.eq(Cat(pair[16:], arrival.half))
        p = Pipeline(m, start=arrival.start, slot=stored.slot, wide=wide)
        p.stage("parse", whole=arrival.valid & ~awaiting_step & (~wide | second))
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
