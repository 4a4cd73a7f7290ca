"""Keras's layers with several inputs, and the ``keras.ops`` that appear between layers."""

from functools import partial, reduce
from typing import Any

import numpy as np
import onnx_ir as ir

from tidegate.readers import idioms
from tidegate.readers.keras.call import Call, Handler, Masked
from tidegate.readers.onnx_builder import rank_of

_MERGES = {"Add": "Add", "Subtract": "Sub", "Multiply": "Mul", "Maximum": "Max", "Minimum": "Min"}
_ARITHMETIC = {**_MERGES, "Divide": "Div", "TrueDivide": "Div", "NotEqual": "Equal"}


def _values(call: Call) -> list[Masked]:
    """Keras 3 passes a list where Keras 2 spreads it."""
    values = call.arguments[0] if isinstance(call.arguments[0], list) else call.arguments
    return [Masked(idioms.cast(call.builder, x, ir.DataType.FLOAT), mask) for x, mask in values]


def _merged_mask(call: Call, values: list[Masked]) -> ir.Value | None:
    """Keras 2 keeps a step that every input keeps, 3.0 to 3.3 all, and later ones any input's."""
    masks = list(dict.fromkeys(value.mask for value in values))
    present = [mask for mask in masks if mask is not None]
    every = call.version < (3,)
    if not present or (not every and (None in masks or call.version < (3, 4))):
        return None
    return reduce(partial(call.op, "And" if every else "Or"), present)


def _concatenate(call: Call) -> Masked:
    values, axis = _values(call), call.option("axis", -1)
    y = call.op("Concat", *(value.tensor for value in values), axis=axis)
    if axis not in (-1, rank_of(y) - 1) and any(value.mask for value in values):
        raise call.unsupported(f"a mask with axis={axis}")
    return Masked(y, _merged_mask(call, values))


def _merge(call: Call) -> Masked:
    op, values, kind = call.op, _values(call), _MERGES.get(call.kind, "Add")
    rank = max(rank_of(value.tensor) for value in values)
    terms = [
        idioms.index(call.builder, x, [slice(None), *[None] * (rank - rank_of(x))])
        for x, _ in values
    ]
    # In these three, later versions leave masked steps out of the result.
    if call.version >= (3, 4) and kind in ("Mul", "Max", "Min") and any(v.mask for v in values):
        kept = [call.builder.value(v.mask is None or op("Unsqueeze", v.mask, [-1])) for v in values]
        y, so_far = terms[0], kept[0]
        for term, keep in zip(terms[1:], kept[1:], strict=True):
            y = op("Where", keep, op("Where", so_far, op(kind, y, term), term), y)
            so_far = op("Or", so_far, keep)
        y = op("Where", so_far, y, 0.0) if kind == "Mul" else y
    else:
        y = reduce(partial(op, kind), terms)
    y = op("Div", y, float(len(terms))) if call.kind == "Average" else y
    return Masked(y, _merged_mask(call, values))


def _operands(call: Call, dtype: ir.DataType) -> list[ir.Value]:
    def operand(value: Any) -> ir.Value:
        if isinstance(value, Masked):
            return idioms.cast(call.builder, value.tensor, dtype)
        number = value["config"]["value"] if isinstance(value, dict) else value
        return call.builder.value(np.asarray(number, dtype.numpy()))

    return list(map(operand, call.arguments))


def _arithmetic(call: Call) -> Masked:
    y = call.op(_ARITHMETIC[call.kind], *_operands(call, ir.DataType.FLOAT))
    return Masked(call.op("Not", y) if call.kind == "NotEqual" else y)


def _logical(call: Call) -> Masked:
    return Masked(call.op(call.kind.removeprefix("Logical"), *_operands(call, ir.DataType.BOOL)))


def _any(call: Call) -> Masked:
    """Until 3.16, Keras 3 spells masks out with this and the other logical operations."""
    call.require("keepdims", False)
    most = call.op("ReduceMax", call.op("Abs", call.x), call.axes(), keepdims=0)
    return Masked(call.op("Cast", most, to=ir.DataType.BOOL))


def _filled(call: Call) -> Masked:
    return Masked(call.op("Add", call.op("Mul", call.x, 0.0), float(call.kind == "OnesLike")))


def _get_item(call: Call) -> Masked:
    value, key = [*call.arguments, *call.keywords.values()]
    call.keywords.clear()
    key = key if isinstance(key, list) else [key]
    if not all(each is None or each is ... or isinstance(each, int | slice) for each in key):
        raise call.unsupported("indexing by a tensor or a list")
    return Masked(idioms.index(call.builder, value.tensor, key))


LAYERS: dict[str, Handler] = {
    "Concatenate": _concatenate,
    **dict.fromkeys([*_MERGES, "Average"], _merge),
}
OPERATIONS: dict[str, Handler] = {
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
    **dict.fromkeys(["LogicalAnd", "LogicalOr"], _logical),
    "Any": _any,
    "ExpandDims": lambda call: Masked(call.op("Unsqueeze", call.x, [call.option("axis")])),
    **dict.fromkeys(["ZerosLike", "OnesLike"], _filled),
    "GetItem": _get_item,
    "Concatenate": lambda call: Masked(_concatenate(call).tensor),
}
