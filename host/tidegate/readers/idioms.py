"""What several formats say in one operation, and ONNX in a few."""

from collections.abc import Sequence
from types import EllipsisType

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from tidegate.network import Activation, HardSigmoid
from tidegate.readers.onnx_builder import Builder, Operand, rank_of, shape_of
from tidegate_hdl.errors import ModelFileError

MAX_WINDOW = 4096

_END = np.iinfo(np.int64).max


def dense(builder: Builder, x: ir.Value, w: NDArray, bias: NDArray | None) -> ir.Value:
    """``w·x + bias`` along the last axis."""
    if w.ndim != 2 or (bias is not None and bias.shape != w.shape[:1]):
        raise ModelFileError(
            f"the weights of {builder.layer!r} have shapes that do not go together"
        )
    if (width := shape_of(x)[-1]) not in (None, w.shape[1]) or 0 in w.shape:
        raise ModelFileError(f"{builder.layer!r} has weights for {w.shape[1]} inputs, not {width}")
    y = builder.op("MatMul", x, w.T)
    return y if bias is None else builder.op("Add", y, bias)


def activate(builder: Builder, x: ir.Value, activation: Activation) -> ir.Value:
    """One of the activations that the device has."""
    if isinstance(activation, HardSigmoid):
        return builder.op("HardSigmoid", x, alpha=activation.alpha, beta=activation.beta)
    if activation == "relu6":
        return builder.op("Clip", x, 0.0, 6.0)
    return x if activation == "linear" else builder.op(activation.capitalize(), x)


def index(
    builder: Builder, x: ir.Value, key: Sequence[int | slice | EllipsisType | None]
) -> ir.Value:
    """``x[key]`` as in NumPy. Axes that are taken whole may have any length."""
    entries = list(key) if ... in key else [*key, ...]
    at = entries.index(...)
    entries[at : at + 1] = [slice(None)] * (rank_of(x) + 1 - sum(k is not None for k in entries))
    for axis, entry in reversed(list(enumerate(k for k in entries if k is not None))):
        size = shape_of(x)[axis]
        if not isinstance(entry, slice):
            x = builder.op("Gather", x, entry if size is None else _end(size, entry), axis=axis)
        elif entry.start or entry.step not in (None, 1) or entry.stop not in (None, size):
            step = entry.step or 1
            first, last = (0, _END) if step > 0 else (-1, -_END)
            start = first if entry.start is None else entry.start
            stop = last if entry.stop is None else entry.stop
            x = builder.op("Slice", x, [start], [stop], [axis], [step])
    kept = [entry for entry in entries if not isinstance(entry, int)]
    added = [axis for axis, entry in enumerate(kept) if entry is None]
    return builder.op("Unsqueeze", x, added) if added else x


def _end(size: int, position: object) -> int:
    if not isinstance(position, int) or not -size <= position < size:
        raise ModelFileError(f"the index {position} is outside an axis of {size}")
    return position


def slide(
    builder: Builder,
    kind: str,
    x: ir.Value,
    *weights: Operand | None,
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int] | None = None,
    padding: str = "valid",
    **attributes: int | Sequence[int],
) -> ir.Value:
    """A Conv, MaxPool or AveragePool of ``x``, whose channels come last, as the result's do.

    ``padding`` is valid, same or causal. A Conv's kernel is [outputs, inputs in a group, *window].
    """
    dilations = dilations or [1] * len(window)
    spans = [(size - 1) * gap + 1 for size, gap in zip(window, dilations, strict=True)]
    if min(*window, *strides, *dilations) < 1 or max(*spans, *strides) > MAX_WINDOW:
        raise ModelFileError(
            f"{builder.layer!r} claims a window of {list(window)}, strides {list(strides)} and "
            f"dilations {list(dilations)}; expected positive sizes that span at most {MAX_WINDOW:,}"
        )
    # With a stride, how much padding is needed depends on the length.
    automatic = padding == "same" and max(strides) > 1
    before = [{"valid": 0, "same": (n - 1) // 2, "causal": n - 1}[padding] for n in spans]
    after = [n // 2 if padding == "same" else 0 for n in spans]
    rank = len(window) + 2
    y = builder.op(
        kind,
        builder.op("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)]),
        *(each for each in weights if each is not None),
        kernel_shape=window,
        strides=strides,
        dilations=dilations if max(dilations) > 1 else None,
        auto_pad="SAME_UPPER" if automatic else None,
        pads=None if automatic else before + after,
        **attributes,
    )
    return builder.op("Transpose", y, perm=[0, *range(2, rank), 1])
