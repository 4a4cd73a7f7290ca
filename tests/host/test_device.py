"""Opening a device, sharing it, and recovering from a link that fails."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tidegate
from support.networks import assert_same_bits, cramped, flat_state, play, random_inputs, single
from tidegate import GRU, LSTM, RNN, ConfigError, LinkError, StateLostError
from tidegate_hdl import protocol
from tidegate_hdl.config import get_config
from tidegate_sim.model import ModelLink

NETWORK = single(LSTM, 5, 7)
X = random_inputs(NETWORK, 3, 2)


class Tapped(ModelLink):
    """Records the size of each request, and passes the next reply through ``meddle``."""

    def __init__(self, config="tiny", meddle=None):
        super().__init__(get_config(config))
        self.requests, self.meddle, self.closed = [], meddle, False

    def exchange(self, request, reply_size):
        self.requests.append(len(request))
        meddle, self.meddle = self.meddle, None
        return (meddle or bytes)(super().exchange(request, reply_size))

    def reset(self):
        """Leave rubbish in every memory, as a real reset may."""
        super().reset()
        for memory in self._machine.regions.values():
            memory[:] = 0x7E55
        self._code = None

    def close(self):
        self.closed = True


def raising(error):
    def meddle(_):
        raise error

    return meddle


def test_a_link_brings_its_own_configuration():
    assert tidegate.open(Tapped("ecp5-45f")).config.name == "ecp5-45f"
    assert tidegate.open(Tapped(cramped())).config == cramped()
    assert (tidegate.open().config.name, tidegate.open().cycles) == ("ecp5-85f", None)


@pytest.mark.parametrize(
    ("meddle", "config", "error", "message"),
    [
        (None, "ecp5-85f", ConfigError, "'tiny', not 'ecp5-85f': columns is 4, not 12"),
        (lambda r: r[:4] + b"\x63" + r[5:], None, LinkError, f"version 99 .* {protocol.VERSION}"),
        (lambda r: bytes(len(r)), None, LinkError, "does not identify"),
    ],
)
def test_a_mismatch_is_refused_and_the_link_released(meddle, config, error, message):
    link = Tapped(meddle=meddle)
    with pytest.raises(error, match=message):
        tidegate.open(link, config)
    assert link.closed


@pytest.mark.parametrize(
    "arguments", [("fpga",), (3,), ("model", "huge"), ("model", None, "a.vcd")]
)
def test_an_unknown_device_is_refused(arguments):
    with pytest.raises(ConfigError):
        tidegate.open(*arguments)


def test_weights_go_once_and_a_push_is_one_exchange_of_inputs_alone():
    link = Tapped()
    stream = tidegate.open(link).load(NETWORK).stream()
    stream.push(X)
    assert stream.state
    link.requests.clear()
    stream.push(X)
    assert link.requests == [2 * 8 + 3 * 2 * 2 * (1 + 5)]


def test_programs_and_streams_that_share_a_device_never_meet(model_85f):
    networks = [NETWORK, single(LSTM, 5, 7, seed=1), single(GRU, 5, 60), single(RNN, 5, 3)]
    device = tidegate.open(Tapped())
    programs = [device.load(network) for network in networks]
    streams = [program.stream() for program in programs * 2]
    inputs = [random_inputs(NETWORK, 12, 1 + n % 3, n)["x"] for n in range(len(streams))]

    def step(n, t):
        return streams[n].push({"x": inputs[n][t : t + 1]})["y"]

    in_turn = [[step(n, t) for n in range(len(streams))] for t in range(4)]
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda n: [step(n, t) for t in range(4, 12)], range(len(streams))))
    for n, network in enumerate(networks * 2):
        y = np.concatenate([each[n] for each in in_turn] + threaded[n])
        expected = play(model_85f.load(network), {"x": inputs[n]})
        assert_same_bits({"y": y} | flat_state(streams[n].state), expected)


@pytest.mark.parametrize(
    ("meddle", "error"),
    [
        (raising(LinkError("unplugged")), LinkError),
        (raising(KeyboardInterrupt()), KeyboardInterrupt),
        (lambda reply: reply[4:], LinkError),
        (lambda reply: bytes(len(reply)), LinkError),
    ],
)
def test_a_failed_link_loses_only_the_state_that_the_device_alone_had(meddle, error):
    link = Tapped()
    program = tidegate.open(link).load(NETWORK)
    parked, seated = program.stream(), program.stream()
    first = parked.push(X)
    seated.push(X)
    saved = seated.state
    assert parked.state  # which the host now has too
    link.meddle = meddle
    with pytest.raises(error):
        seated.push(X)
    with pytest.raises(StateLostError):
        seated.push(X)
    assert_same_bits(program.run(X), first)
    seated.state = saved
    assert_same_bits(seated.push(X), parked.push(X))


def test_a_stream_whose_state_could_not_be_saved_says_so():
    link = Tapped()
    device = tidegate.open(link)
    stream = device.load(NETWORK).stream()
    stream.push(X)
    link.meddle = raising(LinkError("unplugged"))
    with pytest.raises(LinkError):
        device.load(NETWORK)
    with pytest.raises(StateLostError, match="unplugged"):
        stream.push(X)


def test_state_outlives_its_device(model_tiny):
    link = Tapped()
    with tidegate.open(link) as device:
        stream = device.load(NETWORK).stream()
        y = stream.push(X)
    assert link.closed
    with pytest.raises(LinkError, match="closed"):
        stream.push(X)
    assert_same_bits(y | flat_state(stream.state), play(model_tiny.load(NETWORK), X))
