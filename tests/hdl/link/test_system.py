"""The UART system's rates, flow control and refusals, in simulated time."""

import itertools

import numpy as np
import pytest

from support.links.cores import repeater_job
from support.links.uart import LINK_HZ, UartBoard, UartPipe
from tidegate.links.packets import Parser, encode
from tidegate.links.rates import UART_BYTES_PER_SECOND
from tidegate_hdl.errors import ConfigError, LinkError
from tidegate_hdl.link.packet import DEFAULT_BAUD, PAYLOAD_WORDS, Kind
from tidegate_hdl.link.system import UART_BUFFER_WORDS
from tidegate_hdl.link.uart import Uart

ONCE = b"\x01\x00\xaa\xbb"  # a word that the repeater returns once


def check(link, *job):
    request, reply = repeater_job(np.random.default_rng(0), *job)
    assert link.exchange(request, len(reply)) == reply
    return max(len(request), len(reply))


def drain(pipe):
    """All that the device sends before it falls silent."""
    pieces = list(itertools.islice(iter(lambda: pipe.receive(0), b""), 1000))
    assert len(pieces) < 1000, "it never does"
    return b"".join(pieces)


def answers(pipe, data):
    pipe.send(data)
    return list(Parser().packets(drain(pipe)))


@pytest.mark.parametrize("core_hz", [12e6, 125e6, 203.7e6])
@pytest.mark.parametrize("error", [-0.03, 0.03])
def test_any_core_clock_and_a_host_three_percent_off(core_hz, error):
    board = UartBoard("repeater", core_hz, host_baud=DEFAULT_BAUD * (1 + error))
    check(UartPipe(board).link(), 300, np.arange(300) % 3)


@pytest.mark.parametrize(("words", "repeats"), [(6000, 0), (600, 10), (6000, 1)])
def test_a_16_ms_latency_timer_delays_only_the_end(words, repeats):
    pipe = UartPipe(UartBoard("repeater"), latency_ms=16)
    link = pipe.link()
    start = pipe.board.cycles
    size = check(link, words, repeats)
    assert (pipe.board.cycles - start) / LINK_HZ < size / UART_BYTES_PER_SECOND + 0.022


def test_a_core_slower_than_the_wire_is_never_overrun():
    check(UartPipe(UartBoard("repeater")).link(), 2 * UART_BUFFER_WORDS, 0, 30)


@pytest.mark.slow
def test_positions_wrap():
    check(UartPipe(UartBoard("repeater")).link(), 70_000, 1)


@pytest.mark.parametrize("repeats", [1, 200])
def test_a_host_that_stops_reading_is_sent_less_than_a_terminal_holds(repeats):
    pipe = UartPipe(UartBoard("repeater"))
    session = pipe.link()._session
    request, _ = repeater_job(np.random.default_rng(0), PAYLOAD_WORDS, repeats)
    for position in range(0, 10 * PAYLOAD_WORDS, PAYLOAD_WORDS):
        pipe.send(encode(Kind.DATA, session, position, pipe.window_words, request))
    assert 3000 < len(drain(pipe)) < 4096


def test_a_host_that_ignores_the_limit_loses_its_session_and_not_the_device():
    pipe = UartPipe(UartBoard("repeater"))
    link = pipe.link()
    request, _ = repeater_job(np.random.default_rng(0), PAYLOAD_WORDS, 255)
    positions = range(0, UART_BUFFER_WORDS + 2 * PAYLOAD_WORDS, PAYLOAD_WORDS)
    flood = b"".join(encode(Kind.DATA, link._session, at, 0, request) for at in positions)
    assert answers(pipe, flood)[-1].kind == Kind.DAMAGED.value
    link.reset()
    check(link, 10, 1)


@pytest.mark.parametrize(
    ("packet", "answer"),
    [
        (lambda session: encode(Kind.DATA, session, 0, 99, ONCE), Kind.DAMAGED),  # repeated
        (lambda session: encode(Kind.DATA, session, 2, 99, ONCE), Kind.DAMAGED),  # one was lost
        (lambda session: encode(Kind.DAMAGED, session, 1, 99, ONCE), Kind.DAMAGED),
        (
            lambda session: encode(Kind.DATA, session, 1, 99, ONCE).replace(ONCE, b"\1\0ab"),
            Kind.DAMAGED,
        ),
        (lambda session: encode(Kind.DATA, session ^ 1, 1, 99, ONCE), Kind.NO_SESSION),
    ],
)
def test_a_refused_packet_never_reaches_the_core_and_nor_does_the_next(packet, answer):
    pipe = UartPipe(UartBoard("repeater"))
    link = pipe.link()
    assert link.exchange(ONCE, 4) == ONCE
    both = packet(link._session) + encode(Kind.DATA, link._session, 1, 99, ONCE)
    assert {(each.kind, each.payload) for each in answers(pipe, both)} == {(answer.value, b"")}


@pytest.mark.parametrize("repeats", [0, 1, PAYLOAD_WORDS, PAYLOAD_WORDS + 1])
def test_the_device_is_silent_once_it_has_answered(repeats):
    pipe = UartPipe(UartBoard("repeater"))
    check(pipe.link(), 1, repeats)
    assert drain(pipe) == b""


def test_a_reset_device_says_so():
    link = UartPipe(board := UartBoard("repeater")).link()
    board.reset()
    with pytest.raises(LinkError, match="has been reset"):
        link.exchange(ONCE, 4)


def test_the_bytes_on_the_wire_are_pinned():
    pipe = UartPipe(UartBoard("repeater"))
    pipe.send(bytes.fromhex("d5010100 00006003 78563412 291dfb50"))
    assert drain(pipe).hex(" ", 4) == "d5010180 00000008 78563412 2d238a49"
    pipe.send(bytes.fromhex("d5010281 00006403 78563412 0100aabb 384632cc"))
    assert drain(pipe).hex(" ", 4) == "d5010281 04000108 78563412 0100aabb ae2caf7a"


def test_a_rate_that_the_clock_cannot_give_is_refused():
    with pytest.raises(ConfigError, match="baud"):
        Uart(clock_hz=12e6, baud=DEFAULT_BAUD)
