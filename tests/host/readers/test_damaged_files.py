"""Whatever is wrong with a file that is translated to ONNX, reading it ends in one clear line."""

import json
import random
import shutil

import h5py
import pytest

from support import captures, fuzz, golden
from support.cases import CASES
from support.model_files import SAMPLES, read_keras, write_keras
from tidegate import readers
from tidegate_hdl.errors import ModelFileError, UnsupportedError

PLAIN = {
    ".keras": golden.FILES / "keras_bilstm.keras",
    ".h5": SAMPLES / "keras2_2_cudnn.h5",
    ".json": CASES / "files" / "amplifier_knob.json",
    ".tflite": golden.FILES / "tflite_lstm_dense.tflite",
    ".caffemodel": golden.FILES / "caffe_lstm_head.caffemodel",
}


@pytest.mark.parametrize("suffix", PLAIN)
@pytest.mark.parametrize("damage", ["empty", "start", "half", "text", "other format"])
def test_a_broken_file_is_named_in_one_line(suffix, damage, tmp_path):
    data = PLAIN[suffix].read_bytes()
    path = tmp_path / f"model{suffix}"
    shutil.copyfile(PLAIN[".caffemodel"].with_suffix(".prototxt"), tmp_path / "model.prototxt")
    path.write_bytes(
        {
            "empty": b"",
            "start": data[:9],
            "half": data[: len(data) // 2],
            "text": b"version https://git-lfs.github.com/spec/v1\n",
            "other format": (golden.FILES / "onnx_bilstm_head.onnx").read_bytes(),
        }[damage]
    )
    with pytest.raises(ModelFileError, match=rf"^[^\n]*model\{suffix}: [^\n]+$"):
        readers.read(path)


def test_nesting_cannot_multiply_the_work(tmp_path):
    model = {"class_name": "Dropout", "name": "inner", "config": {}}
    for _ in range(40):
        twice = model | {"inbound_nodes": [[["x", 0, 0]], [["inner", 0, 0]]]}
        x = {"class_name": "InputLayer", "name": "x", "config": {"batch_shape": [1, 1, 1]}}
        last = 1 if model["class_name"] == "Dropout" else 2
        ends = {"input_layers": [["x", 0, 0]], "output_layers": [["inner", last, 0]]}
        model = {"class_name": "Functional", "name": "inner", "config": {"layers": [x, twice]}}
        model["config"] |= ends
    with pytest.raises(UnsupportedError, match="more than 2,048 operations"):
        readers.read(write_keras(tmp_path / "nested.keras", model, {}))


def keras_mutants(folder, count, rng):
    """The archive's checksums stop most damage, so its members are damaged one by one too."""
    paths = fuzz.write_mutants(PLAIN[".keras"], folder, count // 4, rng.randrange(1 << 30))
    originals = [read_keras(path) for path in sorted(SAMPLES.glob("*.keras"))]
    for index in range(count):
        config, weights, version = rng.choice(originals)
        if index % 3:
            config = fuzz.with_odd_value(config, rng)
        else:
            weights = fuzz.mutate(weights, rng)
        paths.append(write_keras(folder / f"{index}.keras", config, weights, version))
    return paths


def h5_mutants(folder, count, rng):
    originals = sorted(SAMPLES.glob("*.h5"))
    paths = fuzz.write_mutants(PLAIN[".h5"], folder, count // 3, rng.randrange(1 << 30))
    for index in range(count - len(paths)):
        paths.append(shutil.copyfile(rng.choice(originals), folder / f"{index}.h5"))
        with h5py.File(paths[-1], "r+") as file:
            config = fuzz.with_odd_value(json.loads(file.attrs["model_config"]), rng)
            file.attrs["model_config"] = json.dumps(config)
    return paths


def amplifier_mutants(folder, count, rng):
    model = captures.Amplifier("LSTM", units=1, layers=2)
    layouts = [captures.simple_rnn, captures.rec_net, captures.rtneural, captures.nam]
    paths = [folder / f"{index}.json" for index in range(count)]
    for path in paths:
        path.write_text(json.dumps(fuzz.with_odd_value(rng.choice(layouts)(model), rng)))
    return paths


def tflite_mutants(folder, count, rng):
    folders = (SAMPLES, SAMPLES.with_name("tflite"), CASES / "files")
    originals = sorted(path for folder in folders for path in folder.glob("*.tflite"))
    each, seed = count // len(originals), rng.randrange(1 << 30)
    return [path for one in originals for path in fuzz.write_mutants(one, folder, each, seed)]


def caffe_mutants(folder, count, rng):
    originals = sorted([*SAMPLES.glob("*.caffemodel"), *golden.FILES.glob("*.caffemodel")])
    paths = []
    for index in range(count):
        original = rng.choice(originals)
        weights, text = original.read_bytes(), original.with_suffix(".prototxt").read_bytes()
        if index % 3 == 0:
            weights = fuzz.mutate(weights, rng)
        elif index % 3 == 1:
            text = fuzz.mutate(text, rng)
        else:
            words = text.split(b" ")
            words[rng.randrange(len(words))] = rng.choice([*words, b"0", b"-1", b"99999999999"])
            text = b" ".join(words)
        paths.append(folder / f"{index}.caffemodel")
        paths[-1].write_bytes(weights)
        paths[-1].with_suffix(".prototxt").write_bytes(text)
    return paths


@pytest.mark.parametrize("count", [150, pytest.param(6000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "mutants", [keras_mutants, h5_mutants, amplifier_mutants, tflite_mutants, caffe_mutants]
)
def test_seeded_damage(mutants, count, tmp_path):
    paths = mutants(tmp_path, count, random.Random(count))
    assert 0 < fuzz.read_all(paths) < len(paths)
