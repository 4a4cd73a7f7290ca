"""What acts on each step alone: it is one layer however it is spelled, and it streams."""

import numpy as np
import pytest
import torch
from torch import nn

from support.onnx_models import assert_same, check, noise, plan
from support.torch_exports import Model, export
from tidegate import Program
from tidegate.reference import ReferenceProgram

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters have a great deal to say

X = noise(2, 7, 5)


def each_step(function, x):
    return torch.stack([function(step) for step in x.unbind(1)], 1)


def cell_with_layers(front, cell, head, x):
    h, outputs = None, []
    for step in x.unbind(1):
        h = cell(torch.relu(front(step)), h)
        outputs.append(torch.sigmoid(head(h)))
    return torch.stack(outputs, 1)


def gru(inputs=5):
    return nn.GRU(inputs, 6, batch_first=True)


@pytest.mark.parametrize(
    ("model", "placement"),
    [
        (
            Model(lambda rnn, head, x: each_step(head, rnn(x)[0]), gru(), nn.Linear(6, 3)),
            ["GRU 5→6, Dense 6→3"],
        ),
        (
            Model(
                lambda rnn, head, x: torch.cat(list(map(head, rnn(x)[0].unbind(1))), 1),
                gru(),
                nn.Linear(6, 1),
            ),
            ["GRU 5→6, Dense 6→1"],
        ),
        (
            Model(
                lambda rnn, head, x: each_step(head, rnn(x)[0]),
                gru(),
                nn.Sequential(nn.Linear(6, 4), nn.Tanh(), nn.Linear(4, 3), nn.Softmax(-1)),
            ),
            ["GRU 5→6, Dense 6→4 tanh, Dense 4→3", "host"],
        ),
        (
            Model(cell_with_layers, nn.Linear(5, 4), nn.GRUCell(4, 6), nn.Linear(6, 2)),
            ["Dense 5→4 relu, GRU 4→6, Dense 6→2 sigmoid"],
        ),
    ],
    ids=["stacked", "concatenated", "deep", "around a cell"],
)
@pytest.mark.parametrize("streams", [1, 2])
def test_a_dense_layer_unrolled_over_time_is_one_layer(tmp_path, model, placement, streams):
    inputs = {"x": X[:streams]}
    graph = check(export(tmp_path, model, inputs, False), inputs)
    assert plan(graph) == placement
    assert graph.why_not_streamable() is None


def test_steps_with_weights_of_their_own_are_not_one_layer(tmp_path):
    def heads(rnn, layers, x):
        steps = zip(layers, rnn(x)[0].unbind(1), strict=True)
        return torch.stack([head(step) for head, step in steps], 1)

    model = Model(heads, gru(), nn.ModuleList(nn.Linear(6, 2) for _ in range(7)))
    graph = check(export(tmp_path, model, {"x": X}, False), {"x": X})
    assert "mixes time steps" in graph.why_not_streamable()


def attend_to_features(_, y):
    rows = y.reshape(*y.shape[:2], 3, 2)
    return (torch.softmax(rows @ rows.transpose(2, 3), -1) @ rows).flatten(2)


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    ("function", "layer", "streams"),
    [
        (lambda norm, y: norm(y), nn.LayerNorm(6), True),
        (lambda _, y: (y - y.mean(-1, True)) / y.std(-1, keepdim=True), nn.Identity(), True),
        (lambda _, y: y * torch.rsqrt(y.pow(2).mean(-1, True) + 1e-5), nn.Identity(), True),
        (lambda _, y: nn.functional.normalize(y, dim=-1), nn.Identity(), True),
        (lambda _, y: torch.log_softmax(y, -1), nn.Identity(), True),
        (lambda norm, y: norm(y.flatten(0, 1)).reshape(y.shape), nn.GroupNorm(2, 6), True),
        (lambda norm, y: norm(y), nn.InstanceNorm1d(7), True),
        (lambda _, y: y.cumsum(-1), nn.Identity(), True),
        (attend_to_features, nn.Identity(), True),
        (lambda norm, y: norm(y.transpose(1, 2)).transpose(1, 2), nn.GroupNorm(2, 6), False),
        (lambda _, y: torch.softmax(y @ y.transpose(1, 2), -1) @ y, nn.Identity(), False),
        (lambda _, y: y - y.mean((1, 2), True), nn.Identity(), False),
    ],
    ids=range(12),
)
def test_normalising_across_features_streams(tmp_path, function, layer, streams, opset):
    model = Model(lambda a, f, b, x: b(function(f, a(x)[0]))[0], gru(), layer, gru(6))
    dynamic = None if isinstance(layer, nn.InstanceNorm1d) else {"x": [0, 1]}
    path = export(tmp_path, model, {"x": X}, False, dynamic, opset_version=opset)
    program = Program(check(path, {"x": X}), ReferenceProgram)
    assert (program.graph.why_not_streamable() is None) == streams
    if streams and dynamic:
        stream, ((name, whole),) = program.stream(), program.run({"x": X}).items()
        chunks = [stream.push({"x": chunk})[name] for chunk in np.split(X, [1, 4], axis=1)]
        assert_same({name: np.concatenate(chunks, axis=1)}, {name: whole})


def test_a_layer_across_frequency_starts_afresh_at_every_step(tmp_path):
    def dual_path(across, along, x):
        n, t, f, c = x.shape
        y = across(x.reshape(n * t, f, c))[0].reshape(n, t, f, 6).transpose(1, 2)
        return along(y.reshape(n * f, t, 6))[0].reshape(n, f, t, 6)

    across = nn.GRU(5, 3, batch_first=True, bidirectional=True)
    x = noise(2, 7, 4, 5)
    path = export(tmp_path, Model(dual_path, across, gru(6)), {"x": x}, False, {"x": [0, 1]})
    program = Program(check(path, {"x": x}), ReferenceProgram)
    stream, ((name, whole),) = program.stream(), program.run({"x": x}).items()
    chunks = [stream.push({"x": chunk})[name] for chunk in np.split(x, [1, 4], axis=1)]
    assert_same({name: np.concatenate(chunks, axis=2)}, {name: whole})
