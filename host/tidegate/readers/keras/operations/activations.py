"""Activation functions, by their names in Keras and TensorFlow."""

from collections.abc import Callable
from functools import partial

import onnx_ir as ir

from tidegate.readers.onnx_builder import Builder


def relu(
    b: Builder,
    x: ir.Value,
    negative_slope: float = 0,
    max_value: float | None = None,
    threshold: float = 0,
) -> ir.Value:
    if not negative_slope and not threshold:
        return b.op("Relu", x) if max_value is None else b.op("Clip", x, 0.0, float(max_value))
    above = x if max_value is None else b.op("Min", x, float(max_value))
    below = b.op("Mul", b.op("Sub", x, float(threshold)), float(negative_slope))
    return b.op("Where", b.op("Greater", x, float(threshold)), above, below)


def _softmax(b: Builder, x: ir.Value, axis: int | None = -1) -> ir.Value:
    return b.op("Softmax", x, axis=axis)


def _glu(b: Builder, x: ir.Value, axis: int = -1) -> ir.Value:
    values, gates = b.ops("Split", 2, x, axis=axis, num_outputs=2)
    return b.op("Mul", values, b.op("Sigmoid", gates))


def _log_softmax(b: Builder, x: ir.Value, axis: int | None = -1) -> ir.Value:
    return b.op("LogSoftmax", x, axis=axis)


def _leaky_relu(b: Builder, x: ir.Value, negative_slope: float = 0.2) -> ir.Value:
    return b.op("LeakyRelu", x, alpha=float(negative_slope))


def _exponential_unit(kind: str, b: Builder, x: ir.Value, alpha: float = 1) -> ir.Value:
    return b.op(kind, x, alpha=float(alpha))


def _gelu(b: Builder, x: ir.Value, approximate: bool = False) -> ir.Value:
    return b.op("Gelu", x, approximate="tanh" if approximate else "none")


def _named(kind: str) -> Callable[..., ir.Value]:
    return lambda b, x: b.op(kind, x)


ACTIVATIONS: dict[str, Callable[..., ir.Value]] = {
    **{k.lower(): _named(k) for k in ("Sigmoid", "Tanh", "Selu", "Softplus", "Softsign", "Mish")},
    "relu": relu,
    "relu6": lambda b, x: relu(b, x, max_value=6),
    "leaky_relu": _leaky_relu,
    "hard_sigmoid": lambda b, x: b.op("HardSigmoid", x, alpha=1 / 6),
    "log_sigmoid": lambda b, x: b.op("Neg", b.op("Softplus", b.op("Neg", x))),
    "hard_tanh": lambda b, x: b.op("Clip", x, -1.0, 1.0),
    "tanh_shrink": lambda b, x: b.op("Sub", x, b.op("Tanh", x)),
    **dict.fromkeys(["softmax", "softmax_v2"], _softmax),
    **dict.fromkeys(["log_softmax", "log_softmax_v2"], _log_softmax),
    "elu": partial(_exponential_unit, "Elu"),
    "celu": partial(_exponential_unit, "Celu"),
    "gelu": _gelu,
    "glu": _glu,
    **dict.fromkeys(["silu", "swish"], lambda b, x: b.op("Mul", x, b.op("Sigmoid", x))),
    **dict.fromkeys(["hard_silu", "hard_swish"], _named("HardSwish")),
    **dict.fromkeys(["exponential", "exp"], _named("Exp")),
}
