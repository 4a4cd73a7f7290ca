"""Recognising one step of an LSTM, GRU or RNN that is spelled out in elementary operations.

Gates are known by the part they play in the equations, so their order in the weights does not
matter. Every node between a cell's operands and its output is accounted for, or there is no match.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tidegate.graph.node import Node, Tensor
from tidegate.graph.rows import Affine, RowReader, Rows
from tidegate.network import Activation, HardSigmoid


@dataclass(eq=False)
class Cell:
    """``gates`` are the arguments of the activations, in ONNX's order."""

    op: str
    node: Node  # the one that gives the new h
    gates: list[Affine]
    activations: list[Activation]
    h: Rows | None = None  # only a GRU's equations say which operand this is
    c: Rows | None = None
    new_c: Tensor | None = None
    after_reset: Affine | None = None  # what a GRU's reset gate multiplies, if not h itself

    @property
    def new_h(self) -> Tensor:
        return self.node.y

    @property
    def width(self) -> int:
        return len(self.gates[0].bias)

    @property
    def operands(self) -> list[Rows]:
        return list(dict.fromkeys(rows for gate in self.gates for rows in gate.terms))


def gated_cell(reader: RowReader, node: Node) -> Cell | None:
    if node.op_type in ("Mul", "Add") and (rows := reader.whole(node.y)):
        cells = (_lstms if node.op_type == "Mul" else _grus)(reader, node, rows)
        return next((cell for cell in cells if _is_supported(cell)), None)
    return None


def plain_cell(reader: RowReader, node: Node) -> Cell | None:
    """An activation of an affine sum. Only its surroundings can show that it recurs."""
    if (rows := reader.whole(node.y)) and (unit := reader.unit(rows)):
        cell = Cell("RNN", node, [unit[1]], [unit[0]])
        return cell if _is_supported(cell) else None
    return None


def _is_supported(cell: Cell) -> bool:
    return "relu6" not in cell.activations and any(rows != cell.h for rows in cell.operands)


def _lstms(reader: RowReader, node: Node, h: Rows) -> Iterator[Cell]:
    """``h = o·act(new_c)``, where ``new_c = f·c + i·g``."""
    for o, squashed in _gated(reader, h):
        if not (output := reader.activated(squashed)) or output[1] != reader.whole(
            output[1].tensor
        ):
            continue
        for kept, added in reader.pairs(output[1], "Add"):
            for f, c in _gated(reader, kept):
                for i, candidate in _gated(reader, added):
                    if (g := reader.unit(candidate)) and i[0] == o[0] == f[0]:
                        gates, activations = [i[1], o[1], f[1], g[1]], [i[0], g[0], output[0]]
                        cell = Cell("LSTM", node, gates, activations, c=c, new_c=output[1].tensor)
                        if output[1] not in cell.operands:
                            yield cell


def _gated(reader: RowReader, rows: Rows) -> Iterator[tuple[tuple[Activation, Affine], Rows]]:
    """The ways of reading ``rows`` as a gate times something."""
    for a, b in reader.pairs(rows, "Mul"):
        if gate := reader.gate(a):
            yield gate, b


def _blends(reader: RowReader, rows: Rows) -> Iterator[tuple[Rows, Rows, Rows]]:
    """The ways of reading ``rows`` as ``z·a + (1 − z)·b``, or as ``z·(a − b) + b``."""
    for left, right in reader.pairs(rows, "Add"):
        for z, a in reader.pairs(left, "Mul"):
            if (difference := reader.operands(a, "Sub")) and difference[1] == right:
                yield z, difference[0], right
            for complement, b in reader.pairs(right, "Mul"):
                one, subtracted = reader.operands(complement, "Sub") or (None, None)
                if one and subtracted == z and np.all(reader.constant(one) == 1):
                    yield z, a, b


def _grus(reader: RowReader, node: Node, new_h: Rows) -> Iterator[Cell]:
    for update, a, b in _blends(reader, new_h):
        if not (z := reader.gate(update)):
            continue
        for h, candidate, argument in ((a, b, z[1]), (b, a, _complement(*z))):
            if argument and (n := reader.activated(candidate)):
                for r, direct, after_reset in _resets(reader, n[1], h):
                    if r[0] == z[0]:
                        gates = [argument, r[1], direct]
                        yield Cell("GRU", node, gates, [z[0], n[0]], h, after_reset=after_reset)


def _complement(activation: Activation, argument: Affine) -> Affine | None:
    """The argument that gives one minus a gate."""
    if not isinstance(activation, HardSigmoid):
        return argument.scaled(-1)
    if not activation.alpha:
        return None
    shift = (1 - 2 * activation.beta) / activation.alpha
    return argument.scaled(-1) + Affine(np.full(len(argument.bias), shift))


def _resets(
    reader: RowReader, argument: Rows, h: Rows
) -> Iterator[tuple[tuple[Activation, Affine], Affine, Affine | None]]:
    """A candidate's argument as ``direct + R·(r·h)``, or else as ``direct + r·(R·h + bias)``."""
    if whole := reader.affine(argument):
        for operand, matrix in whole.terms.items():
            for r, other in _gated(reader, operand):
                if other == h and h not in whole.terms:
                    rest = {k: v for k, v in whole.terms.items() if k != operand}
                    yield r, Affine(whole.bias, rest | {h: matrix}), None
        return
    direct, others = Affine(np.zeros(argument.width)), []
    for part in reader.summands(argument):
        if affine := reader.affine(part):
            direct += affine
        else:
            others.append(part)
    if len(others) == 1 and h not in direct.terms:
        for r, other in _gated(reader, others[0]):
            if (after_reset := reader.affine(other)) and set(after_reset.terms) <= {h}:
                yield r, direct, after_reset
