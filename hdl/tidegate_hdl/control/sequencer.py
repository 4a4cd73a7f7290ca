"""The loop over instructions, streams and steps."""

from amaranth.build import Platform
from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..array.systolic import beat_layout
from ..bus import Access
from ..config import Config
from ..isa import Instruction
from ..pipeline import Pipeline, add_block
from ..protocol import Region, Settings
from ..table import Table
from .pacer import Pacer
from .ports import Run, Turn
from .walkers import DrainWalker, OperandWalker, fetch_layout, unit_layout


class Issue(wiring.Signature):
    """To the datapath, in every cycle."""

    def __init__(self, config: Config) -> None:
        super().__init__(
            {
                "fetch": Out(fetch_layout(config)),  # the operands to read
                "beat": Out(beat_layout(config)),  # what the array does with them
                "unit": Out(unit_layout(config)),  # what the cell does with a column's sums
            }
        )


class Sequencer(wiring.Component):
    """Run the program once for each pending frame.

    An instruction's first ``fetch`` and ``beat`` come within ``LATENCY`` cycles of its start, and
    its first ``unit`` comes ``UNIT_DELAY`` after its last beat.
    """

    LATENCY = 3 + Table.LATENCY + OperandWalker.LATENCY
    UNIT_DELAY = DrainWalker.LATENCY - 1

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "access": In(Access),  # the bus, which writes the program
                "settings": In(Settings),  # say where the program starts and ends
                "run": In(Run()),  # the program is looked up while it is active
                "turn": In(Turn(config)),  # the frame that the program runs on next
                "reply_room": In(1),  # an instruction may start
                "issue": Out(Issue(config)),  # the program, unrolled
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        inputs = {name: getattr(self, name) for name in ("access", "settings", "reply_room")}
        pacer = add_block(m, "pacer", Pacer(self.config), **inputs)
        wiring.connect(m, wiring.flipped(self.run), pacer.run)
        wiring.connect(m, wiring.flipped(self.turn), pacer.turn)

        p = Pipeline(m)
        p.skip(1, start=pacer.start, index=pacer.index, last=pacer.last, context=pacer.context)
        p.skip(1)
        table = Table(Instruction, self.config.program_words, Region.PROGRAM)
        add_block(m, "program", table, access=self.access, address=p.index)
        p.skip(Table.LATENCY)
        p.stage("fetch", instruction=table.entry)
        operands = add_block(
            m,
            "operands",
            OperandWalker(self.config),
            start=p.start,
            instruction=p.instruction,
            last_instruction=p.last,
            context=p.context,
        )
        p.skip(0, drain=p.instruction.drain)
        p.skip(OperandWalker.LATENCY)
        p.expect(self.LATENCY)
        units = add_block(
            m,
            "units",
            DrainWalker(self.config),
            start=operands.ending,
            drain=p.earlier("drain", 1),
            context=p.earlier("context", 1),
        )
        m.d.comb += [
            self.issue.fetch.eq(operands.fetch),
            self.issue.beat.eq(operands.beat),
            self.issue.unit.eq(units.unit),
        ]
        return m
