"""Finding which operand of each spelled-out cell recurs, and which cells are steps of one layer."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate.graph.cells import Cell
from tidegate.graph.node import Tensor, origins
from tidegate.graph.rows import Affine, RowReader, Rows

_STATE_NAME = re.compile(r"hid|state|(^|[^a-z])h[xnt]?([^a-z]|$)", re.IGNORECASE)


class Weights(NamedTuple):
    """As an ONNX node takes them, for one direction."""

    W: NDArray
    R: NDArray
    B: NDArray


@dataclass(eq=False)
class Chain:
    """Cells with the same weights, each of which starts from the state of the one before."""

    weights: Weights
    h: Rows | None
    cells: list[Cell]
    inputs: list[list[Rows]]  # for each step
    doubt: str | None = None  # why the state could not be carried from call to call


def find_chains(reader: RowReader, cells: list[Cell], join: bool) -> list[Chain]:
    """Every cell, in order, in a chain. Without ``join``, each chain is a single step."""
    chains: list[Chain] = []
    ends: dict[Rows | None, Chain] = {}
    for cell in cells:
        candidates = [cell.h] if cell.h else [r for r in cell.operands if r.width == cell.width]
        for h in candidates:
            if join and h in ends and _extend(reader, ends[h], cell, h):
                chain = ends.pop(h)
                break
        else:
            chain = _start(cell, candidates, ends)
            chains.append(chain)
        ends[reader.whole(cell.new_h)] = chain
    return chains


def weights_of(cell: Cell, h: Rows | None) -> tuple[Weights, list[Rows]]:
    inputs = [rows for rows in cell.operands if rows != h]
    zero = Affine(np.zeros(cell.width))

    def matrix(gate: Affine, rows: Rows | None) -> NDArray:
        absent = np.zeros((cell.width, rows.width if rows else cell.width))
        return gate.terms.get(rows, absent) if rows else absent

    recurrent = [*cell.gates[:-1], cell.after_reset or cell.gates[-1]]
    biases = [*cell.gates, *[zero] * (len(cell.gates) - 1), cell.after_reset or zero]
    return Weights(
        np.block([[matrix(gate, rows) for rows in inputs] for gate in cell.gates]),
        np.concatenate([matrix(gate, h) for gate in recurrent]),
        np.concatenate([gate.bias for gate in biases]),
    ), inputs


def _extend(reader: RowReader, chain: Chain, cell: Cell, h: Rows) -> bool:
    last = chain.cells[-1]
    kinds = [(c.op, c.activations, c.after_reset is None, c.node.when) for c in (last, cell)]
    if kinds[0] != kinds[1] or cell.operands == [h]:
        return False
    if cell.c is not None and cell.c != (last.new_c and reader.whole(last.new_c)):
        return False
    weights, inputs = weights_of(cell, h)
    if [r.width for r in inputs] != [r.width for r in chain.inputs[0]]:
        return False
    if not np.array_equal(weights.W, chain.weights.W):
        return False
    if len(chain.cells) == 1 and not chain.weights.R.any():
        # An exporter folds the first step's product with a constant h into the bias. The same
        # bias, to float32's rounding, is then the mark of a layer that starts from zero.
        zero = chain.h is None or np.all(reader.constant(chain.h) == 0)
        if not zero or not np.allclose(weights.B, chain.weights.B, rtol=2e-7, atol=1e-7):
            return False
        chain.doubt = None
    elif not all(map(np.array_equal, weights[1:], chain.weights[1:])):
        return False
    chain.weights = weights
    chain.cells.append(cell)
    chain.inputs.append(inputs)
    return True


def are_inputs(tensors: set[Tensor]) -> bool:
    return all(tensor.is_graph_input() for tensor in tensors)


def _start(cell: Cell, candidates: list[Rows], ends: dict) -> Chain:
    """Any choice of h computes the same step. The right one matters for carrying it on."""
    doubt = None
    if cell.h is None:
        if len(cell.operands) == 1:
            candidates = []
        c_origins = origins(cell.c.tensor) if cell.c else set()
        c_is_given = cell.c is None or are_inputs(c_origins)
        clues = (
            lambda rows: rows in ends and ends[rows].cells[-1].new_c in c_origins,
            lambda rows: c_is_given and are_inputs(origins(rows.tensor)),
            lambda rows: origins(rows.tensor) == c_origins,
            lambda rows: any(_STATE_NAME.search(each.name) for each in origins(rows.tensor)),
        )
        for clue in clues:
            candidates = [rows for rows in candidates if clue(rows)] or candidates
    if len(candidates) > 1:
        names = " and ".join(repr(min(t.name for t in origins(rows.tensor))) for rows in candidates)
        doubt = f"nothing shows which of {names} is a cell's state"
    h = candidates[-1] if candidates else None
    weights, inputs = weights_of(cell, h)
    if not weights.R.any():
        doubt = f"the exporter left no recurrent weights in {cell.node}"
    return Chain(weights, h, [cell], [inputs], doubt)
