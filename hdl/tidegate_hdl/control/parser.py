"""Commands in, halfwords out: to the bus for WRITE and READ, and to the sequencer for RUN."""

from typing import NamedTuple

from amaranth.build import Platform
from amaranth.hdl import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ..bus import READ_LATENCY, Access
from ..pipeline import register
from ..protocol import Header, Opcode, Region, Settings
from .one_hot import OneHot
from .ports import SLOTS, Arrival, Backlog, Commands, Run

_SETTLE_CYCLES = READ_LATENCY + 8  # until a reply's last word shows in the queue
_POUR_MARGIN_BITS = 3  # more words than can arrive while the count catches up
_WIPE_STATES = "blank wipe_start wipe "
_STATES = (
    "fetch opcode address dispatch write_start write read read_word"
    " frame_wait frame_start frame frame_end frame_gap finish flush pad settle"
)


class _Wipe(NamedTuple):
    """A wipe is a WRITE of a word of zeros, over and over. By default there is none."""

    blanking: Value = Const(0)
    starting: Value = Const(0)
    writing: Value = Const(0)
    next_slot: Value = Const(0)
    everywhere: Value = Const(0)


class Parser(wiring.Component):
    """Carry out commands one at a time, taking at most a word every two cycles.

    Any sequence of words is consumed: an unknown opcode is skipped. A RUN ends ``flush_cycles``
    after the sequencer falls idle. So does a READ of biases, which come out through the datapath.

    After a reset, it first writes ``wipe_cycles`` zeros to every region at once, and to every slot
    of the frame buffer. Only if it is ``fetched`` for can a word be claimed, and then it takes
    weights at a word a cycle.
    """

    i: In(Commands())
    """From the host, or from the fetcher."""
    access: Out(Access)
    """Leads the bus, for WRITE, READ and a wipe."""
    asking: Out(1)
    """The bus will answer the read on ``access``."""
    reply_room: In(1)
    """More may be read."""
    run: Out(Run())
    """To every block that takes part in a RUN."""
    arrival: Out(Arrival())
    """A RUN's frames."""
    backlog: In(Backlog())
    """Holds back the next frame, and the end of the RUN."""
    settings: In(Settings)
    """Say how long a frame is."""
    working: Out(1)
    """On a WRITE or a RUN."""
    busy: Out(1)
    """On any command, or a wipe."""
    bad_command: Out(1)
    """An opcode has been skipped since reset."""

    def __init__(self, *, flush_cycles: int, wipe_cycles: int = 0, fetched: bool = False) -> None:
        self.flush_cycles, self.wipe_cycles, self.fetched = flush_cycles, wipe_cycles, fetched
        super().__init__()

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        i, state = self.i.words, OneHot(m, _WIPE_STATES * bool(self.wipe_cycles) + _STATES)
        word = Signal(32, reset_less=True)
        have = Signal()
        header = Header(word.replicate(2))  # each field is read while its own word is held
        is_write, is_read, is_run = (
            Signal(name=f"is_{name}", reset_less=True) for name in ("write", "read", "run")
        )
        offset = Signal(len(header.offset), reset_less=True)
        region = Signal.like(header.region, reset_less=True)
        frame_words = self.settings.frame_words
        # Each counter runs one ahead, so that its sign says that nothing is left.
        items_left = Signal(len(header.count) + 1, reset_less=True)
        words_left = Signal(len(frame_words) + 1, reset_less=True)
        timer = Signal(range(-1, self.flush_cycles + 1), reset_less=True)
        no_items, no_words, timed_out = items_left[-1], words_left[-1], timer[-1]

        wipe = self._wipe(m, state, offset) if self.wipe_cycles else _Wipe()
        claimed, pouring, poured = Const(0), Const(0), Const(0)
        if self.fetched:
            claimed, pouring = self.i.claimed, _pouring(m, state.write, region, items_left)
            poured = register(m, i.ready & i.valid & pouring, "poured")

        state.move("fetch", "opcode")
        got_opcode = state.move("opcode", "address", have & ~claimed)
        state.move("opcode", "fetch", claimed)
        got_address = state.move("address", "dispatch", have)
        state.move("dispatch", "write_start", is_write)
        state.move("dispatch", "read", is_read)
        starting_run = state.move("dispatch", "frame_gap", is_run)
        unknown = state.move("dispatch", "fetch", ~(is_write | is_read | is_run))

        state.move("write_start", "fetch", no_items)
        first_write = state.move("write_start", "write", ~no_items)
        next_write = first_write | (state.write & have & ~no_items)
        state.move("write", "fetch", have & no_items)

        biases = register(m, region == Region.BIASES, "biases")
        state.move("read", "pad", no_items, finish=biases)
        next_read = state.move("read", "read_word", ~no_items & self.reply_room)
        state.move("read_word", "read")

        state.move("frame_wait", "finish", no_items)
        state.move("frame_wait", "frame_start", ~no_items & self.backlog.room)
        state.move("frame_start", "frame")
        state.move("frame", "frame_end", have & no_words)
        state.move("frame_end", "frame_gap")
        state.move("frame_gap", "frame_wait")  # the backlog's room takes this long to fall
        next_input = state.frame_start | (state.frame & have & ~no_words)
        state.move("finish", "flush", self.backlog.empty)
        state.move("flush", "pad", timed_out)
        state.move("pad", "settle")
        state.move("settle", "fetch", timed_out)
        state.build()

        request = state.fetch | got_opcode | (next_write & ~poured) | next_input
        m.d.sync += [
            i.ready.eq(request | (i.ready & (pouring | ~i.valid))),
            have.eq(i.ready & i.valid),
        ]
        with m.If(wipe.blanking):
            m.d.sync += word.eq(0)
        with m.Elif(i.ready):
            m.d.sync += word.eq(i.payload)

        count_item = register(
            m, got_opcode | next_write | next_read | state.frame_start, "counting"
        )
        with m.If(state.opcode):
            m.d.sync += [
                items_left.eq(header.count),
                is_write.eq(header.opcode == Opcode.WRITE),
                is_read.eq(header.opcode == Opcode.READ),
                is_run.eq(header.opcode == Opcode.RUN),
            ]
        with m.Else():
            m.d.sync += items_left.eq(items_left - count_item)
        count_word = register(m, state.frame_wait | next_input, "counting_word")
        m.d.sync += words_left.eq(Mux(state.frame_wait, frame_words, words_left - count_word))
        m.d.sync += timer.eq(
            Mux(state.finish, self.flush_cycles, Mux(state.pad, _SETTLE_CYCLES, timer - 1))
        )

        def both_halves(first: Value, name: str) -> Signal:
            second = register(m, first, f"{name}_second")
            return register(m, first | second, name)

        storing, starting = (state.write & have) | wipe.writing, state.dispatch | wipe.starting
        reading = both_halves(state.read_word, "reading")
        stepping = both_halves(storing | state.read_word, "stepping")
        half = register(m, Mux(have, word[:16], word[16:]), "half")
        m.d.sync += offset.eq(Mux(starting, header.offset, offset + stepping))
        with m.If(got_address):
            m.d.sync += region.eq(header.region)
        if self.fetched:
            m.d.comb += self.access.whole.eq(register(m, storing, "whole"))
            m.d.comb += self.access.upper.eq(register(m, word[16:], "upper"))
        m.d.comb += [
            self.i.at_opcode.eq(state.opcode),
            self.access.start.eq(register(m, starting, "starting")),
            self.access.write.eq(both_halves(storing, "writing")),
            self.access.read.eq(reading),
            self.access.region.eq(region),
            self.access.offset.eq(offset),
            self.access.data.eq(half),
            self.access.everywhere.eq(wipe.everywhere),
            self.asking.eq(reading & ~biases),
            self.arrival.start.eq(state.frame_start | wipe.next_slot),
            self.arrival.valid.eq(both_halves((state.frame & have) | wipe.writing, "framing")),
            self.arrival.half.eq(half),
            self.arrival.end.eq(state.frame_end),
            self.run.end.eq(state.pad),
        ]
        m.d.sync += [
            self.run.start.eq(starting_run),
            self.run.active.eq(starting_run | (self.run.active & ~state.flush)),
            self.working.eq(~state.fetch & ((state.dispatch & (is_write | is_run)) | self.working)),
            self.busy.eq(~(state.opcode & i.ready & ~i.valid)),
            self.bad_command.eq(self.bad_command | unknown),
        ]
        return m

    def _wipe(self, m: Module, state: OneHot, offset: Value) -> _Wipe:
        state.move("blank", "wipe_start")
        state.move("wipe_start", "wipe")
        state.move("wipe", "fetch", offset[exact_log2(self.wipe_cycles)])
        in_slot = offset[: exact_log2(self.wipe_cycles // SLOTS)]
        next_slot = register(m, state.wipe & (in_slot == 0), "next_slot")
        everywhere = Signal(init=1)
        m.d.sync += everywhere.eq(everywhere & ~state.address)
        return _Wipe(state.blank, state.wipe_start, state.wipe, next_slot, everywhere)


def _pouring(m: Module, writing: Value, region: Value, items_left: Value) -> Signal:
    """High while so many weights are left that taking a word can ask for the next, uncounted."""
    plenty = register(m, items_left[_POUR_MARGIN_BITS:-1].any(), "plenty")
    weights = register(m, region == Region.WEIGHTS, "weights")
    pouring = Signal()
    m.d.sync += pouring.eq(writing & weights & plenty & ~items_left[-1])
    return pouring
