"""Loop and Scan nodes that step one cell through a sequence, as tf2onnx writes some layers.

Such a node is replaced by a recurrent one when everything that the model uses of it is accounted
for. Any other loop with a matrix product in it is refused, and the rest stay on the host.
"""

from typing import NamedTuple

import onnx

from tidegate.graph.cells import gated_cell, plain_cell
from tidegate.graph.chains import Chain, weights_of
from tidegate.graph.flow import Facts, Flow
from tidegate.graph.inference import add, emit
from tidegate.graph.node import RECURRENT, Node, subgraphs
from tidegate.graph.rewrite import recurrent_node
from tidegate.graph.rows import RowReader
from tidegate.graph.shapes import TO_THE_END
from tidegate.graph.sizes import Size
from tidegate_hdl.errors import UnsupportedError


class Body(NamedTuple):
    """A loop's body, parsed into the model's own flow, with tensors that stand for its inputs."""

    inputs: list[str]
    outputs: list[str]
    nodes: set[Node]


def has_layers(proto: onnx.NodeProto) -> bool:
    ops = {node.op_type for graph in subgraphs(proto) for node in graph.node}
    return not ops.isdisjoint(RECURRENT | {"MatMul", "Gemm"})


def refusal(node: Node) -> UnsupportedError:
    return UnsupportedError(
        f"{node} is not one LSTM, GRU or RNN cell stepping forward through a whole sequence; "
        "export it with plain recurrent layers, or give the .keras file if it has masking"
    )


def invariants(node: Node, body: onnx.GraphProto) -> dict[str, str]:
    """The body's inputs that it hands on unchanged, as weights are, and their tensors outside."""
    copies = {n.output[0]: n.input[0] for n in body.node if n.op_type == "Identity"}
    first, count = _carried(node)
    outputs = [copies.get(value.name, value.name) for value in body.output[first // 2 :]]
    carried = zip(body.input[first:], outputs[:count], node.inputs[first:], strict=False)
    return {value.name: outer for value, output, outer in carried if value.name == output}


def _carried(node: Node) -> tuple[int, int]:
    """Where the values that go from step to step start among the inputs, and how many there are."""
    first = 2 if node.op == "Loop" else 0
    return first, len(node.inputs) - first - node.attributes.get("num_scan_inputs", 0)


def body_inputs(flow: Flow, node: Node) -> list[Facts]:
    """What is known of a body's inputs, given that the state of a cell keeps its shape."""
    outer = [flow.facts.get(name) for name in node.inputs]
    if node.op == "Loop":
        kinds = (onnx.TensorProto.INT64, onnx.TensorProto.BOOL)
        scalars = [Facts(onnx.helper.make_tensor_type_proto(kind, None), ()) for kind in kinds]
        return scalars + [Facts(facts.type, facts.shape) for facts in outer[2:] if facts]
    orders = (
        node.attributes.get(f"scan_{a}_{b}", ())
        for a in ("input", "output")
        for b in ("axes", "directions")
    )
    if flow.opsets[""] < 9 or any(map(any, orders)):
        raise refusal(node)
    states = len(outer) - node.attributes["num_scan_inputs"]
    return [
        Facts(facts.type, facts.shape if index < states else facts.shape and facts.shape[1:])
        for index, facts in enumerate(outer)
        if facts
    ]


class CellLoop:
    def __init__(self, flow: Flow, node: Node, body: Body) -> None:
        self._flow, self._node, self._body = flow, node, body
        self._reader = RowReader(flow)
        first, count = _carried(node)
        self._results = body.outputs[first // 2 :]  # in the order of the node's own outputs
        carried = body.inputs[first : first + count]
        self._initial = dict(zip(carried, node.inputs[first:], strict=False))
        self._next = dict(zip(carried, map(self._origin, self._results), strict=False))
        self._scanned = dict(
            zip(body.inputs[first + count :], node.inputs[first + count :], strict=True)
        )

    def replace(self) -> list[str | None]:
        """Add the recurrent node. Returns the loop's outputs, with None for any it cannot give."""
        flow, when = self._flow, self._node.when
        chain, x = self._match()
        cell = chain.cells[0]
        states = [
            emit(
                flow,
                "Reshape",
                [self._initial[rows.tensor], flow.new_constant([1, -1, cell.width])],
                when,
            )
            for rows in (chain.h, cell.c)
            if rows
        ]
        node = recurrent_node(flow, chain, x, states)
        node.name, node.when = self._node.name, when
        add(flow, node)
        y, *finals = node.outputs
        final_of = dict(zip((cell.new_h, cell.new_c), finals, strict=False))
        outputs: list[str | None] = []
        for index, result in enumerate(self._results):
            origin, carried = self._origin(result), index < _carried(self._node)[1]
            source = final_of.get(origin) if carried else y if origin == cell.new_h else None
            if source is None or len(flow.shape(result) or ()) != 2:
                outputs.append(None)
                continue
            shape = flow.new_constant([-1, cell.width] if carried else [0, -1, cell.width])
            outputs.append(emit(flow, "Reshape", [source, shape], when))
        return outputs

    def _match(self) -> tuple[Chain, str]:
        reader = self._reader
        for state, result in self._next.items():
            maker, h = self._flow.producer.get(result), reader.whole(state)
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
                if x and len(self._flow.shape(x) or ()) == 3:
                    return Chain(weights, h, [cell], [inputs]), x
        raise refusal(self._node)

    def _origin(self, name: str) -> str:
        while (
            (node := self._flow.producer.get(name)) in self._body.nodes
            and node
            and self._only_copies(node)
        ):
            name = node.inputs[0]
        return name

    def _only_copies(self, node: Node) -> bool:
        integers = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
        if node.op == "Cast":
            return {
                node.attributes["to"],
                self._flow.facts[node.inputs[0]].type.tensor_type.elem_type,
            } <= set(integers)
        return node.op == "Identity" or (
            node.op in ("Squeeze", "Unsqueeze") and self._is_scalar(node.inputs[0])
        )

    def _is_scalar(self, name: str) -> bool:
        return self._flow.shape(name) in ((), (1,))

    def _outer(self, name: str) -> str | None:
        """The tensor outside the loop that ``name`` equals at every step."""
        name = self._origin(name)
        if self._initial.get(name) == name:
            return name
        inside = name in self._body.inputs or self._flow.producer.get(name) in self._body.nodes
        return None if inside else name

    def _sequence(self, step: str) -> str | None:
        """The tensor of which ``step`` is each slice in turn, from the first to the last."""
        if step in self._scanned:
            return self._scanned[step]
        node = self._flow.producer.get(step)
        if node is None or node.op != "Gather" or node.attributes.get("axis", 0):
            return None
        x = self._outer(node.inputs[0])
        shape = self._flow.shape(x) if x else None
        return x if shape and self._count(node.inputs[1]) == 0 and self._runs(shape[0]) else None

    def _count(self, name: str) -> int | None:
        """k, if ``name`` is the number of the step plus k."""
        name, flow = self._origin(name), self._flow
        if self._node.op == "Loop" and name == self._body.inputs[0]:
            return 0
        if name in self._next:
            counts = self._one_less(self._next[name]) == name
            return 0 if counts and flow.facts[self._initial[name]].fill == 0 else None
        before = self._one_less(name)
        return 1 if before and self._count(before) == 0 else None

    def _one_less(self, name: str) -> str | None:
        node = self._flow.producer.get(name)
        for a, b in (node.inputs, node.inputs[::-1]) if node and node.op == "Add" else ():
            if self._flow.facts[b].fill == 1:
                return self._origin(a)
        return None

    def _runs(self, steps: Size) -> bool:
        """Whether a Loop makes exactly ``steps`` trips."""
        limit, start = self._node.input(0), self._node.input(1)
        if self._node.op != "Loop":
            return False
        entered = self._bounds(start, steps, inside=False) if start else set()
        going = self._bounds(self._body.outputs[0], steps, inside=True)
        limits = {self._bound(limit, steps)} if limit else set()
        return None not in entered | going | limits and True in (
            going | limits if start else limits
        )

    def _bound(self, name: str | None, steps: Size) -> bool | None:
        """True for a bound of ``steps``, False for one that is never reached, or else None."""
        value = self._flow.facts[name].fill if name else None
        if value == steps:
            return True
        return False if isinstance(value, int | float) and value >= TO_THE_END else None

    def _bounds(self, condition: str, steps: Size, inside: bool) -> set[bool | None]:
        """The bounds on the count of steps that a condition tests."""
        flow, name = self._flow, self._origin(condition)
        node = flow.producer.get(name)
        if flow.facts[name].fill is True or name == self._body.inputs[1]:
            return set()
        if node and node.op in ("And", "Identity"):
            return {each for part in node.inputs for each in self._bounds(part, steps, inside)}
        if node and node.op == "Less":
            count, bound = map(self._compared, node.inputs)
            found = self._bound(self._outer(bound), steps)
            if self._count(count) == 1 if inside else flow.facts[count].fill == 0:
                return {found}
            if inside and found is not None and self._count(count) == 0:
                return {False}  # a test of the step just made allows one more than is needed
        return {None}

    def _compared(self, name: str) -> str:
        """Before opset 9, and out of habit since, integers are compared as floats."""
        node = self._flow.producer.get(name)
        is_float = node and node.op == "Cast" and self._flow.facts[name].dtype in ("f4", "f8")
        return node.inputs[0] if node and is_float else name
