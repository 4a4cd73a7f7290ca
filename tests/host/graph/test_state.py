"""Models that take their state in and hand it back, against feeding it back by hand."""

import numpy as np
import pytest
import torch
from torch import nn

from support.onnx_models import assert_same, noise, original, plan, save
from support.torch_exports import EXPORTERS, export
from tidegate import InputError, Program, UnsupportedError, readers
from tidegate.cli import main
from tidegate.reference import ReferenceProgram

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters have a great deal to say

CALLS = 5
WEIGHTS = {"W": (1, 12, 4), "R": (1, 12, 4), "W4": (1, 16, 4), "R4": (1, 16, 4), "k": (4, 4, 2)}
NUMBERS = {f"i{n}": [n] for n in range(4)} | {"end": [2**62], "decay": 0.9, "rest": 0.1}
GRU = "s, h2 = GRU<hidden_size=4>(x, W, R, , , h)  y = Squeeze(s, i1)"
X, H = "float[1, 1, 4] x", "float[1, 1, 4] h"


def model(folder, inputs, outputs, body):
    text = f"({inputs}) => ({outputs}) {{ {body} }}".replace(", , ,", ', "", "",')
    return save(folder, text, **WEIGHTS, **NUMBERS, m=(4, 4))


def check_calls(path, pairs, **options):
    """Require the results of onnxruntime with ``pairs`` fed back, and return the graph."""
    graph = readers.read(path, **options)
    specs = [spec for spec in graph.inputs if spec.holds is None]
    shapes = {spec.name: [size or 3 for size in spec.shape] for spec in specs}
    assert {spec.name for spec in specs if spec.state} == set(pairs.values())
    data = {
        name: noise(CALLS, *shape, seed=seed)
        for seed, (name, shape) in enumerate(shapes.items())
        if name not in pairs.values()
    }
    state = {name: np.zeros(shapes[name], np.float32) for name in pairs.values()}
    program = Program(graph, ReferenceProgram)
    stream, together = program.stream(), program.stream().push_calls(data)
    for call in range(CALLS):
        inputs = {name: calls[call] for name, calls in data.items()}
        expected = original(path, inputs | state)
        state = {name: expected[output] for output, name in pairs.items()}
        assert_same(stream.push(inputs), expected)
        results = [output.name for output in graph.outputs if not output.state]
        assert_same({k: together[k][call] for k in results}, {k: expected[k] for k in results})
    return graph


def fed_back(graph):
    return [spec.name for spec in graph.inputs if spec.fed_by]


MODELS = {
    "outputs in another order than inputs": (
        f"{H}, {X}, float[1, 1, 4] c",
        "c2, h2, y",
        "s, h2, c2 = LSTM<hidden_size=4>(x, W4, R4, , , h, c)  q = Squeeze(s, i1)  y = Abs(q)",
        {"h2": "h", "c2": "c"},
        [],
    ),
    "packed one way and unpacked another": (
        f"{X}, float[2, 1, 4] p",
        "y, p2",
        """h, c = Split<axis=0>(p)  y, h2, c2 = LSTM<hidden_size=4>(x, W4, R4, , , h, c)
        p2 = Concat<axis=0>(c2, h2)""",
        {"p2": "p"},
        ["p"],
    ),
    "only h is handed back": (
        f"{X}, {H}",
        "y, h2",
        "y, h2 = LSTM<hidden_size=4>(x, W4, R4, , , h)",
        {"h2": "h"},
        ["h"],
    ),
    "the state is the result": (f"{X}, {H}", "h2", GRU, {"h2": "h"}, []),
    "the host reads the old state": (
        f"{X}, {H}",
        "z, h2",
        f"{GRU}  z = Sub(y, h)",
        {"h2": "h"},
        ["h"],
    ),
    "a flag clears the state": (
        f"{X}, float[1, 1, 4] p, float[1] keep",
        "y, h2",
        f"h = Mul(p, keep)  {GRU}",
        {"h2": "p"},
        ["p"],
    ),
    "a second input is added to the result": (
        f"{X}, float[1, 1, 4] dry, {H}",
        "z, h2",
        f"{GRU}  z = Add(y, dry)",
        {"h2": "h"},
        [],
    ),
    "a second input is masked": (
        f"{X}, float[1, 1, 4] spectrum, {H}",
        "z, level, h2",
        f"{GRU}  z = Mul(y, spectrum)  level = ReduceMax(y)",
        {"h2": "h"},
        [],
    ),
    "the input is echoed": (f"{X}, {H}", "y, e, h2", f"{GRU}  e = Identity(x)", {"h2": "h"}, []),
    "caches of one frame, all of a shape": (
        "float[1, 4, 1] a, float[1, 4, 1] f, float[1, 4, 1] b",
        "b2, z, a2",
        """af = Concat<axis=2>(a, f)  u = Conv(af, k)  x = Transpose<perm=[2, 0, 1]>(u)
        s = GRU<hidden_size=4>(x, W, R)  y = Squeeze(s, i1)  b2 = Transpose<perm=[1, 2, 0]>(y)
        by = Concat<axis=2>(b, b2)  z = Conv(by, k)  a2 = Identity(f)""",
        {"a2": "a", "b2": "b"},
        ["a", "b"],
    ),
    "newest frame first": (
        f"{X}, {H}, float[3, 1, 4] q",
        "z, h2, q2",
        f"{GRU}  old = Slice(q, i0, i2, i0)  q2 = Concat<axis=0>(y, old)  z = ReduceMax(q2)",
        {"h2": "h", "q2": "q"},
        ["q"],
    ),
    "a running mean": (
        f"float[1, 1, 4] f, {H}, float[1, 4] a",
        "y, h2, b",
        f"""row = Squeeze(f, i0)  p = Mul(a, decay)  q = Mul(row, rest)  b = Add(p, q)
        x = Sub(f, b)  {GRU}""",
        {"h2": "h", "b": "a"},
        ["a"],
    ),
    "overlap and add": (
        f"{X}, {H}, float[1, 1, 3] a",
        "z, h2, b",
        f"""{GRU}  z0 = Slice(y, i0, i1, i2)  zero = Sub(z0, z0)  wide = Concat<axis=2>(a, zero)
        sum = Add(wide, y)  z = Slice(sum, i0, i1, i2)  b = Slice(sum, i1, end, i2)""",
        {"h2": "h", "b": "a"},
        ["a"],
    ),
    "a sum that is named as state": (
        f"{X}, {H}, float[1, 1, 4] total_in",
        "z, h2, total_out",
        f"{GRU}  total_out = Add(total_in, x)  z = Mul(y, total_out)",
        {"h2": "h", "total_out": "total_in"},
        ["total_in"],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_state_is_found_by_dataflow(tmp_path, name):
    inputs, outputs, body, pairs, through_host = MODELS[name]
    assert fed_back(check_calls(model(tmp_path, inputs, outputs, body), pairs)) == through_host


@pytest.mark.parametrize("name", ["the state is the result", "only h is handed back"])
def test_a_layer_on_the_host_keeps_its_state(tmp_path, name):
    inputs, outputs, body, pairs, _ = MODELS[name]
    path = model(tmp_path, inputs, outputs, body)
    (layer,) = readers.read(path).device_steps[0].recurrent
    graph = check_calls(path, pairs, on_host=[layer])
    assert plan(graph) == ["host"]
    stream, x, h = Program(graph, ReferenceProgram).stream(), noise(1, 1, 4), noise(1, 1, 4, seed=1)
    stream.push({"x": x})
    for given in (h, np.maximum(h, 0), 0 * h):
        assert_same(stream.push({"x": x, "h": given}), original(path, {"x": x, "h": given}))


@pytest.mark.parametrize("on_host", [[], ["GRU"]])
def test_an_input_that_starts_two_layers_is_the_next_state_of_neither(tmp_path, on_host):
    body = f"{GRU}  t, g = GRU<hidden_size=4>(y, R, W, , , h)"
    path, x = model(tmp_path, f"float[T, 1, 4] x, {H}", "t, g", body), noise(4, 1, 4)
    stream = Program(readers.read(path, on_host=on_host), ReferenceProgram).stream()
    stream.push({"x": x[:2]})
    expected = original(path, {"x": x, "h": np.zeros((1, 1, 4), np.float32)})
    assert_same(stream.push({"x": x[2:]}), expected | {"t": expected["t"][2:]})


AMBIGUOUS = (
    f"float[1, 1, 4] f, float[1, 1, 4] a, {H}",
    "y, h2, b",
    f"p = Mul(a, decay)  q = Mul(f, rest)  b = Add(p, q)  x = Sub(f, b)  {GRU}",
)


def test_ambiguous_state_is_named_and_the_advice_works(tmp_path):
    path = model(tmp_path, *AMBIGUOUS)
    with pytest.raises(UnsupportedError, match=r"'b' feeds 'f' or 'b' feeds 'a'.*--state OUT=IN"):
        Program(readers.read(path), ReferenceProgram).stream()
    assert fed_back(check_calls(path, {"h2": "h", "b": "a"}, state={"b": "a"})) == ["a"]
    assert not fed_back(check_calls(path, {"h2": "h"}, state={"b": ""}))


@pytest.mark.parametrize("given", [{}, {"a": noise(1, 1, 4)}], ids=["left out", "given once"])
def test_the_command_says_so_too(tmp_path, capsys, given):
    np.savez(tmp_path / "in.npz", f=noise(CALLS, 1, 1, 4), **given)
    files = model(tmp_path, *AMBIGUOUS), tmp_path / "in.npz", "-o", tmp_path / "out.npz"
    for advice, status in (([], 1), (["--state", "b=a"], 0)):
        with pytest.raises(SystemExit) as exit:
            main(["run", *map(str, files), *advice])
        assert exit.value.code == status
        assert ("'b' feeds 'a'" in capsys.readouterr().err) == bool(status)


def test_state_that_the_host_changes_is_not_guessed(tmp_path):
    path = model(tmp_path, f"{X}, {H}", "z", f"{GRU}  z = MatMul(h2, m)")
    assert "whether 'z' feeds 'h'" in readers.read(path).why_not_streamable()
    assert fed_back(check_calls(path, {"z": "h"}, state={"z": "h"})) == ["h"]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"c": "a"}, r"names 'c'; the model's outputs are \['y', 'h2', 'b'\]"),
        ({"b": "c"}, r"names 'c'; the model's inputs are \['f', 'a', 'h'\]"),
        ({"b": "a", "y": "a"}, "two outputs feed 'a'"),
        ({"b": "a", "y": "f", "h2": "h"}, "no input for its data"),
        ("b=a", "state must map outputs' names to inputs' names"),
    ],
)
def test_state_that_cannot_be(tmp_path, state, message):
    with pytest.raises(InputError, match=message):
        readers.read(model(tmp_path, *AMBIGUOUS), state=state)


def test_state_of_another_shape(tmp_path):
    path = model(tmp_path, *MODELS["a running mean"][:3])
    with pytest.raises(InputError, match=r"'y', float32 \[1, 1, 4\], feed 'a', float32 \[1, 4\]"):
        readers.read(path, state={"y": "a"})


def test_one_sum_is_not_mistaken_for_another(tmp_path):
    """With one pair given, a cache that is still in doubt is not dropped in silence."""
    body = f"{GRU}  p2 = Add(p, x)  q2 = Add(q, x)  pq = Mul(p2, q2)  z = Mul(y, pq)"
    path = model(
        tmp_path, f"{X}, {H}, float[2, 1, 4] p, float[3, 1, 1, 4] q", "z, h2, p2, q2", body
    )
    assert "whether 'q2' feeds 'q'" in readers.read(path, state={"p2": "p"}).why_not_streamable()


class Enhancer(nn.Module):
    """Causal convolutions, gates with a GRU each, and grouped GRUs across frequency and time."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(4, 4, (3, 3), dilation=(gap, 1), padding=(0, 1)) for gap in (1, 2, 1, 1)
        )
        self.gates = nn.ModuleList(nn.GRU(4, 4, batch_first=True) for _ in range(2))
        self.intra = nn.ModuleList(
            nn.GRU(2, 1, batch_first=True, bidirectional=True) for _ in range(2)
        )
        self.inter = nn.ModuleList(nn.GRU(2, 2, batch_first=True) for _ in range(2))
        self.norm, self.dense = nn.LayerNorm((5, 4)), nn.Linear(4, 4)

    def convolve(self, index, x, cache):
        frames = torch.cat([cache, x], 2)
        return self.convs[index](frames), frames[:, :, 1:]

    def forward(self, x, packed, first, second, gates, inter):
        y, batch, packed, gates = x, x.shape[0], packed.clone(), gates.clone()
        for index, span in enumerate((slice(2), slice(2, 6))):
            y, packed[:, :, span] = self.convolve(index, y, packed[:, :, span])
            gate, gates[index] = self.gates[index](y.pow(2).mean(3).transpose(1, 2), gates[index])
            y = y * gate.sigmoid().transpose(1, 2)[..., None]
        y = y.permute(0, 2, 3, 1)
        halves = y.reshape(-1, 5, 4).chunk(2, -1)
        across = torch.cat([rnn(half)[0] for rnn, half in zip(self.intra, halves, strict=True)], -1)
        y = y + self.norm(self.dense(across).reshape(batch, 1, 5, 4))
        groups = zip(self.inter, y.reshape(-1, 1, 4).chunk(2, -1), inter.chunk(2, -1), strict=True)
        along, inter = zip(*(rnn(part, h) for rnn, part, h in groups), strict=True)
        y = torch.cat(along, -1).reshape(batch, 1, 5, 4).permute(0, 3, 1, 2)
        y, first = self.convolve(2, y, first)
        y, second = self.convolve(3, y, second)
        return x * y, second, first, torch.cat(inter, -1), gates, packed


@EXPORTERS
def test_a_speech_enhancer_with_many_caches(tmp_path, dynamo):
    shapes = [(1, 4, 1, 5), (1, 4, 6, 5), (1, 4, 2, 5), (1, 4, 2, 5), (2, 1, 1, 4), (1, 5, 4)]
    inputs = {name: noise(*shape) for name, shape in zip("xabcde", shapes, strict=True)}
    path = export(tmp_path, Enhancer(), inputs, dynamo, output_names=list("yvwzut"))
    graph = check_calls(path, dict(zip("vwzut", "cbeda", strict=True)))
    assert sum(len(step.recurrent) for step in graph.device_steps) == 8
    assert "e" not in fed_back(graph)


def test_a_step_that_is_both_result_and_state_is_returned_for_every_call(tmp_path):
    graph = check_calls(
        model(tmp_path, f"{X}, {H}", "y, z", f"{GRU}  z = ReduceMax(y)"), {"y": "h"}
    )
    assert not any(output.state for output in graph.outputs)
