"""Looking back through the slices and reshapes that surround the arithmetic of one step.

Within a cell every tensor is a matrix, with one row for each stream, whatever axes of length one
surround it. A :class:`Rows` is some columns of such a matrix.
"""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from tidegate.graph.flow import Flow
from tidegate.graph.node import Node, Tensor
from tidegate.graph.operators import cut_of, flipped_axis
from tidegate.graph.sizes import Size


class Rows(NamedTuple):
    """Columns ``start`` to ``stop`` of ``tensor``, at one index of an axis, with ``pick``."""

    tensor: Tensor
    start: int
    stop: int
    pick: tuple[int, int] | None = None  # the axis, counted from the end, and the index

    @property
    def width(self) -> int:
        return self.stop - self.start

    @property
    def streams(self) -> Size:
        return next((size for size in _leading(self.tensor, self.pick) if size != 1), 1)

    @property
    def is_whole(self) -> bool:
        return self == whole(self.tensor)


def whole(tensor: Tensor, pick: tuple[int, int] | None = None) -> Rows | None:
    """All of ``tensor``, if it is such a matrix."""
    shape = tensor.dims
    if not shape or not isinstance(shape[-1], int) or not shape[-1]:
        return None
    if pick is not None:
        if len(shape) < -pick[0] or not isinstance(shape[pick[0]], int):
            return None
        pick = None if shape[pick[0]] == 1 else pick
    is_matrix = sum(size != 1 for size in _leading(tensor, pick)) <= 1
    return Rows(tensor, 0, shape[-1], pick) if is_matrix else None


def _leading(tensor: Tensor, pick: tuple[int, int] | None) -> list[Size]:
    sizes = list((tensor.dims or ())[:-1])
    if pick is not None:
        del sizes[pick[0] + 1]
    return sizes


def rows_of(tensor: Tensor, pick: tuple[int, int] | None = None) -> Rows | None:
    """All of ``tensor``, as near to where it was computed as can be told."""
    rows = whole(tensor, pick)
    return rows and _source(rows)


def operands(rows: Rows, op: str) -> list[Rows]:
    """The operands of the elementwise ``op`` that gives ``rows``, if that is what does."""
    if (node := rows.tensor.maker) is None or node.op_type != op:
        return []
    found = [operand(tensor, rows) for tensor in node.operands]
    return [each for each in found if each] if all(found) else []


def pairs(rows: Rows, op: str) -> list[tuple[Rows, Rows]]:
    """The two operands of a commutative ``op``, both ways round."""
    found = operands(rows, op)
    return [(found[0], found[1]), (found[1], found[0])] if len(found) == 2 else []


def operand(tensor: Tensor, result: Rows) -> Rows | None:
    """What ``tensor`` contributes to ``result``, some columns of an elementwise node's output."""
    if tensor.fill is not None and tensor.dims is not None and set(tensor.dims) <= {1}:
        return Rows(tensor, 0, result.width)
    pick = result.pick if result.pick and tensor.rank >= -result.pick[0] else None
    rows = whole(tensor, pick)
    if rows is None or (rows.width,) != (result.tensor.dims or ())[-1:]:
        return None
    return _source(Rows(tensor, result.start, result.stop, rows.pick))


def concatenated(rows: Rows) -> list[Rows]:
    """The pieces that lie side by side in ``rows``."""
    node = rows.tensor.maker
    if node is None or node.op_type != "Concat" or not rows.is_whole:
        return [rows]
    parts = [part for tensor in node.operands if (part := rows_of(tensor))]
    if len(parts) < len(node.inputs) or sum(part.width for part in parts) != rows.width:
        return [rows]
    return [each for part in parts for each in concatenated(part)]


def uniform(rows: Rows) -> float | None:
    """The one number that fills ``rows``."""
    return float(rows.tensor.fill) if isinstance(rows.tensor.fill, int | float) else None


def is_zero(rows: Rows | None) -> bool:
    return rows is None or uniform(rows) == 0


def constant(rows: Rows) -> NDArray | None:
    """The one row that a constant repeats."""
    if (fill := uniform(rows)) is not None:
        return np.full(rows.width, fill)
    if (array := rows.tensor.constant) is None or not array.size:
        return None
    matrix = array.reshape(-1, array.shape[-1])
    return matrix[0, rows.start : rows.stop].astype(float) if (matrix == matrix[0]).all() else None


def _source(rows: Rows) -> Rows:
    while (node := rows.tensor.maker) and (found := _back(node, rows)):
        rows = found
    return rows


def _back(node: Node, rows: Rows) -> Rows | None:
    """The same values in the input of ``node``, if it only moves them."""
    if node.op_type == "Mul":  # by ones, which is what old releases of Keras leave of dropout
        a, b = node.operands
        tensor = a if b.fill == 1 else b if a.fill == 1 else None
        return operand(tensor, rows) if tensor else None
    moves = len(node.moved) == 1 or node.op_type == "ReverseSequence"
    if not moves or not (before := node.x.dims) or not (after := rows.tensor.dims):
        return None
    offset, pick = 0, rows.pick
    if node.rearranges or node.op_type == "Concat":
        moves_last = node.op_type == "Transpose" and node.get("perm", [0])[-1] != len(before) - 1
        if pick or before[-1] != after[-1] or moves_last:
            return None
    elif pick and flipped_axis(node) == len(before) + pick[0]:
        pick = (pick[0], cast(int, before[pick[0]]) - 1 - pick[1])
    elif (cut := cut_of(rows.tensor)) is None:
        return None
    elif cut.axis == len(before) - 1 and node.op_type != "Gather":
        offset = cut.start
    elif cut.length == 1 and pick is None and cut.axis < len(before) - 1:
        pick = (cut.axis - len(before), cut.start)
    else:
        return None
    found = whole(node.x, pick)
    return found and Rows(node.x, rows.start + offset, rows.stop + offset, found.pick)


def columns(flow: Flow, tensor: Tensor, rows: Rows) -> Tensor:
    """The columns of ``tensor`` that ``rows`` has of its own."""
    if (rows.width,) == (tensor.dims or ())[-1:]:
        return tensor
    wanted = flow.constant(np.arange(rows.start, rows.stop))
    return flow.emit("Gather", tensor, wanted, axis=tensor.rank - 1)


def extracted(flow: Flow, rows: Rows) -> Tensor:
    """A tensor that holds just ``rows``, with any axes of length one."""
    tensor = rows.tensor
    if tensor.fill is not None and set(tensor.dims or ()) <= {1}:
        return flow.constant(np.full((1, rows.width), tensor.fill), tensor.element)
    if rows.pick is not None:
        axis, index = rows.pick
        tensor = flow.emit("Gather", tensor, flow.constant(index), axis=tensor.rank + axis)
    return columns(flow, tensor, rows)


def shaped_like(flow: Flow, tensor: Tensor, model: Tensor, skip: int = 0) -> Tensor:
    """``tensor``, with its streams and columns laid out as ``model``'s are after ``skip`` axes."""
    first, sizes = tensor.rank - 2, _leading(model, None)[skip:]
    streams = next((axis for axis, size in enumerate(sizes) if size != 1), len(sizes) - 1)
    for axis in range(len(sizes)):
        if axis != streams:
            tensor = flow.along("Unsqueeze", tensor, first + axis)
    if tensor.type != model.type:
        tensor = flow.emit("Cast", tensor, to=model.dtype)
    return tensor if sizes else flow.along("Squeeze", tensor, first)
