"""Nodes that are read as plainer ones, so that later passes have fewer forms to know."""

from tidegate.graph.flow import Flow
from tidegate.graph.node import Node, Tensor


def plain_form(flow: Flow, node: Node) -> Tensor | None:
    """Add other nodes that give ``node``'s one result, if there are plainer ones."""
    if node.op_type == "Gemm":
        return _product_and_sum(flow, node)
    if node.op_type not in ("SequenceAt", "SequenceLength", "ConcatFromSequence"):
        return None
    split = node.x.maker
    if not split or split.op_type != "SplitToSequence" or split.get("keepdims", 1):
        return None
    if (length := split.input(1)) and (length.dims, length.fill) != ((), 1):
        return None
    # The list is one axis of a tensor, as a scripted loop's steps and its outputs are.
    x, axis = split.x, split.get("axis", 0)
    if node.op_type == "SequenceAt":
        return flow.emit("Gather", x, node.operand(1), axis=axis)
    if node.op_type == "SequenceLength":
        return flow.emit("Gather", flow.emit("Shape", x), flow.constant(axis))
    return _joined(flow, node, x) if axis == 0 else None


def _product_and_sum(flow: Flow, node: Node) -> Tensor | None:
    """A Gemm that adds another result, as one of a cell's two products may."""
    added = node.input(2)
    if not added or added.constant is not None or node.get("beta", 1) != 1:
        return None
    zero = flow.constant(0, added.element)
    product = flow.emit("Gemm", *node.inputs[:2], zero, name=node.name, **node.attributes)
    return flow.emit("Add", product, added)


def _joined(flow: Flow, node: Node, x: Tensor) -> Tensor | None:
    if not x.dims:
        return None
    axis = node.get("axis") % (x.rank if node.get("new_axis") else x.rank - 1)
    if not node.get("new_axis"):
        if x.dims[axis + 1] != 1:
            return None
        x = flow.along("Squeeze", x, axis + 1)
    perm = [*range(1, axis + 1), 0, *range(axis + 1, x.rank)]
    return flow.emit("Transpose", x, perm=perm) if axis else x
