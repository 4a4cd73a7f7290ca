"""What is particular to whole-model .h5 files. test_keras.py compares the samples' results."""

import json
import shutil

import h5py
import numpy as np
import pytest

from support.model_files import FLOAT_TOLERANCE, SAMPLES, assert_matches, case_of, in_float
from tidegate import readers
from tidegate_hdl.errors import ModelFileError, UnsupportedError

FROZEN = SAMPLES / "keras2_2_frozen.h5"


@pytest.fixture
def copy(tmp_path):
    return shutil.copyfile(FROZEN, tmp_path / "model.h5")


def assert_unchanged(path):
    assert_matches(in_float(path), case_of(FROZEN), FLOAT_TOLERANCE)


@pytest.mark.parametrize("suffix", [".hdf5", ".keras"])
def test_the_content_says_which_format_it_is(copy, suffix):
    assert_unchanged(copy.rename(copy.with_suffix(suffix)))


def test_layers_that_were_renamed_keep_their_weights(copy):
    with h5py.File(copy, "r+") as file:
        config = json.dumps(json.loads(file.attrs["model_config"]))
        assert '"gru_1"' in config
        file.attrs["model_config"] = config.replace('"gru_1"', '"encoder"')
    assert_unchanged(copy)


def test_a_long_list_of_weights_comes_in_parts(copy):
    with h5py.File(copy, "r+") as file:
        attributes = file["model_weights/time_distributed_1"].attrs
        for index, part in enumerate(np.array_split(attributes.pop("weight_names"), 11)):
            attributes[f"weight_names{index}"] = part
    assert_unchanged(copy)


def test_theano_mirrors_its_kernels(copy):
    def mirror(_, item):
        if isinstance(item, h5py.Dataset) and item.ndim == 3:
            item[...] = item[()][::-1]

    with h5py.File(copy, "r+") as file:
        file.attrs["backend"] = b"theano"
        file.visititems(mirror)
    assert_unchanged(copy)


def test_keras_1_is_refused(copy):
    with h5py.File(copy, "r+") as file:
        file.attrs["keras_version"] = b"1.2.2"
    with pytest.raises(UnsupportedError, match="Keras 1 wrote this file"):
        readers.read(copy)


def test_an_unknown_layer_is_named_before_the_weights_that_it_upsets(copy):
    with h5py.File(copy, "r+") as file:
        config = json.dumps(json.loads(file.attrs["model_config"]))
        file.attrs["model_config"] = config.replace('"Conv1D"', '"SincNet"', 1)
    with pytest.raises(UnsupportedError, match=r"'conv1d_1' \(SincNet\)"):
        readers.read(copy)


def test_a_missing_weight_is_named(copy):
    with h5py.File(copy, "r+") as file:
        attributes = file["model_weights/gru_1"].attrs
        attributes["weight_names"] = attributes["weight_names"][:2]
    with pytest.raises(ModelFileError, match=r"gru_1.* has 2 weights in the file; expected 3"):
        readers.read(copy)


def test_keras_2_weights_alone_are_called_that(tmp_path):
    with h5py.File(FROZEN) as whole, h5py.File(tmp_path / "weights.h5", "w") as file:
        file.attrs.update(whole["model_weights"].attrs)
    with pytest.raises(UnsupportedError, match="weights but no model"):
        readers.read(tmp_path / "weights.h5")


def test_other_hdf5_is_no_model(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["x"] = [1.0]
    with pytest.raises(ModelFileError, match="holds no Keras model"):
        readers.read(tmp_path / "data.h5")
