"""Faults on each cable, between the real driver and the real gateware."""

from collections import Counter

import numpy as np
import pytest

import tidegate
from support.links import faults
from support.links.cables import UartCable
from tidegate.links.packets import encode
from tidegate_hdl.link.packet import SYNC, Kind

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # LUNA uses Records


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(UartCable.faults)), ids=UartCable.faults)
def test_each_fault_on_a_uart_gives_the_right_bits_or_ends_the_stream(uart, seed):
    uart.survive(seed)


@pytest.mark.parametrize("fault", ["flip in", "lost", "echoed", "overtaken in", "noisy", "kill"])
def test_a_fault_on_ethernet_gives_the_right_bits_or_ends_the_stream(ethernet, fault):
    ethernet.survive(ethernet.faults.index(fault))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [("uart", 100), ("usb", 1000), ("ethernet", 1000)])
def test_many_faults(request, name, count):
    cable = request.getfixturevalue(name)
    outcomes = Counter(cable.survive(seed) for seed in range(1000, 1000 + count))
    print(*sorted(outcomes.items()), sep="\n")
    assert {fault for fault, outlived in outcomes if not outlived} == set(faults.ENDINGS)


@pytest.mark.slow
@pytest.mark.parametrize("event", ["reset", "power_cycle"])
def test_a_stream_does_not_outlive_the_device_and_a_saved_state_does(uart, event):
    network, chunks, expected = faults.job()
    with tidegate.open(uart.connect().link()) as device:
        stream = device.load(network).stream()
        stream.push(chunks[0])
        saved = stream.state
        getattr(uart.board, event)()
        with pytest.raises(tidegate.LinkError, match="has been reset"):
            stream.push(chunks[1])
        with pytest.raises(tidegate.StateLostError):
            stream.push(chunks[1])
        stream.state = saved
        assert stream.push(chunks[1])["y"].tobytes() == expected[1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_the_device_recovers_from_noise_and_from_nonsense_in_sound_packets(uart, seed):
    rng = np.random.default_rng(seed)
    pipe = uart.connect()
    session = pipe.link().session
    if seed % 2:
        noise = rng.choice(np.uint8([SYNC, 0, 1, 2, 0x7F, 0xFF]), rng.integers(1, 600))
        pipe.send(noise.tobytes())
    else:
        # Short commands with real opcodes and regions, so that most reach the core's memories.
        words = rng.integers(0, 1 << 32, (15, 8), np.uint32)
        words[:, 0] = rng.integers(0, 5, 15) | 6 << 8
        words[:, 1] = rng.integers(0, 64, 15) | rng.integers(0, 10, 15) << 24
        pipe.send(encode(Kind.DATA, session, limit=500, payload=words.tobytes(), push=True))
        pipe.receive(0.005)
    faults.run_job(pipe, chunk_count=1)
