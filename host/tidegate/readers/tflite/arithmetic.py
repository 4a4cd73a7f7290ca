"""Operators that compute: elementwise ones, matrix products and reductions."""

import numpy as np
import onnx_ir as ir

from tidegate.readers.onnx_builder import constant_of, rank_of, shape_of
from tidegate.readers.tflite.arranging import reshaped
from tidegate.readers.tflite.walk import Call, Rule

_SAME = {
    **{name.upper(): name for name in ("Abs", "Ceil", "Cos", "Elu", "Exp", "Floor", "Log", "Neg")},
    **{name.upper(): name for name in ("Relu", "Round", "Sign", "Sin", "Sqrt", "Tanh")},
    **{name.upper(): name for name in ("Add", "Div", "Equal", "Greater", "Less", "Mul", "Pow")},
    "ADD_N": "Sum",
    "GREATER_EQUAL": "GreaterOrEqual",
    "HARD_SWISH": "HardSwish",
    "LESS_EQUAL": "LessOrEqual",
    "LOG_SOFTMAX": "LogSoftmax",
    "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or",
    "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "PRELU": "PRelu",
    "SELECT_V2": "Where",
    "SUB": "Sub",
}
_CLIPS = {"RELU6": (0.0, 6.0), "RELU_0_TO_1": (0.0, 1.0), "RELU_N1_TO_1": (-1.0, 1.0)}
_REDUCTIONS = {
    "MEAN": "ReduceMean",
    "SUM": "ReduceSum",
    "REDUCE_PROD": "ReduceProd",
    **dict.fromkeys(["REDUCE_MAX", "REDUCE_ANY"], "ReduceMax"),
    **dict.fromkeys(["REDUCE_MIN", "REDUCE_ALL"], "ReduceMin"),
}


def _fully_connected(call: Call) -> ir.Value:
    if call.option("WeightsFormat"):
        raise call.unsupported("a shuffled weights_format")
    x, (units, width) = call[0], (size or -1 for size in shape_of(call[1]))
    # Converters flatten a sequence into rows for this operator, which MatMul has no need of.
    if shape_of(source := call.walk.reshaped.get(x, x))[-1:] == (width,):
        x = source
    elif shape_of(x)[-1:] != (width,):
        x = reshaped(call, x, [-1, width])
    w = constant_of(call[1])
    y = call.op("MatMul", x, call.op("Transpose", call[1]) if w is None else w.T)
    y = call.activated(call.op("Add", y, call[2]) if call.has(2) else y)
    if x is call[0] and call.option("KeepNumDims"):
        return y
    leading = shape_of(call[0])[:-1] if call.option("KeepNumDims") else [None]
    if leading.count(None) > 1:
        sizes = call.op("Concat", call.op("Shape", call[0], end=-1), [units], axis=0)
        return call.op("Reshape", y, sizes)
    return reshaped(call, y, [size or -1 for size in (*leading, units)])


def _square(call: Call, x: ir.Value) -> ir.Value:
    return call.op("Mul", x, x)


def _floor_mod(call: Call) -> ir.Value:
    if call[0].dtype == ir.DataType.FLOAT:
        return call.op("Sub", call[0], call.op("Mul", _floor_div(call), call[1]))
    return call.op("Mod", call[0], call[1])


def _floor_div(call: Call) -> ir.Value:
    if call[0].dtype == ir.DataType.FLOAT:
        return call.op("Floor", call.op("Div", call[0], call[1]))
    return call.op("Div", call.op("Sub", call[0], _floor_mod(call)), call[1])


def _softmax(call: Call) -> ir.Value:
    beta = call.option("Beta")
    return call.op("Softmax", call[0] if beta == 1 else call.op("Mul", call[0], beta))


def _reduce(call: Call) -> ir.Value:
    axes = np.unique(call.constant(1).astype(np.int64) % max(1, rank_of(call[0])))
    if not axes.size or not rank_of(call[0]):
        return call[0]
    return call.op(_REDUCTIONS[call.kind], call[0], axes, keepdims=int(call.option("KeepDims")))


RULES: dict[str, Rule] = {
    **dict.fromkeys(_SAME, lambda c: c.activated(c.op(_SAME[c.kind], *c.inputs))),
    **dict.fromkeys(_CLIPS, lambda c: c.op("Clip", c[0], *_CLIPS[c.kind])),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    "CAST": lambda c: c.op("Cast", c[0], to=c.dtype),
    "DEQUANTIZE": lambda c: c[0],  # stored tensors are floats by now
    "FULLY_CONNECTED": _fully_connected,
    "LEAKY_RELU": lambda c: c.op("LeakyRelu", c[0], alpha=float(c.option("Alpha"))),
    "RSQRT": lambda c: c.op("Reciprocal", c.op("Sqrt", c[0])),
    "SOFTMAX": _softmax,
    "SQUARE": lambda c: _square(c, c[0]),
    "SQUARED_DIFFERENCE": lambda c: _square(c, c.op("Sub", c[0], c[1])),
}
