"""Weights that are inputs, as in ONNX's own tests of LSTM, GRU and RNN, which run as files."""

from importlib import import_module

import onnx
import pytest
from onnx.backend.test.case import node

from support.onnx_models import assert_same, check, noise, original, plan, save
from tidegate import InputError, UnsupportedError, readers

for operator in ("lstm", "gru", "rnn"):
    import_module(f"{node.__name__}.{operator}")  # collect_testcases would run every operator's
CASES = list(node._NodeTestCases)

MODEL = """(float[T, N, 3] x, float[2, 12, 3] W, float[2, 12, 4] R) => (out) {
    y = GRU<hidden_size=4, direction="bidirectional">(x, W, R)  out = Abs(y)
}"""
INPUTS = {"x": noise(5, 2, 3), "W": noise(2, 12, 3), "R": noise(2, 12, 4) / 2}


def test_all_are_found():
    assert len(CASES) >= 18


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_onnx_own_cases(tmp_path, model_tiny, case):
    onnx.save(case.model, tmp_path / "model.onnx")
    program, graph = model_tiny.load(tmp_path / "model.onnx"), case.model.graph
    assert "host" not in plan(program.graph)
    ((inputs, outputs),) = case.data_sets
    given = {value.name: array for value, array in zip(graph.input, inputs, strict=True)}
    expected = {value.name: array for value, array in zip(graph.output, outputs, strict=True)}
    assert_same(program.run(given), expected, 3e-3)


def test_each_call_runs_with_its_own_weights(tmp_path, model_tiny):
    program = model_tiny.load(path := save(tmp_path, MODEL))
    for inputs in (INPUTS, INPUTS | {"W": noise(2, 12, 3, seed=1)}, INPUTS):
        assert_same(program.run(inputs), original(path, inputs), 3e-3)
    with pytest.raises(InputError, match=r"R\[0, 0, 0\] is inf"):
        program.run(INPUTS | {"R": INPUTS["R"] + float("inf")})


def test_weights_need_a_shape(tmp_path):
    with pytest.raises(UnsupportedError, match=r"its W from .* declare the shape"):
        readers.read(save(tmp_path, MODEL.replace("[2, 12, 3] W", "[2, 12, I] W")))
    check(save(tmp_path, MODEL), INPUTS)
