"""Taking away the reversals that exporters put round a layer, whose loop only runs forward."""

from tidegate.graph.flow import Flow
from tidegate.graph.node import Node, Tensor, origins
from tidegate.graph.operators import end_of, flipped_axis
from tidegate.graph.recurrent import Recurrence
from tidegate.graph.shapes import TO_THE_END


def undo_reversals(flow: Flow) -> None:
    for node in flow:
        with flow.placing(node.when, before=node):
            if isinstance(node, Recurrence):
                _turn_round(flow, node)
            elif simpler := _without_flips(flow, node):
                flow.replace(node.y, simpler)
    flow.prune()


def _turn_round(flow: Flow, node: Recurrence) -> None:
    """A layer over a reversed sequence runs the other way over the sequence itself."""
    if node.steps == 1 or node.stateful or node.cont or node.lengths or node.weights:
        return
    if any(each.is_graph_input() for each in origins(*node.initial.values())):
        return  # as it is, a stream can carry its state from call to call
    if flow.opsets[""] < 10:  # whose Slice cannot reverse
        return
    x, mask = _unflipped(flow, node.x, 0), node.mask and _unflipped(flow, node.mask, 0)
    if x is None or (node.mask and mask is None):
        return
    states = node.input(1), node.input(2)
    y, *finals = flow.add(
        Recurrence(flow, node.layer, x, *states, mask, reverse=not node.reverse, repeat=node.repeat)
    )
    y = flow.emit("Slice", y, *(flow.constant([n]) for n in (-1, -TO_THE_END, 0, -1)))
    for old, new in zip(node.outputs, [y, *finals], strict=True):
        flow.replace(old, new)


def _without_flips(flow: Flow, node: Node) -> Tensor | None:
    """Two reversals cancel, and one end of a reversed axis is the axis's other end."""
    if (axis := flipped_axis(node)) is not None:
        return _unflipped(flow, node.x, axis)
    if (end := end_of(node)) and (x := _unflipped(flow, node.x, end[0])):
        other = -1 - end[1]
        index = flow.constant([other] if node.y.rank == x.rank else other)
        return flow.emit("Gather", x, index, axis=end[0])
    return None


def _unflipped(flow: Flow, tensor: Tensor, axis: int) -> Tensor | None:
    """``tensor`` reversed along ``axis``, if it can be had by leaving a reversal out."""
    if (node := tensor.maker) is None:
        return None
    if flipped_axis(node) == axis:
        return node.x
    if node.op_type == "Transpose" and (perm := node.get("perm")):
        x = _unflipped(flow, node.x, perm[axis])
        return x and flow.emit("Transpose", x, perm=perm)
    if node.op_type not in ("Squeeze", "Unsqueeze") or abs(node.x.rank - tensor.rank) != 1:
        return None
    for other in node.argument(1, "axes") or ():
        other %= max(node.x.rank, tensor.rank)
        if node.op_type == "Squeeze":
            x = _unflipped(flow, node.x, axis + (axis >= other))
        else:
            x = None if axis == other else _unflipped(flow, node.x, axis - (axis > other))
        return x and flow.along(node.op_type, x, other)
    return None
