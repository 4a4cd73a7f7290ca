import shutil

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
from tidegate_hdl.errors import ModelFileError, UnsupportedError

SAVED = sorted([*golden.FILES.glob("*.caffemodel"), *SAMPLES.glob("*.caffemodel")])
HEAD = golden.FILES / "caffe_lstm_head.caffemodel"


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_saved_models_match_caffe(path, model_tiny):
    assert_matches(in_float(path), case_of(path), FLOAT_TOLERANCE)
    assert_matches(model_tiny.load(path.with_suffix(".prototxt")), case_of(path))


def test_a_forward_run_is_one_network():
    assert networks(HEAD) == [["LSTM", "Dense"]]
    assert networks(golden.FILES / "caffe_rnn.caffemodel") == [["RNN", "Dense"]]


def test_chunks_give_the_bits_of_one_call(model_tiny):
    path = golden.FILES / "caffe_lstm.caffemodel"
    program, inputs = model_tiny.load(path), case_of(path).inputs
    stream, x, cont = program.stream(), inputs["x"], inputs["cont"]
    first = stream.push(inputs | {"x": x[:4], "cont": cont[:4]})
    second = stream.push({"x": x[4:], "cont": cont[4:], "x_static": inputs["x_static"]})
    whole = program.run(inputs)
    np.testing.assert_array_equal(np.concatenate([first["h"], second["h"]]), whole["h"])
    np.testing.assert_array_equal(second["c_t"], whole["c_t"])


def test_cont_may_be_boolean_or_left_out():
    program, x = in_float(HEAD), case_of(HEAD).inputs["x"]
    cont = np.broadcast_to(np.arange(len(x))[:, None] > 0, x.shape[:2])
    given = program.run({"x": x, "cont": cont})
    np.testing.assert_array_equal(program.run({"x": x})["y"], given["y"])


def edited(folder, old="", new="", name="net.prototxt"):
    text = HEAD.with_suffix(".prototxt").read_text()
    assert old in text
    (folder / name).write_text(text.replace(old, new, 1), encoding="utf-8")
    return shutil.copyfile(HEAD, folder / "net.caffemodel")


def test_deploy_prototxt_with_training_leftovers(tmp_path):
    loss = 'layer { name: "loss" type: "EuclideanLoss" bottom: "y" include { phase: TRAIN } }\n'
    path = edited(tmp_path, "", f"\ufeff# déployé\r\n{loss}", "deploy.prototxt")
    assert_matches(in_float(path), case_of(HEAD), FLOAT_TOLERANCE)


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ('"InnerProduct"', '"Python" python_param { module: "os" }', UnsupportedError, "Python"),
        ("num_output: 9", "num_output: 9 clipping: 1", UnsupportedError, "field 'clipping'"),
        ("layer {", "layers {", UnsupportedError, "upgrade_net_proto_text"),
        ("dim: 12", "dim: 1200000000", UnsupportedError, "the limit is"),
        ("num_output: 9", "num_output: 8", ModelFileError, "H = 8 from num_output"),
        ('name: "head"', 'name: "other"', ModelFileError, "'other' has 0 blobs"),
        ('bottom: "h"', 'bottom: "g"', ModelFileError, "reads 'g', which nothing makes"),
        ("dim: 7", "dim: 6", ModelFileError, "weights for 7 inputs, not 6"),
    ],
)
def test_bad_nets_are_refused_by_name(old, new, error, message, tmp_path):
    with pytest.raises(error, match=message):
        readers.read(edited(tmp_path, old, new))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_prototxt_as_windows_saves_it(encoding, tmp_path):
    path = edited(tmp_path, "", "# déployé\r\n")
    text = path.with_suffix(".prototxt")
    text.write_text(text.read_text("utf-8"), encoding)
    assert_matches(in_float(path), case_of(HEAD), FLOAT_TOLERANCE)


def test_a_missing_prototxt_is_named(tmp_path):
    with pytest.raises(ModelFileError, match=r"expected net\.prototxt or deploy\.prototxt beside"):
        readers.read(shutil.copyfile(HEAD, tmp_path / "net.caffemodel"))


def test_a_prototxt_outside_the_folder_is_not_opened(tmp_path):
    (tmp_path / "net.prototxt").symlink_to(HEAD.with_suffix(".prototxt"))
    with pytest.raises(ModelFileError, match="outside the model's folder"):
        readers.read(shutil.copyfile(HEAD, tmp_path / "net.caffemodel"))
