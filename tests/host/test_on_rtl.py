"""The gateware gives the model's bits, in the cycles that the compiler expects."""

import numpy as np
import pytest

import tidegate
from support.core.configs import LANED, TINY, rtl_link
from support.networks import (
    assert_same_bits,
    play,
    random_controls,
    random_inputs,
    random_network,
    single,
)
from support.rnnoise import features, rnnoise
from tidegate import GRU, LSTM, RNN, Dense, Network
from tidegate.compiler.plan import Plan
from tidegate.runtime.estimate import estimate
from tidegate.runtime.executor import steps_at_once
from tidegate_hdl.config import get_config
from tidegate_sim.model import StopwatchLink
from tidegate_sim.rtl import RtlLink

slow = pytest.mark.slow


def assert_agree(rtl, model, network, x, **controls):
    assert_same_bits(
        play(rtl.load(network), x, **controls), play(model.load(network), x, **controls)
    )


@slow
@pytest.mark.parametrize(
    ("inputs", "units", "steps", "streams"),
    [(128, 128, 8, 1), (17, 33, 6, 20), (200, 130, 1, 3), (128, 128, 256, 1), (17, 33, 256, 256)],
)
def test_a_resident_lstm(rtl_85f, model_85f, inputs, units, steps, streams):
    network = single(LSTM, inputs, units)
    cont = random_controls(steps, streams, seed=0)["cont"] if streams > 1 else None
    assert_agree(rtl_85f, model_85f, network, random_inputs(network, steps, streams), cont=cont)


@slow
def test_an_lstm_of_256_in_tiles_and_resident(rtl_85f, model_85f):
    network = single(LSTM, 256, 256)
    x = random_inputs(network, 8, 4)
    expected = play(model_85f.load(network), x)
    with tidegate.open("rtl", "large") as large:
        for device, placement in (rtl_85f, "tiled"), (large, "resident"):
            program = device.load(network)
            assert program.placement == placement
            assert_same_bits(play(program, x), expected)


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(n, marks=slow) for n in range(6, 80))])
def test_networks_too_big_for_the_device(rtl_tiny, model_85f, seed):
    network = random_network(seed, largest=70, depth=2)
    controls = random_controls(3, 2, seed, (1, 1, 0) if seed % 3 else (1, 0, 0.37))
    assert_agree(rtl_tiny, model_85f, network, random_inputs(network, 3, 2), **controls)


@slow
@pytest.mark.parametrize("steps", [10, 4000])
def test_rnnoise(rtl_85f, model_85f, trained_models, steps):
    assert_agree(rtl_85f, model_85f, rnnoise(trained_models), {"features": features(steps)})


@pytest.mark.parametrize("gain", [1, 250])
def test_a_fault_is_found_at_the_same_place(rtl_tiny, model_tiny, gain):
    growing = RNN("y", ["x"], w=np.eye(9), r=100 * np.eye(9), activation="relu")
    head = Dense("z", ["y"], w=np.full((1, 9), gain), activation="tanh")
    x, messages = np.zeros((400, 3, 9)), []
    x[200, 1, 8] = 50
    for device in rtl_tiny, model_tiny:
        with pytest.raises(tidegate.RangeError) as caught:
            device.load(Network({"x": 9}, [growing, head], ["z"])).run({"x": x})
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_saturations_are_counted_alike(rtl_tiny, model_tiny):
    bias = np.repeat([30, 30, 60, 30], 3) * np.tile([1, 1, 0], 4)
    network = single(LSTM, 2, 3, bias=bias, activation="relu")
    programs = [device.load(network) for device in (rtl_tiny, model_tiny)]
    assert_same_bits(*(play(program, random_inputs(network, 1100, 1)) for program in programs))
    assert programs[0].saturations == programs[1].saturations > 1000


def measured_cycles(link, network, streams, steps):
    """The counter's cycles for each step by which one run is longer than another.

    The chip is the network's own: moving in after another test's model would lengthen one run.
    """
    with tidegate.open(link) as device:
        program, totals = device.load(network), []
        for length in (1, steps, 2 * steps):
            before = device.cycles
            program.run(random_inputs(network, length, streams))
            totals.append(device.cycles - before)
    return (totals[2] - totals[1]) / (steps * streams)


@pytest.mark.parametrize(
    ("network", "streams"),
    [
        (single(LSTM, 1, 4), 1),
        (single(LSTM, 1, 4), 8),
        (single(LSTM, 9, 10), 19),
        (single(GRU, 20, 22, reset_after=False), 1),
        (single(Dense, 100, 2), 1),
        (single(Dense, 1, 60), 1),
        (single(Dense, 300, 20), 1),
        (single(LSTM, 100, 30), 2),
        (single(GRU, 10, 60), 3),
        (single(LSTM, 3, 50), 1),
        (single(LSTM, 3, 40, projection=np.ones((60, 40)) / 40), 2),
        *((random_network(seed, largest=40), 1) for seed in range(5)),
    ],
)
def test_the_estimate_is_within_two_percent(monkeypatch, network, streams):
    expected, stages = estimate(network, "tiny", streams).cycles_per_step, Plan.stages

    # These runs are short, and the estimate is of the stages that a long one takes.
    def long_stages(plan, shape):
        return stages(plan, shape._replace(steps=steps_at_once(plan, shape.streams)))

    monkeypatch.setattr(Plan, "stages", long_stages)
    measured = measured_cycles(rtl_link(TINY), network, streams, 16)  # whole runs of a swept tile
    assert measured == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("kind", "inputs", "units", "most"),
    [(LSTM, 128, 128, 704), (LSTM, 1, 32, 100), (GRU, 64, 96, 288)],
)
@pytest.mark.parametrize("core", [StopwatchLink, pytest.param(RtlLink, marks=slow)])
def test_a_step_by_the_counter(core, kind, inputs, units, most):
    network, link = single(kind, inputs, units), core(get_config("ecp5-85f"))
    assert measured_cycles(link, network, 1, steps=3) == estimate(network).cycles_per_step <= most


@pytest.mark.parametrize(("kind", "inputs", "units"), [(LSTM, 32, 32), (LSTM, 1, 8), (GRU, 17, 24)])
def test_a_step_by_the_counter_on_four_lanes(kind, inputs, units):
    network, link = single(kind, inputs, units), rtl_link(LANED)
    assert measured_cycles(link, network, 1, steps=3) == estimate(network, LANED).cycles_per_step


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(n, marks=slow) for n in range(4, 40))])
def test_calls_in_turn_give_the_models_bits_and_cost_what_a_rehearsal_says(model_85f, seed):
    rng = np.random.default_rng(seed)
    networks = [random_network(3 * seed + n, size, depth=2) for n, size in enumerate((6, 12, 50))]
    stopwatch = tidegate.open(StopwatchLink(TINY))
    with tidegate.open("rtl", "tiny") as rtl:
        streams = [[d.load(n).stream() for d in (rtl, stopwatch, model_85f)] for n in networks]
        for turn, n in enumerate(rng.integers(3, size=9).tolist()):
            shape = int(rng.integers(1, 4)), 3 - n
            x, controls = random_inputs(networks[n], *shape, turn), random_controls(*shape, turn)
            before = rtl.cycles, stopwatch.cycles
            found, _, expected = (stream.push(x, **controls) for stream in streams[n])
            assert_same_bits(found, expected)
            assert rtl.traffic == stopwatch.traffic
            assert stopwatch.cycles - before[1] == pytest.approx(rtl.cycles - before[0], rel=0.02)
