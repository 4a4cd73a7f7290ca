import numpy as np
import pytest

from support import golden
from support.model_files import (
    FLOAT_TOLERANCE,
    SAMPLES,
    assert_matches,
    case_of,
    in_float,
    networks,
)
from tidegate import readers
from tidegate_hdl.errors import InputError, UnsupportedError

REFUSED = {
    "lite_gru": "the operator WHILE is not supported",
}
SAVED = sorted([*golden.FILES.glob("*.tflite"), *SAMPLES.glob("*.tflite")])


@pytest.mark.parametrize(
    "path", [p for p in SAVED if p.stem not in (*REFUSED, "lite_quantised")], ids=lambda p: p.stem
)
def test_converted_models_match_the_interpreter(path, model_tiny):
    assert_matches(in_float(path), case_of(path), FLOAT_TOLERANCE)
    assert_matches(model_tiny.load(path), case_of(path))


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_supported_is_refused_by_name(name):
    with pytest.raises(UnsupportedError, match=REFUSED[name]):
        readers.read(SAMPLES / f"{name}.tflite")


def test_a_forward_run_is_one_network():
    assert networks(SAMPLES / "lite_stack.tflite") == [["Dense", "LSTM", "LSTM", "Dense"]]
    assert networks(golden.FILES / "tflite_lstm_dense.tflite") == [["LSTM", "Dense"]]


def test_chunks_of_any_length_give_the_bits_of_one_call(model_tiny):
    path = SAMPLES / "lite_stack.tflite"
    program, x = model_tiny.load(path), case_of(path).inputs["x"][:2]
    stream = program.stream()
    chunks = [stream.push({"x": part})["dense_1"] for part in np.split(x, [1, 5], axis=1)]
    np.testing.assert_array_equal(np.concatenate(chunks, 1), program.run({"x": x})["dense_1"])


def test_sizes_that_the_file_depends_on_stay_fixed():
    with pytest.raises(InputError, match=r"expected \[3, 7, 4\]"):
        in_float(SAMPLES / "lite_front_end.tflite").run({"x": np.zeros((3, 8, 4))})


def test_mnist_gets_the_same_ten_labels(shared_models, model_85f):
    data = np.load(shared_models / "mnist_lstm.io.npz")
    program = model_85f.load(shared_models / "mnist_lstm.tflite")
    (y,) = program.run({"fixed_input": data["x"][:, 0]}).values()
    np.testing.assert_array_equal(y.argmax(1), data["labels"])
    golden.assert_close(y, data["y"][:, 0])
