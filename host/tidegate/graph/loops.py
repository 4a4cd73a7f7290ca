"""Loop and Scan nodes that step one cell through a sequence, as tf2onnx writes some layers.

Such a node is replaced by a recurrent one when everything that the model uses of it is accounted
for. Any other loop with a matrix product in it is refused, and the rest stay on the host.
"""

from typing import NamedTuple

import onnx_ir as ir

from tidegate.graph.cells import gated_cell, plain_cell
from tidegate.graph.chains import Chain, weights_of
from tidegate.graph.flow import Flow
from tidegate.graph.node import Node, Tensor
from tidegate.graph.rewrite import recurrence_of
from tidegate.graph.rows import RowReader
from tidegate.graph.shapes import TO_THE_END
from tidegate.graph.sizes import Shape, Size
from tidegate.graph.standard import OPERATORS
from tidegate_hdl.errors import UnsupportedError


class Body(NamedTuple):
    """A loop's body, parsed into the model's own flow, with tensors that stand for its inputs."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    nodes: set[Node]


def has_layers(node: Node) -> bool:
    ops = {inner.op_type for inner in node.get("body").all_nodes()}
    return not ops.isdisjoint(OPERATORS | {"Recurrent", "MatMul", "Gemm"})


def refusal(node: Node) -> UnsupportedError:
    return UnsupportedError(
        f"{node} is not one LSTM, GRU or RNN cell stepping forward through a whole sequence; "
        "export it with plain recurrent layers, or give the .keras file if it has masking"
    )


def invariants(node: Node, body: ir.Graph) -> dict[ir.Value, Tensor]:
    """The body's inputs that it hands on unchanged, as weights are, and their tensors outside."""
    copies = {n.outputs[0]: n.inputs[0] for n in body if n.op_type == "Identity"}
    first, count = _carried(node)
    outputs = [copies.get(value, value) for value in body.outputs[first // 2 :]]
    carried = zip(body.inputs[first:], outputs[:count], node.inputs[first:], strict=False)
    return {value: outer for value, output, outer in carried if value is output and outer}


def _carried(node: Node) -> tuple[int, int]:
    """Where the values that go from step to step start among the inputs, and how many there are."""
    first = 2 if node.op_type == "Loop" else 0
    return first, len(node.inputs) - first - node.get("num_scan_inputs", 0)


def body_inputs(flow: Flow, node: Node) -> list[tuple[ir.TypeProtocol | None, Shape | None]]:
    """The types and shapes of a body's inputs, given that the state of a cell keeps its shape."""
    first, count = _carried(node)
    outer = [node.operand(index) for index in range(first, len(node.inputs))]
    carried = [(tensor.type, tensor.dims) for tensor in outer[:count]]
    if node.op_type == "Loop":
        counter, going = ir.TensorType(ir.DataType.INT64), ir.TensorType(ir.DataType.BOOL)
        return [(counter, ()), (going, ()), *carried]
    orders = (
        node.get(f"scan_{a}_{b}", ()) for a in ("input", "output") for b in ("axes", "directions")
    )
    if flow.opsets[""] < 9 or any(map(any, orders)):
        raise refusal(node)
    return carried + [(tensor.type, tensor.dims and tensor.dims[1:]) for tensor in outer[count:]]


class CellLoop:
    def __init__(self, flow: Flow, node: Node, body: Body) -> None:
        self._flow, self._node, self._body = flow, node, body
        self._reader = RowReader()
        first, count = _carried(node)
        self._results = body.outputs[first // 2 :]  # in the order of the node's own outputs
        inner = body.inputs[first:]
        outer = [node.operand(index) for index in range(first, len(node.inputs))]
        self._initial = dict(zip(inner[:count], outer, strict=False))
        self._next = dict(zip(inner[:count], map(self._origin, self._results), strict=False))
        self._scanned = dict(zip(inner[count:], outer[count:], strict=True))

    def replace(self) -> list[Tensor | None]:
        """Add the recurrence. Returns the loop's outputs, with None for any it cannot give."""
        chain, x = self._match()
        cell = chain.cells[0]
        h, c = (rows and self._initial[rows.tensor] for rows in (chain.h, cell.c))
        h, c = (state and self._flow.reshape(state, [-1, cell.width]) for state in (h, c))
        y, *finals = self._flow.add(recurrence_of(self._flow, chain, self._node.name, x, h, c))
        final_of = dict(zip((cell.new_h, cell.new_c), finals, strict=False))
        outputs: list[Tensor | None] = []
        for index, result in enumerate(self._results):
            origin, carried = self._origin(result), index < _carried(self._node)[1]
            source = final_of.get(origin) if carried else y if origin == cell.new_h else None
            outputs.append(source if result.rank == 2 else None)
        return outputs

    def _match(self) -> tuple[Chain, Tensor]:
        reader = self._reader
        for state, result in self._next.items():
            maker, h = result.maker, reader.whole(state)
            cell = maker and (gated_cell(reader, maker) or plain_cell(reader, maker))
            if not cell or not h or cell.h not in (None, h) or h not in cell.operands:
                continue
            if cell.c and (
                cell.c != reader.whole(cell.c.tensor) or self._next.get(cell.c.tensor) != cell.new_c
            ):
                continue
            weights, inputs = weights_of(cell, h)
            if len(inputs) == 1 and inputs[0] == reader.whole(inputs[0].tensor):
                x = self._sequence(inputs[0].tensor)
                if x and x.rank == 3:
                    return Chain(weights, h, [cell], [inputs]), x
        raise refusal(self._node)

    def _origin(self, tensor: Tensor) -> Tensor:
        while (node := tensor.maker) and node in self._body.nodes and self._only_copies(node):
            tensor = node.x
        return tensor

    def _only_copies(self, node: Node) -> bool:
        if node.op_type == "Cast":
            integers = {node.x.element.name, node.y.element.name} <= {"int32", "int64"}
            return integers or node.x.type == node.y.type
        return node.op_type in ("Squeeze", "Unsqueeze") and node.x.dims in ((), (1,))

    def _outer(self, tensor: Tensor) -> Tensor | None:
        """The tensor outside the loop that ``tensor`` equals at every step."""
        tensor = self._origin(tensor)
        if self._initial.get(tensor) is tensor:
            return tensor
        return None if tensor in self._body.inputs or tensor.maker in self._body.nodes else tensor

    def _sequence(self, step: Tensor) -> Tensor | None:
        """The tensor of which ``step`` is each slice in turn, from the first to the last."""
        if step in self._scanned:
            return self._scanned[step]
        node = step.maker
        if node is None or node.op_type != "Gather" or node.get("axis", 0):
            return None
        x = self._outer(node.x)
        whole = x and x.dims and self._count(node.operand(1)) == 0 and self._runs(x.dims[0])
        return x if whole else None

    def _count(self, tensor: Tensor) -> int | None:
        """k, if ``tensor`` is the number of the step plus k."""
        tensor = self._origin(tensor)
        if self._node.op_type == "Loop" and tensor is self._body.inputs[0]:
            return 0
        if tensor in self._next:
            counts = self._one_less(self._next[tensor]) is tensor
            return 0 if counts and self._initial[tensor].fill == 0 else None
        before = self._one_less(tensor)
        return 1 if before and self._count(before) == 0 else None

    def _one_less(self, tensor: Tensor) -> Tensor | None:
        node = tensor.maker
        for a, b in (node.operands, node.operands[::-1]) if node and node.op_type == "Add" else ():
            if b.fill == 1:
                return self._origin(a)
        return None

    def _runs(self, steps: Size) -> bool:
        """Whether a Loop makes exactly ``steps`` trips."""
        limit, start = self._node.input(0), self._node.input(1)
        if self._node.op_type != "Loop":
            return False
        entered = self._bounds(start, steps, inside=False) if start else set()
        going = self._bounds(self._body.outputs[0], steps, inside=True)
        limits = {self._bound(limit, steps)} if limit else set()
        return None not in entered | going | limits and True in (
            going | limits if start else limits
        )

    def _bound(self, tensor: Tensor | None, steps: Size) -> bool | None:
        """True for a bound of ``steps``, False for one that is never reached, or else None."""
        value = tensor.fill if tensor else None
        if value == steps:
            return True
        return False if isinstance(value, int | float) and value >= TO_THE_END else None

    def _bounds(self, condition: Tensor, steps: Size, inside: bool) -> set[bool | None]:
        """The bounds on the count of steps that a condition tests."""
        condition = self._origin(condition)
        node = condition.maker
        if condition.fill is True or condition is self._body.inputs[1]:
            return set()
        if node and node.op_type == "And":
            return {each for part in node.operands for each in self._bounds(part, steps, inside)}
        if node and node.op_type == "Less":
            count, bound = map(self._compared, node.operands)
            found = self._bound(self._outer(bound), steps)
            if self._count(count) == 1 if inside else count.fill == 0:
                return {found}
            if inside and found is not None and self._count(count) == 0:
                return {False}  # a test of the step just made allows one more than is needed
        return {None}

    def _compared(self, tensor: Tensor) -> Tensor:
        """Before opset 9, and out of habit since, integers are compared as floats."""
        node = tensor.maker
        is_float = node and node.op_type == "Cast" and tensor.element in ("f4", "f8")
        return node.x if node and is_float else tensor
