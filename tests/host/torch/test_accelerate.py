"""``accelerate`` against PyTorch itself."""

import copy
import json
import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

import tidegate
from support import golden, signals
from support.devices import Float64Device, assert_same_bits
from support.operators import Values
from tidegate.torch import accelerate


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tensors(result):
    if isinstance(result, PackedSequence):
        return list(pad_packed_sequence(result))
    if isinstance(result, tuple):
        return [tensor for item in result for tensor in tensors(item)]
    return [result]


def assert_agree(actual, expected, tolerance=golden.TOLERANCE):
    assert type(actual) is type(expected)
    for ours, theirs in zip(tensors(actual), tensors(expected), strict=True):
        assert ours.dtype == theirs.dtype
        golden.assert_close(ours.detach().double(), theirs.detach().double(), tolerance=tolerance)


def run_case(case, device):
    given = {key: torch.from_numpy(value) for key, value in case.inputs.items()}
    module = getattr(nn, case.remarks["op"])(**case.attrs)
    module.load_state_dict({key: given[key] for key in module.state_dict()})
    x, layout = given["input"], {"batch_first": module.batch_first}
    if "lengths" in given:
        x = pack_padded_sequence(x, given["lengths"], enforce_sorted=False, **layout)
    state = (given["h_0"], given["c_0"]) if "c_0" in given else given.get("h_0")
    y, state = accelerate(module, device)(x, state)
    if "lengths" in given:
        steps = given["input"].shape[module.batch_first]
        y, _ = pad_packed_sequence(y, total_length=steps, **layout)
    return dict(zip(["output", "h_n", "c_n"], tensors((y, state)), strict=False))


@pytest.mark.parametrize("name", golden.names("torch"))
def test_golden(name, model_85f):
    case = golden.load(name)
    result = run_case(case, model_85f)
    for field, expected in case.outputs.items():
        golden.assert_close(result[field], expected, field)


@pytest.mark.parametrize("rtl", ["rtl_tiny", pytest.param("rtl_85f", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", golden.names("torch"))
def test_rtl_has_the_models_bits(name, rtl, model_85f, request):
    case, device = golden.load(name), request.getfixturevalue(rtl)
    cycles, result = device.cycles, run_case(case, device)
    assert device.cycles > cycles
    for field, expected in run_case(case, model_85f).items():
        assert_same_bits(result[field], expected, field)


def test_saved_lstm(model_85f):
    case = golden.load(golden.FILES / "torch_lstm.io.npz")
    module = nn.LSTM(5, 17, num_layers=2, bidirectional=True)
    module.load_state_dict(torch.load(golden.FILES / "torch_lstm.pt", weights_only=True))
    result = tensors(accelerate(module, model_85f)(torch.from_numpy(case.inputs["x"])))
    for field, actual in zip(["output", "h_n", "c_n"], result, strict=True):
        golden.assert_close(actual, case.outputs[field], field)


@torch.no_grad()
def test_saved_gru_with_a_head(model_85f):
    case = golden.load(golden.FILES / "torch_gru_head.io.npz")
    module = nn.ModuleDict({"rnn": nn.GRU(7, 9, num_layers=2), "fc": nn.Linear(9, 3)})
    safetensors.torch.load_model(module, golden.FILES / "torch_gru_head.safetensors")
    fast = accelerate(module, model_85f)
    y = fast.fc(fast.rnn(torch.from_numpy(case.inputs["x"]))[0])
    golden.assert_close(y, case.outputs["y"])


def random_call(v):
    kind = v.pick(nn.LSTM, nn.GRU, nn.RNN, nn.LSTMCell, nn.GRUCell, nn.RNNCell)
    steps, streams, width, units = v.size(6), v.size(4), v.size(9), v.size(9, least=2)
    batch = [streams] if v.pick(True, True, False) else []
    options = v.some(bias=False)
    if kind in (nn.RNN, nn.RNNCell):
        options |= v.some(nonlinearity="relu")
    if kind is nn.LSTM:
        options |= v.some(proj_size=v.size(units - 1))
    if issubclass(kind, nn.RNNBase):
        options |= v.some(batch_first=True, bidirectional=True)
        options |= {"num_layers": v.size(3, least=2), "dropout": 0.5} if v.coin() else {}
    module = kind(width, units, **options).eval()

    if isinstance(module, nn.RNNCellBase):
        x, leading = torch.randn(*batch, width), batch
    else:
        x = torch.randn(*([*batch, steps] if module.batch_first else [steps, *batch]), width)
        leading = [module.num_layers * (1 + module.bidirectional), *batch]
        if batch and v.coin():
            lengths = torch.randint(1, steps + 1, batch)
            x = pack_padded_sequence(x, lengths, module.batch_first, enforce_sorted=False)
    h = torch.randn(*leading, options.get("proj_size", units))
    state = (h, torch.randn(*leading, units)) if kind in (nn.LSTM, nn.LSTMCell) else h
    return module, (x, state) if v.coin() else (x,)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("examples", [80, pytest.param(2000, marks=pytest.mark.slow)])
def test_random_modules(examples, model_85f):
    @settings(max_examples=examples)
    @given(st.data())
    def check(data):
        v = Values(data.draw)
        torch.manual_seed(v.rng.integers(2**32))
        module, arguments = random_call(v)
        expected = module(*arguments)
        assert_agree(accelerate(module, Float64Device())(*arguments), expected, tolerance=1e-5)
        assert_agree(accelerate(module, model_85f)(*arguments), expected)

    check()


class Residual(nn.GRU):
    def forward(self, x, gain=2):
        return x + gain * super().forward(x.flip(0))[0]


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        shared = Residual(4, 4)
        self.blocks = nn.Sequential(shared, nn.Linear(4, 4), shared)
        self.cells = nn.ModuleList([nn.LSTMCell(4, 3)])
        self.state = None

    def forward(self, x):
        for step in self.blocks(x):
            self.state = self.cells[0](step, self.state)
        return self.state


def test_nested_shared_and_subclassed_layers():
    module, x, device = Nested(), torch.randn(5, 2, 4), Float64Device()
    module(x)  # leaves a computed tensor on the module
    fast = accelerate(module, device)
    assert fast.blocks[0] is fast.blocks[2]
    assert_agree(fast(x), module(x), tolerance=1e-5)
    assert len(device.networks) == 2


def test_original_is_untouched():
    module, x, device = nn.LSTM(3, 4), torch.randn(5, 2, 3), Float64Device()
    attributes, before = set(vars(module)), module(x)
    fast = accelerate(module, device)
    assert fast.state_dict().keys() == module.state_dict().keys()
    fast.weight_hh_l0.zero_()
    assert_agree(module(x), before, tolerance=0)
    assert set(vars(module)) == attributes
    assert all(parameter.requires_grad for parameter in module.parameters())
    assert not device.networks


def test_forward_stack_is_one_network_loaded_until_its_weights_change():
    module, x, device = nn.GRU(3, 4, num_layers=3), torch.randn(5, 2, 3), Float64Device()
    fast = accelerate(module, device)
    fast(x), fast(x[:2, :1])
    assert [len(network.layers) for network in device.networks] == [3]
    for each in (module, fast):
        each.weight_hh_l1.data.mul_(-2)
    assert_agree(fast(x), module(x), tolerance=1e-5)


@pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
@pytest.mark.parametrize(
    "alter",
    [
        lambda m: m.register_forward_pre_hook(lambda _, args: (-args[0],)),
        lambda m: m.register_forward_hook(lambda _, args, result: (3 * result[0], result[1])),
        lambda m: parametrizations.orthogonal(m, "weight_hh_l0"),
        lambda m: nn.utils.weight_norm(m, "weight_ih_l0").weight_ih_l0_g.data.mul_(2),
        lambda m: prune.l1_unstructured(m, "weight_ih_l0", 0.5),
    ],
    ids=["pre-hook", "hook", "parametrization", "weight_norm", "prune"],
)
def test_hooks_and_parametrizations(alter):
    module, x, device = nn.LSTM(3, 4), torch.randn(5, 2, 3), Float64Device()
    alter(module)
    assert_agree(accelerate(module, device)(x), module(x), tolerance=1e-5)
    assert device.networks


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_results_have_the_inputs_type(dtype, model_85f):
    module, x = nn.GRU(3, 4, dtype=dtype), torch.randn(5, 2, 3, dtype=dtype)
    expected = copy.deepcopy(module).double()(x.double())
    result = accelerate(module, model_85f)(x)
    assert_agree(result, tuple(part.to(dtype) for part in expected), tolerance=2**-7)


def test_the_copy_can_be_converted_and_run_in_inference_mode(model_85f):
    module, x = nn.LSTM(3, 4), torch.randn(5, 2, 3)
    fast = accelerate(module, model_85f)
    with torch.inference_mode():
        assert_agree(fast(x), module(x))
    assert_agree(fast.double()(x.double()), module.double()(x.double()))


def test_copies_and_second_accelerations_are_independent():
    first, second, x = Float64Device(), Float64Device(), torch.randn(5, 2, 3)
    fast = accelerate(nn.RNN(3, 4), first)
    moved, twin = accelerate(fast, second), copy.deepcopy(fast)
    twin.weight_ih_l0.zero_()
    assert_agree(moved(x), fast(x), tolerance=0)
    assert not torch.equal(twin(x)[0], fast(x)[0])
    assert (len(first.networks), len(second.networks)) == (2, 1)
    with pytest.raises(tidegate.UnsupportedError, match="state_dict"):
        pickle.dumps(fast)


def test_a_head_can_be_trained_but_no_gradient_passes_through(model_85f):
    fast, head, x = accelerate(nn.GRU(3, 4), model_85f), nn.Linear(4, 1), torch.randn(5, 2, 3)
    head(fast(x)[0]).sum().backward()
    assert head.weight.grad.any()
    with pytest.raises(tidegate.UnsupportedError, match="gradients"):
        fast(x.requires_grad_())[0].sum().backward()


class HandWritten(nn.RNNCell):
    def forward(self, x):
        return torch.tanh(x @ self.weight_ih.T)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:.*quant")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.LSTM(3, 4, num_layers=2, dropout=0.5), r"dropout=0.5.*\.eval\(\)"),
        (lambda: nn.Sequential(HandWritten(3, 4)), r"0 \(HandWritten\) has a forward of its own"),
        (lambda: nn.Linear(3, 4), "nothing would run on the device"),
        (lambda: nn.Sequential(torch.jit.script(nn.GRU(3, 4))), "TorchScript"),
        (lambda: torch.ao.nn.quantized.dynamic.LSTM(3, 4), "quantized LSTM"),
    ],
)
def test_refused_by_name(make, message):
    with pytest.raises(tidegate.UnsupportedError, match=message):
        accelerate(make(), Float64Device())(torch.zeros(2, 3))


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (nn.LSTM, [torch.zeros(5, 2, 7)], "input_size"),
        (nn.GRU, [torch.zeros(5, 2, 3), torch.zeros(1, 9, 4)], "hidden"),
        (nn.GRUCell, [torch.zeros(2, 3), torch.zeros(2, 5)], r"h_0 has shape \[2, 5\]"),
        (nn.LSTMCell, [torch.zeros(2, 7)], r"input has shape \[2, 7\]"),
        (nn.RNN, [torch.full((5, 2, 3), torch.nan)], r"input\[0, 0, 0\] is nan"),
    ],
)
def test_bad_input(kind, arguments, message):
    with pytest.raises(tidegate.InputError, match=f"^{kind.__name__}: .*{message}"):
        accelerate(kind(3, 4), Float64Device())(*arguments)


def test_bad_weight_is_named():
    module = nn.ModuleDict({"encoder": nn.LSTM(3, 4, bidirectional=True)})
    module.encoder.weight_hh_l0_reverse.data[5, 1] = 1e5
    with pytest.raises(tidegate.InputError, match=r"encoder \(LSTM\): weight_hh_l0_reverse\[5, 1"):
        accelerate(module, Float64Device()).encoder(torch.zeros(2, 3))


def test_example(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["torch_model.py"])
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "torch_model.py"))
    lines = capsys.readouterr().out.splitlines()
    before, after, difference = (float(line.split()[-1]) for line in lines)
    assert after < 0.6 * before
    assert 0 < difference < 1e-3


@torch.no_grad()
def amplifier(path, kind, units):
    """A trained guitar amplifier, three seconds of input, and its output."""
    module = nn.ModuleDict({"rec": kind(1, units), "lin": nn.Linear(units, 1)})
    weights = json.loads(path.read_text())["state_dict"]
    module.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
    x = signals.guitar(3 * signals.GUITAR_RATE)[:, None]
    return module, x, (module.lin(module.rec(torch.from_numpy(x))[0]).numpy() + x)[:, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind", "units", "least_db"),
    [("muff_lstm64", nn.LSTM, 64, 56), ("ht1_gru32", nn.GRU, 32, 50)],
)
@torch.no_grad()
def test_amplifiers(name, kind, units, least_db, trained_models, model_85f):
    """torch's head reads h as fp16, which costs up to 3 dB against a head on the device."""
    module, x, expected = amplifier(trained_models / f"{name}.json", kind, units)
    fast = accelerate(module, model_85f)
    y = fast.lin(fast.rec(torch.from_numpy(x))[0]).numpy() + x
    assert golden.snr_db(y[:, 0], expected) >= least_db


@pytest.mark.slow
def test_amplifier_as_a_caffe_lstm(trained_models):
    module, x, expected = amplifier(trained_models / "muff_lstm64.json", nn.LSTM, 64)
    weights = {key: value.numpy() for key, value in module.state_dict().items()}
    ifog = np.arange(256).reshape(4, 64)[[0, 1, 3, 2]].ravel()
    out = tidegate.ops.caffe_lstm(
        x=x[:, None],
        cont=np.ones((len(x), 1)),
        w_x=weights["rec.weight_ih_l0"][ifog].T,
        w_h=weights["rec.weight_hh_l0"][ifog],
        bias=(weights["rec.bias_ih_l0"] + weights["rec.bias_hh_l0"])[ifog],
    )
    y = out.h[:, 0] @ weights["lin.weight"].T + weights["lin.bias"] + x
    assert golden.snr_db(y[:, 0], expected) >= 50
