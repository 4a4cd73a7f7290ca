"""One ONNX operation, and the families that operations fall into."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import onnx

RECURRENT = {"LSTM", "GRU", "RNN"}
RESHAPES = {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"}  # keep the elements' order
REARRANGES = RESHAPES | {"Transpose"}
MOVES = REARRANGES | {"Slice", "Split", "Gather", "Expand", "Tile", "Concat", "Merge"}


@dataclass(eq=False)
class Node:
    """An empty name is an input or output that was left out.

    A node from a branch of an If runs only ``when`` that tensor is true. The If itself becomes
    a Merge for each of its outputs, which takes whichever of its two inputs was computed.
    """

    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    when: str | None = None
    original: onnx.NodeProto | None = None  # keeps the attributes' exact types
    captures: list[str] = field(default_factory=list)  # read by a subgraph, or guarding a Merge

    def __str__(self) -> str:
        return f"{self.op} node {self.name or self.outputs[0]!r}"

    def input(self, index: int) -> str:
        return self.inputs[index] if index < len(self.inputs) else ""

    def output(self, index: int) -> str:
        return self.outputs[index] if index < len(self.outputs) else ""

    @property
    def reads(self) -> list[str]:
        return [name for name in (*self.inputs, *self.captures, self.when) if name]

    @property
    def writes(self) -> list[str]:
        return [name for name in self.outputs if name]

    @property
    def moved(self) -> list[str]:
        """The inputs whose elements the node passes on unchanged."""
        if self.op not in MOVES:
            return []
        return self.inputs if self.op in ("Concat", "Merge") else self.inputs[:1]

    def proto(self) -> onnx.NodeProto:
        if self.original is None:
            return onnx.helper.make_node(self.op, self.inputs, self.outputs, **self.attributes)
        return onnx.NodeProto(
            op_type=self.op,
            domain=self.original.domain,
            name=self.name,
            input=self.inputs,
            output=self.outputs,
            attribute=self.original.attribute,
        )


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """Every graph inside ``node``, however deep."""
    for attribute in node.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield graph
            for inner in graph.node:
                yield from subgraphs(inner)
