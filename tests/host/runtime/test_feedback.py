"""State that a stream feeds back from a model's outputs to its inputs."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_equal

from support.graphs import START, mixed
from support.onnx_models import noise
from tidegate import InputError, Program, UnsupportedError

X = noise(2, 6, 3)
CALLS = np.stack(np.split(X, 3, axis=1))


@pytest.fixture
def program(model_tiny):
    return Program(mixed(), model_tiny.compile)


def test_pushes_and_calls_follow_one_long_run(program, monkeypatch):
    monkeypatch.setattr("tidegate.runtime.stacked.CALLS_AT_ONCE", 2)
    whole, stream, other = program.run({"x": X}), program.stream(), program.stream()
    pushed = [stream.push({"x": x}) for x in CALLS]
    assert list(whole) == list(pushed[0]) == ["y", "h2"]
    np.testing.assert_allclose(np.hstack([each["y"] for each in pushed]), whole["y"], atol=1e-3)
    stacked = {"y": np.stack([each["y"] for each in pushed]), "h2": pushed[-1]["h2"]}
    assert_equal(other.push_calls({"x": CALLS}), stacked)
    assert_equal(other.state, stream.state)


def test_it_is_saved_loaded_and_reset(program, tmp_path):
    stream, other = program.stream(), program.stream()
    first = stream.push({"x": X})
    assert sorted(stream.state) == ["h", "kept", "sum"]
    stream.save(tmp_path / "state")
    other.load(tmp_path / "state")
    assert other.streams == 2
    second = stream.push({"x": X})
    assert_equal(other.push({"x": X}), second)

    other.load(tmp_path / "state")
    other.reset([1])
    assert_equal(other.state["sum"][1], START[0])
    assert_equal(other.push({"x": X})["y"], [second["y"][0], first["y"][1]])
    other.reset()
    assert_equal(other.push({"x": X}), first)


def test_the_callers_arrays_are_not_the_streams(program):
    stream, other = program.stream(), program.stream()
    other.push({"x": X})
    stream.push({"x": X})["h2"][:] = 0
    state = stream.state
    stream.state = state
    for array in (*state.values(), *stream.state.values()):
        array[:] = 0
    assert_equal(stream.push({"x": X}), other.push({"x": X}))


def test_an_input_that_is_given_replaces_what_was_fed_back(program):
    stream, h = program.stream(), noise(2, 4) / 4
    stream.push({"x": X})
    expected = program.run({"x": X}, state=stream.state | {"h": h})
    assert_equal(stream.push({"x": X, "h": h}), expected)


def test_state_with_no_default_is_needed_only_once(model_tiny):
    graph = mixed()
    graph = replace(graph, inputs=[*graph.inputs[:-1], replace(graph.inputs[-1], default=None)])
    stream = Program(graph, model_tiny.compile).stream()
    with pytest.raises(InputError, match="'h' is missing"):
        stream.push({"x": X})
    stream.push_calls({"x": CALLS, "h": np.zeros((2, 4))})
    assert stream.push({"x": X})["y"].shape == (2, 6, 4)


@pytest.mark.parametrize(
    ("h", "message"),
    [
        (np.zeros((2, 5)), r"expected \[N, 4\]"),
        (np.full((2, 4), np.nan), r"\['h'\]\[0, 0\] is nan"),
    ],
)
def test_a_bad_state_is_refused(program, h, message):
    with pytest.raises(InputError, match=message):
        program.stream().state = {"h": h}


def test_what_cannot_be_done_for_one_stream_or_step_is_refused(model_tiny):
    stream = Program(mixed(batch_axis=None), model_tiny.compile).stream()
    stream.push({"x": X})
    with pytest.raises(UnsupportedError, match="which part of 'sum'"):
        stream.reset([0])
    with pytest.raises(UnsupportedError, match="cont and mask"):
        stream.push({"x": X}, cont=np.zeros((6, 2)))
