"""Chunks, state and errors, in every placement."""

import numpy as np
import pytest

import tidegate
from support.networks import (
    assert_same_bits,
    cramped,
    flat_state,
    play,
    random_controls,
    random_inputs,
    random_network,
    single,
)
from tidegate import GRU, LSTM, RNN, Dense, InputError, LSTMState, Network, RangeError

# An LSTM 20→6 on these is resident, resident from raw sums, and tiled at every step.
CONFIGS = ["tiny", cramped(weight_words=32), cramped()]
NETWORK = single(LSTM, 20, 6)


@pytest.fixture(params=CONFIGS, ids=["resident", "from sums", "tiled"])
def device(request):
    with tidegate.open("model", request.param) as device:
        yield device


def steps(tensors, start, stop):
    return {name: tensor[start:stop] for name, tensor in tensors.items()}


@pytest.mark.parametrize("seed", range(18))
def test_chunks_that_move_between_devices_equal_one_call(model_85f, seed, tmp_path):
    network, streams = random_network(seed, largest=8), [1, 3, 19][seed // 3 % 3]
    x, controls = random_inputs(network, 9, streams), random_controls(9, streams, seed)
    controls["cont"] = np.where(np.arange(9)[:, None] == 4, 0.5, controls["cont"])
    stream, pieces = tidegate.open("model", CONFIGS[seed % 3]).load(network).stream(), []
    for start, stop in [(0, 1), (1, 2), (2, 2), (2, 4), (4, 5), (5, 8), (8, 9)]:
        if start == 5:
            stream.save(tmp_path / "state")
            stream = tidegate.open("model", "tiny").load(network).stream()
            stream.load(tmp_path / "state")
        pieces.append(stream.push(steps(x, start, stop), **steps(controls, start, stop)))
    joined = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    assert_same_bits(
        joined | flat_state(stream.state), play(model_85f.load(network), x, **controls)
    )


def test_streams_side_by_side_equal_streams_alone(device):
    program, x = device.load(NETWORK), random_inputs(NETWORK, 3, 35)["x"]
    together = program.run({"x": x})["y"]
    for n in (0, 11, 12, 34):
        assert_same_bits(program.run({"x": x[:, n : n + 1]}), {"y": together[:, n : n + 1]})


@pytest.mark.parametrize("chosen", [1, [1], -2, [False, True, False]])
def test_one_stream_can_be_reset(device, chosen):
    program, x = device.load(NETWORK), random_inputs(NETWORK, 4, 3)
    stream, cont = program.stream(), np.ones((4, 3))
    stream.push(steps(x, 0, 2))
    stream.reset(chosen)
    stream.reset([])
    cont[2, 1] = 0
    assert_same_bits(stream.push(steps(x, 2, 4)), steps(program.run(x, cont), 2, 4))
    with pytest.raises(InputError, match="indices below 3"):
        stream.reset([3])


def test_a_mask_holds_the_state_whatever_the_padding(device):
    program, x = device.load(NETWORK), random_inputs(NETWORK, 2, 1)
    padded, mask = np.full((5, 1, 20), np.nan), np.array([0, 1, 0, 1, 0], bool)
    padded[mask] = x["x"]
    actual = play(program, {"x": padded}, mask=mask[:, None], cont=mask[:, None])
    assert not actual["y"][~mask].any()
    assert_same_bits(actual | {"y": actual["y"][mask]}, play(program, x))


@pytest.mark.parametrize("kind", [RNN, GRU, LSTM])
def test_a_fractional_cont_leaves_other_streams_bits_alone(model_tiny, kind):
    program, rng = model_tiny.load(single(kind, 2, 5)), np.random.default_rng(0)
    x, h = random_inputs(single(kind, 2, 5), 2, 2), rng.normal(size=(2, 5)) * np.logspace(-6, 0, 5)
    state = {"y": LSTMState(3 * h, h) if kind is LSTM else h}
    scaled = program.run(x, [[1, 0.3]] * 2, state=state)["y"]
    plain = program.run(x, state=state)["y"]
    assert_same_bits({"y": scaled[:, 0]}, {"y": plain[:, 0]})
    assert (scaled[:, 1] != plain[:, 1]).any()


@pytest.mark.parametrize("shape", [(0, 2), (3, 0)])
def test_an_empty_chunk_gives_an_empty_result(device, shape):
    result = play(device.load(NETWORK), random_inputs(NETWORK, *shape))
    assert (result["y"].shape, result["state:y:0"].shape) == ((*shape, 6), (shape[1], 6))


def test_a_network_may_give_nothing_but_its_state(device):
    x, silent = random_inputs(NETWORK, 3, 2), Network(NETWORK.inputs, NETWORK.layers, [])
    expected = play(device.load(NETWORK), x)
    del expected["y"]
    assert_same_bits(play(device.load(silent), x), expected)


def spoiled(value):
    x = np.zeros((3, 2, 20))
    x[2, 1, 7] = value
    return {"x": x}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoiled(np.nan),), r"x\[2, 1, 7\] is nan; expected a finite value within ±65504"),
        ((spoiled(np.inf),), r"x\[2, 1, 7\] is inf"),
        ((spoiled(-65520),), r"x\[2, 1, 7\] is -65520"),
        (({"x": np.zeros((3, 20))},), r"'x' has shape \[3, 20\]; expected \[T, 2, 20\]"),
        (({"x": np.zeros((3, 1, 20))},), r"\[3, 1, 20\]; expected \[T, 2, 20\]"),
        (({"x": [[[1], [1, 2]]]},), "x is not a rectangular array"),
        (({"x": "text"},), "x must hold real numbers"),
        (({},), "input 'x' is missing"),
        ((spoiled(0) | {"z": 0},), "no input 'z'"),
        ((np.zeros((3, 2, 20)),), "dictionary"),
        ((spoiled(0), np.ones(3)), r"cont has shape \[3\]; expected \[3, 2\]"),
        ((spoiled(0), np.full((3, 2), np.nan)), r"cont\[0, 0\] is nan"),
        ((spoiled(0), None, np.full((3, 2), 0.5)), r"mask\[0, 0\] is 0.5"),
    ],
)
def test_a_bad_chunk_is_named_and_leaves_the_state(model_tiny, arguments, message):
    program, x = model_tiny.load(NETWORK), random_inputs(NETWORK, 2, 2)
    stream = program.stream()
    stream.push(steps(x, 0, 1))
    with pytest.raises(InputError, match=message):
        stream.push(*arguments)
    assert_same_bits(stream.push(steps(x, 1, 2)), steps(program.run(x), 1, 2))


GOOD = np.zeros((2, 6))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"z": GOOD}, r"state\['z'\]"),
        ({"y": GOOD}, "LSTMState"),
        ({"y": (GOOD, GOOD[0])}, r"\.m has shape \[6\]"),
        ({"y": (GOOD[:1], GOOD[:1])}, r"\.c has shape \[1, 6\]; expected \[2, 6\]"),
        ({"y": (GOOD + 4e4, GOOD)}, r"\.c\[0, 0\] is 40000; expected .*32768"),
        ({"y": (GOOD, GOOD + np.nan)}, r"\.m\[0, 0\] is nan"),
        (LSTMState(GOOD, GOOD), "dictionary"),
    ],
)
def test_a_bad_state_is_named_and_leaves_the_old_one(model_tiny, state, message):
    stream = model_tiny.load(NETWORK).stream()
    stream.push(random_inputs(NETWORK, 2, 2))
    before = flat_state(stream.state)
    with pytest.raises(InputError, match=message):
        stream.state = state
    assert_same_bits(flat_state(stream.state), before)


def test_an_input_is_held_to_the_limit_of_its_layer(device):
    layer = Dense("y", ["x"], w=np.full((1, 512), 64.0), activation="tanh")
    program = device.load(Network({"x": 512}, [layer], ["y"]))
    for sign in (1, -1):  # 512 × 64 × 256 is the whole range of a sum
        assert program.run({"x": np.full((1, 1, 512), sign * 255.875)})["y"] == sign
    with pytest.raises(InputError, match=r"x\[0, 0, 0\] is 256; expected .*255.875"):
        program.run({"x": np.full((1, 1, 512), 256)})


@pytest.mark.parametrize(
    ("gain", "message"),
    [
        (1, "layer 'y', step 4, stream 17: a value"),
        (250, "layer 'z', step 3, stream 17: an operand"),
    ],
)
def test_a_fault_says_where_and_the_stream_says_it_is_lost(device, gain, message):
    growing = RNN("y", ["x"], w=np.eye(9), r=100 * np.eye(9), activation="relu")
    head = Dense("z", ["y"], w=np.full((1, 9), gain), activation="tanh")
    stream = device.load(Network({"x": 9}, [growing, head], ["z"])).stream()
    x = np.zeros((5 if gain == 1 else 4, 18, 9))
    x[2, 17, 8] = 50
    with pytest.raises(RangeError, match=message):
        stream.push({"x": x})
    for use in (lambda: stream.push({"x": 0 * x}), lambda: stream.state, lambda: stream.reset([0])):
        with pytest.raises(tidegate.StateLostError, match=message):
            use()
    stream.reset()
    assert not stream.push({"x": 0 * x})["z"].any()


def test_a_cell_that_grows_without_bound_saturates_and_is_counted(device):
    bias = np.repeat([30, 30, 10_000, 30], 6)
    layer = LSTM(
        "y", ["x"], w=np.zeros((24, 20)), r=np.zeros((24, 6)), bias=bias, activation="relu"
    )
    program = device.load(Network({"x": 20}, [layer], ["y"]))
    stream = program.stream()
    assert (stream.push(random_inputs(NETWORK, 5, 2))["y"] == 1).all()
    assert stream.saturations == program.saturations == 2 * 2 * 6
    assert (stream.state["y"].c == 32768 - 2**-20).all()


def test_a_gru_takes_the_largest_inputs(device):
    network = single(GRU, 20, 6, w=np.ones((18, 20)))
    y = device.load(network).run({"x": np.full((1, 1, 20), -60_000)})["y"]
    assert (y == -1).all()
