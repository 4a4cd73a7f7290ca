"""What a program computes and fetches, and what it reports."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import tidegate
from support.devices import Float64Device
from support.graphs import gru, mixed, stack
from support.networks import cramped, random_inputs, random_network, single
from support.onnx_models import noise
from tidegate import LSTM, InputError, Program, RangeError
from tidegate.reference import ReferenceProgram
from tidegate.runtime.description import DeviceStep
from tidegate_hdl.config import get_config
from tidegate_sim.model import ModelLink

X = noise(6, 2, 3)


def traffic_of(device, work):
    before = device.traffic
    work()
    return np.subtract(device.traffic, before).tolist()


def test_traffic_is_what_the_link_saw():
    seen = []

    class Tapped(ModelLink):
        def exchange(self, request, reply_size):
            seen.append((len(request), reply_size, 1))
            return super().exchange(request, reply_size)

    device = tidegate.open(Tapped(get_config("tiny")))
    Program(stack(), device.compile).run({"x": X})
    traffic = device.traffic
    assert_equal([traffic.bytes_sent, traffic.bytes_received, traffic.exchanges], np.sum(seen, 0))


@pytest.mark.parametrize("seed", range(8))
def test_named_outputs_have_the_bits_of_a_whole_run(model_tiny, seed):
    network = random_network(seed, largest=7)
    program, x = model_tiny.load(network), random_inputs(network, 3, 2)
    whole = program.stream()
    expected = whole.push(x)
    for name in network.outputs:
        stream = program.stream(outputs=[name])
        assert_equal(stream.push(x), {name: expected[name]})
        assert_equal(stream.state, whole.state)
        assert_equal(program.run(x, outputs=[name]), {name: expected[name]})


def test_only_named_outputs_are_fetched(model_tiny):
    network = single(LSTM, 3, 8)
    program = model_tiny.load(tidegate.Network(network.inputs, network.layers, ["y", "y.c"]))
    received = []
    for outputs in (["y", "y.c"], ["y"], []):
        stream = program.stream(outputs=outputs)
        stream.push({"x": X})
        received.append(traffic_of(model_tiny, lambda s=stream: s.push({"x": X}))[1])
    assert np.diff(received).tolist() == [-6 * 2 * 8 * 2] * 2


def test_steps_that_no_named_output_needs_are_not_run(model_tiny):
    ran = []
    program = Program(stack(lambda y: ran.append(y) or [y]), model_tiny.compile)
    named = program.run({"x": X}, outputs=["c2"])
    assert not ran
    assert_equal(named, {"c2": program.run({"x": X})["c2"]})


def test_a_stream_carries_what_it_does_not_give(model_tiny):
    program = Program(mixed(), model_tiny.compile)
    whole, named = program.stream(), program.stream(outputs=["y"])
    for _ in range(2):
        assert_equal(named.push({"x": X}), {"y": whole.push({"x": X})["y"]})
    assert_equal(named.state, whole.state)


@pytest.mark.parametrize("outputs", [["z"], ["sum2"], "y", 3])
def test_unknown_outputs_are_refused(outputs):
    with pytest.raises(InputError, match=r"\['y', 'h2'\]"):
        Program(mixed(), ReferenceProgram).stream(outputs=outputs)


def test_placement_is_that_of_the_network_which_fits_worst(model_tiny):
    assert Program(stack(), model_tiny.compile).placement == "resident"
    wide = DeviceStep("wide", gru("wide", 3, 12), {"in": "x"}, {"wide": "z"})
    graph = replace(stack(), steps=[*stack().steps, wide])
    assert Program(graph, tidegate.open("model", cramped()).compile).placement == "tiled"


def test_saturations_are_reported_on_every_path(model_tiny):
    bias = np.full(8, 30)
    program = model_tiny.load(single(LSTM, 3, 2, w=np.zeros((8, 3)), r=np.zeros((8, 2)), bias=bias))
    state = {"y": (np.full((2, 2), 32767.5), np.zeros((2, 2)))}
    with pytest.warns(RuntimeWarning, match=r"saturated at ±32768 \(24 times\)") as caught:
        program.run({"x": X}, state=state)
    assert caught[0].filename == __file__
    stream = program.stream()
    stream.state = state
    stream.push({"x": X})
    stream.push_calls({"x": X[:, None]})
    with pytest.raises(InputError):
        stream.push_calls({"x": np.concatenate([X, X * np.nan])[:, None]})
    stream.reset()
    assert (stream.saturations, program.saturations) == (48, 72)


def test_a_model_of_fixed_shape_is_for_one_stream(model_tiny):
    program = model_tiny.load(Path(__file__).parents[2] / "cases" / "calls" / "packed_cache.onnx")
    stream, x = program.stream(), {"x": noise(1, 1, 4)}
    first = stream.push(x)
    stream.reset([0])
    assert stream.streams == 1
    assert_equal(stream.push(x), first)
    with pytest.raises(InputError, match="shapes are for 1"):
        program.stream(streams=2)


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_a_result_that_its_type_cannot_hold_is_refused(model_tiny):
    x = np.full((1, 1, 1), 8)
    cell = tidegate.RNN("h", ["x"], w=[[1]], r=[[0.5]], activation="relu")
    network = tidegate.Network({"x": 1}, [cell, tidegate.Dense("y", ["h"], w=[[3e38]])], ["y"])
    with pytest.raises(RangeError, match=r"y\[0, 0, 0\] is beyond the range of float32"):
        model_tiny.load(network).run({"x": x})
    with pytest.raises(RangeError, match=r"Y\[0, 0, 0, 0\] is beyond the range of float16"):
        tidegate.ops.onnx_rnn(
            x, [[[1e4]]], [[[0]]], activations=["Relu"], dtype=np.float16, device=Float64Device()
        )
