"""Random rewirings of working models. Each is refused, or gives onnxruntime's own results."""

import random

import numpy as np
import onnx
import pytest

import tidegate
from support.onnx_models import assert_same, build, noise, original, save
from support.onnx_texts import CELL, CONSTANTS, GRU_GATES, LSTM_CELL
from tidegate import readers
from tidegate.reference import ReferenceProgram
from tidegate.runtime.program import Program

# Nearly every length is 4, so that most rewirings are valid and no shape gives a mistake away.
STACK = """(float[T, 4, 4] x) => (out, y_h) {
    p = MatMul(x, rn)  q = Add(p, bn)  e = Tanh(q)  t = Transpose<perm=[1, 0, 2]>(e)
    u = Transpose<perm=[1, 0, 2]>(t)  y, y_h = LSTM<hidden_size=4>(u, R, R, B)  s = Squeeze(y, i1)
    joined = Concat<axis=2>(s, x)  m = MatMul(joined, wide)  n = Sigmoid(m)
    z = LSTM<hidden_size=4>(n, R, R)  v = Squeeze(z, i1)  w = Softmax<axis=2>(v)  out = Mul(w, s)
}"""
UNROLLED = """(float[4, 4, 4] x) => (out) {{
    p = MatMul(x, rn)  x0, x1, x2, x3 = Split<axis=0>(p)  z0 = Add(x0, bn)  h0 = Tanh(z0)  {}
    all = Concat<axis=0>(h0, h1, h2, h3)  out = MatMul(all, rn)
}}""".format(
    " ".join(
        f"m{t} = MatMul(h{t - 1}, square) b{t} = Add(m{t}, bn) "
        f"z{t} = Add(b{t}, x{t}) h{t} = Tanh(z{t})"
        for t in (1, 2, 3)
    )
)
MODELS = {
    "stack": STACK,
    "unrolled": UNROLLED,
    "lstm": CELL.format(LSTM_CELL),
    "gru": CELL.format(f"{GRU_GATES} p = Mul(u, h)  q = Mul(rest, n)  h2 = Add(p, q)"),
}
FAMILIES = (["Add", "Sub", "Mul", "MatMul"], ["Sigmoid", "Tanh", "Relu", "Identity", "Transpose"])


def vary(model, rng):
    nodes = model.graph.node
    index = rng.randrange(len(nodes))
    node, choice = nodes[index], rng.random()
    family = next((each for each in FAMILIES if node.op_type in each), None)
    if choice < 0.4 and (attribute := next(iter(node.attribute), None)):
        if attribute.name == "axis":
            attribute.i = rng.randrange(-2, 3)
        attribute.ints[:] = rng.sample(list(attribute.ints), len(attribute.ints))
    elif choice < 0.3 and family:
        node.op_type = rng.choice(family)
    elif choice < 0.45:
        node.input[:2] = node.input[:2][::-1]
    else:
        names = [name for earlier in nodes[:index] for name in earlier.output]
        names += [value.name for value in model.graph.input] + ["bn", "rn", "one", "half"]
        node.input[rng.randrange(len(node.input))] = rng.choice(names)


@pytest.mark.parametrize("count", [100, pytest.param(3000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", MODELS)
def test_never_silently_wrong(tmp_path, name, count):
    rng, path, compared = random.Random(count), tmp_path / "model.onnx", 0
    data = build(MODELS[name], **CONSTANTS, wide=(8, 4), square=(4, 4)).SerializeToString()
    for _ in range(count):
        model = onnx.ModelProto.FromString(data)
        for _ in range(rng.randint(1, 3)):
            vary(model, rng)
        onnx.save(model, path)
        try:
            graph = readers.read(path)
        except tidegate.Error:
            continue
        inputs = {
            spec.name: noise(*(size or 4 for size in spec.shape), seed=seed)
            for seed, spec in enumerate(graph.inputs)
        }
        try:
            expected = original(path, inputs)
        except Exception:  # the variation is not a valid model
            continue
        program = Program(graph, ReferenceProgram)
        assert_same(program.run(inputs), expected, 1e-4)
        compared += 1
        axis = graph.outputs[0].time_axis
        timed = graph.inputs[0].time_axis == 0 and axis is not None
        if name == "stack" and timed and not graph.why_not_streamable():
            stream = program.stream()
            chunks = [stream.push({"x": x})["out"] for x in np.split(inputs["x"], [1])]
            assert_same({"out": np.concatenate(chunks, axis)}, {"out": expected["out"]}, 1e-4)
    assert compared > count // 20


def random_step(rng, x, other, y):
    axis, gru = rng.randrange(3), f"g{y} = GRU<hidden_size=4"
    squeeze = f"{y} = Squeeze(g{y}, i1)"
    single = [
        *[f"Transpose<perm={rng.sample(range(3), 3)}>({x})"] * 3,
        *(f"MatMul({a}, {b})" for a, b in ((x, "rn"), (x, "cube"), ("cube", x), (x, other))),
        *(f"{op}<axis={axis}>({x}{more})" for op, more in (("Softmax", ""), ("Gather", ", last"))),
        f"Concat<axis={axis}>({x}, {other})",
        f"Add({x}, {other})",
        f"CumSum({x}, axis{axis})",
        f"Tile({x}, twice{axis})",
        f"ReduceMean<axes=[{axis}]>({x})",
        f"InstanceNormalization({x}, bn, bn)",
        f"Conv({x}, point)",
        f"Slice({x}, i0, i1, i{axis})",
    ]
    return rng.choice(
        [
            *(f"{y} = {each}" for each in single),
            *[f"{gru}>({x}, G, G)  {squeeze}"] * 6,
            f'{gru}, direction="reverse">({x}, G, G)  {squeeze}',
            f'{gru}>({x}, G, G, "", "", {other})  {squeeze}',
            f"g{y}, {y} = GRU<hidden_size=4>({x}, G, G)",
            f"g{y} = Shape({other})  {y} = Expand({x}, g{y})",
        ]
    )


@pytest.mark.parametrize("count", [300, pytest.param(5000, marks=pytest.mark.slow)])
def test_whatever_streams_gives_the_results_of_one_call(tmp_path, count):
    rng, x, streamed = random.Random(count), noise(4, 4, 4), 0
    constants = CONSTANTS | {"G": (1, 12, 4), "cube": (4, 4, 4), "point": (4, 4, 1), "last": [-1]}
    for axis in range(3):
        constants |= {f"axis{axis}": axis, f"twice{axis}": 1 + np.eye(3, dtype=np.int64)[axis]}
    for _ in range(count):
        names = ["x", *"abcd"[: rng.randint(1, 4)], "out"]
        steps = (
            random_step(rng, names[i], rng.choice(names[: i + 1]), y)
            for i, y in enumerate(names[1:])
        )
        path = save(tmp_path, f"(float[T, 4, 4] x) => (out) {{ {' '.join(steps)} }}", **constants)
        try:
            expected, graph = original(path, {"x": x}), readers.read(path)
        except Exception:  # not a valid model, or one with no layer
            continue
        program = Program(graph, ReferenceProgram)
        assert_same(program.run({"x": x}), expected, 1e-3)
        if graph.why_not_streamable() or graph.inputs[0].time_axis != 0:
            continue
        stream, axis = program.stream(), graph.outputs[0].time_axis
        try:
            chunks = [stream.push({"x": chunk})["out"] for chunk in np.split(x, [1])]
        except tidegate.InputError:  # some node takes only four steps
            continue
        assert_same(
            {"out": chunks[-1] if axis is None else np.concatenate(chunks, axis)}, expected, 1e-3
        )
        streamed += 1
    assert streamed > count // 20
