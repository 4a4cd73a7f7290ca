"""What ONNX's own inference leaves out: open sizes that pass through tensors, and uniform fills."""

import numpy as np
from numpy.typing import NDArray

from tidegate.graph.flow import Facts, Flow
from tidegate.graph.node import RECURRENT, Node
from tidegate.graph.sizes import Open, Shape, Size, product, quotient, unknown

TO_THE_END = 2**31 - 1  # a Slice's end, at least, where an exporter means "all the rest"


def sizes_in(flow: Flow, name: str) -> NDArray | None:
    """A short integer tensor's values, as an array of sizes."""
    facts = flow.facts[name]
    if facts.constant is not None and facts.constant.dtype.kind in "bi":
        return facts.constant.astype(object) if facts.constant.size <= 64 else None
    return facts.sizes


def either(a: Shape | None, b: Shape | None) -> Shape | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else unknown() for x, y in zip(a, b, strict=True))


def keeps_all(span: slice, size: Size) -> bool:
    end = size if isinstance(size, int) else TO_THE_END
    return span.start == 0 and span.step == 1 and span.stop >= end


def keeps_last(span: slice) -> bool:
    return span.start == -1 and span.step == 1 and span.stop >= TO_THE_END


def refine(flow: Flow, node: Node, results: dict[str, Facts]) -> None:
    """Improve ``results`` in place."""
    facts = results[node.outputs[0]]
    if node.op == "Cast" and facts.type == flow.facts[node.inputs[0]].type:
        node.op, node.attributes, node.original = "Identity", {}, None
    facts.shape = _shape(flow, node) or facts.shape
    fills = {flow.facts[name].fill for name in node.moved}
    if node.op == "ConstantOfShape":
        facts.fill = node.attributes["value"].item() if "value" in node.attributes else 0
    elif node.op == "Cast" and facts.dtype.kind in "if":
        fill = flow.facts[node.inputs[0]].fill
        facts.fill = fill if fill == 0 or isinstance(fill, Open) else None
    elif len(fills) == 1 and node.op != "Merge":
        for result in results.values():
            result.fill = next(iter(fills))


def _shape(flow: Flow, node: Node) -> Shape | None:
    if not node.input(0) or node.op in RECURRENT:
        return None
    source = flow.shape(node.inputs[0])
    if node.op == "ConstantOfShape" and (sizes := sizes_in(flow, node.inputs[0])) is not None:
        return tuple(sizes.flat)
    if source is None:
        return None
    if node.op == "Slice" and (spans := flow.slices(node)) is not None:
        return tuple(_sliced(size, spans.get(axis)) for axis, size in enumerate(source))
    if node.op == "Flatten":
        axis = node.attributes.get("axis", 1)
        return product(source[:axis]), product(source[axis:])
    if node.op == "Squeeze" and flow.argument(node, 1, "axes") == []:
        return None
    if node.op not in ("Reshape", "Expand") or not node.input(1):
        return None
    if (sizes := sizes_in(flow, node.inputs[1])) is None:
        return None
    target = list(sizes.flat)
    if node.op == "Expand":
        rank = max(len(source), len(target))
        pairs = zip(*([1] * (rank - len(s)) + list(s) for s in (source, target)), strict=True)
        return tuple(b if a in (1, b) else a if b == 1 else unknown() for a, b in pairs)
    if not node.attributes.get("allowzero"):
        target = [source[i] if n == 0 and i < len(source) else n for i, n in enumerate(target)]
    rest = quotient(product(source), product(n for n in target if n != -1))
    return tuple((rest or unknown()) if n == -1 else n for n in target)


def _sliced(size: Size, span: slice | None) -> Size:
    if span is None or keeps_all(span, size):
        return size
    if isinstance(size, int) and span.step > 0:
        return len(range(size)[span])
    if isinstance(size, int) and span.start >= -size and span.stop < TO_THE_END:
        return len(range(size)[span])
    return 1 if isinstance(size, Open) and keeps_last(span) else unknown()


def arithmetic(flow: Flow, node: Node) -> NDArray | None:
    """The values of a node that computes on the lengths of axes."""
    if node.op in ("Shape", "Size") and (shape := flow.shape(node.inputs[0])) is not None:
        if node.op == "Size":
            return np.array(product(shape), object)
        return np.array(shape[node.attributes.get("start") : node.attributes.get("end")], object)
    operands = [sizes_in(flow, name) for name in node.inputs if name]
    known = [array for array in operands if array is not None]
    if len(known) < len(operands):
        return None
    if node.op == "Cast" and node.attributes["to"] in _EXACT_FOR_SIZES:
        return known[0]
    if node.op == "ReduceProd" and known[0].ndim == 1:
        total = np.array(product(known[0]), object)
        return total[None] if node.attributes.get("keepdims", 1) else total
    if node.op in _ELEMENTWISE:
        result = np.asarray(np.frompyfunc(_ELEMENTWISE[node.op], len(known), 1)(*known), object)
        return None if any(value is None for value in result.flat) else result
    return None


def _equal(a: Size, b: Size) -> bool | None:
    if a == b or Open not in (type(a), type(b)):
        return a == b
    negative = any(isinstance(n, int) and n < 0 for n in (a, b))
    return False if negative and all(isinstance(n, int) or n.factor > 0 for n in (a, b)) else None


_EXACT_FOR_SIZES = (1, 6, 7, 11)  # TensorProto.FLOAT, INT32, INT64 and DOUBLE
_ELEMENTWISE: dict = {
    "Mul": lambda a, b: product((a, b)),
    "Div": quotient,
    "Equal": _equal,
    "Where": lambda condition, a, b: a if condition else b,
}
