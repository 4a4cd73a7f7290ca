"""Saved states, and the container of all that is stored."""

import os
import stat
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support.networks import assert_same_bits, single
from tidegate import GRU, LSTM, RNN, InputError, Network
from tidegate.runtime import files, state_file

STORED = Path(__file__).parents[1] / "stored"
"""Files as each release wrote them. Add to these; never write them again."""


def test_a_state_of_format_1_still_opens():
    expected, state = np.load(STORED / "format1.npz"), state_file.load(STORED / "format1.state")[0]
    found = {"c": state["lstm"].c, "m": state["lstm"].m, "h": state["y"]}
    assert_same_bits(found, {name: expected[name] for name in found})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a Tidegate state"),
        (lambda data: b"TGNW" + data[4:], "not a Tidegate state"),
        (lambda data: data[:4] + b"\x03" + data[5:], "format version 3"),
        (lambda data: data[:-8], "truncated"),
        (lambda data: data[:-1] + b"\x01", "damaged"),
    ],
)
def test_a_damaged_state_is_refused(model_tiny, tmp_path, damage, message):
    stream, path = model_tiny.load(single(LSTM, 2, 3)).stream(2), tmp_path / "state"
    stream.save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        stream.load(path)


@pytest.mark.parametrize("shapes", [[], {"y": [[10**9, 10**9]]}, {"y": [["a"]]}, {"y": []}])
def test_a_state_that_lies_about_its_arrays_is_refused(tmp_path, shapes):
    files.write(tmp_path / "state", state_file.MAGIC, 1, shapes, bytes(16))
    with pytest.raises(InputError, match=r"does not hold|cannot be read"):
        state_file.load(tmp_path / "state")


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_state_loads_into_a_stream(model_tiny, version):
    expected = np.load(STORED / "format1.npz")
    (streams, units), width = expected["c"].shape, expected["h"].shape[1]
    layers = [replace(single(LSTM, 2, units).layers[0], name="lstm"), *single(GRU, 2, width).layers]
    stream = model_tiny.load(Network({"x": 2}, layers, ["y"])).stream()
    stream.load(STORED / f"format{version}.state")
    assert stream.streams == streams
    found = {"c": stream.state["lstm"].c, "m": stream.state["lstm"].m, "h": stream.state["y"]}
    assert_same_bits(found, {name: expected[name] for name in found})


def test_a_state_is_refused_by_another_kind_of_layer(model_tiny, tmp_path):
    model_tiny.load(single(GRU, 2, 3)).stream(2).save(tmp_path / "state")
    with pytest.raises(InputError, match="holds GRU state for 'y'; expected RNN"):
        model_tiny.load(single(RNN, 2, 3)).stream().load(tmp_path / "state")


def test_fed_back_tensors_keep_their_types(tmp_path):
    state = {"count": np.array(2**62 + 1), "flags": np.ones((2, 0), bool), "h": np.ones(3, "f2")}
    saved = state_file.Saved(state, dict.fromkeys(state, state_file.TENSOR), 7)
    state_file.save(tmp_path / "state", saved)
    np.testing.assert_equal(state_file.load(tmp_path / "state"), saved, strict=True)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o666, 0o755])
def test_a_file_that_is_replaced_keeps_its_permissions(tmp_path, monkeypatch, mode):
    path, create, modes = tmp_path / "state", os.open, []
    path.write_bytes(b"old")
    path.chmod(mode)

    def watched(*arguments):
        descriptor = create(*arguments)
        modes.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        return descriptor

    monkeypatch.setattr(os, "open", watched)
    with files.replacing(path) as file:
        file.write(b"new")
    assert len(modes) == 1 and not modes[0] & ~mode
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", mode)
