"""From a parsed file to a flow: functions are inlined, and the branches of each If laid flat."""

from collections import ChainMap
from collections.abc import Iterable, MutableMapping
from itertools import count
from typing import Any

import numpy as np
import onnx

from tidegate.graph.flow import Facts, Flow
from tidegate.graph.inference import add, emit, facts_of_type
from tidegate.graph.loops import Body, CellLoop, body_inputs, has_layers, invariants, refusal
from tidegate.graph.node import Node, subgraphs
from tidegate.readers.onnx.file import MAX_NODES, TensorReader, check_size
from tidegate_hdl.errors import ModelFileError, UnsupportedError

MIN_OPSET = 7
Scope = MutableMapping[str, str]  # a name in the file → the flow's name for that tensor


def parse(model: onnx.ModelProto, read_tensor: TensorReader) -> Flow:
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    opsets[""] = opsets.pop("ai.onnx", opsets.get("", 0))
    if opsets[""] < MIN_OPSET:
        raise UnsupportedError(f"opset {opsets['']} is too old; export with {MIN_OPSET} or later")
    flow = Flow(opsets)
    stored = {tensor.name for tensor in model.graph.initializer}
    for value in model.graph.input:
        if value.name not in stored:
            flow.inputs.append(value.name)
            flow.facts[value.name] = _input_facts(value)
    scope = {name: name for name in flow.inputs}
    parser = Parser(flow, model, read_tensor)
    tensors = parser.graph(model.graph, scope, None)
    for name in flow.upstream(tensors, lambda node: node.reads) & parser.unusable.keys():
        raise refusal(parser.unusable[name])
    flow.outputs = {value.name: t for value, t in zip(model.graph.output, tensors, strict=True)}
    flow.prune()
    return flow


def _input_facts(value: onnx.ValueInfoProto) -> Facts:
    facts = facts_of_type(value.type, {})
    if not value.type.tensor_type.elem_type or facts.dtype.kind not in "biuf":
        raise UnsupportedError(f"input {value.name!r} is not a tensor of real numbers")
    check_size(
        value.name, int(np.prod([n for n in facts.shape or () if isinstance(n, int)], dtype=object))
    )
    return facts


class Parser:
    def __init__(self, flow: Flow, model: onnx.ModelProto, read_tensor: TensorReader) -> None:
        self.flow = flow
        self._read_tensor = read_tensor
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._count = count()
        self.unusable: dict[str, Node] = {}  # outputs that a loop lost on becoming a recurrent node

    def graph(self, graph: onnx.GraphProto, scope: Scope, when: str | None) -> list[str]:
        """Add a graph's nodes, and return its outputs."""
        for tensor in graph.initializer:
            self.flow.facts[self._define(tensor.name, scope)] = Facts.of(self._read_tensor(tensor))
        for node in graph.node:
            self._node(node, scope, when)
        return self._look_up((value.name for value in graph.output), scope)

    def _node(self, proto: onnx.NodeProto, scope: Scope, when: str | None) -> None:
        if next(self._count) > MAX_NODES:
            raise UnsupportedError(f"the model has more than {MAX_NODES:,} nodes")
        if not any(proto.output):
            return
        inputs = self._look_up(proto.input, scope)
        attributes = {attribute.name: self._value(attribute) for attribute in proto.attribute}
        if function := self._functions.get((proto.domain, proto.op_type, proto.overload)):
            results = self._call(function, proto, inputs, when)
        elif proto.op_type == "If":
            results = self._if(inputs[0], attributes, scope, when)
        elif proto.op_type in ("Loop", "Scan") and has_layers(proto):
            node = Node(proto.op_type, inputs, list(proto.output), attributes, proto.name, when)
            results = self._loop(node, scope)
        elif proto.op_type == "Constant":
            ((kind, value),) = attributes.items()
            results = [self.flow.new_constant(value, np.float32 if "float" in kind else None)]
        else:
            captures = self._capture(proto, scope)
            outputs = [name and self._define(name, scope) for name in proto.output]
            node = Node(
                proto.op_type, inputs, outputs, attributes, proto.name, when, proto, captures
            )
            add(self.flow, node)
            return
        scope.update(zip(proto.output, results, strict=False))

    def _if(self, condition: str, branches: dict, scope: Scope, when: str | None) -> list[str]:
        then, otherwise = branches["then_branch"], branches["else_branch"]
        if (value := self.flow.constant(condition)) is not None:
            return self.graph(then if value.item() else otherwise, ChainMap({}, scope), when)
        guards = [emit(self.flow, op, [condition], when) for op in ("Identity", "Not")]
        results = [
            self.graph(branch, ChainMap({}, scope), guard)
            for branch, guard in zip((then, otherwise), guards, strict=True)
        ]
        merges = [
            Node("Merge", [a, b], [self.flow.new_name("If")], when=when, captures=guards)
            for a, b in zip(*results, strict=True)
        ]
        for merge in merges:
            add(self.flow, merge)
        return [merge.outputs[0] for merge in merges]

    def _loop(self, node: Node, scope: Scope) -> list[str]:
        flow, graph, scope = self.flow, node.attributes["body"], ChainMap({}, scope)
        inputs = []
        scope.update(unchanged := invariants(node, graph))
        for value, facts in zip(graph.input, body_inputs(flow, node), strict=True):
            if value.name not in unchanged:
                flow.facts[self._define(value.name, scope)] = facts
            inputs.append(scope[value.name])
        start = len(flow.nodes)
        outputs = self.graph(graph, scope, node.when)
        results = CellLoop(flow, node, Body(inputs, outputs, set(flow.nodes[start:]))).replace()
        return [
            result or self._unusable(node, output)
            for result, output in zip(results, outputs[-len(results) :], strict=True)
        ]

    def _unusable(self, loop: Node, like: str) -> str:
        name = self.flow.new_name(like)
        self.flow.facts[name] = Facts(self.flow.facts[like].type)
        self.unusable[name] = loop
        return name

    def _call(
        self,
        function: onnx.FunctionProto,
        call: onnx.NodeProto,
        inputs: list[str],
        when: str | None,
    ) -> list[str]:
        scope = dict.fromkeys(function.input, "") | dict(zip(function.input, inputs, strict=False))
        arguments = {a.name: a for a in (*function.attribute_proto, *call.attribute)}
        for template in function.node:
            node = _copy(template)
            for inner in [node, *(n for graph in subgraphs(node) for n in graph.node)]:
                for attribute in [a for a in inner.attribute if a.ref_attr_name]:
                    name, argument = attribute.name, arguments.get(attribute.ref_attr_name)
                    if argument is None:
                        inner.attribute.remove(attribute)
                    else:
                        attribute.CopyFrom(argument)
                        attribute.name = name
            self._node(node, scope, when)
        return self._look_up(function.output, scope)

    def _capture(self, proto: onnx.NodeProto, scope: Scope) -> list[str]:
        """The outer tensors that a Loop or Scan reads, whose names are changed to the flow's."""
        graphs = list(subgraphs(proto))
        nodes = [node for graph in graphs for node in graph.node]
        local = {value.name for graph in graphs for value in (*graph.input, *graph.initializer)}
        local |= {name for node in nodes for name in node.output}
        captures = []
        for node in nodes:
            for index, name in enumerate(node.input):
                if name and name not in local:
                    (node.input[index],) = self._look_up([name], scope)
                    captures.append(node.input[index])
        # onnxruntime is given these nodes as they are, and must not be sent to open any file.
        tensors = [tensor for graph in graphs for tensor in graph.initializer]
        tensors += [a.t for node in (proto, *nodes) for a in node.attribute if a.HasField("t")]
        for tensor in tensors:
            tensor.CopyFrom(onnx.numpy_helper.from_array(self._read_tensor(tensor), tensor.name))
        if any(graph.sparse_initializer for graph in graphs):
            raise UnsupportedError("sparse tensors are not supported; store them as dense tensors")
        for attribute in (a for node in nodes for a in node.attribute):
            self._value(attribute)
        return list(dict.fromkeys(captures))

    def _value(self, attribute: onnx.AttributeProto) -> Any:
        if attribute.tensors or attribute.sparse_tensors or attribute.HasField("sparse_tensor"):
            raise UnsupportedError(f"attribute {attribute.name!r} is sparse or a list of tensors")
        value = onnx.helper.get_attribute_value(attribute)
        return self._read_tensor(value) if isinstance(value, onnx.TensorProto) else value

    def _define(self, name: str, scope: Scope) -> str:
        scope[name] = self.flow.new_name(name) if name in self.flow.facts else name
        return scope[name]

    def _look_up(self, names: Iterable[str], scope: Scope) -> list[str]:
        try:
            return [name and scope[name] for name in names]
        except KeyError as error:
            raise ModelFileError(f"tensor {error} is used before anything defines it") from error


def _copy(node: onnx.NodeProto) -> onnx.NodeProto:
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    return copy
