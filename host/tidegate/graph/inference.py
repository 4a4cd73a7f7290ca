"""Adding a node to a flow: working out its results' types and shapes, or the results themselves.

The shapes that a file declares for anything but its inputs are not used. Exporters get them wrong.
"""

import math
from dataclasses import replace

import numpy as np
import onnx
from numpy.typing import NDArray

from tidegate.graph import shapes
from tidegate.graph.flow import Facts, Flow
from tidegate.graph.node import RECURRENT, Node
from tidegate.graph.runtime import IR_VERSION, Session, one_line
from tidegate.graph.sizes import Open, Size, product, unknown
from tidegate.readers.onnx.file import MAX_NODES, check_size
from tidegate_hdl.errors import Error, ModelFileError, UnsupportedError

MAX_FOLDED_BYTES = 2**30
_NEVER_FOLDED = RECURRENT | {"Loop", "Scan", "Dropout", "Bernoulli", "Multinomial"}
_SMALL = 64  # elements: longer tensors are data, and not shapes


def add(flow: Flow, node: Node) -> None:
    """Append ``node``, or replace it by constants."""
    for name in node.reads:
        if name not in flow.facts:
            raise ModelFileError(f"{node} reads {name!r}, which nothing before it defines")
    for name in node.writes:
        if name in flow.facts:
            raise ModelFileError(f"tensor {name!r} is defined twice")
    results = _infer(flow, node)
    if node.output(0):
        shapes.refine(flow, node, results)
    for name, facts in results.items():
        check_size(name, math.prod(n for n in facts.shape or () if isinstance(n, int)))
    results = _fold(flow, node, results) or results
    flow.facts |= results
    if any(facts.constant is None for facts in results.values()):
        flow.append(node)


def emit(flow: Flow, op: str, inputs: list[str], when: str | None, **attributes: object) -> str:
    """Add a new node, and return its one output."""
    node = Node(op, inputs, [flow.new_name(op)], attributes, when=when)
    add(flow, node)
    return node.outputs[0]


def _infer(flow: Flow, node: Node) -> dict[str, Facts]:
    """ONNX's own inference, with each open size passed to it as a named dimension."""
    if node.op == "Merge":
        a, b = (flow.facts[name] for name in node.inputs)
        return {node.outputs[0]: Facts(a.type, shapes.either(a.shape, b.shape))}
    named: dict[str, Size] = {}
    types = {name: _full_type(flow.facts[name], named) for name in node.reads}
    proto = node.proto()
    try:
        schema = onnx.defs.get_schema(node.op, flow.opsets[proto.domain], proto.domain)
    except (onnx.defs.SchemaError, KeyError) as error:
        raise UnsupportedError(
            f"{node} is not a standard ONNX operator; export the float model, "
            "before any runtime has optimised or quantised it"
        ) from error
    data = {
        name: onnx.numpy_helper.from_array(value, name)
        for name in node.inputs
        if (value := flow.constant(name)) is not None and _may_set_a_shape(value)
    }
    opsets = [onnx.helper.make_opsetid(*entry) for entry in flow.opsets.items()]

    def infer(types: dict, data: dict) -> dict[str, onnx.TypeProto]:
        return onnx.shape_inference.infer_node_outputs(
            schema, proto, types, data, opset_imports=opsets, ir_version=IR_VERSION
        )

    try:
        try:
            inferred = infer(types, data)
        except onnx.shape_inference.InferenceError:
            if node.when is None:
                raise
            # A branch that these shapes never take need not make sense for them.
            inferred = infer({name: flow.facts[name].type for name in types}, {})
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ModelFileError(f"{node} is not valid: {one_line(error)}") from error
    # Operators that are defined as functions, such as GreaterOrEqual, may infer nothing.
    fallback = onnx.TypeProto()
    if node.op.endswith("OrEqual"):
        fallback.tensor_type.elem_type = onnx.TensorProto.BOOL
    elif node.input(0):
        fallback = flow.facts[node.inputs[0]].type
    return {name: facts_of_type(inferred.get(name, fallback), named) for name in node.writes}


def _may_set_a_shape(value: NDArray) -> bool:
    return value.size <= (MAX_NODES if value.dtype.kind == "i" and value.ndim == 1 else _SMALL)


def _full_type(facts: Facts, named: dict[str, Size]) -> onnx.TypeProto:
    if facts.shape is None:
        return facts.type
    named |= {repr(size): size for size in facts.shape if isinstance(size, Open)}
    dims = [repr(size) if isinstance(size, Open) else size for size in facts.shape]
    return onnx.helper.make_tensor_type_proto(facts.type.tensor_type.elem_type, dims)


def facts_of_type(proto: onnx.TypeProto, named: dict[str, Size]) -> Facts:
    if not proto.tensor_type.HasField("shape"):
        return Facts(proto)
    shape = tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else named.get(dim.dim_param) or unknown()
        for dim in proto.tensor_type.shape.dim
    )
    return Facts(onnx.helper.make_tensor_type_proto(proto.tensor_type.elem_type, None), shape)


def _fold(flow: Flow, node: Node, results: dict[str, Facts]) -> dict[str, Facts] | None:
    """The results' values, where they follow from constants and from the lengths of axes."""
    if node.op in _NEVER_FOLDED or node.op.startswith("Random") or node.op == "Merge":
        return None
    counts = [unknown() if f.shape is None else product(f.shape) for f in results.values()]
    if Open in map(type, counts):
        return None
    elements = sum(count for count in counts if isinstance(count, int))
    operands = {name: flow.facts[name] for name in node.inputs if name}
    constants = {name: f.constant for name, f in operands.items() if f.constant is not None}
    if len(constants) == len(operands):
        flow.folded_bytes += 4 * elements
        if flow.folded_bytes > MAX_FOLDED_BYTES:
            raise ModelFileError(f"its constants take more than {MAX_FOLDED_BYTES >> 20} MiB")
        values = _evaluate(flow, node, constants)
        return dict(zip(node.writes, map(Facts.of, values), strict=True)) if values else None
    if elements > _SMALL or len(node.writes) != 1:
        return None

    sizes = shapes.arithmetic(flow, node)
    if (
        sizes is None
        and node.moved
        and all(shapes.sizes_in(flow, n) is not None for n in node.moved)
    ):
        # Move the sizes' positions in a list, since onnxruntime cannot move the sizes themselves.
        pool: list[Size] = []
        for name in dict.fromkeys(node.moved):
            array = np.asarray(shapes.sizes_in(flow, name))
            constants[name] = len(pool) + np.arange(array.size).reshape(array.shape)
            constants[name] = np.asarray(constants[name])
            pool += array.ravel().tolist()
        if len(constants) == len(operands) and (moved := _evaluate(flow, node, constants)):
            sizes = np.array(pool, object)[moved[0]]
    if sizes is None:
        return None
    ((name, facts),) = results.items()
    sizes = np.asarray(sizes, object)
    distinct = set(sizes.flat)
    if Open not in map(type, distinct):
        return {name: Facts.of(sizes.astype(facts.dtype))}
    return {name: replace(facts, sizes=sizes, fill=distinct.pop() if len(distinct) == 1 else None)}


def _evaluate(flow: Flow, node: Node, constants: dict) -> list | None:
    types = {
        name: Facts.of(value[(slice(0),) * value.ndim + (...,)]).type
        for name, value in constants.items()
    }
    try:
        return Session([node], types, node.writes, {}, flow.opsets)(*constants.values())
    except Error as error:
        if node.when is not None:
            return None
        raise ModelFileError(
            f"{node} cannot be computed: {one_line(error.__cause__ or error)}"
        ) from error
