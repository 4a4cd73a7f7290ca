"""Keras's plain layers with one input: dense, masking, normalising and reshaping."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from tidegate.readers import idioms
from tidegate.readers.keras.activations import activated
from tidegate.readers.keras.call import Call, Handler, Masked
from tidegate.readers.onnx_builder import rank_of, shape_of

_DROPOUTS = ("Dropout", "SpatialDropout1D", "GaussianDropout", "GaussianNoise", "AlphaDropout")
ALONG_LAST_AXIS = ("Dense", "Activation", "ReLU", "LeakyReLU", "ELU", *_DROPOUTS)


def _dense(call: Call) -> Masked:
    call.option("units")
    kernel, bias = call.weights(True, call.option("use_bias", True))
    return Masked(activated(call, idioms.dense(call.builder, call.x, kernel.T, bias)), call.mask)


def _unchanged(call: Call) -> Masked:
    for key in ("rate", "stddev", "noise_shape", "l1", "l2"):
        call.option(key)
    return Masked(call.arguments[0].tensor, call.mask)


def _masking(call: Call) -> Masked:
    op, x, skipped = call.op, call.x, float(call.option("mask_value", 0))
    distance = op("ReduceMax", op("Abs", op("Sub", x, skipped)), [-1], keepdims=0)
    mask = op("Cast", distance, to=ir.DataType.BOOL)
    return Masked(op("Where", op("Unsqueeze", mask, [-1]), x, 0.0) if skipped else x, mask)


def _embedding(call: Call) -> Masked:
    (table,), ((indices, _),) = call.weights(True), call.arguments
    table = table.reshape(call.option("input_dim"), call.option("output_dim"))
    mask = call.op("Cast", indices, to=ir.DataType.BOOL) if call.option("mask_zero") else None
    return Masked(idioms.look_up(call.builder, table, indices), mask)


def _spread(x: ir.Value, axes: list[int], *weights: Any) -> list[NDArray]:
    """Weights along ``axes``, shaped to broadcast over ``x``."""
    shape = [size or -1 if axis in axes else 1 for axis, size in enumerate(shape_of(x))]
    arrays = (np.asarray(each, np.float32) for each in weights)
    return [each.reshape(shape[min(axes) :] if each.size > 1 else ()) for each in arrays]


def _scale_and_centre(call: Call, *others: bool) -> list[Any]:
    gamma, beta, *rest = call.weights(call.option("scale"), call.option("center"), *others)
    return [1 if gamma is None else gamma, 0 if beta is None else beta, *rest]


def _batch_normalization(call: Call) -> Masked:
    op, x, axes, epsilon = call.op, call.x, call.axes(), float(call.option("epsilon"))
    gamma, beta, mean, variance = _spread(x, axes, *_scale_and_centre(call, True, True))
    scaled = op("Mul", op("Sub", x, mean), gamma / np.sqrt(variance + epsilon))
    return Masked(op("Add", scaled, beta), call.mask)


def _layer_normalization(call: Call) -> Masked:
    op, x, axes, epsilon = call.op, call.x, call.axes(), float(call.option("epsilon"))
    gamma, beta = _spread(x, axes, *_scale_and_centre(call))
    x = op("Sub", x, op("ReduceMean", x, axes))
    x = op("Div", x, op("Sqrt", op("Add", op("ReduceMean", op("Mul", x, x), axes), epsilon)))
    return Masked(op("Add", op("Mul", x, gamma), beta), call.mask)


def _preprocessed(call: Call, y: ir.Value) -> Masked:
    """Keras 2's preprocessing layers drop the mask."""
    return Masked(y, call.mask if call.version >= (3,) else None)


def _normalization(call: Call) -> Masked:
    op, x, moments = call.op, call.x, [call.option("mean"), call.option("variance")]
    if moments[0] is None:
        moments = call.weights(True, True, True)[:2]
    moments = [each["config"]["value"] if isinstance(each, dict) else each for each in moments]
    mean, variance = _spread(x, call.axes(), *moments)
    deviation = np.maximum(np.sqrt(np.abs(variance)), np.float32(1e-7))
    if call.option("invert"):
        return _preprocessed(call, op("Add", op("Mul", x, deviation), mean))
    return _preprocessed(call, op("Div", op("Sub", x, mean), deviation))


def _rescaling(call: Call) -> Masked:
    scale, offset = (np.asarray(call.option(key, 0), np.float32) for key in ("scale", "offset"))
    return _preprocessed(call, call.op("Add", call.op("Mul", call.x, scale), offset))


def _flatten(call: Call) -> Masked:
    call.require("data_format", "channels_last")
    return Masked(call.x if rank_of(call.x) == 2 else call.op("Reshape", call.x, [0, -1]))


def _repeat_vector(call: Call) -> Masked:
    return Masked(call.op("Expand", call.op("Unsqueeze", call.x, [1]), [1, call.option("n"), 1]))


LAYERS: dict[str, Handler] = {
    **dict.fromkeys([*_DROPOUTS, "ActivityRegularization", "Identity"], _unchanged),
    "Dense": _dense,
    "Masking": _masking,
    "Embedding": _embedding,
    "BatchNormalization": _batch_normalization,
    "LayerNormalization": _layer_normalization,
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    "Flatten": _flatten,
    "Reshape": lambda call: Masked(call.op("Reshape", call.x, [0, *call.option("target_shape")])),
    "Permute": lambda call: Masked(call.op("Transpose", call.x, perm=[0, *call.option("dims")])),
    "RepeatVector": _repeat_vector,
}
