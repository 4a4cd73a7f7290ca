"""Graphs made by hand, with each way that a model can carry its state."""

import numpy as np

from support.onnx_models import noise
from tidegate import GRU, LSTM, Dense, Network
from tidegate.runtime.description import DeviceStep, Graph, HostStep, Input, Output

START = noise(1, 4)


def gru(name, inputs=4, units=4):
    w, r = noise(3 * units, inputs) / 2, noise(3 * units, units, seed=1) / 2
    layer = GRU(name, ["in"], w=w, r=r)
    return Network({"in": inputs}, [layer], [name])


def swapping(source, result):
    return HostStep(result, "", [source], [result], lambda x: [x.swapaxes(0, 1)], arranges=True)


def stack(after=lambda y: [2 * y], **options):
    """An LSTM with its state as inputs and outputs, a host step, and a GRU that starts at START."""
    lstm = LSTM("lstm", ["x"], w=noise(16, 3) / 2, r=noise(16, 4) / 2)
    head = Dense("head", ["gru"], w=noise(2, 4))
    return Graph(
        [
            Input("x", (None, None, 3), time_axis=0, batch_axis=1),
            *(Input(name, (None, 4), batch_axis=0, default=0, state=True) for name in "hc"),
        ],
        [Output("y", time_axis=0), Output("h2", state=True), Output("c2", state=True)],
        [
            DeviceStep(
                "first",
                Network({"x": 3}, [lstm], ["lstm"]),
                {"x": "x"},
                {"lstm": "a"},
                initial={("lstm", "h"): "h", ("lstm", "c"): "c"},
                final={("lstm", "h"): "h2", ("lstm", "c"): "c2"},
            ),
            HostStep("double", "times two", ["a"], ["b"], after, **options),
            HostStep("start", "a constant", [], ["start"], lambda: [START], arranges=True),
            DeviceStep(
                "second",
                Network({"in": 4}, [*gru("gru").layers, head], ["head"]),
                {"in": "b"},
                {"head": "y"},
                initial={("gru", "h"): "start"},
            ),
        ],
    )


def mixed(batch_axis=0):
    """``x`` is [N, T, 3]. One GRU stays on the device, one is fed back, and so is a running sum.

    ``gain`` scales what enters the second GRU, and ``y`` is ``log(floor + 2 + h)``, so that a call
    can be refused before, between or after the device's steps.
    """

    def add(a, total, gain):
        sums = total + np.cumsum(a, axis=0)
        return [sums * gain, sums[-1]]

    def log(h, floor):
        with np.errstate(all="ignore"):
            return [np.log(floor + 2 + h).swapaxes(0, 1)]

    return Graph(
        [
            Input("x", (None, None, 3), time_axis=1, batch_axis=0),
            Input("gain", (), default=1),
            Input("floor", (), default=0),
            Input(
                "sum", (None, 4), batch_axis=batch_axis, default=START, state=True, fed_by="sum2"
            ),
            Input("h", (None, 4), batch_axis=0, default=0, state=True, fed_by="h2"),
        ],
        [Output("y", time_axis=1), Output("h2", state=True), Output("sum2", hidden=True)],
        [
            swapping("x", "by time"),
            DeviceStep("kept", gru("kept", 3), {"in": "by time"}, {"kept": "a"}),
            HostStep("add", "a running sum", ["a", "sum", "gain"], ["b", "sum2"], add),
            DeviceStep(
                "fed",
                gru("fed"),
                {"in": "b"},
                {"fed": "c"},
                initial={("fed", "h"): "h"},
                final={("fed", "h"): "h2"},
                carries=False,
            ),
            HostStep("log", "Log", ["c", "floor"], ["y"], log),
        ],
    )
