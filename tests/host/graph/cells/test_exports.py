"""Keras models as the TFLite converter and tf2onnx really write them; see make_exports.py."""

import random
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import tidegate
from support import golden
from support.cases import recurrent_layers
from support.model_files import FLOAT_TOLERANCE, in_float
from support.onnx_models import assert_same, original, plan
from tidegate import UnsupportedError, readers
from tidegate.readers import tflite

EXPORTS = Path(__file__).with_name("exports")
# The cause that each refusal names, and the export that follows its advice.
REFUSED = {
    "elu-keras2.tflite": ("the activation Elu, .* it has .*ReLU", "relu-keras2.tflite"),
    "softsign-keras3.tflite": (
        "made of Abs, Add and Div, .* hard sigmoid",
        "hard-keras3-unrolled.tflite",
    ),
}
NAMES = sorted(path.name.removesuffix(".io.npz") for path in EXPORTS.glob("*.io.npz"))


def case_of(name):
    return golden.load(EXPORTS / f"{name}.io.npz")


@pytest.mark.parametrize("name", [name for name in NAMES if name not in REFUSED])
def test_every_layer_runs_on_the_device(name, model_tiny):
    case, exact = case_of(name), in_float(EXPORTS / name)
    assert recurrent_layers(exact.graph) == case.attrs["recurrent_layers"]
    device = tidegate.Program(exact.graph, model_tiny.compile)
    for program, tolerance in ((exact, FLOAT_TOLERANCE), (device, golden.TOLERANCE)):
        run = program.stream().push_calls if "calls" in case.attrs else program.run
        results = run(case.inputs)
        assert results.keys() == case.outputs.keys()
        for key, expected in case.outputs.items():
            golden.assert_close(results[key], expected, key, case.attrs.get("tolerance", tolerance))


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause_and_its_advice_works(name):
    cause, mended = REFUSED[name]
    with pytest.raises(UnsupportedError, match=cause):
        readers.read(EXPORTS / name)
    assert readers.read(EXPORTS / mended).device_steps


STACK = ["Dense 4→6 relu, LSTM 6→5, GRU 5→4, GRU 4→5, RNN 5→6, Dense 6→3"]
BOTH_WAYS = [
    "LSTM 4→3",
    "LSTM 4→3 (backward)",
    "RNN 6→4, GRU 4→3 (backward)",
    "GRU 4→3",
    "Dense 6→2",
]
PLANS = {
    "stack-keras3.keras": STACK,
    "stack-keras3.tflite": STACK,
    "stack-keras3-open-time.onnx": STACK,
    "both_ways-keras3.keras": BOTH_WAYS,
    "both_ways-keras2.tflite": BOTH_WAYS,
    "both_ways-keras3-open.onnx": BOTH_WAYS,
    "hard-keras3-unrolled.tflite": ["LSTM 4→5, GRU 5→3, GRU 3→4, Dense 4→1 sigmoid"],
    "dropout-keras3.tflite": ["LSTM 4→5, GRU 5→4, GRU 4→3"],
    "wake_word-tf24.tflite": ["GRU 4→5, Dense 5→1"],
}


@pytest.mark.parametrize("name", PLANS)
def test_each_format_gets_the_same_plan_with_nothing_on_the_host(name):
    assert sorted(plan(readers.read(EXPORTS / name))) == sorted(PLANS[name])


@pytest.mark.parametrize("name", ["stack-keras3.tflite", "stack-keras3-open-time.onnx"])
def test_a_loop_streams_in_chunks_of_any_length(name):
    case, stream = case_of(name), in_float(EXPORTS / name).stream()
    ((key, expected),) = case.outputs.items()
    chunks = [stream.push({"x": x})[key] for x in np.split(case.inputs["x"], [1, 4], axis=1)]
    golden.assert_close(np.concatenate(chunks, 1), expected, key, FLOAT_TOLERANCE)


@pytest.mark.parametrize("name", ["stack-keras3.tflite", "stateful-keras3-batch.tflite"])
def test_a_loop_takes_other_numbers_of_sequences(name):
    case = case_of(name)
    ((key, y),), x = case.outputs.items(), case.inputs["x"]
    x, y = (x[0], y[0]) if "calls" in case.attrs else (x, y)
    results = in_float(EXPORTS / name).run({"x": np.concatenate([x, x[::-1]])})
    golden.assert_close(results[key], np.concatenate([y, y[::-1]]), key, FLOAT_TOLERANCE)


def test_packed_state_is_carried_as_if_it_were_handed_back():
    name = "frame-keras2-unrolled.tflite"
    program, inputs = in_float(EXPORTS / name), case_of(name).inputs
    stream = program.stream()
    _, state = stream.push(inputs).values()
    assert_same(stream.push({"x": inputs["x"]}), program.run(inputs | {"state": state}))


SWAPS = [["Add", "Sub", "Mul", "Min", "Max"], ["Sigmoid", "Tanh", "Relu", "Neg"], ["Less", "Equal"]]


def spoil(model, rng):
    """Change one operator, operand, constant or result, in a loop's body more often than not."""
    graph = rng.choice([model.graph, *model.graph.subgraphs(), *model.graph.subgraphs()])
    nodes = list(graph)
    node = nodes[at := rng.randrange(len(nodes))]
    earlier = [*graph.inputs, *(y for each in nodes[max(0, at - 12) : at] for y in each.outputs)]
    position, choice = rng.randrange(len(node.inputs) or 1), rng.random()
    operand = node.inputs[position] if node.inputs else None
    if choice < 0.1 and graph is not model.graph:
        last = rng.choice(graph.outputs).producer()
        if last and last.inputs:
            last.replace_input_with(0, rng.choice(graph.inputs))
    elif choice < 0.35 and (family := next((f for f in SWAPS if node.op_type in f), None)):
        node.op_type = rng.choice(family)
    elif operand is not None and operand.const_value is not None:
        array = operand.const_value.numpy().copy()
        if array.size and array.dtype.kind in "if" and abs(array).max() < 2**30:
            array.flat[rng.randrange(array.size)] += rng.choice([-1, 1])
        changed = ir.Value(name=f"changed{rng.random()}", const_value=ir.tensor(array))
        model.graph.register_initializer(changed)
        node.replace_input_with(position, changed)
    elif operand is not None and earlier:
        node.replace_input_with(position, rng.choice(earlier))


@pytest.mark.parametrize("count", [4, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name",
    [
        "masked-tf24-graph.onnx",
        "wake_word-tf24-lite.onnx",
        "wake_word-tf24.tflite",
        pytest.param("masked-keras2-batch-unrolled.tflite", marks=pytest.mark.slow),
        pytest.param("masked-keras2-open-flex.tflite", marks=pytest.mark.slow),
    ],
)
def test_a_spoilt_export_is_refused_or_still_right(tmp_path, name, count):
    path, rng, compared = tmp_path / "model.onnx", random.Random(count), 0
    source, inputs = EXPORTS / name, case_of(name).inputs
    if source.suffix == ".onnx":  # or a spoilt state of any batch size would broadcast against x
        inputs = {key: np.concatenate([x, x[:, ::-1]]) for key, x in inputs.items()}
    proto = (
        onnx.load(source)
        if source.suffix == ".onnx"
        else ir.to_proto(tflite.translate(source).model)
    )
    for _ in range(50 * count):
        spoil(model := ir.from_proto(proto), rng)
        ir.save(model, path)
        try:
            results = in_float(path).run(inputs)
        except tidegate.Error:
            continue
        try:
            expected = original(path, inputs)
        except Exception:  # the spoilt model is not a valid one
            continue
        assert_same(results, expected, 1e-4)
        if (compared := compared + 1) == count:
            break
    assert compared == count
