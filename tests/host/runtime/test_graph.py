from dataclasses import replace

import numpy as np
import pytest

from support.graphs import START, gru, mixed, stack
from support.onnx_models import noise
from tidegate import InputError, UnsupportedError
from tidegate.reference import ReferenceProgram
from tidegate.runtime.description import DeviceStep, Graph, Input, Output
from tidegate.runtime.program import Program

X = noise(6, 2, 3)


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
    assert_equal(seen[1].inputs["in"], 2 * seen[0].layers["lstm"])


def test_a_stream_that_was_reset_is_saved_with_the_models_initial_state(program, tmp_path):
    stream, other = program.stream(), program.stream()
    stream.push({"x": X})
    stream.save(tmp_path / "state")
    other.load(tmp_path / "state")
    other.reset([1])
    np.testing.assert_allclose(other.state["gru"][1], START[0], atol=1e-6)
    assert_equal(other.state["gru"][0], stream.state["gru"][0])


def test_streams_can_be_counted_beforehand(program):
    stream = program.stream(streams=2)
    assert (stream.streams, program.stream().streams, program.stream().state) == (2, None, {})
    assert stream.state["lstm"].c.shape == stream.state["gru"].shape == (2, 4)
    assert_equal(program.run({"x": X}, state=stream.state), program.run({"x": X}))
    with pytest.raises(InputError, match=r"expected \[T, 2, 3\]"):
        stream.push({"x": X[:, :1]})


def test_cont_and_mask_act_on_every_network(program):
    mask = np.array([1, 0, 1, 1, 0, 1], bool)
    padded = program.run({"x": X}, mask=mask[:, None].repeat(2, 1))
    assert_equal(padded | {"y": padded["y"][mask]}, program.run({"x": X[mask]}))
    cont = np.ones((6, 2))
    cont[3] = 0
    afresh = program.run({"x": X[3:]}, cont[3:])
    assert_equal(program.run({"x": X}, cont)["y"][3:], afresh["y"])
    calls = program.stream().push_calls({"x": X[:, None]}, cont[:, None])
    assert_equal(calls["y"][3:, 0], afresh["y"])


@pytest.mark.parametrize("graph", [stack(), mixed()], ids=["on the device", "fed back"])
def test_calls_that_each_start_afresh(model_tiny, graph):
    program, x = Program(graph, model_tiny.compile), noise(3, 2, 2, 3)
    each = [program.run({"x": call}) for call in x]
    expected = {name: np.stack([one[name] for one in each]) for name in each[0]}
    assert_equal(program.run_calls({"x": x}), expected)


def test_final_state_that_is_handed_back_is_not_sent_again(model_tiny):
    graph = stack()
    alone = replace(graph, outputs=graph.outputs[1:], steps=graph.steps[:1])
    program = Program(alone, model_tiny.compile)
    stream = program.stream()
    out = stream.push({"x": X})
    given = {"x": X, "h": out["h2"], "c": out["c2"]}
    before = model_tiny.traffic
    stream.push(given)
    handed_back = model_tiny.traffic
    stream.push({"x": X})
    assert np.diff([before, handed_back, model_tiny.traffic], 2, axis=0).tolist() == [[0, 0, 0]]
    assert_equal(stream.push(given), program.run(given))


def test_weights_that_are_inputs_are_loaded_when_they_change(model_tiny):
    network, bound = gru("y", 3), []

    def bind(w):
        bound.append(w)
        return replace(network, layers=[replace(network.layers[0], w=w)])

    step = DeviceStep("y", network, {"in": "x"}, {"y": "y"}, weights=["w"], bind=bind)
    graph = Graph([stack().inputs[0], Input("w", (12, 3))], [Output("y")], [step])
    stream, w = Program(graph, model_tiny.compile).stream(), noise(12, 3, seed=5)
    stream.push({"x": X, "w": w})
    stream.push({"x": X, "w": w.copy()})
    assert len(bound) == 1
    state = stream.state
    w *= 2
    y = stream.push({"x": X, "w": w})
    assert_equal(y, model_tiny.load(bind(w)).run({"in": X}, state=state))
