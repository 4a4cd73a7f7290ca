"""Proofs by induction that the link's blocks lose, repeat, reorder and leak nothing.

Each states what a block does at its ports, then ties the block's registers to that statement, which
is what makes the induction go through. What one assumes of a neighbour, the neighbour's checks.
"""

from contextlib import nullcontext
from functools import partial

import pytest

from support.formal import copy_of, with_bug
from support.links.proofs import queues, sessions
from support.links.proofs.codec import prove_decoder, prove_encoder
from tidegate_hdl.link import buffer, codec, crossing, receiver, session, transmitter
from tidegate_hdl.link.packet import UART_FRAMING, UDP_FRAMING

PROOFS = {
    "commit buffer": (queues.prove_commit_buffer, buffer),
    "rewind buffer": (queues.prove_rewind_buffer, buffer),
    "crossing": (queues.prove_crossing, crossing),
    "stream decoder": (partial(prove_decoder, framing=UART_FRAMING), codec),
    "datagram decoder": (partial(prove_decoder, framing=UDP_FRAMING), codec),
    "encoder": (prove_encoder, codec),
    "session": (sessions.prove_session, session),
    "receiver": (sessions.prove_receiver, receiver),
    "transmitter": (sessions.prove_transmitter, transmitter),
}

BUGS = [
    ("commit buffer", "end=self.committed", "end=written"),
    ("commit buffer", "waiting & ~moving & ~moved", "waiting & ~moving"),
    ("commit buffer", "written.eq(self.committed)", "written.eq(written)"),
    ("rewind buffer", "gain[:LIMIT_BITS] <= kept", "1"),
    ("rewind buffer", "end=stored", "end=written"),
    ("crossing", "~(offered ^ take_seen).bit_select(filling, 1)", "1"),
    ("crossing", "emptying.eq(1 - n)", "emptying.eq(n)"),
    ("stream decoder", "self.i.payload == SYNC", "self.i.payload >= SYNC"),
    ("encoder", "self.o.ready | ~self.o.valid", "Signal(init=1)"),
    ("session", " & self.from_peer", ""),
    ("session", "foreign & opens & ~taken", "foreign & opens"),
    ("session", "(carries | closes | (opens & taken))", "~opens"),
    ("receiver", " & follows & fits", " & fits"),
    ("receiver", "self.ours & ", ""),
    ("transmitter", "Mux(self.refusing, refused, report)", "report"),
    ("transmitter", "Mux(allowed, size, 0)", "size"),
]
# These take more cycles to show than z3 can search from reset.
DEEP_BUGS = [
    ("rewind buffer", "(kept | self.backlog)", "self.backlog"),
    ("rewind buffer", "(kept | self.backlog)", "kept"),
    ("datagram decoder", "self.ended & self.sound", "self.ended"),
    ("stream decoder", " & crc.match_detected", ""),
    ("encoder", "room & (self.i.valid | ~fetching)", "room"),
    ("receiver", " & follows & fits", " & follows"),
]

INDUCTION_CYCLES = 6
QUICK = {"crossing", "session"}


def proof(name, *bug):
    prove, module = PROOFS[name]
    with queues.with_short_positions() if module is buffer else nullcontext():
        return prove(with_bug(module, *bug) if bug else copy_of(module))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in PROOFS]
)
def test_holds_for_all_time(name, tmp_path):
    assert proof(name).run(tmp_path, "prove", depth=INDUCTION_CYCLES) == "PASS"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "right", "wrong"), BUGS)
def test_a_planted_bug_gives_a_counterexample_from_reset(name, right, wrong, tmp_path):
    assert proof(name, right, wrong).run(tmp_path, "bmc", depth=40) == "FAIL"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "right", "wrong"), DEEP_BUGS)
def test_a_deep_planted_bug_breaks_the_induction(name, right, wrong, tmp_path):
    assert proof(name, right, wrong).run(tmp_path, "prove", depth=INDUCTION_CYCLES) == "UNKNOWN"
