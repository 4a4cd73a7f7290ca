"""Values in their own units are as right as any others, and ordinary networks are left alone."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import tidegate
from support.networks import (
    assert_same_bits,
    cramped,
    flat_state,
    layer,
    play,
    random_controls,
    single,
)
from support.own_units import pair, snr_db
from support.rnnoise import rnnoise
from tidegate import GRU, LSTM, RNN, Dense, InputError, Network, firmware, readers
from tidegate.compiler import adjust, host_layers
from tidegate.reference import ReferenceProgram
from tidegate.runtime.estimate import estimate

MEAN, SPREAD = np.array([101_325, 288, 1.7e9]), np.array([200, 1, 3e6])
READINGS = MEAN + SPREAD * np.random.default_rng(0).normal(size=(40, 2, 3))


def error_db(device, network, x, **controls):
    programs = device.load(network), ReferenceProgram(network)
    return snr_db(*(program.run({"x": x}, **controls)["y"] for program in programs))


def on_readings(network):
    """The network with the normalisation of ``READINGS`` folded into its first layer."""
    first, *rest = network.layers
    w = first.w / SPREAD
    return replace(network, layers=[replace(first, w=w, bias=first.bias - w @ MEAN), *rest])


def with_head(scale=1, **options):
    rng = np.random.default_rng(0)
    cell, head = layer(LSTM, rng, 3, 16, "h"), layer(Dense, rng, 16, 2, "y", ["h"], **options)
    return Network({"x": 3}, [cell, replace(head, w=head.w * scale)], ["y"])


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(first, marks=pytest.mark.slow) for first in (50, 100, 150))]
)
def test_other_units_cost_nothing(model_85f, first):
    """How the weights happen to round moves one model by some dB either way, but not many."""
    losses = []
    for seed in range(first, first + 50):
        plain, plain_x, network, x = pair(seed)
        assert not adjust(plain).notes and not host_layers(plain), seed
        found = error_db(model_85f, network, x)
        assert found > 40, seed
        losses.append(error_db(model_85f, plain, plain_x) - found)
    assert np.median(losses) < 1 and np.percentile(losses, 90) < 5


@pytest.mark.parametrize("seed", range(30))
def test_bits_do_not_depend_on_chunks_or_configuration(model_85f, seed):
    *_, network, x = pair(seed, steps=6)
    controls = random_controls(6, 2, seed)
    expected = play(model_85f.load(network), {"x": x}, **controls)
    with tidegate.open("model", cramped(columns=4, weight_words=128)) as device:
        program, state, parts = device.load(network), {}, []
        for times in slice(0, 1), slice(1, 4), slice(4, 6):
            stream = program.stream()
            stream.state = state
            parts.append(stream.push({"x": x[times]}, **{k: v[times] for k, v in controls.items()}))
            state = stream.state
    joined = {"y": np.concatenate([part["y"] for part in parts])}
    assert_same_bits(joined | flat_state(state), expected)


@pytest.mark.parametrize("seed", range(40))
def test_masks_state_and_every_layers_output_are_in_the_networks_own_units(model_85f, seed):
    *_, network, x = pair(seed, steps=20)
    names = [f"{each.name}{tap}" for each in network.layers for tap in ("", ".c")]
    every = replace(network, outputs=[n for n in names if "." not in n or is_lstm(network, n)])
    controls = random_controls(20, 2, seed, (1, 1, 0, 0.5))
    actual = play(model_85f.load(every), {"x": x}, **controls)
    for name, expected in play(ReferenceProgram(every), {"x": x}, **controls).items():
        sizes = np.abs(expected).max(axis=tuple(range(expected.ndim - 1)))
        sizes = sizes if name == "y" else sizes.max()
        assert (np.abs(actual[name] - expected) <= 0.01 * sizes).all(), name
    assert_same_bits(model_85f.load(network).run({"x": x}, **controls), {"y": actual["y"]})


def is_lstm(network, tap):
    return isinstance(network.recurrent_layers.get(tap.partition(".")[0]), LSTM)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
@pytest.mark.parametrize("bias", [-6, -4, 4, 6])
def test_an_output_near_the_end_of_its_curve(model_85f, activation, bias):
    network = with_head(activation=activation, bias=np.full(2, bias / (1 + (activation == "tanh"))))
    assert error_db(model_85f, network, (READINGS - MEAN) / SPREAD) > 50
    assert f"applies the {activation}" in dict(adjust(network).notes)["y"]


def test_a_relu_on_an_offset_still_stops_at_zero(model_85f):
    rng = np.random.default_rng(0)
    cell = RNN("h", ["x"], w=np.eye(1), r=np.zeros((1, 1)), activation="linear")
    hidden = Dense("d", ["h"], w=np.ones((1, 1)), bias=np.array([1000]), activation="relu")
    head = Dense("y", ["d"], w=np.ones((1, 1)), bias=np.array([-1000]))
    network = Network({"x": 1}, [cell, hidden, head], ["y"])
    assert error_db(model_85f, network, rng.normal(size=(20, 1, 1))) > 60
    assert model_85f.load(network).run({"x": [[[-3000]]]})["y"] == -1000


@pytest.mark.parametrize("kind", [LSTM, GRU, RNN])
def test_readings_go_in_centred(model_85f, kind):
    network = on_readings(single(kind, 3, 16))
    assert error_db(model_85f, network, READINGS) > 50
    coding = adjust(network).inputs["x"]
    assert (np.abs(coding.offset - MEAN) < 4 * SPREAD).all()
    assert estimate(network) == estimate(single(kind, 3, 16))


def test_padding_may_hold_anything_and_a_bad_reading_is_named(model_85f):
    program, x = model_85f.load(on_readings(single(GRU, 3, 16))), READINGS.copy()
    mask = np.arange(40)[:, None] < [40, 30]
    x[30:, 1] = [np.nan, 1e300, 0]
    assert_same_bits(*(program.run({"x": each}, mask=mask) for each in (x, READINGS)))
    x[3, 0, 1] = 1e9
    with pytest.raises(InputError, match=r"x\[3, 0, 1\] is 1e\+09; expected .* 28[\d.]+ ± "):
        program.run({"x": x}, mask=mask)


def test_operators_take_readings():
    cell = on_readings(single(RNN, 3, 16))
    w, r, bias = (getattr(cell.layers[0], field)[None] for field in ("w", "r", "bias"))
    y = tidegate.ops.onnx_rnn(READINGS, w, r, np.hstack([bias, 0 * bias]))[0][:, 0]
    assert snr_db(y, ReferenceProgram(cell).run({"x": READINGS})["y"]) > 50


def test_torch_modules_take_readings(model_85f):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    module, x = torch.nn.GRU(3, 16, 2, bidirectional=True).double(), torch.tensor(READINGS)
    with torch.no_grad():
        for suffix in "l0", "l0_reverse":
            w = getattr(module, f"weight_ih_{suffix}").div_(torch.tensor(SPREAD))
            getattr(module, f"bias_ih_{suffix}").sub_(w @ torch.tensor(MEAN))
        expected, actual = module(x)[0], tidegate.torch.accelerate(module, model_85f)(x)[0]
    assert snr_db(actual.numpy(), expected.numpy()) > 50


def passing_on():
    """A dense layer that hands readings on as they are, to a cell that normalises them."""
    cell = on_readings(single(GRU, 3, 16)).layers[0]
    first = Dense("d", ["x"], w=np.eye(3), activation="relu")
    return Network({"x": 3}, [first, replace(cell, inputs=["d"])], ["y"])


def test_a_layer_that_hands_units_on_runs_on_the_host(model_85f):
    placed = model_85f.load(passing_on()).graph.placement()
    assert [(where, step.name) for where, step in placed] == [("host", "d"), ("device", "y")]
    assert "own units" in placed[0][1].reason
    assert error_db(model_85f, passing_on(), READINGS) > 50


def test_an_estimate_leaves_out_the_layers_on_the_host():
    first = Dense("d", ["x"], w=np.eye(3), activation="relu")
    steep = Dense("e", ["d"], w=1e6 * np.eye(3), activation="tanh")  # too steep for fp16
    cell = GRU("y", ["e"], w=np.ones((12, 3)), r=np.eye(12, 4))
    network = Network({"x": 3}, [first, steep, cell], ["y"])
    assert host_layers(network).keys() == {"d"}
    assert estimate(network) == estimate(Network({"d": 3}, [steep, cell], ["y"]))


def test_a_network_on_the_host_costs_the_device_nothing():
    cost = estimate(Network({"x": 1}, [Dense("y", ["x"], w=[[1e6]], bias=[1e9])], ["y"]))
    assert (cost.placement, cost.cycles_per_step, cost.weight_words) == ("host", 0, 0)


def test_a_network_on_the_host_needs_no_onnx():
    script = (
        "import sys, tidegate as t\n"
        "t.open().load(t.Network({'x': 1}, [t.Dense('y', ['x'], w=[[1]], bias=[1e3])], ['y']))\n"
        "assert 'onnx' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_firmware_is_given_the_scaling_that_a_network_must_have(tmp_path):
    path = tmp_path / "network.tgn"
    assert firmware.write(path, on_readings(single(GRU, 3, 16))).input_scaling.keys() == {"x"}
    assert firmware.write(path, with_head(1e-6)).output_scaling.keys() == {"y"}


def test_firmware_takes_a_network_with_a_dead_feature(tmp_path):
    network = single(GRU, 3, 4)
    network.layers[0].w[:, 1] *= 1e-9
    assert firmware.write(tmp_path / "network.tgn", network).inputs == {"x": [1, 3]}


def test_a_slight_offset_is_taken_out_but_firmware_can_do_without(model_85f, tmp_path):
    cell, head = with_head(bias=np.full(2, 1.5)).layers
    cell = replace(cell, w=cell.w / 8, bias=cell.bias / 8 - cell.w.sum(axis=1) * 3)
    network = Network({"x": 3}, [cell, head], ["y"])
    assert dict(adjust(network).notes).keys() == {"x", "y"}
    assert error_db(model_85f, network, 24 + (READINGS - MEAN) / SPREAD) > 50
    layout = firmware.write(tmp_path / "network.tgn", network)
    assert not layout.input_scaling and not layout.output_scaling


def test_gates_that_are_held_open_are_no_offset():
    assert not adjust(single(LSTM, 32, 32, bias=np.repeat([0, 20, 0, 20], 32))).notes


def test_trained_models_are_left_as_they_are(trained_models):
    paths = [*trained_models.glob("*.onnx"), *trained_models.glob("*.tflite")]
    networks = [step.network for path in paths for step in readers.read(path).device_steps]
    for network in rnnoise(trained_models), *networks:
        every = replace(network, outputs=[each.name for each in network.layers])
        assert not adjust(every).notes and not host_layers(network)
