"""Each refusal names its cause, and its advice leads to a file that loads."""

import pytest

from support import golden
from support.model_files import (
    FLOAT_TOLERANCE,
    SAMPLES,
    assert_matches,
    case_of,
    in_float,
    read_keras,
    write_keras,
)
from tidegate import readers
from tidegate_hdl.errors import ModelFileError, UnsupportedError

REFUSED = SAMPLES / "refused"
PLAIN = golden.FILES / "keras_lstm_gru_dense.keras"
INPUT, LSTM = 0, 1


@pytest.mark.parametrize(
    ("name", "message", "advised"),
    [
        ("lambda.keras", r"\(Lambda\) holds code.*export the model to ONNX", "lambda.onnx"),
        ("custom_layer.h5", r"\(Doubled\).*export the model to ONNX", "custom_layer.onnx"),
        ("subclassed.keras", "subclassed model.*export the model to ONNX", "subclassed.onnx"),
        ("rare_operation.keras", "operation TopK.*export the model to ONNX", "rare_operation.onnx"),
        ("apart.weights.h5", r"weights but no model.*model\.save", "apart.keras"),
        ("apart.json", r"without its weights.*model\.save", "apart.keras"),
    ],
)
def test_advice_that_keras_carried_out(name, message, advised):
    with pytest.raises(UnsupportedError, match=message):
        readers.read(REFUSED / name)
    assert_matches(in_float(REFUSED / advised), case_of(REFUSED / advised), FLOAT_TOLERANCE)


def edited(folder, index, entry, options):
    config, *rest = read_keras(PLAIN)
    config["config"]["layers"][index].update(entry)
    config["config"]["layers"][index]["config"].update(options)
    return write_keras(folder / "edited.keras", config, *rest)


@pytest.mark.parametrize(
    ("index", "key", "refused", "message", "advised"),
    [
        (
            LSTM,
            "activation",
            "selu",
            "'selu' in layer 'lstm'.*may use tanh, sigmoid, hard_sigmoid, relu, relu6 or linear",
            ["tanh", "sigmoid", "hard_sigmoid", "relu", "relu6", "linear"],
        ),
        (LSTM, "dtype", "int8_from_float32", "quantisation.*save the float model", ["float32"]),
        (INPUT, "ragged", True, "sparse or ragged; pad it", [False]),
        (INPUT, "dtype", "string", "of type string; give the model numbers", ["int32"]),
        (INPUT, "batch_shape", None, "before it was built; give it a keras.Input", [[1, 2, 5]]),
    ],
)
def test_advice_about_an_option(index, key, refused, message, advised, tmp_path):
    with pytest.raises((UnsupportedError, ModelFileError), match=message):
        readers.read(edited(tmp_path, index, {}, {key: refused}))
    for value in advised:
        assert readers.read(edited(tmp_path, index, {}, {key: value})).device_steps


def test_advice_about_a_custom_cell(tmp_path):
    config, *rest = read_keras(SAMPLES / "keras3_16_cells.keras")
    cell = config["config"]["layers"][-1]["config"]["cell"]
    cell["class_name"] = "PeepholeCell"
    with pytest.raises(UnsupportedError, match=r"the cell PeepholeCell.*use one of.*SimpleRNNCell"):
        readers.read(write_keras(tmp_path / "edited.keras", config, *rest))
    cell["class_name"] = "SimpleRNNCell"
    assert readers.read(write_keras(tmp_path / "edited.keras", config, *rest)).device_steps


def test_advice_about_dropout_that_stays_on(tmp_path):
    config, *rest = read_keras(SAMPLES / "keras3_16_dots.keras")
    keywords = config["config"]["layers"][-1]["inbound_nodes"][0]["kwargs"]
    keywords["training"] = True
    with pytest.raises(UnsupportedError, match=r"training=True.*build the model without it"):
        readers.read(write_keras(tmp_path / "edited.keras", config, *rest))
    del keywords["training"]
    assert readers.read(write_keras(tmp_path / "edited.keras", config, *rest)).device_steps


@pytest.mark.parametrize(
    ("entry", "options", "message"),
    [
        ({"class_name": "ConvLSTM1D"}, {}, r"\(ConvLSTM1D\).*has no convolutional cell$"),
        ({"module": "my_layers"}, {}, "custom class LSTM"),
        ({"class_name": "Custom>Peephole"}, {}, "holds code, which is never run"),
        ({}, {"newer_option": 3}, "newer_option=3"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(entry, options, message, tmp_path):
    with pytest.raises(UnsupportedError, match=message):
        readers.read(edited(tmp_path, LSTM, entry, options))
