"""Where recorded layers end up."""

import numpy as np
import pytest

from tidegate import RNN
from tidegate.compiler import MAX_WIDTH
from tidegate.readers.builder import Builder
from tidegate.readers.fusion import to_graph
from tidegate.reference import ReferenceProgram
from tidegate.runtime.program import Program


@pytest.mark.parametrize(
    ("classes", "places"),
    [(2, ["device"]), (50, ["device", "device"]), (MAX_WIDTH + 1, ["device", "host"])],
)
def test_a_last_step_head_runs_where_its_size_suits(classes, places):
    builder = Builder(time_axis=1)
    adder = RNN("sum", [], w=np.eye(2), r=np.eye(2), activation="linear")
    sequence, _ = builder.recurrent(adder, builder.input("x", (None, None, 2)))
    w, bias = np.linspace(-1, 1, 2 * classes).reshape(-1, 2), np.arange(classes) / 4
    graph = to_graph(builder, {"y": builder.dense("head", builder.last(sequence), w, bias)})
    assert [where for where, _ in graph.placement()] == places

    x = np.arange(12).reshape(2, 3, 2)
    y = Program(graph, ReferenceProgram).run({"x": x})["y"]
    np.testing.assert_allclose(y, x.sum(1) @ w.T + bias, rtol=1e-6, atol=1e-5)
