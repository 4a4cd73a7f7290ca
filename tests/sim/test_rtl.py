"""The clock loop, around a stand-in for the core that misbehaves on request."""

import re
from pathlib import Path

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tidegate_hdl.config import get_config
from tidegate_hdl.errors import InputError, LinkError
from tidegate_sim import rtl
from tidegate_sim.verilate import build_library

WORK, HANG = 1 << 30, 1 << 31


class Echo(wiring.Component):
    """Returns each word, but is silently busy for a while after WORK and for ever after HANG."""

    i: In(stream.Signature(32))
    o: Out(stream.Signature(32))
    busy: Out(1)

    def elaborate(self, platform):
        m = Module()
        countdown = Signal(8)
        hung = Signal()
        m.d.comb += self.busy.eq(self.o.valid | countdown.any() | hung)
        m.d.comb += self.i.ready.eq(~self.busy)
        m.d.sync += self.o.valid.eq(0)
        with m.If(countdown.any()):
            m.d.sync += countdown.eq(countdown - 1)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [
                self.o.payload.eq(self.i.payload),
                self.o.valid.eq(self.i.payload < WORK),
                countdown.eq((self.i.payload == WORK) * 200),
                hung.eq(self.i.payload == HANG),
            ]
        return m


class EchoLink(rtl.RtlLink):
    make = Echo

    def __init__(self, trace=None):
        super().__init__(get_config("tiny"), trace)

    def _build(self, trace, coverage):
        harness = Path(rtl.__file__).with_suffix(".cpp")
        return build_library(self.make, harness, name="echo", sources=[Path(__file__)], trace=trace)


def words(*values):
    return np.array(values, "<u4").tobytes()


def test_a_long_exchange_returns_every_word():
    request = words(*range(3 * rtl.SLICE_CYCLES))
    assert EchoLink().exchange(request, len(request)) == request


def test_a_second_start_elaborates_nothing(monkeypatch):
    EchoLink()
    monkeypatch.setattr(EchoLink, "make", None)
    assert EchoLink().exchange(words(7), 4) == words(7)


@pytest.mark.parametrize(
    ("sent", "reply_size", "message"),
    [([HANG], 0, "stopped"), ([1], 8, "sending 1 of 2"), ([1, 2], 4, "more than the 4 bytes")],
)
def test_a_misbehaving_core_is_an_error_that_reset_clears(sent, reply_size, message):
    link = EchoLink()
    with pytest.raises(LinkError, match=message):
        link.exchange(words(*sent), reply_size)
    link.reset()
    assert link.exchange(words(5), 4) == words(5)


def test_a_closed_link_refuses_and_leaves_others_running():
    first, second = EchoLink(), EchoLink()
    first.close()
    first.close()
    with pytest.raises(LinkError, match="closed"):
        first.exchange(words(1), 4)
    assert second.exchange(words(1), 4) == words(1)


@pytest.mark.slow
def test_the_trace_shows_a_command_without_reply_run_to_its_end(tmp_path):
    link = EchoLink(tmp_path / "echo.vcd")
    link.exchange(words(WORK), 0)
    link.close()
    text = (tmp_path / "echo.vcd").read_text()
    assert " countdown " in text
    assert not re.search(r" \$\d+ (\[.*\] )?\$end", text)
    assert "$timescale 1ps" in text
    assert text.count("\n#") > 2 * 200


@pytest.mark.slow
def test_a_trace_can_be_fst(tmp_path):
    link = EchoLink(tmp_path / "echo.fst")
    link.exchange(words(1), 4)
    link.close()
    assert b"Verilated" in (tmp_path / "echo.fst").read_bytes()[:400]


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.txt", ".vcd or .fst"), pytest.param("no/a.vcd", "write", marks=pytest.mark.slow)],
)
def test_a_trace_that_cannot_be_written_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        EchoLink(tmp_path / name)
