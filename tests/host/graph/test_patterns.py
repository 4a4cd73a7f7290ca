"""Graphs in the style of tf2onnx and of people's own code, and near misses that must not match."""

import numpy as np
import pytest

from support.onnx_models import assert_same, check, noise, original, plan, save
from support.onnx_texts import (
    BRANCHES,
    CELL,
    CONSTANTS,
    GATES,
    GRU_GATES,
    LOOP,
    LSTM_CELL,
    LSTM_TAIL,
)
from tidegate import InputError, UnsupportedError, readers
from tidegate.reference import ReferenceProgram
from tidegate.runtime.program import Program

LSTM = "y = LSTM<hidden_size=4>(x, W, R, B)  s = Squeeze(y, i1)"
X = {"x": noise(5, 2, 3)}


def sequence_model(folder, body, extra="", **constants):
    text = f"(float[T, N, 3] x {extra}) => (out) {{ {body} }}"
    return save(folder, text, **CONSTANTS | constants)


def test_keras_layers_as_tf2onnx_writes_them(tmp_path, model_tiny):
    """Shapes pass through int32 and float, and a Dense on a sequence is a Tensordot."""
    text = """(float[N, T, 3] x) => (out) {
        shape = Shape(x)  narrow = Cast<to=6>(shape)  real = Cast<to=1>(narrow)
        n = Slice(real, i0, i1, i0)  n32 = Cast<to=6>(n)  dims32 = Concat<axis=0>(n32, units)
        dims = Cast<to=7>(dims32)  zeros = Expand(nought, dims)  h = Unsqueeze(zeros, i0)
        xt = Transpose<perm=[1, 0, 2]>(x)
        y = LSTM<hidden_size=4>(xt, W, R, B, "", h, h)
        s = Squeeze(y, i1)  b = Transpose<perm=[1, 0, 2]>(s)
        whole = Shape(b)  whole32 = Cast<to=6>(whole)  free = Gather(whole32, i01)
        rows = ReduceProd<keepdims=0>(free)  rows1 = Unsqueeze(rows, i0)
        flat32 = Concat<axis=0>(rows1, units)  flat = Cast<to=7>(flat32)  m = Reshape(b, flat)
        p = MatMul(m, head)  back32 = Concat<axis=0>(free, two)  back = Cast<to=7>(back32)
        q = Reshape(p, back)  r = Add(q, bias)  out = Sigmoid(r)
    }"""
    extra = {"units": np.int32([4]), "two": np.int32([2]), "i01": [0, 1]}
    graph = check(save(tmp_path, text, **CONSTANTS, **extra), X, model_tiny)
    assert plan(graph) == ["LSTM 3→4, Dense 4→2 sigmoid"]
    assert graph.why_not_streamable() is None


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_every_input_and_attribute(tmp_path, model_tiny, direction):
    d = 1 + (direction == "bidirectional")
    names = ", ".join(['"HardSigmoid", "Tanh", "Relu"'] * d)
    text = f"""(float[T, N, 3] x, int32[N] lengths, float[{d}, N, 4] h, float[{d}, N, 4] c)
        => (y, y_h, y_c) {{
        y, y_h, y_c = LSTM<hidden_size=4, direction="{direction}", clip=1.5, input_forget=1,
            activations=[{names}], activation_alpha={[0.25] * d}, activation_beta={[0.5] * d}
        >(x, W, R, B, lengths, h, c, P)
    }}"""
    path = save(tmp_path, text, W=(d, 16, 3), R=(d, 16, 4), B=(d, 32), P=(d, 12))
    inputs = {"x": noise(5, 3, 3), "h": noise(d, 3, 4), "c": noise(d, 3, 4, seed=1)}
    graph = check(path, inputs | {"lengths": np.int32([5, 0, 2])}, model_tiny)
    with pytest.raises(
        InputError, match=r"lengths .* are \[5 6 2\]; expected 3 of them, from 0 to 5"
    ):
        Program(graph, ReferenceProgram).run(inputs | {"lengths": [5, 6, 2]})


@pytest.mark.parametrize(("direction", "d"), [("forward", 1), ("bidirectional", 2)])
def test_batch_first_layout(tmp_path, direction, d):
    """onnxruntime rejects layout 1, so its results for layout 0 are transposed."""

    def model(layout):
        text = f"""(float[?, ?, 3] x, float[?, ?, 4] h) => (y, y_h) {{
            y, y_h = GRU<hidden_size=4, direction="{direction}", layout={layout}>
                (x, W, R, "", "", h)
        }}"""
        return save(tmp_path, text, W=(d, 12, 3), R=(d, 12, 4))

    inputs = X | {"h": noise(d, 2, 4)}
    y, y_h = original(model(0), inputs).values()
    program = Program(readers.read(model(1)), ReferenceProgram)
    results = program.run({name: value.swapaxes(0, 1) for name, value in inputs.items()})
    assert_same(results, {"y": y.transpose(2, 0, 1, 3), "y_h": y_h.swapaxes(0, 1)})


def test_a_head_sees_zeros_past_a_sequences_end(tmp_path, model_tiny):
    body = "y = LSTM<hidden_size=4>(x, W, R, B, n)  s = Squeeze(y, i1)  out = MatMul(s, head)"
    path = sequence_model(tmp_path, body, ", int32[N] n")
    assert plan(check(path, X | {"n": np.int32([2, 5])}, model_tiny)) == ["LSTM 3→4", "Dense 4→2"]


def test_weights_computed_from_constants(tmp_path):
    body = "w = DequantizeLinear(q, scale)  r = Mul(R, R)  out = LSTM<hidden_size=4>(x, w, r)"
    path = sequence_model(tmp_path, body, q=(noise(1, 16, 3) * 20).astype(np.int8), scale=0.02)
    assert plan(check(path, X)) == ["LSTM 3→4"]


@pytest.mark.parametrize(
    ("body", "constants", "placement"),
    [
        ("out = MatMul(s, big)", {"big": noise(4, 2) * 1e6}, ["LSTM 3→4, Dense 4→2"]),
        ("out = MatMul(s, wide)", {"wide": (4, 5000)}, ["LSTM 3→4", "host"]),
        ("p = MatMul(s, head) out = Add(p, b)", {"b": (2, 1)}, ["LSTM 3→4, Dense 4→2", "host"]),
        (
            "p = MatMul(s, head) q = Tanh(p) out = Add(q, bias)",
            {},
            ["LSTM 3→4, Dense 4→2 tanh", "host"],
        ),
        (
            "t = Transpose<perm=[1,2,0]>(s) out = Conv(t, k, bias)",
            {"k": (2, 4, 1)},
            ["LSTM 3→4, Dense 4→2"],
        ),
        ("t = Transpose<perm=[1,2,0]>(s) out = Conv(t, k)", {"k": (2, 4, 2)}, ["LSTM 3→4", "host"]),
        (
            "t = Reshape(s, to) out = Gemm<alpha=2.0, beta=0.5>(t, head, bias)",
            {"to": [-1, 4]},
            ["LSTM 3→4, Dense 4→2"],
        ),
    ],
)
def test_which_heads_go_to_the_device(tmp_path, body, constants, placement):
    path = sequence_model(tmp_path, f"{LSTM} {body}", **constants)
    graph = readers.read(path)
    assert plan(graph) == placement
    result = Program(graph, ReferenceProgram).run(X)["out"]
    np.testing.assert_allclose(result, original(path, X)["out"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "move",
    [
        "t = Transpose<perm=[1, 0, 2]>(s)",
        "t = Transpose<perm=[2, 1, 0]>(s)",
        "u = Transpose<perm=[0, 2, 1]>(s)  t = Reshape(u, cube)",
        "u = Reshape(s, rows)  v = Transpose(u)  t = Reshape(v, cube)",
    ],
)
def test_axes_of_equal_length_are_not_confused(tmp_path, move):
    text = f"""(float[4, 4, 3] x) => (out, dense) {{
        {LSTM} {move} out = LSTM<hidden_size=4>(t, R, R)  dense = MatMul(t, head)
    }}"""
    graph = check(
        save(tmp_path, text, **CONSTANTS, cube=[4, 4, 4], rows=[16, 4]), {"x": noise(4, 4, 3)}
    )
    assert [len(step.recurrent) for step in graph.device_steps if step.recurrent] == [1, 1]
    assert (graph.why_not_streamable() is None) == ("[2, 1, 0]" not in move)  # time as features


@pytest.mark.parametrize(
    ("body", "streams"),
    [
        ("out = Softmax<axis=2>(s)", True),
        ("out = Softmax<axis=0>(s)", False),
        ("out = ReduceMax<axes=[1], keepdims=0>(s)", True),
        ("out = ReduceMax<axes=[0]>(s)", False),
        ("out = CumSum(s, zero)", False),
        ("out = Slice(s, i1, i4, i2)", True),
        ("out = Slice(s, i1, i4, i0)", False),
        ("out = Concat<axis=2>(s, x)", True),
        ("out = Concat<axis=0>(s, s)", False),
        ("out = Gather(s, zero)", False),
        ("out = Add(s, positions)", False),
        ("last = Gather(s, end)  out = Sub(s, last)", False),
        ("d = Shape(s)  t = Gather(d, zero)  f = Cast<to=1>(t)  out = Div(s, f)", False),
        ("d = Shape(s)  t = Gather(d, i1)  f = Cast<to=1>(t)  out = Div(s, f)", True),
        ("d = Shape(s)  e = Expand(one, d)  out = Concat<axis=2>(s, e)", True),
        (
            "d = Shape(s)  t = Gather(d, zero)  f = Cast<to=1>(t) "
            "e = Expand(f, d)  out = Div(s, e)",
            False,
        ),
    ],
)
def test_only_what_keeps_steps_apart_is_streamed(tmp_path, body, streams):
    graph = check(sequence_model(tmp_path, f"{LSTM} {body}", positions=(5, 1, 4), end=-1), X)
    program = Program(graph, ReferenceProgram)
    if streams:
        stream = program.stream()
        chunks = [stream.push({"x": chunk})["out"] for chunk in np.split(X["x"], [2])]
        assert_same({"out": np.concatenate(chunks)}, program.run(X))
    else:
        with pytest.raises(UnsupportedError, match="mixes time steps"):
            program.stream()


STEP = {"x": noise(4, 3), "h": noise(4, 4), "c": noise(4, 4, seed=1)}


def cell_model(folder, body):
    return save(folder, CELL.format(body), **CONSTANTS)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("LSTM", LSTM_CELL),
        ("LSTM", LSTM_CELL.replace("Sigmoid", "HardSigmoid<alpha=0.25>").replace("Tanh", "Relu")),
        (
            "LSTM",
            LSTM_CELL.replace("f = Sigmoid(zf)", "biased = Add(zf, one)  f = Sigmoid(biased)"),
        ),
        ("LSTM", LSTM_CELL.replace(GATES, "hx = Concat<axis=-1>(h, x)  z = Gemm(hx, both, bz)")),
        (
            "LSTM",
            f"""{GATES} ifo = Slice(z, i0, i12, i1)  s = Sigmoid(ifo)
            i, f, o = Split<axis=-1>(s)  zg = Slice(z, i12, i16, i1)  g = Tanh(zg) {LSTM_TAIL}""",
        ),
        (
            "LSTM",
            f"""{GATES} p = Mul(z, fifth)  q = Add(p, half)  s = Clip(q, nought, one)
            i, f, unused, o = Split<axis=1>(s)  zg = Slice(z, i12, i16, i1)  g = Tanh(zg)
            {LSTM_TAIL}""",
        ),
        (
            "LSTM",
            f"""{GATES} p = Add(z, one)  q = Clip(p, nought, six)  s = Div(q, six)
            i, f, unused, o = Split<axis=1>(s)  zg = Slice(z, i12, i16, i1)  g = Tanh(zg)
            {LSTM_TAIL}""",
        ),
        ("GRU", f"{GRU_GATES} p = Mul(u, h)  q = Mul(rest, n)  h2 = Add(p, q)"),
        ("GRU", f"{GRU_GATES} p = Mul(u, n)  q = Mul(h, rest)  h2 = Add(q, p)"),
        (
            "GRU",
            f"{GRU_GATES} d = Sub(n, h)  p = Mul(u, d)  h2 = Add(h, p)".replace(
                "Sigmoid", "HardSigmoid<beta=0.3>"
            ),
        ),
        (
            "RNN",
            "a = MatMul(x, wn)  b = Gemm(h, rn, bn)  z = Sub(a, b)  h2 = Relu(z)  c2 = Identity(c)",
        ),
    ],
)
def test_cells_spelled_out(tmp_path, model_tiny, kind, body):
    graph = check(cell_model(tmp_path, body), STEP, model_tiny)
    assert plan(graph) == [f"{kind} 3→4"]
    assert graph.inputs[1].default == 0


@pytest.mark.parametrize(
    "body",
    [
        LSTM_CELL.replace("c2 = Add", "c2 = Sub"),
        LSTM_CELL.replace("f = Sigmoid", "f = HardSigmoid"),
        LSTM_CELL.replace("t = Tanh", "t = Softsign"),
        LSTM_CELL.replace("f = Sigmoid(zf)", "zt = Transpose(zf)  f = Sigmoid(zt)"),
        LSTM_CELL.replace("ab = Add", "ab = Mul"),
        f"{GRU_GATES} p = Mul(u, h)  q = Mul(rest, n)  h2 = Add(p, q)".replace(
            "Sub(one", "Sub(half"
        ),
        f"{GRU_GATES} p = Mul(r, h)  q = Mul(rest, n)  h2 = Add(p, q)",
        f"{GRU_GATES} p = Mul(u, c)  q = Mul(rest, n)  h2 = Add(p, q)",
        "z = MatMul(x, wn)  h2 = Tanh(z)  c2 = Add(h, c)",
    ],
)
def test_near_misses_are_not_cells(tmp_path, body):
    with pytest.raises(UnsupportedError, match="nothing in this model would run on the device"):
        readers.read(cell_model(tmp_path, body))


def test_state_that_the_host_changes_must_be_given(tmp_path):
    body = LSTM_CELL.replace("h2 = Mul(t, o)", "m = Mul(t, o)  h2 = MatMul(m, rn)")
    graph = check(cell_model(tmp_path, body), STEP)
    with pytest.raises(InputError, match="input 'h' is missing"):
        Program(graph, ReferenceProgram).stream().push({"x": STEP["x"]})


def test_operands_that_cannot_be_told_apart_are_not_carried(tmp_path):
    text = """(float[N, 4] p, float[N, 4] q) => (r) {
        a = MatMul(p, w)  b = MatMul(q, v)  z = Add(a, b)  r = Tanh(z)
    }"""
    graph = check(save(tmp_path, text, w=(4, 4), v=(4, 4)), {"p": STEP["h"], "q": STEP["c"]})
    assert "which of 'p' and 'q' is a cell's state" in graph.why_not_streamable()
    assert [spec.default for spec in graph.inputs] == [None, None]


SCAN = f"""(float[T, N, 3] xs, float[N, 4] h0, float[N, 4] c0) => (ys, hn, cn) {{
    hn, cn, ys = Scan<num_scan_inputs=1, body = step (float[N, 4] h, float[N, 4] c, float[N, 3] x)
        => (float[N, 4] h2, float[N, 4] c2, float[N, 4] y) {{ {LSTM_CELL}  y = Identity(h2) }}
    >(h0, c0, xs)
}}"""


@pytest.mark.parametrize(
    "text",
    [
        LOOP,
        LOOP.replace("Unsqueeze(time", "Unsqueeze(trip"),
        LOOP.replace(">(steps,", '>("",'),
        SCAN,
        LOOP.replace(
            "again = Less(next, steps32)",
            "p = Less(next, steps32)  q = Less(trip, steps)  again = And(p, q)",
        ),
        LOOP.replace("cn, ys = Loop", "cn, spare, ys = Loop")
        .replace("float[N, 4] c)", "float[N, 4] c, float[3, 16] w)")
        .replace("c2, float[N, 4] y)", "c2, float[3, 16] w, float[N, 4] y)")
        .replace("MatMul(x, wx)", "MatMul(x, w)")
        .replace("h0, c0)\n", "h0, c0, wx)\n"),
        LOOP.replace("[T, N, 3] xs", "[5, N, 3] xs"),
    ],
    ids=["counter", "trip", "while", "scan", "two tests", "carried weights", "fixed length"],
)
def test_a_loop_over_a_cell_is_a_layer(tmp_path, model_tiny, text):
    inputs = {"xs": noise(5, 4, 3), "h0": STEP["h"], "c0": STEP["c"]}
    graph = check(save(tmp_path, text, **CONSTANTS), inputs, model_tiny)
    assert plan(graph) == ["LSTM 3→4"]
    assert graph.why_not_streamable() is None


@pytest.mark.parametrize(
    "text",
    [
        LOOP.replace(">(steps,", ">(three,"),
        LOOP.replace("start, zero32", "start, one32"),
        LOOP.replace("Add(time, one32)", "Add(time, time)"),
        LOOP.replace("Less(next", "Less(time").replace(">(steps,", '>("",'),
        LOOP.replace("Unsqueeze(time", "Unsqueeze(next"),
        LOOP.replace("y = Identity(h2)", "y = Identity(c2)"),
        LOOP.replace("Mul(c, f)", "Mul(c0, f)"),
        SCAN.replace("inputs=1,", "inputs=1, scan_input_directions=[1],"),
    ],
    ids=range(8),
)
def test_any_other_loop_over_weights_is_refused_by_name(tmp_path, text):
    with pytest.raises(UnsupportedError, match=r"(Loop|Scan) node .* is not one LSTM, GRU or RNN"):
        readers.read(save(tmp_path, text, **CONSTANTS))


def test_a_loop_without_weights_stays_on_the_host(tmp_path):
    body = f"""{LSTM}
    out = Loop<body = twice (int64 i, bool go, float[T, N, 4] a) => (bool on, b) {{
        on = Identity(go)  b = Add(a, s)
    }}>(three, "", s)"""
    assert plan(check(sequence_model(tmp_path, body), X)) == ["LSTM 3→4", "host"]


def test_branches_have_their_own_layers_and_state(tmp_path, model_tiny):
    path = save(tmp_path, BRANCHES, **CONSTANTS)
    for which in (True, False):
        graph = check(path, X | {"which": np.array(which)}, model_tiny)
    stream = Program(graph, model_tiny.compile).stream()
    first = stream.push(X | {"which": True})
    with pytest.raises(InputError, match="another branch"):
        stream.push(X | {"which": False})
    stream.reset()
    assert_same(stream.push(X | {"which": True}), first, 0)


def test_functions_are_inlined(tmp_path):
    text = """(float[T, N, 3] x) => (out) { out = my.layer<units=4>(x, W, R) }
    <domain: "my", opset_import: ["": 17]>
    layer <units> (a, w, r) => (y) { y = LSTM<hidden_size: int = @units>(a, w, r) }"""
    path = save(tmp_path, text, '17, "my": 1', **CONSTANTS)
    assert plan(check(path, X)) == ["LSTM 3→4"]


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("double", np.float64)])
def test_other_float_types(tmp_path, name, dtype):
    def model(name, dtype):
        text = f"({name}[T, N, 3] x) => (out) {{ y = LSTM<hidden_size=4>(x, W, R) out = Abs(y) }}"
        path = save(
            tmp_path, text, W=noise(1, 16, 3).astype(dtype), R=noise(1, 16, 4).astype(dtype)
        )
        return path

    expected = original(model("float", np.float32), X)["out"].astype(dtype)
    results = Program(readers.read(model(name, dtype)), ReferenceProgram).run(X)
    assert_same(results, {"out": expected}, 3e-3)
