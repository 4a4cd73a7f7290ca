"""The builder and the idioms write ONNX that onnxruntime runs as NumPy would."""

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest

from tidegate.readers import idioms
from tidegate.readers.onnx_builder import Builder, shape_of
from tidegate_hdl.errors import ModelFileError

X = np.arange(60, dtype=np.float32).reshape(3, 4, 5)


def run(builder, outputs, **inputs):
    proto = ir.to_proto(builder.model(outputs))
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return dict(
        zip([y.name for y in session.get_outputs()], session.run(None, inputs), strict=True)
    )


@pytest.mark.parametrize(
    "key",
    [
        np.s_[:, -1],
        np.s_[..., 1:3],
        np.s_[:, ::-1],
        np.s_[1, None, 3:0:-2, ..., None],
        np.s_[None, :, :4, 2],
        np.s_[-2:, :-1, ::2],
    ],
)
def test_indexing_is_numpys(key):
    builder = Builder()
    y = idioms.index(builder, builder.input("x", X.shape), key)
    assert shape_of(y) == X[key].shape
    assert np.array_equal(run(builder, {"y": y}, x=X)["y"], X[key])


def test_inputs_and_outputs_keep_their_names_whatever_the_layers_are_called():
    builder = Builder()
    x = builder.input("x", ["N", 4, 5])
    builder.layer = "y"
    doubled = builder.op("Mul", x, 2.0)
    builder.layer = "late"
    negated = builder.op("Neg", doubled)
    total = builder.op("Add", negated, builder.input("late", []))
    outputs = {"y": total, "again": total, "x": x}
    results = run(builder, outputs, x=X, late=np.ones((), np.float32))
    assert list(results) == ["y", "again", "x_1"]
    assert np.array_equal(results["y"], 1 - 2 * X)


def test_a_loop_reads_values_from_outside_its_body():
    builder = Builder()
    x = builder.input("x", X.shape)
    with builder.subgraph() as body:
        builder.input("step", [], np.int64)
        going, total = builder.input("going", [], bool), builder.input("total", X.shape)
        body.outputs.extend([builder.op("Identity", going), builder.op("Add", total, x)])
    y = builder.op("Loop", 3, True, x, body=body)
    y.type = x.type
    assert np.array_equal(run(builder, {"y": y}, x=X)["y"], 4 * X)


def test_shapes_that_do_not_go_together_name_the_layer():
    builder = Builder()
    builder.layer = "merge"
    with pytest.raises(ModelFileError, match=r"'merge' \(Add\) cannot take \[3,4,5\], \[2\]"):
        builder.op("Add", builder.input("x", X.shape), [1.0, 2.0])
