"""Which convolutions and elementwise nodes go to the device, and that they are right there."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from support.networks import assert_same_bits
from support.onnx_models import check, noise, original, plan, save
from support.random_graphs import random_graph
from support.torch_exports import EXPORTERS, Model, export
from tidegate import readers

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters have a great deal to say

FORMATS = Path(__file__).with_name("formats")


def gru(inputs=4):
    return nn.GRU(inputs, 4, batch_first=True)


def in_time(function):
    """A model that starts with ``function(conv, x)``, on [N, C, T]."""
    return lambda conv, rnn, x: rnn(function(conv, x.transpose(1, 2)).transpose(1, 2))[0]


def block(conv, norm, rnn, gate, x):
    padded = nn.functional.pad(x.transpose(1, 2), (4, 0))
    e = x + torch.relu(norm(conv(padded))).transpose(1, 2)
    a, b = gate(e + rnn(e)[0]).chunk(2, -1)
    return a * torch.sigmoid(b)


def two_cells(first, second, x):
    h = first(x)[0]
    return second(0.5 * (torch.relu(h) - x) + 0.1)[0] * h[..., :1]


def learned_state(conv, rnn, table, x):
    e = conv(x.transpose(1, 2))[..., :-2].transpose(1, 2)
    return rnn(e, table.weight[:, None].expand(-1, e.shape[0], -1).contiguous())[0]


TRIMMED = nn.Conv1d(4, 4, 3, padding=2)
ON_THE_DEVICE = {
    "block": Model(
        block, nn.Conv1d(4, 4, 3, dilation=2), nn.BatchNorm1d(4), gru(), nn.Linear(4, 6)
    ),
    "trimmed": Model(in_time(lambda conv, x: conv(x)[..., :-2]), TRIMMED, gru()),
    "to its length": Model(in_time(lambda conv, x: conv(x)[..., : x.shape[-1]]), TRIMMED, gru()),
    "depthwise": Model(
        in_time(lambda conv, x: conv(nn.functional.pad(x, (1, 0)))),
        nn.Conv1d(4, 8, 2, groups=4),
        gru(8),
    ),
    "learned state": Model(learned_state, TRIMMED, gru(), nn.Embedding(1, 4)),
    "two cells": Model(two_cells, gru(), gru()),
    "knobs": Model(lambda rnn, head, x: head(rnn(x)[0]) + x[..., :1], gru(), nn.Linear(4, 1)),
    "last step": Model(
        lambda rnn, head, x: head(torch.relu(rnn((x - 3) / 2)[0][:, -1])) * 40 + 900,
        gru(),
        nn.Linear(4, 2),
    ),
}


@EXPORTERS
@pytest.mark.parametrize("name", ON_THE_DEVICE)
def test_a_torch_model_is_one_network_that_streams(tmp_path, model_tiny, name, dynamo):
    path = export(tmp_path, ON_THE_DEVICE[name], {"x": noise(2, 9, 4)}, dynamo, {"x": [0, 1]})
    (spec,) = readers.read(path).inputs
    x = noise(*(fixed or size for fixed, size in zip(spec.shape, (3, 11, 4), strict=True)))
    assert len(plan(check(path, {"x": x}, model_tiny))) == 1
    program = model_tiny.load(path)
    stream, (whole,) = program.stream(), program.run({"x": x}).values()
    chunks = [x] if spec.shape[1] else np.split(x, [1, 4], axis=1)
    parts = [y for chunk in chunks for y in stream.push({"x": chunk}).values()]
    assert_same_bits({"": parts[-1] if whole.ndim == 2 else np.hstack(parts)}, {"": whole})


@pytest.mark.parametrize("suffix", ["keras", "tflite"])
def test_a_keras_model_in_its_own_units_is_one_network(model_tiny, suffix):
    program = model_tiny.load(FORMATS / f"small_layers.{suffix}")
    recorded = np.load(FORMATS / "small_layers.npz")
    assert len(plan(program.graph)) == 1
    (y,) = program.stream().push({"x": recorded["x"]}).values()
    assert np.abs(y - recorded["y"]).max() < recorded["y"].std() / 200


GRU = "g = GRU<hidden_size=4>({}, W, R)  h = Squeeze(g, one)"
CONV = "t = Transpose<perm=[1,2,0]>({})  u = Conv<{}>(t, {})  c = Transpose<perm=[2,0,1]>(u)"
CONSTANTS = {
    "W": (1, 12, 4),
    "R": (1, 12, 4),
    "head": (4, 4),
    "k": (4, 4, 3),
    "step": np.tile(np.float32([1, -1]), (4, 4, 1)) * noise(4, 4, 1),
    "one": [1],
    "half": 0.5,
    "tiny": 1e-3,
    "mean": 1013.0,
    "each_step": (5, 1, 1),
}


def after_a_cell(rest):
    return f"{GRU.format('x')}  {rest}"


def convolved(options, kernel="k"):
    return f"{CONV.format('x', options, kernel)}  {GRU.format('c')}  y = Identity(h)"


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (f"a = Abs(x)  b = Mul(a, half)  {GRU.format('b')}  y = Identity(h)", None),
        (after_a_cell("a = Mul(h, h)  b = Tanh(a)  y = Softmax(b)"), None),
        (after_a_cell("y = Mul(h, each_step)"), None),
        (after_a_cell("a = Gather(h, last)  y = Relu(a)"), None),
        (convolved("pads=[1,1]"), None),
        (convolved("pads=[2,0], strides=[2]"), None),
        (convolved("pads=[400,0], dilations=[200]"), "401 steps of 4 values, is too large"),
        (convolved("pads=[1,0]", "step"), "units that no weights show"),
        (f"a = Mul(x, x)  {GRU.format('a')}  y = Identity(h)", "units that no weights show"),
        (after_a_cell("a = Mul(h, tiny)  y = Add(a, x)"), "more digits than fp16"),
    ],
)
def test_what_saves_no_trip_or_costs_accuracy_stays_on_the_host(tmp_path, model_tiny, body, why):
    path = save(tmp_path, f"(float[5, N, 4] x) => (y) {{ {body} }}", last=-1, **CONSTANTS)
    graph = check(path, {"x": noise(5, 2, 4)}, model_tiny)
    assert sorted(plan(graph)) == ["GRU 4→4", "host"]
    (reason,) = (step.reason for where, step in graph.placement() if where == "host")
    assert why in reason if why else reason is None


def test_a_skip_in_its_own_units_keeps_every_digit(tmp_path, model_tiny):
    body = f"z = Sub(x, mean)  {GRU.format('z')}  p = MatMul(h, head)  y = Add(p, x)"
    path = save(tmp_path, f"(float[T, N, 4] x) => (y) {{ {body} }}", **CONSTANTS)
    x = {"x": 1013 + noise(20, 2, 4)}
    assert plan(readers.read(path)) == ["Scale 4, GRU 4→4, Dense 4→4", "host"]
    assert np.abs(model_tiny.load(path).run(x)["y"] - original(path, x)["y"]).max() < 3e-3


def test_a_convolution_on_the_host_cannot_be_streamed(tmp_path):
    path = save(tmp_path, f"(float[T, N, 4] x) => (y) {{ {convolved('pads=[2,0]')} }}", **CONSTANTS)
    (step,) = readers.read(path).device_steps
    assert readers.read(path).why_not_streamable() is None
    hosted = readers.read(path, on_host=[step.network.layers[0].name])
    assert "mixes time steps" in hosted.why_not_streamable()


def test_a_model_that_hands_back_its_state_pads_every_call_afresh(tmp_path, model_tiny):
    cell = "g, last = GRU<hidden_size=4>(c, W, R, , , first)  y = Squeeze(g, one)"
    text = f"""(float[T, 1, 4] x, float[1, 1, 4] first) => (y, last) {{
        {CONV.format("x", "pads=[2,0]", "k")}  {cell} }}"""
    path, state = save(tmp_path, text, **CONSTANTS), np.zeros((1, 1, 4), np.float32)
    stream = model_tiny.load(path).stream()
    for x in noise(2, 5, 1, 4):
        expected, state = original(path, {"x": x, "first": state}).values()
        np.testing.assert_allclose(stream.push({"x": x})["y"], expected, atol=3e-3)


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 24)) for n in range(200)]
)
def test_random_models(tmp_path, model_85f, seed):
    path, x = random_graph(tmp_path, seed, own_units=seed % 3 > 0)
    y, expected = model_85f.load(path).run({"x": x})["y"], original(path, {"x": x})["y"]
    error, spread = (y - expected)[8:], expected[8:].astype(float).std(axis=(0, 1))
    assert np.sqrt(np.square(error).mean()) <= np.sqrt(np.square(spread).mean()) / 25
    if seed % 3 == 0:
        check(path, {"x": x})


def test_a_long_chain_before_a_cell(tmp_path, model_85f):
    links = "".join(
        f"a{n} = Tanh(e{n})  b{n} = Neg(a{n})  e{n + 1} = Neg(b{n})  " for n in range(99)
    )
    body = f"e0 = MatMul(x, head)  {links}  {GRU.format('e99')}  y = Identity(h)"
    path = save(tmp_path, f"(float[T, N, 4] x) => (y) {{ {body} }}", **CONSTANTS)
    assert len(plan(check(path, {"x": noise(5, 2, 4)}, model_85f))) == 1
