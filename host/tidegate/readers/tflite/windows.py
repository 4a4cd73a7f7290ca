"""Operators on images, which is also what the converter makes of a 1-D convolution's sequence."""

from collections.abc import Sequence

import onnx_ir as ir

from tidegate.readers import idioms
from tidegate.readers.onnx_builder import Operand, shape_of
from tidegate.readers.tflite.walk import Call, Rule

_CHANNELS_FIRST, _CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def _strides(call: Call) -> list[int]:
    return [call.option(f"Stride{side}") for side in "HW"]


def _slide(
    call: Call, kind: str, window: Sequence[int], *weights: Operand | None, **attributes: int
) -> ir.Value:
    y = idioms.slide(
        call.builder,
        kind,
        call[0],
        *weights,
        window=window,
        strides=_strides(call),
        dilations=[call.option(f"Dilation{side}Factor") or 1 for side in "HW"],
        padding=("same", "valid")[call.option("Padding")],
        **attributes,
    )
    return call.activated(y)


def _convolution(call: Call) -> ir.Value:
    kernel = call.constant(1).transpose(_CHANNELS_FIRST if call.kind == "CONV_2D" else [3, 0, 1, 2])
    groups = (shape_of(call[0])[-1] or kernel.shape[1]) // kernel.shape[1]
    return _slide(call, "Conv", kernel.shape[2:], kernel, call.optional(2), group=groups)


def _pool(call: Call) -> ir.Value:
    window = [call.option("FilterHeight"), call.option("FilterWidth")]
    return _slide(call, "MaxPool" if call.kind == "MAX_POOL_2D" else "AveragePool", window)


RULES: dict[str, Rule] = {
    **dict.fromkeys(["CONV_2D", "DEPTHWISE_CONV_2D"], _convolution),
    **dict.fromkeys(["MAX_POOL_2D", "AVERAGE_POOL_2D"], _pool),
}
