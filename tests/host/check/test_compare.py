import numpy as np
import pytest

from tidegate import LSTM, RNN, Network
from tidegate.check import compare
from tidegate.check.page import page
from tidegate.check.tables import summary
from tidegate.reference import ReferenceProgram
from tidegate.runtime.description import DeviceStep, Graph, Input, Output


def report_of(layer, x, load):
    step = DeviceStep("net", Network({"x": 1}, [layer], ["h"]), {"x": "x"}, {"h": "y"})
    graph = Graph([Input("x", (None, 1, 1))], [Output("y", time_axis=0)], [step])
    return compare(graph, load, lambda program: program.run({"x": np.reshape(x, (-1, 1, 1))}))


def copier(gain):
    return RNN("h", ["x"], w=np.full((1, 1), gain), r=np.zeros((1, 1)), activation="linear")


def test_figures_for_a_known_error():
    def one_percent_off(network):
        return ReferenceProgram(Network(network.inputs, [copier(1.01)], network.outputs))

    report = report_of(copier(1), [0, 0, 1, -3], one_percent_off)
    for each in (*report.layers, *report.outputs):
        whole = each.overall
        figures = (whole.snr_db, whole.worst, whole.low, whole.high)
        assert figures == pytest.approx((40, 0.03, -3.03, 1.01), rel=1e-4)
        assert list(each.spans(2).snr_db) == pytest.approx([np.inf, 40], rel=1e-4)
    assert report.ranges == {"into net: x": (-3, 1)}


def test_a_cell_that_grows_without_bound_is_reported(model_tiny):
    w, bias = np.array([[0], [0], [1], [0]]), np.array([20, 20, 0, 20])
    layer = LSTM("h", ["x"], w=w, r=np.zeros((4, 1)), bias=bias, activation="relu")
    report = report_of(layer, np.full(40, 10000), model_tiny.compile)
    assert report.ranges["cell of h"][1] == pytest.approx(400000)
    assert 0 < report.saturations["net"] < 40
    assert summary(report)[-1] == f"Saturations of state: {report.saturations['net']} in net."


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("steps", [1, 5])
def test_silence_is_exact_and_still_makes_a_page(steps, model_tiny):
    report = report_of(copier(1), np.zeros(steps), model_tiny.compile)
    assert "Lowest SNR: exact" in page(report, "title", [])
