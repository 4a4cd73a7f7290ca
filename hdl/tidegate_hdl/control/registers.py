"""The settings that the host writes, and the identity and status that it reads."""

from functools import reduce
from operator import or_

from amaranth.build import Platform
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from .. import protocol
from ..bus import READ_LATENCY, Access, listen
from ..config import Config
from ..memory.parts import Memory
from ..pipeline import assemble, delay, register
from ..protocol import Identity, MemoryIdentity, Region, Settings, Status
from .ports import Banks


class Events(data.Struct):
    """What ``Status`` counts. A fault comes with the operand or unit that has it."""

    working: 1
    instruction_end: 1
    operand_fault: 1
    unit: 1
    overflow: 1
    saturation: 1


def _constant(struct: type[data.Struct], fields: dict[str, int]) -> Const:
    return Const(protocol.pack(struct, fields), struct.as_shape().size)


class Registers(wiring.Component):
    """Serve ``Region.SETTINGS``, ``IDENTITY``, ``MEMORY`` and ``STATUS``."""

    def __init__(self, config: Config, memory: Memory | None = None) -> None:
        self.config, self.memory = config, memory
        super().__init__(
            {
                "access": In(Access),  # the bus
                "read_data": Out(16),  # zero, or the answer to a read on the bus
                "settings": Out(Settings),  # as the host last wrote them
                "banks": Out(Banks()),  # which the turns keep
                "restart": In(1),  # a pulse that clears what Status says of the latest RUN
                "events": In(Events),  # from the datapath, but for ``working``
                "bad_command": In(1),  # for Status
                "fault": Out(1),  # Status shows one
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        settings = Signal(Settings, reset_less=True)
        p = listen(m, self.access, Region.SETTINGS)
        places = range(len(settings.as_value()) // 16)
        p.stage("decode", strobes=Cat(p.write & (p.offset[:4] == n) for n in places), data=p.data)
        for n in places:
            with m.If(p.strobes[n]):
                m.d.sync += settings.as_value().word_select(n, 16).eq(p.data)
        m.d.sync += self.banks.load.eq(p.strobes[Settings.as_shape()["banks"].offset // 16])
        m.d.comb += self.settings.eq(settings)

        status = self._status(m)
        contents = {
            Region.IDENTITY: _constant(Identity, protocol.identity(self.config)),
            Region.STATUS: status.as_value(),
        }
        if self.memory:
            contents[Region.MEMORY] = _constant(
                MemoryIdentity, protocol.memory_identity(self.memory)
            )
        halves = [self._serve(m, region, value) for region, value in contents.items()]
        m.d.comb += self.read_data.eq(delay(m, reduce(or_, halves), READ_LATENCY - 3, "answer"))
        m.d.sync += self.fault.eq(status.operand_fault | status.overflow_fault | status.bad_command)
        return m

    def _serve(self, m: Module, region: Region, value: Value) -> Value:
        """The halfword that was read three cycles ago."""
        p, name = listen(m, self.access, region), region.name.lower()
        if isinstance(value, Const):  # a LUT for each bit
            p.stage(name, half=value.word_select(p.offset[:4], 16))
            half = p.half
        else:
            quads = [
                value[start:][:64].word_select(p.offset[:2], 16) for start in range(0, 256, 64)
            ]
            p.stage(name, **{f"quad{n}": quad for n, quad in enumerate(quads)})
            half = Cat(getattr(p, f"quad{n}") for n in range(4)).word_select(p.offset[2:4], 16)
        p.stage(name, half=Mux(p.read, half, 0))
        p.expect(3)
        return p.half

    def _status(self, m: Module) -> Status:
        events = register(m, self.events, "events")
        restart = Signal(init=1)
        m.d.sync += restart.eq(self.restart)

        def sticky(event: Value, name: str) -> Signal:
            flag = Signal(name=name, reset_less=True)
            m.d.sync += flag.eq(~restart & (flag | event))
            return flag

        def tally(event: Value, name: str) -> Signal:
            count = Signal(32, name=name, reset_less=True)
            m.d.sync += count.eq(Mux(restart, 0, count + register(m, event, f"{name}_event")))
            return count

        operand_fault = sticky(events.operand_fault, "operand_fault")
        overflow = sticky(events.overflow, "overflow")
        low = Signal(25)  # 48 bits in two chains, with the carry between
        high = Signal(24)
        m.d.sync += [low.eq(low[:-1] + events.working), high.eq(high + low[-1])]
        return assemble(
            m,
            Status,
            "status",
            cycles=Cat(low[:-1], high),
            banks=self.banks.latest,
            saturations=tally(events.saturation, "saturations"),
            clean_instructions=tally(
                delay(m, events.instruction_end, 1, "ended") & ~operand_fault, "clean_instructions"
            ),
            clean_units=tally(delay(m, events.unit, 1, "drained") & ~overflow, "clean_units"),
            operand_fault=operand_fault,
            overflow_fault=overflow,
            bad_command=self.bad_command,
        )
