"""Models as torch's two exporters write them, against onnxruntime."""

import numpy as np
import pytest
import torch
from torch import nn

from support.onnx_models import assert_same, check, noise, plan
from support.torch_exports import EXPORTERS, Model, export
from tidegate import UnsupportedError, readers
from tidegate.reference import ReferenceProgram
from tidegate.runtime.program import Program

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters have a great deal to say


def unrolled(cell, head, x):
    state, outputs = None, []
    for step in x.unbind(1):
        state = cell(step, state)
        outputs.append(state[0] if isinstance(state, tuple) else state)
    return head(torch.stack(outputs, 1))


def skip(dense, first, second, head, x):
    e = torch.tanh(dense(x))
    v = first(e)[0]
    return torch.sigmoid(head(second(torch.cat([e, v, x], -1))[0]))


def attention(rnn, score, head, x):
    y = rnn(x)[0]
    return head((torch.softmax(score(y), 1) * y).sum(1))


def learned_state(rnn, table, x):
    return rnn(x, table.weight[:, None].expand(-1, x.shape[0], -1).contiguous())[0]


def lstm(inputs=5, **options):
    return nn.LSTM(inputs, 6, batch_first=True, **options)


def gru(inputs=5, **options):
    return nn.GRU(inputs, 6, batch_first=True, **options)


def headed(rnn, head, x):
    return head(rnn(x)[0])


# Each takes [N, T, 5]: the model, what runs where, and whether chunks give a long call's results.
SEQUENCE_MODELS = {
    "stacked": (
        Model(headed, lstm(num_layers=2), nn.Linear(6, 3)),
        ["LSTM 5→6, LSTM 6→6, Dense 6→3"],
        True,
    ),
    "no_bias": (
        Model(headed, gru(bias=False), nn.Linear(6, 1, bias=False)),
        ["GRU 5→6, Dense 6→1"],
        True,
    ),
    "deep_head": (
        Model(
            headed,
            gru(),
            nn.Sequential(nn.Linear(6, 4), nn.ReLU(), nn.Linear(4, 3), nn.Softmax(-1)),
        ),
        ["GRU 5→6, Dense 6→4 relu, Dense 4→3", "host"],
        True,
    ),
    "skip": (
        Model(skip, nn.Linear(5, 4), gru(4), lstm(15), nn.Linear(6, 2)),
        ["Dense 5→4 tanh, GRU 4→6, LSTM 15→6, Dense 6→2 sigmoid"],
        True,
    ),
    "residual": (
        Model(lambda rnn, head, x: head(rnn(x)[0]) + x, lstm(), nn.Linear(6, 5)),
        ["LSTM 5→6, Dense 6→5, Add 5"],
        True,
    ),
    "layer_norm": (
        Model(lambda a, norm, b, x: b(norm(a(x)[0]))[0], lstm(), nn.LayerNorm(6), gru(6)),
        ["LSTM 5→6", "host", "GRU 6→6"],
        True,
    ),
    "learned_state": (Model(learned_state, gru(), nn.Embedding(1, 6)), ["GRU 5→6"], True),
    "bidirectional": (
        Model(headed, lstm(bidirectional=True), nn.Linear(12, 3)),
        ["LSTM 5→6", "LSTM 5→6 (backward)", "Dense 12→3"],
        False,
    ),
    "convolution": (
        Model(
            lambda conv, rnn, x: rnn(conv(x.permute(0, 2, 1)).permute(0, 2, 1))[0],
            nn.Conv1d(5, 4, 3, padding=1),
            gru(4),
        ),
        ["host", "GRU 4→6"],
        False,
    ),
    "attention": (
        Model(attention, gru(), nn.Linear(6, 1), nn.Linear(6, 3)),
        ["GRU 5→6, Dense 6→1", "host"],
        False,
    ),
    "mean": (Model(lambda rnn, x: rnn(x)[0].mean(1), gru()), ["GRU 5→6", "host"], False),
    "flipped": (Model(lambda rnn, x: rnn(x.flip(1))[0], gru()), ["GRU 5→6 (backward)"], False),
}


@EXPORTERS
@pytest.mark.parametrize("name", SEQUENCE_MODELS)
def test_sequence_models(tmp_path, model_tiny, name, dynamo):
    model, placement, streams = SEQUENCE_MODELS[name]
    path = export(tmp_path, model, {"x": noise(2, 7, 5)}, dynamo, {"x": [0, 1]})
    (spec,) = readers.read(path).inputs
    assert (spec.batch_axis, spec.time_axis) == (0, 1)
    x = noise(*(fixed or size for fixed, size in zip(spec.shape, (3, 9, 5), strict=True)))
    graph = check(path, {"x": x}, model_tiny)
    assert plan(graph) == placement

    program = Program(graph, ReferenceProgram)
    if not streams:
        with pytest.raises(UnsupportedError, match="cannot be streamed"):
            program.stream()
        return
    stream, ((output, whole),) = program.stream(), program.run({"x": x}).items()
    chunks = [x] if spec.shape[1] else np.split(x, [1, 4], axis=1)
    joined = np.concatenate([stream.push({"x": chunk})[output] for chunk in chunks], axis=1)
    assert_same({output: joined}, {output: whole})


@EXPORTERS
@pytest.mark.parametrize(
    "last", [lambda y, h: y[:, -1], lambda y, h: h[-1]], ids=["last_output", "final_state"]
)
def test_a_last_step_head_follows_the_stream(tmp_path, model_tiny, last, dynamo):
    model = Model(lambda rnn, head, x: head(last(*rnn(x))), gru(num_layers=2), nn.Linear(6, 3))
    x = noise(2, 4, 5)
    path = export(tmp_path, model, {"x": x}, dynamo, {"x": [0, 1]})
    graph = check(path, {"x": x}, model_tiny)
    assert plan(graph) == ["GRU 5→6, GRU 6→6, Dense 6→3"]
    stream = Program(graph, ReferenceProgram).stream()
    stream.push({"x": x})
    (result,) = stream.push({"x": x}).values()
    expected = model(torch.from_numpy(np.concatenate([x, x], axis=1))).detach().numpy()
    np.testing.assert_allclose(result, expected, atol=1e-5)


@EXPORTERS
def test_an_embedding_takes_integers(tmp_path, model_tiny, dynamo):
    model = Model(
        lambda table, *rest: headed(*rest[:2], table(rest[2])),
        nn.Embedding(9, 5),
        lstm(),
        nn.Linear(6, 9),
    )
    inputs = {"x": np.array([[1, 8, 0], [4, 4, 2]])}
    graph = check(export(tmp_path, model, inputs, dynamo, {"x": [0, 1]}), inputs, model_tiny)
    assert plan(graph) == ["host", "LSTM 5→6, Dense 6→9"]
    assert graph.why_not_streamable() is None


@EXPORTERS
@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
@pytest.mark.parametrize("cell", [False, True], ids=["layer", "cell"])
def test_state_inputs_can_be_left_to_the_stream(tmp_path, model_tiny, kind, cell, dynamo):
    def step(rnn, x, *state):
        return rnn(x, state if kind == "LSTM" else state[0])

    # Inputs as wide as the state, so that a cell's x and h cannot be told apart by their shapes.
    rnn = getattr(nn, f"{kind}Cell")(6, 6) if cell else getattr(nn, kind)(6, 6, num_layers=2)
    names = ["h", "c"] if kind == "LSTM" else ["h"]
    state = {n: noise(*[2] * (not cell), 3, 6, seed=seed) for seed, n in enumerate(names, 1)}
    x = noise(*[4] * (not cell), 3, 6)
    path = export(tmp_path, Model(step, rnn), {"x": x, **state}, dynamo)
    graph = check(path, {"x": x, **state}, model_tiny)
    assert plan(graph) == [", ".join([f"{kind} 6→6"] * (1 if cell else 2))]
    assert [spec.name for spec in graph.inputs if spec.default == 0] == names

    program = Program(graph, ReferenceProgram)
    stream = program.stream()
    first = stream.push({"x": x, **state})
    handed_back = dict(zip(names, list(first.values())[-len(names) :], strict=True))
    assert_same(stream.push({"x": x}), program.run({"x": x, **handed_back}))


@EXPORTERS
@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_an_unrolled_cell_is_one_layer(tmp_path, model_tiny, kind, dynamo):
    model = Model(unrolled, getattr(nn, f"{kind}Cell")(5, 6), nn.Linear(6, 3))
    inputs = {"x": noise(2, 3 if dynamo else 100, 5)}
    graph = check(export(tmp_path, model, inputs, dynamo), inputs, model_tiny)
    assert plan(graph) == [f"{kind} 5→6, Dense 6→3"]
    assert graph.why_not_streamable() is None


@EXPORTERS
@pytest.mark.parametrize(
    "options", [{"nonlinearity": "relu", "num_layers": 2}, {"bidirectional": True}, {"bias": False}]
)
def test_plain_rnn_which_dynamo_unrolls(tmp_path, model_tiny, options, dynamo):
    model = Model(lambda rnn, x: rnn(x), nn.RNN(5, 6, batch_first=True, **options))
    inputs = {"x": noise(2, 4, 5)}
    graph = check(export(tmp_path, model, inputs, dynamo), inputs, model_tiny)
    assert "host" not in plan(graph)
    assert sum(len(step.recurrent) for step in graph.device_steps) == 1 + ("bias" not in options)


def test_a_decoder_that_feeds_on_its_output(tmp_path, model_tiny):
    def decode(encoder, cell, head, x):
        h, y, outputs = encoder(x)[1][0], x[:, -1], []
        for _ in range(3):
            h = cell(y, h)
            outputs.append(y := head(h))
        return torch.stack(outputs, 1)

    model, inputs = Model(decode, gru(), nn.GRUCell(5, 6), nn.Linear(6, 5)), {"x": noise(2, 4, 5)}
    graph = check(export(tmp_path, model, inputs, False), inputs, model_tiny)
    assert "host" not in plan(graph)
    assert "initial state is computed from the input 'x'" in graph.why_not_streamable()


@EXPORTERS
def test_a_sequence_without_a_batch_axis(tmp_path, model_tiny, dynamo):
    model, inputs = Model(headed, nn.LSTM(1, 6), nn.Linear(6, 1)), {"x": noise(7, 1)}
    graph = check(export(tmp_path, model, inputs, dynamo), inputs, model_tiny)
    assert plan(graph) == ["LSTM 1→6, Dense 6→1"]
    assert (graph.inputs[0].time_axis, graph.why_not_streamable()) == (0, None)


def test_packed_sequences(tmp_path, model_tiny):
    def packed(rnn, head, x, lengths):
        y, h = rnn(nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False))
        return head(nn.utils.rnn.pad_packed_sequence(y, True)[0]), h

    inputs = {"x": noise(3, 4, 5), "h": np.array([2, 4, 1])}
    for both in (False, True):
        model = Model(packed, gru(num_layers=2, bidirectional=both), nn.Linear(6 + 6 * both, 2))
        check(export(tmp_path, model, inputs, False), inputs, model_tiny)
