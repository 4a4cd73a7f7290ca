"""The UART system's rates, flow control and refusals, in simulated time."""

import numpy as np
import pytest

from support.links.cores import repeater_job
from support.links.uart import LINK_HZ, UartBoard, UartPipe
from tidegate.links.packets import Deframer, encode
from tidegate_fpga.cable import UART_BYTES_PER_SECOND
from tidegate_hdl.errors import ConfigError, LinkError
from tidegate_hdl.link.packet import DEFAULT_BAUD, UART_FRAMING, Kind
from tidegate_hdl.link.uart import UartTransceiver

ONCE = b"\x01\x00\xaa\xbb"  # a word that the repeater returns once
FULL, CAPACITY = UART_FRAMING.payload_words, UART_FRAMING.request_words


def check(link, *job):
    request, reply = repeater_job(np.random.default_rng(0), *job)
    assert link.exchange(request, len(reply)) == reply
    return max(len(request), len(reply))


def drain(pipe):
    """All that the device sends before it falls silent."""
    received = b""
    while (piece := pipe.receive(0.001)) or pipe.outgoing:
        received += piece
        assert len(received) < 20_000, "it never does"
    return received


def answers(pipe, session, packets):
    pipe.send(packets)
    return Deframer(session).packets(drain(pipe))


def data(session, position, payload=ONCE, **fields):
    fields = {"limit": 854, "push": True} | fields
    return encode(Kind.DATA, session, position, payload=payload, **fields)


@pytest.mark.parametrize("core_hz", [12e6, 125e6, 203.7e6])
@pytest.mark.parametrize("error", [-0.03, 0.03])
def test_any_core_clock_and_a_host_three_percent_off(core_hz, error):
    board = UartBoard("repeater", core_hz, host_baud=DEFAULT_BAUD * (1 + error))
    check(UartPipe(board).link(), 300, np.arange(300) % 3)


@pytest.mark.parametrize(
    ("words", "repeats"),
    [
        pytest.param(6000, 0, marks=pytest.mark.slow),
        pytest.param(600, 10, marks=pytest.mark.slow),
        (6000, 1),
    ],
)
def test_a_16_ms_latency_timer_delays_only_the_end(words, repeats):
    pipe = UartPipe(UartBoard("repeater"), latency_ms=16)
    link = pipe.link()
    start = pipe.board.cycles
    size = check(link, words, repeats)
    assert (pipe.board.cycles - start) / LINK_HZ < size / UART_BYTES_PER_SECOND + 0.022


def test_a_core_slower_than_the_wire_is_never_overrun():
    link = UartPipe(UartBoard("repeater")).link()
    check(link, 2 * CAPACITY, 0, 15)
    assert link._window._round == 0


@pytest.mark.parametrize(("repeats", "waits"), [(1, 0), (200, 0), (1, 5)])
def test_a_host_that_stops_reading_is_sent_less_than_a_terminal_holds(repeats, waits):
    pipe = UartPipe(UartBoard("repeater"))
    session = pipe.link().session
    request, _ = repeater_job(np.random.default_rng(0), FULL, repeats, waits)
    pipe.send(data(session, 0, 8 * request, limit=pipe.room_words, most_words=FULL))
    assert 3000 < len(drain(pipe)) < 4096


def test_a_host_that_ignores_the_limit_loses_only_what_did_not_fit():
    pipe = UartPipe(UartBoard("repeater"))
    session = pipe.link().session
    request, _ = repeater_job(np.random.default_rng(0), FULL, 255)
    flood = data(session, 0, (CAPACITY // FULL + 3) * request, limit=0, most_words=FULL)
    last = answers(pipe, session, flood)[-1]
    assert last.missed and last.acknowledged == CAPACITY // FULL * FULL


@pytest.mark.parametrize(
    "packet",
    [
        lambda session: data(session, 0),  # repeated
        lambda session: data(session, 2),  # one was lost
        lambda session: data(session, 1 + (1 << 16)),  # long delayed
        lambda session: encode(Kind.BUSY, session, 1, payload=ONCE),
        lambda session: encode(Kind.KEEP, session, 1, payload=ONCE),
        lambda session: encode(Kind.OPEN, session, 1, payload=ONCE),
        lambda session: data(session, 1).replace(ONCE, b"\1\0ab"),
        lambda session: data(session, 1, ONCE * (FULL + 1)),
        lambda session: data(session ^ 1, 1),
    ],
)
def test_a_wrong_packet_never_reaches_the_core_and_the_right_one_still_does(packet):
    pipe = UartPipe(UartBoard("repeater"))
    link = pipe.link()
    assert link.exchange(ONCE, 4) == ONCE
    assert not any(each.payload for each in answers(pipe, link.session, packet(link.session)))
    check(link, 3, 1)


def test_replies_go_again_once_for_each_round_and_only_if_unacknowledged():
    pipe = UartPipe(UartBoard("repeater"))
    session = pipe.link().session

    def replies(**fields):
        found = answers(pipe, session, data(session, 1, b"", **fields))
        return [(each.position, len(each.payload) // 4, each.round) for each in found]

    answers(pipe, session, data(session, 0, b"\5\0ab"))
    assert replies(acknowledged=2, round=1) == [(2, 3, 1)]
    assert replies(acknowledged=2, round=1) == []
    assert replies(acknowledged=1, round=2) == []  # overtaken
    assert replies(acknowledged=6, round=2) == []  # or it would go on to words never written
    assert replies(acknowledged=5, round=2) == [(5, 0, 2)]


@pytest.mark.parametrize("repeats", [0, 1, FULL, FULL + 1])
def test_the_device_is_silent_once_it_has_answered(repeats):
    pipe = UartPipe(UartBoard("repeater"))
    check(pipe.link(), 1, repeats)
    assert drain(pipe) == b""


def test_a_reset_device_says_so():
    link = UartPipe(board := UartBoard("repeater")).link()
    board.reset()
    with pytest.raises(LinkError, match="has been reset"):
        link.exchange(ONCE, 4)


PINNED = [  # an OPEN, a word and a CLOSE, each with its answer
    (
        "d5020004 78563412 00000000 00000000 00000000 1be51bfb",
        "d5020048 78563412 00000000 00000000 00080000 06b9563d",
    ),
    (
        "d5020148 78563412 00000000 00000000 56030000 0100aabb e560a84c",
        "d5020148 78563412 00000000 01000000 01080000 0100aabb af82e98a",
    ),
    (
        "d5020010 78563412 00000000 00000000 00000000 a95b429f",
        "d5020040 78563412 00000000 00000000 00000000 20a755d5",
    ),
]


def test_the_bytes_on_the_wire_are_pinned():
    pipe = UartPipe(UartBoard("repeater"))
    for request, reply in PINNED:
        pipe.send(bytes.fromhex(request))
        assert drain(pipe).hex(" ", 4) == reply


def test_a_rate_that_the_clock_cannot_give_is_refused():
    with pytest.raises(ConfigError, match="baud"):
        UartTransceiver(clock_hz=12e6, baud=DEFAULT_BAUD)
