"""The custom node, and what else readers hand over, on the device and on the host."""

from dataclasses import replace

import numpy as np
import pytest

from support.golden import assert_close
from support.onnx_models import noise, plan
from tidegate import GRU, LSTM, RNN, HardSigmoid, InputError, Network, Program
from tidegate.compiler import MAX_WIDTH
from tidegate.graph.partition import partition
from tidegate.graph.translation import Translation, recurrent_node
from tidegate.readers.onnx_builder import Builder
from tidegate.reference import ReferenceProgram


def weights(gates, width=4):
    return {"w": noise(4 * gates, 3), "r": noise(4 * gates, width) / 2, "bias": noise(4 * gates)}


LAYERS = {
    "rnn": RNN("cell", ["x"], **weights(1), activation="relu6", clip=1.5),
    "gru": GRU("cell", ["x"], **weights(3), recurrent_bias=noise(12, seed=1), clip=2),
    "early reset": GRU(
        "cell",
        ["x"],
        **weights(3),
        recurrent_bias=noise(12, seed=1),
        reset_after=False,
        gate_activation=HardSigmoid(0.25, 0.5),
    ),
    "lstm": LSTM("cell", ["x"], **weights(4), coupled="f=1-i", output_activation="linear"),
    "projected": LSTM(
        "cell",
        ["x"],
        **weights(4, 2),
        peepholes=noise(3, 4),
        coupled="i=1-f",
        cell_clip=0.7,
        projection=noise(2, 4),
        projection_bias=noise(2),
        projection_clip=0.9,
    ),
}
X = noise(6, 2, 3)
MASK = np.array([[0, 1, 0, 1, 1, 0], [1, 1, 1, 0, 0, 1]], bool).T
PLACES = pytest.mark.parametrize("on_host", [[], ["cell"]], ids=["device", "host"])


def recur(builder, layer, x, **options):
    builder.graph.append(node := recurrent_node(layer, x, **options))
    for index, value in enumerate(node.outputs):
        value.name = f"{layer.name}{index}"
    return node.outputs


def program(builder, outputs, on_host=(), **marks):
    graph = partition(Translation(builder.model(outputs), **marks), on_host=on_host)
    return Program(graph, ReferenceProgram)


def alone(layer, x, **controls):
    return ReferenceProgram(Network({"x": 3}, [layer], ["cell"])).run({"x": x}, **controls)["cell"]


@PLACES
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_every_option_with_mask_and_cont(layer, reverse, on_host):
    builder, order = Builder(), slice(None, None, -1 if reverse else 1)
    x, mask = builder.input("x", ["T", "N", 3]), builder.input("mask", ["T", "N"], bool)
    y = recur(builder, layer, x, mask=mask, cont=builder.input("cont", ["T", "N"]), reverse=reverse)
    cont = MASK[::-1].astype(np.float32)
    result = program(builder, {"y": y[0]}, on_host).run({"x": X, "mask": MASK, "cont": cont})
    expected = alone(layer, X[order], mask=MASK[order], cont=cont[order])[order]
    assert_close(result["y"], expected, tolerance=1e-5)


@PLACES
def test_a_stored_initial_state_streams(on_host):
    builder, layer, h = Builder(), LAYERS["gru"], noise(1, 4)
    y, _ = recur(builder, layer, builder.input("x", ["T", "N", 3]), h=builder.value(h))
    stream = program(builder, {"y": y}, on_host).stream()
    chunks = [stream.push({"x": chunk})["y"] for chunk in np.split(X, [1, 4])]
    expected = alone(layer, X, state={"cell": h.repeat(2, 0)})
    assert_close(np.concatenate(chunks), expected, tolerance=1e-5)
    assert_close(stream.state["cell"], expected[-1], tolerance=1e-5)


@PLACES
def test_outputs_repeated_over_masked_steps(on_host):
    builder, layer = Builder(), LAYERS["lstm"]
    x, mask = builder.input("x", ["T", "N", 3]), builder.input("mask", ["T", "N"], bool)
    y, *_ = recur(builder, layer, x, mask=mask, repeat=True)
    expected = alone(layer, X, mask=MASK)
    for step in range(1, len(X)):
        expected[step] = np.where(MASK[step, :, None], expected[step], expected[step - 1])
    repeating = program(builder, {"y": y}, on_host)
    assert_close(repeating.run({"x": X, "mask": MASK})["y"], expected, tolerance=1e-5)
    if on_host:
        stream = repeating.stream()
        stream.push({"x": X[:2], "mask": MASK[:2]})
        assert_close(stream.push({"x": X[2:], "mask": MASK[2:]})["y"], expected[2:], tolerance=1e-5)
    else:
        assert "mixes time steps" in repeating.graph.why_not_streamable()


def test_a_head_on_the_last_step_of_a_masked_layer_streams():
    builder, layer, w = Builder(), LAYERS["gru"], noise(4, 2)
    x, mask = builder.input("x", ["T", "N", 3]), builder.input("mask", ["T", "N"], bool)
    last = builder.op("Gather", recur(builder, layer, x, mask=mask, repeat=True)[0], -1)
    headed = program(builder, {"y": builder.op("MatMul", last, w), "last": last})
    assert plan(headed.graph) == ["GRU 3→4, Dense 4→2"]
    stream = headed.stream()
    stream.push({"x": X[:5], "mask": MASK[:5]})
    results = stream.push({"x": X[5:], "mask": MASK[5:]})
    expected = alone(layer, X, mask=MASK)[[4, 5], [0, 1]]
    assert_close(results["last"], expected, tolerance=1e-5)
    assert_close(results["y"], expected @ w, tolerance=1e-5)


@pytest.mark.parametrize(
    ("classes", "places"),
    [(2, ["device"]), (50, ["device", "device"]), (MAX_WIDTH + 1, ["device", "host"])],
)
def test_a_last_step_head_runs_where_its_size_suits(classes, places):
    builder, layer, w = Builder(), LAYERS["rnn"], noise(4, classes)
    last = builder.op("Gather", recur(builder, layer, builder.input("x", ["T", "N", 3]))[0], -1)
    headed = program(builder, {"y": builder.op("MatMul", last, w)})
    assert [where for where, _ in headed.graph.placement()] == places
    assert_close(headed.run({"x": X})["y"], alone(layer, X)[-1] @ w, tolerance=1e-5)
    if "host" in places:
        assert "too wide for the device" in headed.graph.placement()[1][1].reason


@PLACES
@pytest.mark.parametrize("stays", [True, False], ids=["a layer's state", "a sum"])
def test_variables_are_kept_from_call_to_call(stays, on_host):
    builder, layer, first = Builder(), LAYERS["gru"], noise(2, 4)
    x, kept = builder.input("x", [3, 2, 3]), builder.input("kept", [2, 4])
    y, h = recur(builder, layer, x, h=kept if stays else None)
    outputs = {"y": y if stays else builder.op("Add", y, kept)}
    outputs["next"] = h if stays else builder.op("Add", h, kept)
    keeping = program(builder, outputs, on_host, variables={"kept": ("next", first)})
    assert keeping.graph.stateful
    stream = keeping.stream()
    stream.push({"x": X[:3]})
    ((name, result),) = stream.push({"x": X[3:]}).items()
    if stays:
        expected = alone(layer, X, state={"cell": first})[3:]
    else:
        expected = alone(layer, X[3:]) + alone(layer, X[:3])[-1] + first
    assert_close(result, expected, name, 1e-5)


@pytest.mark.parametrize(
    ("after", "shape"),
    [
        (lambda b, y: b.op("Softmax", y, axis=2), (None, None, 3)),
        (lambda b, y: b.op("Reshape", y, b.op("Shape", y)), (None, None, 3)),
        (lambda b, y: b.op("Softmax", y, axis=0), (6, None, 3)),
        (lambda b, y: b.op("Reshape", y, [6, -1, 4]), (None, None, 3)),
        (lambda b, y: b.op("Reshape", y, [6, -1, 2, 2]), (6, None, 3)),
        (lambda b, y: b.op("Div", y, b.op("Cast", b.op("Shape", y, end=1), to=1)), (6, None, 3)),
        (lambda b, y: b.op("Reshape", y, [-1, 4]), (None, 1, 3)),
    ],
)
def test_declared_lengths_bind_only_where_a_node_depends_on_them(after, shape):
    builder = Builder()
    y, _ = recur(builder, LAYERS["gru"], builder.input("x", [6, 1, 3]))
    opened = program(builder, {"y": after(builder, y)}, batch_axis=1)
    assert opened.graph.inputs[0].shape == shape


def test_a_decoder_takes_any_length_too():
    builder, layer = Builder(), LAYERS["gru"]
    _, h = recur(builder, layer, builder.input("source", [6, 1, 3]))
    y, _ = recur(builder, replace(layer, name="decoder"), builder.input("target", [4, 1, 3]), h=h)
    graph = program(builder, {"y": y}, batch_axis=1).graph
    assert [spec.shape for spec in graph.inputs] == [(None, None, 3)] * 2
    assert "initial state is computed from the input 'source'" in graph.why_not_streamable()


def test_an_unknown_layer_is_refused_with_the_names():
    builder = Builder()
    y, _ = recur(builder, LAYERS["gru"], builder.input("x", ["T", "N", 3]))
    builder.layer = "head"
    with pytest.raises(InputError, match=r"'lstm'; the model's layers are \['cell', 'head'\]"):
        program(builder, {"y": builder.op("MatMul", y, noise(4, 2))}, ["lstm"])
