import numpy as np
import pytest

from support.onnx_models import noise
from tidegate import GRU, LSTM, Dense, InputError, Network, UnsupportedError
from tidegate.reference import ReferenceProgram
from tidegate.runtime.description import DeviceStep, Graph, HostStep, Input, Output
from tidegate.runtime.program import Program

X = noise(6, 2, 3)
START = noise(1, 4)


def stack(after=lambda y: [2 * y], **options):
    """An LSTM with its state as inputs and outputs, a host step, and a GRU that starts at START."""
    lstm = LSTM("lstm", ["x"], w=noise(16, 3) / 2, r=noise(16, 4) / 2)
    gru = GRU("gru", ["x"], w=noise(12, 4) / 2, r=noise(12, 4, seed=1) / 2)
    head = Dense("head", ["gru"], w=noise(2, 4))
    return Graph(
        [
            Input("x", (None, None, 3), time_axis=0, batch_axis=1),
            *(Input(name, (None, 4), batch_axis=0, default=0, state=True) for name in "hc"),
        ],
        [Output("y", time_axis=0), Output("h2", state=True), Output("c2", state=True)],
        [
            DeviceStep(
                "first",
                Network({"x": 3}, [lstm], ["lstm"]),
                {"x": "x"},
                {"lstm": "a"},
                initial={("lstm", "h"): "h", ("lstm", "c"): "c"},
                final={("lstm", "h"): "h2", ("lstm", "c"): "c2"},
            ),
            HostStep("double", "times two", ["a"], ["b"], after, **options),
            HostStep("start", "a constant", [], ["start"], lambda: [START], arranges=True),
            DeviceStep(
                "second",
                Network({"x": 4}, [gru, head], ["head"]),
                {"x": "b"},
                {"head": "y"},
                initial={("gru", "h"): "start"},
            ),
        ],
    )


@pytest.fixture
def program(model_tiny):
    return Program(stack(), model_tiny.compile)


def assert_equal(actual, expected):
    np.testing.assert_equal(actual, expected, strict=True)


def test_placement_leaves_out_steps_that_only_arrange():
    assert [(where, step.description) for where, step in stack().placement()] == [
        ("device", "LSTM 3→4"),
        ("host", "times two"),
        ("device", "GRU 4→4, Dense 4→2"),
    ]


def test_chunks_and_saved_state_give_the_bits_of_one_call(program):
    whole, stream, other = program.run({"x": X}), program.stream(), program.stream()
    first = stream.push({"x": X[:1]})["y"]
    other.state = stream.state
    for each in (stream, other):
        rest = each.push({"x": X[1:]})
        assert_equal(rest | {"y": np.concatenate([first, rest["y"]])}, whole)


def test_many_calls_at_once_give_the_bits_of_one_at_a_time(program, monkeypatch):
    monkeypatch.setattr("tidegate.runtime.stacked.CALLS_AT_ONCE", 2)
    state = {"h": noise(2, 4) / 4, "c": noise(2, 4, seed=1)}
    whole = program.run({"x": X, **state})
    results = program.stream().push_calls({"x": X.reshape(3, 2, 2, 3), **state})
    assert_equal(results, whole | {"y": whole["y"].reshape(3, 2, 2, 2)})
    with pytest.raises(InputError, match="extra first axis"):
        program.stream().push_calls({"x": X})


def test_reset_returns_to_the_models_own_initial_state(program):
    stream = program.stream()
    first = stream.push({"x": X})["y"]
    stream.reset([1])
    second = stream.push({"x": X})["y"]
    assert_equal(second[:, 1], first[:, 1])
    assert_equal(second[:, 0], program.run({"x": np.concatenate([X, X])})["y"][6:, 0])
    stream.reset()
    assert_equal(stream.push({"x": X})["y"], first)


def test_state_that_is_given_replaces_what_was_carried(program):
    stream, state = program.stream(), {"h": noise(2, 4) / 4, "c": noise(2, 4)}
    stream.push({"x": X})
    assert_equal(stream.push({"x": X, **state}), program.run({"x": X, **state}))
    with pytest.raises(InputError, match="give all of the state inputs"):
        stream.push({"x": X, "h": state["h"]})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, r"'x' is missing; expected \[T, N, 3\]"),
        ({"x": X, "z": X}, "no input 'z'"),
        (X, "must be a dict"),
        ({"x": X[0]}, r"'x' has shape \[2, 3\]; expected \[T, 2, 3\]"),
        ({"x": X * np.nan}, r"x\[0, 0, 0\] is nan"),
        ({"x": X + np.float64(1e300)}, "is 1e.300"),
        ({"x": X * 1e6}, "'?x'?"),
        ({"x": X * 1e6, "h": X[0, :, :1].repeat(4, 1), "c": np.ones((2, 4))}, "'?x'?"),
        ({"x": X, "h": np.zeros((3, 4)), "c": np.zeros((3, 4))}, r"expected \[2, 4\]"),
    ],
)
def test_bad_input_loses_nothing(program, inputs, message):
    stream = program.stream()
    stream.push({"x": X})
    before = stream.state
    with pytest.raises(InputError, match=message):
        stream.push(inputs)
    np.testing.assert_equal(stream.state, before)


def test_arrays_come_in_any_form(program):
    expected = program.run({"x": X})
    for x in (X.astype(">f8"), np.asfortranarray(X), X.tolist()):
        assert_equal(program.run({"x": x}), expected)


def test_a_chunk_that_fails_half_way_leaves_nothing_behind(model_tiny):
    factor = [1e9]
    stream = Program(stack(lambda y: [factor[0] * y]), model_tiny.compile).stream()
    with pytest.raises(InputError):
        stream.push({"x": X})
    factor[0] = 2
    assert_equal(stream.push({"x": X}), Program(stack(), model_tiny.compile).run({"x": X}))


def test_a_step_that_mixes_time_is_not_streamed():
    with pytest.raises(UnsupportedError, match=r"'double' \(times two\) mixes time steps"):
        Program(stack(mixes_time=True), ReferenceProgram).stream()


def test_an_observer_sees_every_layer_and_changes_nothing(model_tiny, program):
    seen = []
    results = Program(stack(), model_tiny.compile, seen.append).run({"x": X})
    assert_equal(results, program.run({"x": X}))
    assert [sorted(each.layers) for each in seen] == [["lstm"], ["gru", "head"]]
    assert_equal(seen[1].inputs["x"], 2 * seen[0].layers["lstm"])
