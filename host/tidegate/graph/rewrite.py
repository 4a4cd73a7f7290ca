"""Replacing spelled-out cells by ONNX's own recurrent nodes, for the later passes."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from tidegate.graph.cells import Cell, gated_cell, plain_cell
from tidegate.graph.chains import Chain, find_chains
from tidegate.graph.flow import Flow
from tidegate.graph.inference import add, emit
from tidegate.graph.node import RESHAPES, Node
from tidegate.graph.operators import cut_of
from tidegate.graph.rows import RowReader, Rows
from tidegate.graph.sizes import Size, product
from tidegate.network import Activation, HardSigmoid
from tidegate_hdl.errors import UnsupportedError


def roll_up_cells(flow: Flow) -> None:
    # Gated cells go first, because each of their gates looks like a plain cell.
    _replace(flow, gated_cell)
    _replace(flow, plain_cell)


def _replace(flow: Flow, match: Callable[[RowReader, Node], Cell | None]) -> None:
    reader = RowReader(flow)
    cells = [cell for node in flow.nodes if node.output(0) and (cell := match(reader, node))]
    chains = [chain for chain in find_chains(reader, cells, join=True) if _recurs(flow, chain)]
    if not chains:
        return
    try:
        order = _in_order(flow, chains)
    except CycleError:  # a step's input depends on an earlier step, as in a decoder
        cells = [cell for chain in chains for cell in chain.cells]
        try:
            order = _in_order(flow, find_chains(reader, cells, join=False))
        except CycleError as error:
            raise UnsupportedError("an LSTM's output gate depends on its new cell state") from error
    shapes = {name: flow.facts.pop(name).shape for node in flow.nodes for name in node.writes}
    flow.nodes, flow.producer = [], {}
    for item in order:
        if isinstance(item, Chain):
            _add_chain(flow, item, shapes)
        elif item.op == "Concat":
            _concatenate(flow, item)
        else:
            add(flow, item)
    flow.prune()


def _recurs(flow: Flow, chain: Chain) -> bool:
    """A lone plain cell is a dense layer, unless the model takes its h and gives it back."""
    if chain.cells[0].op != "RNN" or len(chain.cells) > 1:
        return True
    return (
        chain.h is not None
        and flow.origins(chain.h.tensor) <= set(flow.inputs)
        and chain.cells[0].new_h in flow.origins(*flow.outputs.values())
    )


def _in_order(flow: Flow, chains: list[Chain]) -> list[Node | Chain]:
    maker: dict[str, Node | Chain] = {name: node for node in flow.nodes for name in node.writes}
    reads: dict[Node | Chain, Iterable[str | None]] = {node: node.reads for node in flow.nodes}
    for chain in chains:
        first = chain.cells[0]
        for name in [cell.new_h for cell in chain.cells] + [chain.cells[-1].new_c]:
            if name:
                reads.pop(maker[name], None)
                maker[name] = chain
        operands = [chain.h, first.c, *(rows for step in chain.inputs for rows in step)]
        reads[chain] = [first.node.when, *(rows.tensor for rows in operands if rows)]
    needs = {item: [maker[n] for n in names if n in maker] for item, names in reads.items()}
    return list(TopologicalSorter(needs).static_order())


def _add_chain(flow: Flow, chain: Chain, shapes: dict) -> None:
    first, last = chain.cells[0], chain.cells[-1]
    when = first.node.when

    def sequence(steps: Iterable[Rows]) -> str:
        parts = [_one_step(flow, rows, when) for rows in steps]
        return _concatenate(
            flow, Node("Concat", parts, [flow.new_name("x")], {"axis": 0}, when=when)
        )

    parts = [sequence(steps) for steps in zip(*chain.inputs, strict=True)]
    x = parts[0] if len(parts) == 1 else emit(flow, "Concat", parts, when, axis=2)
    states = [rows and _one_step(flow, rows, when) for rows in (chain.h, first.c)]
    node = recurrent_node(flow, chain, x, [name or "" for name in states])
    add(flow, node)
    y, *finals = node.outputs
    results = dict(zip((last.new_h, last.new_c), finals, strict=False))
    if len(chain.cells) > 1:
        for step, cell in enumerate(chain.cells):
            results[cell.new_h] = emit(flow, "Gather", [y, flow.new_constant(step)], when, axis=0)
    for name, result in results.items():
        shape = [1 if size == 1 else -1 for size in shapes[name][:-1]]
        target = flow.new_constant([*shape, first.width])
        add(flow, Node("Reshape", [result, target], [name], when=when))


def recurrent_node(flow: Flow, chain: Chain, x: str, states: list[str]) -> Node:
    """The node that runs ``chain``'s cell over ``x``, from the initial h and c in ``states``."""
    cell = chain.cells[0]
    hard = [each for each in cell.activations if isinstance(each, HardSigmoid)]
    attributes: dict = {
        "hidden_size": cell.width,
        "activations": list(map(_name, cell.activations)),
    }
    if hard:
        attributes["activation_alpha"] = [float(each.alpha) for each in hard]
        attributes["activation_beta"] = [float(each.beta) for each in hard]
    if cell.op == "GRU":
        attributes["linear_before_reset"] = int(cell.after_reset is not None)
    count = 2 if cell.op == "LSTM" else 1
    weights = [flow.new_constant(each[None], flow.facts[x].dtype) for each in chain.weights]
    if chain.doubt:
        flow.doubts.append(chain.doubt)
    return Node(
        cell.op,
        [x, *weights, "", *states[:count]],
        [flow.new_name(cell.op) for _ in range(count + 1)],
        attributes,
        cell.node.name or cell.new_h,
        cell.node.when,
    )


def _name(activation: Activation) -> str:
    return "HardSigmoid" if isinstance(activation, HardSigmoid) else activation.capitalize()


def _one_step(flow: Flow, rows: Rows, when: str | None) -> str:
    """``rows`` as a ``[1, N, width]`` tensor."""
    name, shape = rows.tensor, flow.shape(rows.tensor)
    if not shape or (shape[-1] == 1 and rows.width > 1):  # a scalar that was broadcast
        return emit(flow, "Expand", [name, flow.new_constant([1, 1, rows.width])], when)
    if rows.width != shape[-1]:
        columns = flow.new_constant(np.arange(rows.start, rows.stop))
        name = emit(flow, "Gather", [name, columns], when, axis=len(shape) - 1)
    if rows.pick is not None:
        axis, index = rows.pick
        name = emit(flow, "Gather", [name, flow.new_constant(index)], when, axis=len(shape) + axis)
    return emit(flow, "Reshape", [name, flow.new_constant([1, -1, rows.width])], when)


def _concatenate(flow: Flow, node: Node) -> str:
    """Add a Concat. One that only puts a sequence's steps together again becomes a Transpose."""
    if len(node.inputs) == 1:
        add(flow, replace(node, op="Identity", attributes={}, original=None))
    elif found := _restacked(flow, node):
        source, perm, shape = found
        moved = emit(flow, "Transpose", [source], node.when, perm=perm)
        add(flow, Node("Reshape", [moved, flow.new_constant(shape)], node.outputs, when=node.when))
    else:
        add(flow, node)
    return node.outputs[0]


def _restacked(flow: Flow, node: Node) -> tuple[str, list[int], list[Size]] | None:
    wholes = set()
    for index, name in enumerate(node.inputs):
        while (maker := flow.producer.get(name)) and maker.op in RESHAPES:
            name = maker.inputs[0]
        cut = maker and cut_of(flow, maker, name)
        if not maker or not cut or (cut.start, cut.length) != (index, 1):
            return None
        wholes.add((maker.inputs[0], cut.axis))
    (source, axis), *others = wholes
    whole, pieces = flow.shape(source), {flow.shape(name) for name in node.inputs}
    piece = pieces.pop()
    if others or pieces or not whole or not piece or whole[axis] != len(node.inputs):
        return None
    along = node.attributes["axis"] % len(piece)
    shape = [-1 if not isinstance(size, int) else size for size in piece]
    rest = [a for a in range(len(whole)) if a != axis]
    for place in range(len(whole)):
        outer = product(whole[a] for a in rest[:place])
        if piece[along] == 1 and outer == product(piece[:along]) and shape.count(-1) <= 1:
            shape[along] = len(node.inputs)
            return source, [*rest[:place], axis, *rest[place:]], list(shape)
    return None
