"""Graphs in ONNX's text syntax that several tests vary. They have 3 inputs and 4 units."""

CONSTANTS = {
    **{"W": (1, 16, 3), "R": (1, 16, 4), "B": (1, 32), "head": (4, 2), "bias": (2,)},
    **{"wx": (3, 16), "wh": (4, 16), "bz": (16,), "both": (7, 16)},
    **{"wn": (3, 4), "rn": (4, 4), "bn": (4,)},
    **{f"i{n}": [n] for n in (0, 1, 2, 4, 12, 16)},
    **{"zero": 0, "three": 3},
    **{"nought": 0.0, "fifth": 0.2, "half": 0.5, "one": 1.0, "six": 6.0},
}

CELL = "(float[N, 3] x, float[N, 4] h, float[N, 4] c) => (h2, c2) {{ {} }}"
GATES = "a = MatMul(x, wx)  b = MatMul(h, wh)  ab = Add(a, b)  z = Add(bz, ab)"
LSTM_TAIL = """kept = Mul(c, f)  added = Mul(g, i)  c2 = Add(added, kept)
    t = Tanh(c2)  h2 = Mul(t, o)"""
LSTM_CELL = f"""{GATES} zo, zg, zf, zi = Split<axis=1>(z)
    i = Sigmoid(zi)  f = Sigmoid(zf)  o = Sigmoid(zo)  g = Tanh(zg)  {LSTM_TAIL}"""
GRU_GATES = """a = MatMul(x, wx)  b = MatMul(h, wh)  ab = Add(a, b)  z = Add(bz, ab)
    zu, zr, unused, unread = Split<axis=1>(z)  u = Sigmoid(zu)  r = Sigmoid(zr)
    direct = Gemm(x, wn, bn)  rh = Mul(r, h)  reset = MatMul(rh, rn)  zn = Add(direct, reset)
    n = Tanh(zn)  rest = Sub(one, u)  c2 = Identity(c)"""

LOOP = f"""(float[T, N, 3] xs, float[N, 4] h0, float[N, 4] c0) => (ys, hn, cn) {{
    dims = Shape(xs)  steps = Gather(dims, zero)
    hn, cn, ys = Loop<body = step (int64 trip, bool go, float[N, 4] h, float[N, 4] c)
        => (bool again, float[N, 4] h2, float[N, 4] c2, float[N, 4] y) {{
        again = Identity(go)  x = Gather(xs, trip)  {LSTM_CELL}  y = Identity(h2)
    }}>(steps, "", h0, c0)
}}"""

BRANCHES = """(float[T, N, 3] x, bool which) => (out) {
    out = If<
        then_branch = a () => (y) { y = LSTM<hidden_size=4>(x, W, R) },
        else_branch = b () => (y) { y = LSTM<hidden_size=4>(x, W, R, B) }
    >(which)
}"""
