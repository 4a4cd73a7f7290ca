"""Convolution and pooling."""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from tidegate.readers import idioms
from tidegate.readers.keras.activations import activated
from tidegate.readers.keras.call import Call, Handler, Masked


def _slide(
    call: Call, kind: str, size: str, *weights: NDArray | None, **attributes: int
) -> ir.Value:
    call.require("data_format", "channels_last")
    window = np.ravel(call.option(size)).tolist()
    return idioms.slide(
        call.builder,
        kind,
        call.x,
        *weights,
        window=window,
        strides=np.ravel(call.option("strides") or window).tolist(),
        dilations=np.ravel(call.option("dilation_rate", 1)).tolist(),
        padding=call.require("padding", "valid", "same", "causal"),
        **attributes,
    )


def _convolution(call: Call) -> Masked:
    call.option("filters")
    kernel, bias = call.weights(True, call.option("use_bias", True))
    y = _slide(call, "Conv", "kernel_size", kernel.T, bias, group=call.option("groups", 1))
    return Masked(activated(call, y))


def _pooling(call: Call) -> Masked:
    return Masked(_slide(call, call.kind.removesuffix("ing1D"), "pool_size"))


def _global_pooling(call: Call) -> Masked:
    call.require("data_format", "channels_last")
    op, x, keep = call.op, call.x, int(bool(call.option("keepdims")))
    if "Max" in call.kind or call.mask is None:
        return Masked(
            op("ReduceMax" if "Max" in call.kind else "ReduceMean", x, [1], keepdims=keep)
        )
    kept = op("Unsqueeze", op("Cast", call.mask, to=ir.DataType.FLOAT), [-1])
    total, count = (
        op("ReduceSum", each, [1], keepdims=keep) for each in (op("Mul", x, kept), kept)
    )
    return Masked(op("Div", total, count))


LAYERS: dict[str, Handler] = {
    "Conv1D": _convolution,
    **dict.fromkeys(["MaxPooling1D", "AveragePooling1D"], _pooling),
    **dict.fromkeys(["GlobalMaxPooling1D", "GlobalAveragePooling1D"], _global_pooling),
}
