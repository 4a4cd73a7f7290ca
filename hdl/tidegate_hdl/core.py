"""The accelerator, between a stream of commands and a stream of replies."""

from amaranth.build import Platform
from amaranth.hdl import ClockDomain, ClockSignal, DomainRenamer, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from . import timing
from .bus import READ_LATENCY
from .config import Config
from .control.frames import FrameBuffer
from .control.parser import Parser
from .control.registers import Registers
from .control.replies import ReplyQueue
from .control.sequencer import Sequencer
from .control.turns import Turns
from .datapath import Datapath
from .fetcher.fetcher import Fetcher
from .memory.parts import Memory
from .memory.port import MemoryPort
from .pipeline import add_block, delay, register


class Core(wiring.Component):
    """Carry out the commands of ``protocol``. Model: ``ModelLink``.

    Each port moves at most a word every two cycles, and stalls without loss. ``busy`` is high while
    a command is under way or a reply is waiting, and ``fault`` while ``Status`` shows one.

    The datapath has no reset. After the domain's, of any length, the core stays busy for
    ``flush_cycles`` while whatever was in flight runs out. Memories keep their contents, unless the
    core ``wipes``: then it stays busy until it has zeroed them all.

    Given a ``memory``, the core has a port of that name for it.

    For a chip with too few multipliers, the last ``lut_lanes`` of the array's lanes multiply in
    LUTs, and with any of those so do the cell's tables. Neither bits nor cycles change.
    """

    def __init__(
        self,
        config: Config,
        *,
        lut_lanes: int = 0,
        memory: Memory | None = None,
        wipes: bool = False,
    ) -> None:
        self.config, self.part, self.wipes = config, memory, wipes
        self._datapath = Datapath(config, lut_lanes=lut_lanes, paired=memory is not None)
        self.flush_cycles = Sequencer.LATENCY + self._datapath.latency + config.columns + 5
        super().__init__(
            {
                "i": In(stream.Signature(32)),
                "o": Out(stream.Signature(32)),
                "busy": Out(1),
                "fault": Out(1),
                **({"memory": Out(MemoryPort())} if memory else {}),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        config, awake = self.config, self._flush(m)

        def add(name: str, block: wiring.Component, **inputs: Value) -> wiring.Component:
            return add_block(m, name, DomainRenamer("control")(block), **inputs)

        replies = add("replies", ReplyQueue())
        parser = add(
            "parser",
            Parser(
                flush_cycles=self.flush_cycles,
                wipe_cycles=timing.wipe_cycles(config) if self.wipes else 0,
                fetched=self.part is not None,
            ),
            reply_room=replies.room,
        )
        i, o, busy = parser.i.words, replies.o, parser.busy | ~replies.empty
        working, restart = parser.working, parser.run.start
        if self.part:
            fetcher = add("fetcher", Fetcher(self.part, wipes=self.wipes), quiet=~busy)
            wiring.connect(m, fetcher.commands, parser.i)
            wiring.connect(m, replies.o, fetcher.replies)
            wiring.connect(m, fetcher.memory, wiring.flipped(self.memory))
            i, o, busy = fetcher.i, fetcher.o, busy | fetcher.busy
            working |= fetcher.working
            restart = Mux(fetcher.calling, fetcher.call_start, restart)

        registers = add(
            "registers",
            Registers(config, self.part),
            access=parser.access,
            restart=restart,
            bad_command=parser.bad_command,
        )
        settings, access = registers.settings, register(m, parser.access, "access")
        frames = add("frames", FrameBuffer(config), settings=settings)
        turns = add("turns", Turns(config), settings=settings)
        reply_room = register(m, replies.room, "reply_room")
        sequencer = add(
            "sequencer", Sequencer(config), access=access, settings=settings, reply_room=reply_room
        )
        datapath = add("datapath", self._datapath, access=access)
        wiring.connect(m, wiring.flipped(self.i), i)
        wiring.connect(m, parser.arrival, frames.arrival, turns.arrival)
        wiring.connect(m, parser.run, turns.run, sequencer.run)
        wiring.connect(m, frames.stored, turns.stored)
        wiring.connect(m, registers.banks, turns.banks)
        wiring.connect(m, turns.backlog, parser.backlog)
        wiring.connect(m, turns.turn, sequencer.turn)
        wiring.connect(m, sequencer.issue, datapath.issue)
        wiring.connect(m, datapath.inputs, frames.read)
        wiring.connect(m, o, wiring.flipped(self.o))

        answering = delay(m, parser.asking, 1 + READ_LATENCY, "answering")
        half = datapath.reply | register(m, registers.read_data, "register_data")
        m.d.comb += [
            parser.settings.eq(settings),
            registers.events.eq(datapath.events),
            registers.events.working.eq(working),
            replies.valid.eq(register(m, datapath.emit | answering, "reply_valid")),
            replies.half.eq(register(m, half, "reply_half")),
            replies.pad.eq(register(m, parser.run.end, "pad")),
            self.fault.eq(registers.fault),
            self.busy.eq(busy | ~awake),
        ]
        return m

    def _flush(self, m: Module) -> Signal:
        """Add the domain ``control``, whose reset outlasts the flush. Return when it is over."""
        remaining = Signal(range(-1, self.flush_cycles + 1), init=self.flush_cycles)
        flushing = Signal(init=1)
        awake = Signal()
        with m.If(~remaining[-1]):
            m.d.sync += remaining.eq(remaining - 1)
        m.d.sync += [flushing.eq(~remaining[-1]), awake.eq(~flushing)]
        m.domains.control = control = ClockDomain(local=True)
        m.d.comb += [control.clk.eq(ClockSignal()), control.rst.eq(flushing)]
        return awake
