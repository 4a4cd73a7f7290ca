"""Reading the arithmetic of one step backwards, through the slices and reshapes around it.

Within a cell every tensor is a matrix, with one row for each stream, whatever axes of length one
surround it. A :class:`Rows` is some columns of such a matrix.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate.graph.node import Node, Tensor
from tidegate.graph.operators import activation_of, cut_of, flipped_size, matrix_of
from tidegate.network import Activation, HardSigmoid


class Rows(NamedTuple):
    """Columns ``start`` to ``stop`` of ``tensor``, at one index of an axis, with ``pick``."""

    tensor: Tensor
    start: int
    stop: int
    pick: tuple[int, int] | None = None  # the axis, counted from the end, and the index

    @property
    def width(self) -> int:
        return self.stop - self.start


@dataclass
class Affine:
    """``bias`` plus the sum of ``matrix · operand``."""

    bias: NDArray
    terms: dict[Rows, NDArray] = field(default_factory=dict)

    def __add__(self, other: "Affine") -> "Affine":
        both = [k for k in other.terms if k in self.terms]
        shared = {k: np.add(self.terms[k], other.terms[k], dtype=np.float64) for k in both}
        return Affine(self.bias + other.bias, self.terms | other.terms | shared)

    def scaled(self, factors: NDArray | float) -> "Affine":
        column = np.reshape(factors, (-1, 1))
        return Affine(self.bias * factors, {k: v * column for k, v in self.terms.items()})


class RowReader:
    def __init__(self) -> None:
        self._affine: dict[Rows, Affine | None] = {}

    def whole(self, tensor: Tensor, pick: tuple[int, int] | None = None) -> Rows | None:
        """All of ``tensor``, if it is such a matrix."""
        shape = tensor.dims
        if not shape or not isinstance(shape[-1], int) or not shape[-1]:
            return None
        leading = list(shape[:-1])
        if pick is not None:
            if len(shape) < -pick[0] or not isinstance(shape[pick[0]], int):
                return None
            pick = None if leading.pop(pick[0] + 1) == 1 else pick
        return Rows(tensor, 0, shape[-1], pick) if sum(n != 1 for n in leading) <= 1 else None

    def source(self, rows: Rows) -> Rows:
        """The same values, as near to where they were computed as can be told."""
        while (node := rows.tensor.maker) and (found := self._back(node, rows)):
            rows = found
        return rows

    def operands(self, rows: Rows, op: str) -> list[Rows]:
        """The operands of the elementwise ``op`` that gives ``rows``, if that is what does."""
        node = rows.tensor.maker
        if node is None or node.op_type != op:
            return []
        found = [self._operand(tensor, rows) for tensor in node.operands]
        return [] if None in found else [each for each in found if each]

    def pairs(self, rows: Rows, op: str) -> list[tuple[Rows, Rows]]:
        """The operands of a commutative ``op``, both ways round."""
        found = self.operands(rows, op)
        return [(found[0], found[1]), (found[1], found[0])] if found else []

    def activated(self, rows: Rows) -> tuple[Activation, Rows] | None:
        scaled = [(a, b, 1 / 6) for a, b in self.pairs(rows, "Mul")]
        scaled += [(a, b, 6) for a, b in self.pairs(rows, "Div")[:1]]
        for inner, factor, sixth in scaled:  # Keras 3 writes its hard sigmoid as relu6(x + 3) / 6
            if (value := self.constant(factor)) is not None and np.allclose(value, sixth, 1e-7, 0):
                found = self.activated(inner)
                return (HardSigmoid(1 / 6, 0), found[1]) if found and found[0] == "relu6" else None
        node = rows.tensor.maker
        activation = node and activation_of(node)
        argument = self._operand(node.x, rows) if node and activation else None
        return (activation, argument) if activation and argument else None

    def gate(self, rows: Rows) -> tuple[Activation, Affine] | None:
        """A sigmoid, hard or not, of an affine sum."""
        found = self.unit(rows)
        return found if found and (found[0] == "sigmoid" or type(found[0]) is HardSigmoid) else None

    def unit(self, rows: Rows) -> tuple[Activation, Affine] | None:
        """Any activation of an affine sum."""
        if (found := self.activated(rows)) and (argument := self.affine(found[1])):
            return found[0], argument
        return None

    def constant(self, rows: Rows) -> NDArray | None:
        """The one row that a constant repeats."""
        tensor = rows.tensor
        if isinstance(tensor.fill, int | float):
            return np.full(rows.width, float(tensor.fill))
        if tensor.constant is None or not tensor.constant.size:
            return None
        matrix = tensor.constant.reshape(-1, tensor.constant.shape[-1])
        if not (matrix == matrix[0]).all():
            return None
        return matrix[0, rows.start : rows.stop].astype(np.float64)

    def summands(self, rows: Rows, depth: int = 4) -> list[Rows]:
        """``rows`` split at each Add, until the parts are affine or are not sums."""
        parts = [] if self.affine(rows) or not depth else self.operands(rows, "Add")
        return [each for part in parts for each in self.summands(part, depth - 1)] or [rows]

    def affine(self, rows: Rows) -> Affine | None:
        if rows not in self._affine:
            self._affine[rows] = self._read_affine(rows)
        return self._affine[rows]

    def _read_affine(self, rows: Rows) -> Affine | None:
        if (value := self.constant(rows)) is not None:
            return Affine(value)
        for op, sign in (("Add", 1), ("Sub", -1)):
            if operands := self.operands(rows, op):
                a, b = map(self.affine, operands)
                return a + (b if sign == 1 else b.scaled(-1)) if a and b else None
        for factor, other in self.pairs(rows, "Mul"):
            if (value := self.constant(factor)) is not None and (inner := self.affine(other)):
                return inner.scaled(value)
        node = rows.tensor.maker
        if node is None or node.op_type == "Conv" or (product := matrix_of(node)) is None:
            return None
        if (operand := self.whole(node.x, rows.pick)) is None:
            return None
        w, bias = (part[rows.start : rows.stop] for part in product)
        total, start = Affine(bias.astype(np.float64)), 0
        for part in self._concatenated(self.source(operand)):
            total += Affine(np.zeros(rows.width), {part: w[:, start : start + part.width]})
            start += part.width
        return total if start == w.shape[1] else None

    def _concatenated(self, rows: Rows) -> list[Rows]:
        node = rows.tensor.maker
        if node is None or node.op_type != "Concat" or rows != self.whole(rows.tensor):
            return [rows]
        parts = [self.whole(tensor) for tensor in node.operands]
        if None in parts or sum(part.width for part in parts if part) != rows.width:
            return [rows]
        return [each for part in parts if part for each in self._concatenated(self.source(part))]

    def _operand(self, tensor: Tensor, result: Rows) -> Rows | None:
        """What ``tensor`` contributes to ``result``, columns of an elementwise node's output."""
        shape = result.tensor.dims
        if tensor.dims is not None and all(n == 1 for n in tensor.dims) and tensor.fill is not None:
            return Rows(tensor, 0, result.width)
        pick = result.pick
        if pick is not None and tensor.dims is not None and len(tensor.dims) < -pick[0]:
            pick = None
        whole = self.whole(tensor, pick)
        if whole is None or shape is None or whole.width != shape[-1]:
            return None
        return self.source(whole._replace(start=result.start, stop=result.stop))

    def _back(self, node: Node, rows: Rows) -> Rows | None:
        """The same values in the input of ``node``, if it only moves them."""
        if (
            not node.moved
            or node.op_type == "Merge"
            or (node.op_type == "Concat" and len(node.inputs) > 1)
        ):
            return None
        before, after = node.x.dims, rows.tensor.dims
        if not before or not after:
            return None
        offset, pick = 0, rows.pick
        if node.rearranges or node.op_type == "Concat":
            perm = node.get("perm", [0])
            if pick or before[-1] != after[-1]:
                return None
            if node.op_type == "Transpose" and perm[-1] != len(before) - 1:
                return None
        elif pick and (size := flipped_size(node, len(before) + pick[0])):
            pick = (pick[0], size - 1 - pick[1])
        elif (cut := cut_of(rows.tensor)) is None:
            return None
        elif cut.axis == len(before) - 1 and node.op_type != "Gather":
            offset = cut.start
        elif cut.length == 1 and pick is None and cut.axis < len(before) - 1:
            pick = (cut.axis - len(before), cut.start)
        else:
            return None
        whole = self.whole(node.x, pick)
        return whole and whole._replace(start=rows.start + offset, stop=rows.stop + offset)
