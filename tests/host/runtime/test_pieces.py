"""A long chunk is converted a piece at a time while the core works, and no bit shows it."""

import numpy as np
import pytest

import tidegate
from support.links.network import link_on, wire_to
from support.networks import (
    assert_same_bits,
    cramped,
    flat_state,
    play,
    random_controls,
    random_inputs,
    random_network,
    single,
)
from support.own_units import pair
from tidegate import GRU, InputError
from tidegate.runtime import chunk, frames, resident_run
from tidegate.runtime.description import DeviceStep, Graph, HostStep, Input, Output
from tidegate.runtime.program import Program
from tidegate_hdl.config import get_config
from tidegate_sim.model import ModelLink


class PiecewiseModel(ModelLink):
    pieces = 0

    def exchange_pieces(self, pieces, request_size, takers):
        pieces = list(pieces)
        self.pieces += len(pieces)
        assert sum(map(len, pieces)) == request_size
        reply = self.exchange(b"".join(pieces), sum(size for size, _ in takers))
        for size, take in takers:
            take(reply[:size])
            reply = reply[size:]


@pytest.fixture
def shorten(monkeypatch):
    """Once this is called, every chunk counts as long."""

    def patch(piece_bytes=100):
        monkeypatch.setattr(chunk, "_LONG", 0)
        monkeypatch.setattr(resident_run, "PIECE_BYTES", piece_bytes)
        monkeypatch.setattr(frames, "EXCHANGE_BYTES", 20 * piece_bytes)

    return patch


@pytest.mark.parametrize("config", [get_config("tiny"), cramped()], ids=["tiny", "cramped"])
@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 12))]
)
def test_the_bits_are_those_of_one_piece(shorten, config, seed):
    network = random_network(seed)
    inputs = random_inputs(network, 23, streams := 70 if seed == 2 else 1 + seed % 3, seed)
    dtype = (np.float16, np.float32, np.float64, np.int8)[seed % 4]
    inputs = {name: np.asfortranarray(2 * x).astype(dtype) for name, x in inputs.items()}
    controls = random_controls(23, streams, seed, (1, 0, 0.5)) if seed > 8 else {}
    with tidegate.open("model", config) as device:
        expected = play(device.load(network), inputs, **controls)
    shorten()
    for link in ModelLink(config), PiecewiseModel(config):
        with tidegate.open(link) as device:
            assert_same_bits(play(device.load(network), inputs, **controls), expected)


@pytest.mark.parametrize("seed", range(10))
def test_so_are_those_of_inputs_in_their_own_units(shorten, model_85f, seed):
    *_, network, x = pair(seed, steps=30)
    expected = play(model_85f.load(network), {"x": x})
    shorten()
    with tidegate.open(PiecewiseModel(model_85f.config)) as device:
        assert_same_bits(play(device.load(network), {"x": x}), expected)


def test_they_cross_a_lossy_network_as_one_exchange(model_tiny):
    network, wire, rng = single(GRU, 60, 3), wire_to("tiny", 50e6), np.random.default_rng(0)
    inputs = random_inputs(network, 600, 1)
    with tidegate.open(link_on(wire)) as device:
        program, before = device.load(network), device.traffic
        wire.fate = lambda data: [(0, data)] * (rng.random() > 0.05)
        assert_same_bits(program.run(inputs), model_tiny.load(network).run(inputs))
        sent, received, exchanges = np.subtract(device.traffic, before)
    assert (sent // 600, received // 600, exchanges) == (124, 6, 1)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, -1e30])
@pytest.mark.parametrize("own_units", [False, True])
def test_a_bad_value_at_the_end_is_refused_before_any_is_sent(shorten, value, own_units):
    network, x = pair(0, steps=30)[2 * own_units :][:2]
    spoilt = x.copy()
    spoilt[29, 1, 0] = value
    shorten()
    with tidegate.open(link := PiecewiseModel(get_config("ecp5-85f"))) as device:
        stream = device.load(network).stream()
        stream.push({"x": x})
        state, traffic = stream.state, device.traffic
        with pytest.raises(InputError, match=r"x\[29, 1, 0\]"):
            stream.push({"x": spoilt})
        assert link.pieces and device.traffic == traffic
        assert_same_bits(flat_state(stream.state), flat_state(state))


@pytest.mark.parametrize("journal_bytes", [100, 1 << 18])
def test_going_back_does_not_read_a_callers_array_again(shorten, monkeypatch, journal_bytes):
    def check(a, bad):
        if bad:
            raise MemoryError
        return [a]

    network = single(GRU, 3, 5)
    steps = [
        DeviceStep("gru", network, {"x": "x"}, {"y": "a"}),
        HostStep("check", "", ["a", "bad"], ["y"], check),
    ]
    x = Input("x", (None, None, 3), time_axis=0, batch_axis=1)
    graph = Graph([x, Input("bad", (), default=0)], [Output("y")], steps)
    shorten()
    monkeypatch.setattr("tidegate.runtime.compiled.JOURNAL_BYTES", journal_bytes)
    with tidegate.open(PiecewiseModel(get_config("tiny"))) as device:
        program, inputs = Program(graph, device.compile), random_inputs(network, 30, 2)
        stream, untouched = program.stream(), program.stream()
        for each in stream, untouched:
            each.push(inputs)
        inputs["x"][:] = 0
        with pytest.raises(MemoryError):
            stream.push(inputs | {"bad": 1})
        assert_same_bits(flat_state(stream.state), flat_state(untouched.state))
