"""Accounting for every feature of a tensor by a group's layers and inputs, going backward."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate.graph.flow import Flow
from tidegate.graph.group import Group
from tidegate.graph.heads import why_magnified, why_too_wide
from tidegate.graph.layout import Layout, is_separable, through, with_features
from tidegate.graph.node import Node, Tensor
from tidegate.graph.operators import activation_of, matrix_of
from tidegate.graph.sizes import Size
from tidegate.network import Dense


class Span(NamedTuple):
    """All of a group's steps, or only the one at index ``end``."""

    group: Group
    end: int | None = None

    def sizes(self, width: Size) -> dict[str, Size]:
        steps = self.group.steps if self.end is None else 1
        return {"T": steps, "N": self.group.streams, "W": width}

    def ending(self, end: int) -> "Span":
        return self if self.group.steps == 1 and not self.group.held else Span(self.group, end)


class Assembly:
    """``reasons`` says why nodes are to stay on the host, and is added to."""

    def __init__(self, flow: Flow, reasons: Mapping[Node, str]) -> None:
        self._flow = flow
        self.reasons = dict(reasons)
        self.origins: dict[str, Node | Tensor] = {}  # of each layer, and each network's inputs
        self.known: dict[tuple[Span, Tensor, Layout], list[str] | None] = {}
        self.spans: dict[Tensor, Span] = {}  # where the device already computes a tensor
        self.after: dict[Tensor, set[Group]] = {}  # the groups that must run before each tensor

    def sources(self, span: Span, tensor: Tensor, layout: Layout, width: int) -> list[str] | None:
        """The group's inputs and layers whose concatenation is ``tensor``, added as needed."""
        if (span, tensor, layout) not in self.known:
            node, found = tensor.maker, None
            is_here = self.spans.get(tensor, span) == span
            if node and node.when is span.group.controls.when and is_here:
                found = self._computed(span, node, layout, width)
            self.known[span, tensor, layout] = found or self.feed(span, tensor, layout, width)
        return self.known[span, tensor, layout]

    def _computed(self, span: Span, node: Node, layout: Layout, width: int) -> list[str] | None:
        if node.rearranges:
            before = through(node, layout, span.sizes(width), back=True)
            return None if before is None else self.sources(span, node.x, before, width)
        if node.op_type != "Concat":
            return self.dense(span, node, layout, width)
        found, axis = [], node.get("axis")
        for tensor in node.operands:
            if not tensor.dims or not isinstance(size := tensor.dims[axis], int) or not size:
                return None
            part = with_features(layout, axis, width, size)
            if part is None or not (sources := self.sources(span, tensor, part, size)):
                return None
            found += sources
        return found

    def dense(self, span: Span, node: Node, layout: Layout, width: int) -> list[str] | None:
        """A layer for a matrix product, or for the bias or activation that follows one."""
        group = span.group
        if node in self.reasons:
            return None
        if product := matrix_of(node):
            w, bias = product
            before = with_features(layout, 1 if node.op_type == "Conv" else -1, width, w.shape[1])
            if self._stays(node, why_too_wide(w)) or before is None or len(w) != width:
                return None
            # A head that needs only one step runs at all of them, which pays unless it is larger.
            if span.end is not None and w.size > _largest_recurrent(group):
                return None
            sources = self.sources(span, node.x, before, w.shape[1])
            if not sources or (span.end is None and not group.held.isdisjoint(sources)):
                return None
            name = self.new_name(node)
            return group.add(Dense(name, sources, w=np.ascontiguousarray(w), bias=bias))
        if activation := activation_of(node):
            base = group.linear_layer(self.sources(span, node.x, layout, width))
            if base and not self._stays(node, why_magnified(node)):
                return self._revised(group, replace(base, activation=activation))
        elif node.op_type == "Add":
            for data, other in (node.operands, node.operands[::-1]):
                if (extra := _bias(other, layout, width)) is None or data.rank != len(layout):
                    continue
                if base := group.linear_layer(self.sources(span, data, layout, width)):
                    return self._revised(group, replace(base, bias=base.bias + extra))
        return None

    def _stays(self, node: Node, reason: str | None) -> bool:
        if reason:
            self.reasons[node] = reason
        return reason is not None

    def _revised(self, group: Group, layer: Dense) -> list[str]:
        return group.add(replace(layer, name=self.new_name(self.origins[layer.name])))

    def feed(self, span: Span, tensor: Tensor, layout: Layout, width: int) -> list[str] | None:
        if span.end is not None or not is_separable(layout):
            return None
        if not self.may_read(span.group, tensor):
            return None
        name = self.new_name(tensor)
        span.group.feeds[name] = tensor, layout, width
        return [name]

    def may_read(self, group: Group, tensor: Tensor) -> bool:
        """Whether ``tensor`` can be ready before ``group`` runs. If so, it must be from now on."""
        earlier = self.after.get(tensor, set())
        if group.layers and any(other.follows(group) for other in earlier):
            return False
        group.needs |= earlier
        return True

    def new_name(self, origin: Node | Tensor) -> str:
        name = self._flow.tensor(f"{origin.name}#layer").name
        self.origins[name] = origin
        return name


def _largest_recurrent(group: Group) -> int:
    sizes = [layer.multiply_adds for layer in group.layers.values() if layer.recurrent]
    return max(sizes, default=0)


def _bias(tensor: Tensor, layout: Layout, width: int) -> NDArray | None:
    if (value := tensor.constant) is None or value.ndim > len(layout):
        return None
    for size, axis in zip(value.shape[::-1], layout[::-1], strict=False):
        if size != 1 and (size, axis) != (width, "W"):
            return None
    return np.broadcast_to(value.ravel().astype(np.float64), width)
