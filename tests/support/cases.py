"""The models in tests/cases, and what each one's ``attrs`` demand of its results."""

from pathlib import Path

import numpy as np

from support import golden

CASES = Path(__file__).parents[1] / "cases"


def models(*folders):
    """The model files of these folders, such as ``"files"``."""
    paths = (path for folder in folders for path in sorted((CASES / folder).iterdir()))
    return [path for path in paths if not path.name.endswith(".io.npz")]


def case_of(model):
    return golden.load(model.with_suffix(".io.npz"))


def assert_results(results, case):
    """Every output that the case records, under its own name, to the case's own standard."""
    for name, expected in case.outputs.items():
        actual = results[name]
        if "min_snr_db" not in case.attrs:
            tolerance = case.attrs.get("tolerance", golden.TOLERANCE)
            golden.assert_close(actual, expected, name, tolerance)
            continue
        assert actual.shape == expected.shape, name
        expected = expected.astype(np.float64)
        signal, error = expected - expected.mean(0), actual - expected
        with np.errstate(divide="ignore"):
            snr = 10 * np.log10(np.square(signal).sum() / np.square(error).sum())
        assert snr >= case.attrs["min_snr_db"], f"{name} has an SNR of {snr:.1f} dB"


def recurrent_layers(graph):
    """How many run on the device, counting each direction."""
    return sum(len(step.recurrent) for step in graph.device_steps)
