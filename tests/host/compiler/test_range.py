"""A value that outgrows the cell is an error wherever its size would show."""

import numpy as np
import pytest

import tidegate
from support.networks import cramped
from tidegate import GRU, LSTM, RNN, HardSigmoid, Network, RangeError
from tidegate.reference import ReferenceProgram

UNITS = 7


@pytest.fixture(params=["tiny", cramped(), cramped(weight_words=64, input_words=64)])
def device(request):
    """Devices on which the layers below are resident, or tiled in either way."""
    with tidegate.open("model", config=request.param) as device:
        yield device


def average(**options):
    """An LSTM whose cell is ten times a moving average of its input, and its output five."""
    w = np.zeros((4, UNITS, 40))
    w[2, :, 0] = 1
    bias = np.repeat([30, np.log(9), 0, 0], UNITS)
    tensors = {"w": w.reshape(-1, 40), "r": np.zeros((4 * UNITS, UNITS)), "bias": bias}
    return LSTM("y", ["x"], **tensors | {"activation": "linear"} | options)


def both(device, layer, values, **controls):
    network = Network({"x": layer.input_width}, [layer], ["y"])
    x = {"x": np.zeros((len(values), 1, layer.input_width))}
    x["x"][:, 0, 0] = values
    programs = device.load(network), ReferenceProgram(network)
    return [program.run(x, **controls)["y"] for program in programs]


@pytest.mark.parametrize(
    "options",
    [
        {"output_activation": "linear"},
        {"output_activation": "relu", "activation": "relu"},
        {"output_activation": "relu", "activation": "relu", "cell_clip": 1e5},
        {"output_activation": "relu", "peepholes": np.zeros((3, UNITS))},
        {"output_activation": "relu", "projection": np.eye(UNITS)},
        {"output_activation": HardSigmoid(2**-17), "activation": "relu"},
    ],
)
@pytest.mark.parametrize("cont", [None, np.full((30, 1), 0.999)])
def test_a_cell_whose_size_shows_is_right_or_an_error(device, options, cont):
    layer = average(**options)
    np.testing.assert_allclose(*both(device, layer, np.full(30, 3000), cont=cont), rtol=2e-3)
    with pytest.raises(RangeError, match=r"'y'.* step 10\b"):
        both(device, layer, np.full(30, 5000), cont=cont)


def test_a_negative_cell_is_watched_too(device):
    with pytest.raises(RangeError):
        both(device, average(output_activation="linear"), np.full(30, -5000))


def test_a_cell_that_its_output_gate_shows_to_be_large_is_given_room(device):
    bias = np.repeat([30, np.log(9), 0, -np.log(9)], UNITS)
    layer = average(output_activation="linear", bias=bias)
    np.testing.assert_allclose(*both(device, layer, np.full(30, 50_000)), rtol=2e-3)


def test_a_clipped_cell_is_right(device):
    layer = average(output_activation="linear", cell_clip=30_000)
    np.testing.assert_allclose(*both(device, layer, np.full(30, 5000)), rtol=2e-3)


def test_a_cell_that_one_step_could_bring_back_is_an_error(device):
    with pytest.raises(RangeError):
        both(device, average(), [30_000, 30_000, -30_000, -18_000])


@pytest.mark.parametrize(
    "layer",
    [
        RNN("y", ["x"], w=np.eye(1, 40), r=np.ones((1, 1)), activation="relu"),
        *(
            GRU(
                "y",
                ["x"],
                w=np.eye(3, 40, -2),
                r=np.eye(3, 1, -2) * 4,
                reset_after=after,
                activation="relu",
            )
            for after in (True, False)
        ),
    ],
)
def test_other_cells_that_grow_are_errors(device, layer):
    with pytest.raises(RangeError):
        both(device, layer, np.full(30, 5000))


def test_a_clipped_gru_does_not_add_to_a_sum_that_has_saturated(device):
    options = {"activation": "relu", "clip": 30_000, "bias": np.array([-30, 30, 0])}
    layer = GRU("y", ["x"], w=np.eye(3, 40, -2), r=-np.eye(3, 1, -2), **options)
    np.testing.assert_allclose(*both(device, layer, [20_000, 30_000]), rtol=2e-3)
    with pytest.raises(RangeError):
        both(device, layer, [20_000, 45_000])
