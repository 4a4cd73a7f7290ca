"""Running model files against their recorded results, and writing edited copies of them."""

import io
import json
import zipfile
from pathlib import Path

import h5py

from support import golden
from tidegate import readers
from tidegate.reference import ReferenceProgram
from tidegate.runtime.program import Program

SAMPLES = Path(__file__).parents[1] / "host" / "readers" / "samples"
FLOAT_TOLERANCE = 2e-5


def case_of(path):
    return golden.load(path.with_suffix(".io.npz"))


def in_float(path):
    """The model with no device, which shows a reader's mistakes that fp16 would hide."""
    return Program(readers.read(path), ReferenceProgram)


def assert_matches(program, case, tolerance=golden.TOLERANCE):
    """Outputs are compared by name where the case has the model's names, and otherwise in order."""
    results = program.run(case.inputs)
    expected = {name: value for name, value in case.outputs.items() if name != "second_call"}
    if results.keys() != expected.keys():
        expected = dict(zip(results, expected.values(), strict=True))
    for name, result in results.items():
        golden.assert_close(result, expected[name], name, tolerance)


def networks(path):
    """The kinds of layer in each of the model's networks."""
    return [
        [type(layer).__name__ for layer in step.network.layers]
        for step in readers.read(path).device_steps
    ]


def write_keras(path, config, weights, version="3.0.0"):
    """``weights`` is an HDF5 file's bytes, or what to put at each path of one."""
    if not isinstance(weights, bytes):
        buffer = io.BytesIO()
        with h5py.File(buffer, "w") as file:
            for name, value in weights.items():
                file[name] = value
        weights = buffer.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": version}))
        archive.writestr("config.json", json.dumps(config))
        archive.writestr("model.weights.h5", weights)
    return path


def read_keras(path):
    """The arguments after the first with which :func:`write_keras` would write ``path`` again."""
    with zipfile.ZipFile(path) as archive:
        return (
            json.loads(archive.read("config.json")),
            archive.read("model.weights.h5"),
            json.loads(archive.read("metadata.json"))["keras_version"],
        )
