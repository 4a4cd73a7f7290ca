"""Keras's activations, by name and as layers."""

from collections.abc import Callable

import onnx_ir as ir

from tidegate.readers import idioms
from tidegate.readers.keras.call import Call, Masked
from tidegate.readers.onnx_builder import Builder

ON_HOST: dict[str, Callable[[Builder, ir.Value], ir.Value]] = {
    "softmax": lambda b, x: b.op("Softmax", x),
    "log_softmax": lambda b, x: b.op("LogSoftmax", x),
    "elu": lambda b, x: b.op("Elu", x),
    "selu": lambda b, x: b.op("Selu", x),
    "gelu": lambda b, x: b.op("Gelu", x),
    **dict.fromkeys(["silu", "swish"], lambda b, x: b.op("Mul", x, b.op("Sigmoid", x))),
    **dict.fromkeys(["hard_silu", "hard_swish"], lambda b, x: b.op("HardSwish", x)),
    "leaky_relu": lambda b, x: b.op("LeakyRelu", x, alpha=0.2),
    "softplus": lambda b, x: b.op("Softplus", x),
    "softsign": lambda b, x: b.op("Softsign", x),
    "mish": lambda b, x: b.op("Mish", x),
    "exponential": lambda b, x: b.op("Exp", x),
}
"""Those that the device does not have."""


def activated(call: Call, x: ir.Value) -> ir.Value:
    """``x`` through whatever the layer has as its ``activation``."""
    name = call.activation("activation")
    if isinstance(name, dict) and name["class_name"] in LAYERS:
        inner = call.inner(name, "activation", [Masked(x)])
        inner.start()
        result = LAYERS[inner.kind](inner)
        inner.finish()
        return result.tensor
    if (activation := call.device_activation(name)) is not None:
        return idioms.activate(call.builder, x, activation)
    if isinstance(name, dict) or name not in ON_HOST:
        raise call.unsupported(
            f"activation={name['class_name'] if isinstance(name, dict) else name!r}"
        )
    return ON_HOST[name](call.builder, x)


def _relu(call: Call) -> Masked:
    op, x, top = call.op, call.x, call.option("max_value")
    slope, threshold = (float(call.option(key) or 0) for key in ("negative_slope", "threshold"))
    if not slope and not threshold:
        return Masked(op("Relu", x) if top is None else op("Clip", x, 0.0, float(top)), call.mask)
    above = x if top is None else op("Min", x, float(top))
    below = op("Mul", op("Sub", x, threshold), slope)
    return Masked(op("Where", op("Greater", x, threshold), above, below), call.mask)


def _leaky_relu(call: Call) -> Masked:
    slope = float(call.option("negative_slope", call.option("alpha", 0.3)))
    return Masked(call.op("LeakyRelu", call.x, alpha=slope), call.mask)


def _prelu(call: Call) -> Masked:
    call.option("shared_axes")
    return Masked(call.op("PRelu", call.x, *call.weights(True)), call.mask)


def _softmax(call: Call) -> Masked:
    if call.mask is not None:
        raise call.unsupported("a mask", 'use Activation("softmax")')
    (axis,) = call.axes()
    return Masked(call.op("Softmax", call.x, axis=axis))


LAYERS: dict[str, Callable[[Call], Masked]] = {
    "Activation": lambda call: Masked(activated(call, call.x), call.mask),
    "ReLU": _relu,
    "LeakyReLU": _leaky_relu,
    "PReLU": _prelu,
    "ELU": lambda call: Masked(
        call.op("Elu", call.x, alpha=float(call.option("alpha", 1))), call.mask
    ),
    "Softmax": _softmax,
}
