"""Replacing spelled-out cells by recurrences, for the later passes."""

from collections.abc import Callable, Iterable
from functools import partial
from graphlib import CycleError, TopologicalSorter

import numpy as np

from tidegate.graph.cells import Cell, gated_cell, plain_cell
from tidegate.graph.chains import Chain, are_inputs, find_chains
from tidegate.graph.flow import Flow
from tidegate.graph.node import Node, Tensor, origins
from tidegate.graph.recurrent import Recurrence
from tidegate.graph.rows import RowReader, Rows
from tidegate.graph.simplify import simplify
from tidegate.graph.standard import checked
from tidegate.network import Activation, HardSigmoid
from tidegate.ops.onnx_layers import onnx_layers
from tidegate_hdl.errors import UnsupportedError


def roll_up_cells(flow: Flow) -> None:
    # Gated cells go first, because each of their gates looks like a plain cell.
    if _replace(flow, gated_cell):
        simplify(flow)
    _replace(flow, plain_cell)
    simplify(flow)


def _replace(flow: Flow, match: Callable[[RowReader, Node], Cell | None]) -> bool:
    reader = RowReader()
    cells = [cell for node in flow if (cell := match(reader, node))]
    chains = [chain for chain in find_chains(reader, cells, join=True) if _recurs(flow, chain)]
    if _is_circular(flow, chains):  # a step's input depends on an earlier step, as in a decoder
        chains = find_chains(reader, [cell for chain in chains for cell in chain.cells], join=False)
        if _is_circular(flow, chains):
            raise UnsupportedError("an LSTM's output gate depends on its new cell state")
    results: dict[Tensor, Tensor] = {}
    for chain in chains:
        with flow.placing(chain.cells[0].node.when, before=chain.cells[-1].node):
            results |= _add_chain(flow, chain)
    for old, new in results.items():
        flow.replace(old, new)
    if results:
        flow.prune()
        flow.graph.sort()
    return bool(results)


def _recurs(flow: Flow, chain: Chain) -> bool:
    """A lone plain cell is a dense layer, unless the model takes its h and gives it back."""
    if chain.cells[0].op != "RNN" or len(chain.cells) > 1:
        return True
    return (
        chain.h is not None
        and are_inputs(origins(chain.h.tensor))
        and chain.cells[0].new_h in origins(*flow.outputs.values())
    )


def _is_circular(flow: Flow, chains: list[Chain]) -> bool:
    """Whether some chain needs one of its own results before it can start."""
    if not chains:
        return False
    needs: dict[object, Iterable[object]] = {y: [node] for node in flow for y in node.outputs}
    needs |= {node: node.reads for node in flow}
    for chain in chains:
        operands = [chain.h, chain.cells[0].c, *(rows for step in chain.inputs for rows in step)]
        needs[chain] = [rows.tensor for rows in operands if rows]
        for result in [cell.new_h for cell in chain.cells] + [chain.cells[-1].new_c]:
            needs[result] = [chain]
    try:
        TopologicalSorter(needs).prepare()
    except CycleError:
        return True
    return False


def _add_chain(flow: Flow, chain: Chain) -> dict[Tensor, Tensor]:
    """Add its recurrence, and return what stands for each of its cells' results."""
    first, last = chain.cells[0], chain.cells[-1]
    parts = [
        flow.concatenate([flow.reshape(_columns(flow, r), [1, -1, r.width]) for r in steps], 0)
        for steps in zip(*chain.inputs, strict=True)
    ]
    h, c = (r and flow.reshape(_columns(flow, r), [-1, r.width]) for r in (chain.h, first.c))
    y, *finals = flow.add(
        recurrence_of(flow, chain, first.node.name, flow.concatenate(parts, 2), h, c)
    )
    results = {old: new for old, new in zip((last.new_h, last.new_c), finals, strict=False) if old}
    if len(chain.cells) > 1:
        for step, cell in enumerate(chain.cells):
            results[cell.new_h] = flow.emit("Gather", y, flow.constant(step), axis=0)
    return {
        old: flow.reshape(new, [*(1 if n == 1 else -1 for n in (old.dims or ())[:-1]), first.width])
        for old, new in results.items()
    }


def recurrence_of(
    flow: Flow, chain: Chain, name: str, x: Tensor, h: Tensor | None, c: Tensor | None
) -> Recurrence:
    """``chain``'s cell, run over ``x`` from the initial ``h`` and ``c``."""
    cell = chain.cells[0]
    hard = [each for each in cell.activations if isinstance(each, HardSigmoid)]
    make = partial(
        onnx_layers,
        cell.op,
        name,
        [],
        **{key: array[None] for key, array in chain.weights._asdict().items()},
        activations=list(map(_name, cell.activations)),
        activation_alpha=[float(each.alpha) for each in hard],
        activation_beta=[float(each.beta) for each in hard],
        linear_before_reset=int(cell.after_reset is not None),
    )
    return Recurrence(flow, checked(cell.node, make)[0][0], x, h, c, doubt=chain.doubt)


def _name(activation: Activation) -> str:
    return "HardSigmoid" if isinstance(activation, HardSigmoid) else activation.capitalize()


def _columns(flow: Flow, rows: Rows) -> Tensor:
    """A tensor that holds just ``rows``."""
    tensor, shape = rows.tensor, rows.tensor.dims
    if not shape or (shape[-1] == 1 and rows.width > 1):  # a scalar that was broadcast
        return flow.emit("Expand", tensor, flow.constant([1, rows.width]))
    if rows.width != shape[-1]:
        columns = flow.constant(np.arange(rows.start, rows.stop))
        tensor = flow.emit("Gather", tensor, columns, axis=len(shape) - 1)
    if rows.pick is not None:
        axis, index = rows.pick
        tensor = flow.emit("Gather", tensor, flow.constant(index), axis=len(shape) + axis)
    return tensor
