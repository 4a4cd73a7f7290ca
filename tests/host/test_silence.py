"""A recurrence with a high gain comes to rest when its input does."""

import json

import numpy as np
import pytest

from support import golden
from support.cases import case_of, models
from tidegate import GRU, LSTM, Dense, Network

REST = 1000


def dbfs(samples):
    return 20 * np.log10(max(samples.std(dtype=np.float64), 1e-12))


@pytest.mark.parametrize("model", models("silence"), ids=lambda path: path.stem)
def test_there_is_no_idle_tone(model_85f, model):
    case = case_of(model)
    results = model_85f.load(model).run(case.inputs)
    for name, expected in case.outputs.items():
        np.testing.assert_allclose(results[name], expected, rtol=0, atol=0.01)
        assert dbfs(results[name].ravel()[-REST:]) <= case.attrs["max_idle_dbfs"]


def amplifier(folder, name):
    """A trained guitar amplifier with its head, and its recorded input and output."""
    stored = json.loads((folder / f"{name}.json").read_text())["state_dict"]
    w, r, bias, recurrent_bias = (
        np.array(stored[f"rec.{key}_l0"])
        for key in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    if "lstm" in name:
        cell = LSTM("h", ["x"], w=w, r=r, bias=bias + recurrent_bias)
    else:
        zrn = np.arange(len(w)).reshape(3, -1)[[1, 0, 2]].ravel()
        cell = GRU(
            "h", ["x"], w=w[zrn], r=r[zrn], bias=bias[zrn], recurrent_bias=recurrent_bias[zrn]
        )
    head = Dense("y", ["h"], w=np.array(stored["lin.weight"]), bias=np.array(stored["lin.bias"]))
    with np.load(folder / f"{name}.io.npz") as io:
        return Network({"x": 1}, [cell, head], ["y"]), io["x"].reshape(-1, 1, 1), io["y"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least_db"), [("ht1_gru32", 50), ("muff_lstm64", 58)])
def test_an_amplifier_follows_float32(model_85f, shared_models, name, least_db):
    network, x, expected = amplifier(shared_models, name)
    y = model_85f.load(network).run({"x": x})["y"] + x
    assert golden.snr_db(y.ravel(), expected) >= least_db


def test_an_amplifier_is_quiet_after_the_last_note(model_85f, shared_models):
    network, x, _ = amplifier(shared_models, "ht1_gru32")
    program = model_85f.load(network)
    assert program.placement == "resident"
    y = program.run({"x": np.concatenate([x[:4000], np.zeros((8000, 1, 1))])})["y"]
    assert dbfs(y[-REST:]) <= -63
