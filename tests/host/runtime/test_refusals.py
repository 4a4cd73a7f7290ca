"""A refusal leaves a stream as it was, and an interrupt leaves it that way or marked lost."""

import itertools
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_equal

import tidegate
from support.graphs import gru, mixed, swapping
from support.networks import cramped
from support.onnx_models import noise
from tidegate import RNN, InputError, Network, Program, RangeError, StateLostError
from tidegate.runtime.description import DeviceStep, Graph, HostStep, Input, Output

X = noise(2, 3, 3)
CALLS = noise(9, 2, 3, 3, seed=1)


@pytest.fixture
def device(model_tiny, monkeypatch):
    monkeypatch.setattr("tidegate.runtime.stacked.CALLS_AT_ONCE", 4)
    return model_tiny


def started(program, pushes=2):
    stream = program.stream()
    for _ in range(pushes):
        stream.push({"x": X})
    return stream


def spoiled(array, index, value):
    array = np.array(array, np.float32)
    array[index] = value
    return array


@pytest.mark.parametrize("pushes", [0, 1, 3])
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": spoiled(X, (1, 2, 0), np.nan)}, r"^x\[1, 2, 0\] is nan"),
        ({"x": spoiled(X, (1, 2, 0), 1e6)}, r"^x\[1, 2, 0\] is 1e\+06"),
        ({"x": X, "h": spoiled(np.zeros((2, 4)), (1, 3), 1e6)}, r"^h\[1, 3\] is 1e\+06"),
        ({"x": X, "gain": 1e9}, r"^x\[0, 0, :\] with gain leads to .* into 'fed'"),
        ({"x": X, "floor": -9}, r"output y\[0, 0, 0\] is nan"),
    ],
)
def test_a_push_is_refused_by_any_step(device, inputs, message, pushes):
    program = Program(mixed(), device.compile)
    stream = started(program, pushes)
    with pytest.raises(InputError, match=message):
        stream.push(inputs)
    assert_equal(stream.push({"x": X}), started(program, pushes).push({"x": X}))


@pytest.mark.parametrize("call", [0, 3, 6, 8])
@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("x", (1, 2, 0), np.inf, r"^x\[{}, 1, 2, 0\] is inf"),
        ("x", (1, 2, 0), 1e6, r"^x\[{}, 1, 2, 0\] is 1e\+06"),
        ("gain", (), 1e9, r"^call {0}: x\[{0}, 0, 0, :\] with gain\[{0}\] leads to"),
        ("floor", (), -9, r"^call {}: .* y\[0, 0, 0\] is nan"),
    ],
)
def test_any_one_of_many_calls_is_refused(device, call, name, index, value, message):
    program = Program(mixed(), device.compile)
    stream, inputs = started(program), {"x": CALLS, "gain": np.ones(9), "floor": np.zeros(9)}
    with pytest.raises(InputError, match=message.format(call)):
        stream.push_calls(inputs | {name: spoiled(inputs[name], (call, *index), value)})
    assert_equal(stream.push_calls(inputs), started(program).push_calls(inputs))


def checked_by(function, reverse=False):
    """One network, whose state stays on the device, and then a host step."""
    steps = [
        swapping("x", "by time"),
        DeviceStep("gru", gru("gru", 3, 12), {"in": "by time"}, {"gru": "a"}, reverse=reverse),
        HostStep("check", "", ["a", "bad"], ["y"], function),
    ]
    inputs = [Input("x", (None, None, 3), time_axis=1, batch_axis=0), Input("bad", (), default=0)]
    return Graph(inputs, [Output("y")], steps)


def raising(a, bad):
    if bad:
        raise MemoryError
    return [a]


@pytest.mark.parametrize("config", ["tiny", cramped()], ids=["resident", "tiled"])
def test_going_back_is_exact_however_long_ago_the_state_was_read(monkeypatch, config):
    monkeypatch.setattr("tidegate.runtime.compiled.JOURNAL_BYTES", 3000)
    graph, x = checked_by(raising), np.empty(X.shape, np.float16)
    graph = replace(graph, inputs=[replace(graph.inputs[0], dtype=np.float16), graph.inputs[1]])
    for pushes in range(9):
        with tidegate.open("model", config) as device:
            program = Program(graph, device.compile)
            stream, untouched = program.stream(), program.stream()
            for each, call in itertools.product((untouched, stream), CALLS[:pushes]):
                x[:] = call  # one buffer, as an audio callback has
                each.push({"x": x})
            with pytest.raises(MemoryError):
                stream.push({"x": X, "bad": 1})
        assert_equal(stream.state, untouched.state)


def test_being_able_to_go_back_seldom_costs_an_exchange():
    with tidegate.open("model", "tiny") as device:
        stream = started(Program(checked_by(raising), device.compile))
        before = device.traffic.exchanges
        for _ in range(500):
            stream.push({"x": X[:, :1]})
        assert 500 < device.traffic.exchanges - before <= 505


def test_the_right_one_of_equal_values_is_named(model_tiny):
    x = spoiled(X, (slice(None), 1), 1e6)
    x[0, 1], x[0, 0, 2] = 0, 1e6  # the first in the caller's order, and the last to be run
    with pytest.raises(InputError, match=r"^x\[1, 1, 0\] is 1e\+06"):
        Program(checked_by(raising, reverse=True), model_tiny.compile).run({"x": x})


def test_a_range_error_names_its_call_and_loses_the_stream(device):
    growing = RNN("y", ["x"], w=np.eye(2), r=100 * np.eye(2), activation="relu")
    stream = device.load(Network({"x": 2}, [growing], ["y"])).stream()
    x = spoiled(np.zeros((9, 2, 1, 2)), (5, 1), 5)
    with pytest.raises(RangeError, match=r"^call 6: layer 'y', step 1, stream 0"):
        stream.push_calls({"x": x})
    with pytest.raises(StateLostError):
        stream.push({"x": x[0]})


def interrupted(work, point):
    """Interrupt ``work`` before the host's ``point``-th line, and say whether it got that far."""
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_globals.get("__name__", "").startswith("tidegate."):
            return None
        if event == "line" and next(lines) == point:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.parametrize(
    ("model", "method", "inputs", "stride"),
    [
        (gru("y", 3), "push", {"in": X}, 1),
        (mixed(), "push", {"x": X}, 5),
        (mixed(), "push_calls", {"x": CALLS[:2]}, 17),
    ],
    ids=["a network", "a graph", "many calls"],
)
def test_an_interrupt_at_any_line(model, method, inputs, stride):
    program = Program(model, tidegate.open("model", "tiny").compile)
    narrow = {name: x[..., :1, :1, :] for name, x in inputs.items()}

    def streams():
        """The second is on the device, and has to make way for the first."""
        pair = getattr(program.stream(), method), getattr(program.stream(), method)
        pair[0](inputs), pair[1](narrow)
        return zip(pair, (inputs, narrow), strict=True)

    expected, outcomes = [push(x) for push, x in streams()], set()
    for point in itertools.count(0, stride):
        pair = list(streams())
        if not interrupted(lambda push=pair[0][0]: push(inputs), point):
            break
        for (push, x), results in zip(pair, expected, strict=True):
            try:
                assert_equal(push(x), results, f"after line {point}")
                outcomes.add("unchanged")
            except StateLostError:
                outcomes.add("lost")
    assert outcomes == {"unchanged", "lost"}
