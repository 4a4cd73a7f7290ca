"""A model's nodes in order, with what is known of each tensor before the model runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray

from tidegate.graph.node import Node
from tidegate.graph.sizes import Shape, Size


@dataclass
class Facts:
    """``type`` has no shape. A tensor of lengths, some of them open, has its ``sizes``, and one
    that holds a single value throughout has its ``fill``."""

    type: onnx.TypeProto
    shape: Shape | None = None
    constant: NDArray | None = None
    sizes: NDArray | None = None
    fill: float | Size | None = None

    @classmethod
    def of(cls, array: NDArray) -> "Facts":
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        uniform = array.size and array.dtype.kind in "biuf" and (array == array.flat[0]).all()
        fill = array.flat[0].item() if uniform else None
        return cls(
            onnx.helper.make_tensor_type_proto(element, None), array.shape, array, None, fill
        )

    @property
    def dtype(self) -> np.dtype:
        return onnx.helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)


class Flow:
    def __init__(self, opsets: Mapping[str, int]) -> None:
        self.opsets = opsets
        self.inputs: list[str] = []
        self.outputs: dict[str, str] = {}  # the model's name for each output → its tensor
        self.nodes: list[Node] = []
        self.facts: dict[str, Facts] = {}
        self.producer: dict[str, Node] = {}
        self.doubts: list[str] = []  # reasons not to carry state from call to call
        self.folded_bytes = 0
        self._names = count()

    def new_name(self, stem: str) -> str:
        while (name := f"{stem}#{next(self._names)}") in self.facts:
            pass
        return name

    def new_constant(self, value: object, dtype: DTypeLike | None = np.int64) -> str:
        name = self.new_name("constant")
        self.facts[name] = Facts.of(np.asarray(value, dtype))
        return name

    def append(self, node: Node) -> None:
        self.nodes.append(node)
        self.producer.update(dict.fromkeys(node.writes, node))

    def shape(self, name: str) -> Shape | None:
        return self.facts[name].shape

    def constant(self, name: str) -> NDArray | None:
        return self.facts[name].constant if name else None

    def argument(self, node: Node, index: int, attribute: str) -> list[int] | None:
        """Integers that older opsets give as an attribute: empty if absent, None if computed."""
        if not node.input(index):
            return list(node.attributes.get(attribute, []))
        value = self.constant(node.input(index))
        return None if value is None else value.ravel().tolist()

    def slices(self, node: Node) -> dict[int, slice] | None:
        """What a Slice takes from each axis that it names."""
        shape = self.shape(node.inputs[0])
        starts, ends, axes, steps = (
            self.argument(node, *place) for place in enumerate(("starts", "ends", "axes", ""), 1)
        )
        if not shape or starts is None or ends is None or axes is None or steps is None:
            return None
        spans = map(slice, starts, ends, steps or [1] * len(starts))
        return dict(zip((a % len(shape) for a in axes or range(len(starts))), spans, strict=True))

    def prune(self) -> None:
        """Drop the nodes that no output depends on."""
        live = self.upstream(self.outputs.values(), lambda node: node.reads)
        self.nodes = [node for node in self.nodes if not live.isdisjoint(node.writes)]

    def upstream(self, names: Iterable[str], through: Callable[[Node], Iterable[str]]) -> set[str]:
        """``names``, and all that they come from by way of the inputs that ``through`` picks."""
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                if name in self.producer:
                    pending += through(self.producer[name])
        return found

    def origins(self, *names: str) -> set[str]:
        """The tensors whose elements reach ``names`` unchanged."""
        found = self.upstream(names, lambda node: node.moved)
        return {name for name in found if not (name in self.producer and self.producer[name].moved)}

    def consumers(self) -> dict[str, list[Node]]:
        table = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(node.reads):
                table[name].append(node)
        return table

    def of_type(self, ops: set[str]) -> Iterator[Node]:
        return (node for node in self.nodes if node.op in ops)
