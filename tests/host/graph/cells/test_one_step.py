"""Single cells as people write them, and near misses that must not be taken for one."""

import pytest

from support.onnx_models import check, noise, plan, save
from support.onnx_texts import CELL, CONSTANTS, GATES, GRU_GATES, LSTM_CELL, LSTM_TAIL
from tidegate import UnsupportedError, readers

GRU_CELL = f"{GRU_GATES} p = Mul(u, h)  q = Mul(rest, n)  h2 = Add(p, q)"
RNN_CELL = "a = MatMul(x, wn)  b = Gemm(h, rn, bn)  z = Sub(a, b)  h2 = Relu(z)  c2 = Identity(c)"
PEEPHOLES = f"""{GATES} zo, zg, zf, zi = Split<axis=1>(z)
    before = Mul(c, bn)  pi = Add(zi, before)  pf = Sub(zf, before)
    i = Sigmoid(pi)  f = Sigmoid(pf)  g = Tanh(zg)
    kept = Mul(c, f)  added = Mul(g, i)  c2 = Add(added, kept)
    after = Mul(c2, bn)  po = Add(zo, after)  o = Sigmoid(po)  t = Tanh(c2)  h2 = Mul(t, o)"""
CLIPPED = LSTM_CELL.replace(
    "c2 = Add(added, kept)",
    "total = Add(added, kept)  below = Min(total, half)  c2 = Max(below, minus_half)",
)
COUPLED = "{0} = Sigmoid(z{0})  {1} = Sub(one, {0})"
STEP = {"x": noise(4, 3), "h": noise(4, 4), "c": noise(4, 4, seed=1)}


def cell_model(folder, body):
    return save(folder, CELL.format(body), **CONSTANTS, minus_half=-0.5)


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
        ("LSTM", PEEPHOLES),
        ("LSTM", CLIPPED),
        ("LSTM", LSTM_CELL.replace("i = Sigmoid(zi)  f = Sigmoid(zf)", COUPLED.format("f", "i"))),
        ("LSTM", LSTM_CELL.replace("i = Sigmoid(zi)  f = Sigmoid(zf)", COUPLED.format("i", "f"))),
        ("LSTM", LSTM_CELL.replace("Tanh", "HardSigmoid<alpha=0.3, beta=0.4>")),
        ("GRU", GRU_CELL.replace("Tanh", "HardSigmoid")),
        ("RNN", RNN_CELL),
        ("RNN", RNN_CELL.replace("Relu", "Identity")),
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
        PEEPHOLES.replace("Mul(c2, bn)", "Mul(c, bn)"),
        PEEPHOLES.replace("Mul(c, bn)", "Mul(h, bn)"),
        LSTM_CELL.replace("i = Sigmoid(zi)", "j = Sigmoid(zo)  i = Sub(one, j)"),
        CLIPPED.replace("Max(below, minus_half)", "Max(below, fifth)"),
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


def test_a_projection_recurs_only_if_it_is_handed_back(tmp_path):
    body = LSTM_CELL.replace("h2 = Mul(t, o)", "m = Mul(t, o)  h2 = MatMul(m, rn)")
    assert plan(check(cell_model(tmp_path, body), STEP)) == ["LSTM 3→4→4"]
    head = f"(float[N, 3] x, float[N, 4] h, float[N, 4] c) => (h2, c2, m) {{ {body} }}"
    assert plan(check(save(tmp_path, head, **CONSTANTS), STEP)) == ["LSTM 3→4, Dense 4→4"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (LSTM_CELL.replace("t = Tanh", "t = Softsign"), "LSTM cell .* the activation Softsign,"),
        (GRU_CELL.replace("n = Tanh(zn)", "s = Sigmoid(zn)  n = Mul(zn, s)"), "Mul and Sigmoid"),
        (RNN_CELL.replace("Relu", "Elu"), "RNN cell .* the activation Elu, which the device lacks"),
    ],
)
def test_an_activation_that_the_device_lacks_is_named(tmp_path, body, cause):
    with pytest.raises(UnsupportedError, match=cause):
        readers.read(cell_model(tmp_path, body))


def test_operands_that_cannot_be_told_apart_are_not_carried(tmp_path):
    text = """(float[N, 4] p, float[N, 4] q) => (r) {
        a = MatMul(p, w)  b = MatMul(q, v)  z = Add(a, b)  r = Tanh(z)
    }"""
    graph = check(save(tmp_path, text, w=(4, 4), v=(4, 4)), {"p": STEP["h"], "q": STEP["c"]})
    assert "which of 'p' and 'q' is a cell's state" in graph.why_not_streamable()
    assert [spec.default for spec in graph.inputs] == [None, None]
