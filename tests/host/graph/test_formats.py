"""One model in three formats gets one plan. make_formats.py wrote the files."""

from pathlib import Path

import numpy as np
import pytest

from support.golden import assert_close
from support.onnx_models import plan

FOLDER = Path(__file__).parent / "formats"

# What runs where, and whether it streams.
PLANS = {
    "tagger": (["Dense 5→4 tanh, LSTM 4→6, GRU 6→5, Dense 5→3 sigmoid"], True),
    "classifier": (["host", "GRU 4→6, Dense 6→4 relu, Dense 4→3", "host"], False),
    "both_ways": (["LSTM 5→4", "LSTM 5→4 (backward)", "Dense 8→2"], False),
    "normalised": (["LSTM 5→6", "host", "RNN 6→4, Dense 4→2"], True),
}


@pytest.mark.parametrize("suffix", [".keras", ".tflite", ".onnx"])
@pytest.mark.parametrize("name", PLANS)
def test_the_plan_does_not_depend_on_the_format(model_tiny, name, suffix):
    program = model_tiny.load(FOLDER / f"{name}{suffix}")
    graph = program.graph
    assert (plan(graph), graph.why_not_streamable() is None) == PLANS[name]
    assert [step.once for step in graph.device_steps if not step.recurrent] in ([], [True])
    with np.load(FOLDER / f"{name}.npz") as data:
        (y,) = program.run({graph.inputs[0].name: data["x"]}).values()
        assert_close(y, data["y"])
