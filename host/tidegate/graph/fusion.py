"""Deciding what runs on the device: every recurrent node, and the dense layers next to one.

Going forward, each tensor that rearranges a device result gets a view. A layer joins a group when
:meth:`Fusion.sources`, going backward from its input, can account for every feature of it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tidegate.graph.flow import Flow
from tidegate.graph.group import Group, arranging, fits_device
from tidegate.graph.layout import (
    FromSequence,
    Layout,
    is_separable,
    layout_of,
    through,
    with_features,
)
from tidegate.graph.node import REARRANGES, RECURRENT, Node
from tidegate.graph.operators import activation_of, matrix_of
from tidegate.graph.recurrent import Recurrence
from tidegate.network import Dense
from tidegate.runtime.description import HostStep, StatePart


class View(NamedTuple):
    """``result`` is what the device would send back for the tensor, if it holds one layer alone."""

    group: Group
    layout: Layout
    width: int
    result: str | StatePart | None


class Fusion:
    def __init__(self, flow: Flow, sequences: set[str]) -> None:
        self.flow = flow
        self._sequences = sequences
        self.groups: list[Group] = []
        self.makers: dict[str, HostStep] = {}  # for tensors that are arranged from device results
        self.titles: dict[str, str] = {}  # the name to show for each layer and network input
        self._views: dict[str, View] = {}
        self._near: set[str] = set()  # tensors that hold a recurrent layer's values
        self._after: dict[str, set[Group]] = {}  # the groups that must run before each tensor
        for node in flow.nodes:
            self._visit(node)

    def _visit(self, node: Node) -> None:
        after = {group for name in node.reads for group in self._after.get(name, ())}
        if node.op in RECURRENT:
            after |= self._add_recurrence(Recurrence(self.flow, node))
        elif view := self._view_of(node):
            self._set_view(node.outputs[0], view)
            # The rest of a fused Reshape's inputs, its shape, is never computed.
            after = {view.group} if view.result else after
        if node.op in RECURRENT or not self._near.isdisjoint(node.moved):
            self._near.update(node.writes)
        self._after |= dict.fromkeys(node.writes, after)

    def _add_recurrence(self, node: Recurrence) -> set[Group]:
        groups, results = set(), []
        for direction, (layer, reverse) in enumerate(node.directions):
            group, sources = self._group_for(node, reverse)
            name = self._new_name(layer.name)
            group.add(replace(layer, name=name, inputs=sources))
            group.once = False
            for kind, tensor in node.initial.items():
                group.initial[name, kind] = row = self.flow.new_name(tensor)
                self.makers[row] = arranging([tensor], row, node.pick(kind, direction), group.when)
            groups.add(group)
            results.append((group, name))

        for tensor, part in node.results.items():
            group, name = results[0]
            if len(results) == 1 and (part is None or (part == "h" and node.is_one_step)):
                # An LSTM's h is the same as its output. The other cells keep theirs more exactly.
                result = name if part is None or node.op == "LSTM" else (name, part)
                layout = layout_of(node.axes_of(part), group.sizes(node.width))
                self._set_view(tensor, View(group, layout, node.width, result))
                group.known[tensor, layout] = [name]
                continue
            parts = [self._result(g, n if part is None else (n, part)) for g, n in results]
            lengths = [group.lengths] if group.lengths and part else []
            self.makers[tensor] = arranging(parts + lengths, tensor, node.stack(part), group.when)
        return groups

    def _group_for(self, node: Recurrence, reverse: bool) -> tuple[Group, list[str]]:
        """The group that the node's input comes from, if the node can join it, or a new one."""
        if (view := self._views.get(node.x)) and len(node.directions) == 1 and not reverse:
            group = view.group
            layout = layout_of(node.x_axes, group.sizes(node.inputs))
            if (
                (group.when, group.lengths, group.reverse) == (node.when, node.lengths, False)
                and (view.layout, view.width) == (layout, node.inputs)
                and all(self._may_read(group, tensor) for tensor in node.initial.values())
                and (sources := self.sources(group, node.x, layout, node.inputs))
            ):
                return group, sources
        group = Group(node.steps, node.streams, node.when, reverse, node.lengths)
        self.groups.append(group)
        for tensor in filter(None, [node.lengths, node.when, *node.initial.values()]):
            self._may_read(group, tensor)
        layout = layout_of(node.x_axes, group.sizes(node.inputs))
        if len(node.directions) > 1:  # both directions would repeat any dense layer before them
            return group, self._feed(group, node.x, layout, node.inputs) or []
        return group, self.sources(group, node.x, layout, node.inputs) or []

    def _view_of(self, node: Node) -> View | None:
        """The view of a node's output, adding a dense layer for it if need be."""
        data = node.inputs if node.op in ("Concat", "Add") else node.inputs[:1]
        view = next((self._views[name] for name in data if name in self._views), None)
        if view and view.group.when != node.when:
            view = None
        if node.op in REARRANGES:
            if view is None:
                return None
            layout = through(self.flow, node, view.layout, view.group.sizes(view.width), back=False)
            return None if layout is None else view._replace(layout=layout)

        width, axis = view.width if view else 0, -1
        if product := matrix_of(self.flow, node):
            width, axis = len(product[0]), 1 if node.op == "Conv" else -1
            if node.inputs[0] in self._near and (not view or view.group.lengths):
                view = self._start_dense_group(node, axis, product[0].shape[1])
        elif node.op == "Concat" and (shape := self.flow.shape(node.outputs[0])):
            axis = node.attributes["axis"]
            width = size if isinstance(size := shape[axis], int) else 0
        elif node.op != "Add" and not activation_of(self.flow, node):
            return None
        if view is None or not width:
            return None
        layout = view.layout
        if product or node.op == "Concat":
            if (layout := with_features(layout, axis, view.width, width)) is None:
                return None
            if node.op == "Concat":
                return View(view.group, layout, width, None)
        sources = self._dense(view.group, node, layout, width)
        if not sources:
            return None
        view.group.known[node.outputs[0], layout] = sources
        return View(view.group, layout, width, sources[0])

    def _start_dense_group(self, node: Node, axis: int, width: int) -> View | None:
        """A network for a head that cannot share its recurrent layer's, such as a last-step one."""
        shape = self.flow.shape(node.inputs[0])
        if not shape or len(shape) < 2 or shape[axis] != width:
            return None
        others = [a for a in range(len(shape)) if a != axis % len(shape) and shape[a] != 1]
        if len(others) > 2:
            return None
        letters = {axis % len(shape): "W"} | dict(zip(others, "TN", strict=False))
        steps, streams, *_ = [*(shape[a] for a in others), 1, 1]
        once = bool(self._sequences) and node.inputs[0] not in self._sequences
        group = Group(steps, streams, node.when, once=once)
        layout = layout_of(tuple(letters.get(a, "") for a in range(len(shape))), group.sizes(width))
        self.groups.append(group)
        group.known[node.inputs[0], layout] = self._feed(group, node.inputs[0], layout, width)
        return View(group, layout, width, None)

    def sources(self, group: Group, tensor: str, layout: Layout, width: int) -> list[str] | None:
        """The inputs and layers of ``group`` whose concatenation is ``tensor``, added as needed."""
        if (tensor, layout) not in group.known:
            node, view = self.flow.producer.get(tensor), self._views.get(tensor)
            found = None
            if node and node.when == group.when and (view is None or view.group is group):
                found = self._computed(group, node, layout, width)
            group.known[tensor, layout] = found or self._feed(group, tensor, layout, width)
        return group.known[tensor, layout]

    def _computed(self, group: Group, node: Node, layout: Layout, width: int) -> list[str] | None:
        if node.op in REARRANGES:
            before = through(self.flow, node, layout, group.sizes(width), back=True)
            return None if before is None else self.sources(group, node.inputs[0], before, width)
        if node.op != "Concat":
            return self._dense(group, node, layout, width)
        found, axis = [], node.attributes["axis"]
        for name in node.inputs:
            shape = self.flow.shape(name)
            if not shape or not isinstance(size := shape[axis], int) or not size:
                return None
            part = with_features(layout, axis, width, size)
            if part is None or not (sources := self.sources(group, name, part, size)):
                return None
            found += sources
        return found

    def _dense(self, group: Group, node: Node, layout: Layout, width: int) -> list[str] | None:
        """A layer for a matrix product, or for the bias or activation that follows one."""
        layer: Dense | None = None
        title = node.name or node.outputs[0]
        if product := matrix_of(self.flow, node):
            w, bias = product
            before = with_features(layout, 1 if node.op == "Conv" else -1, width, w.shape[1])
            if before is not None and len(w) == width and fits_device(w, bias):
                sources = self.sources(group, node.inputs[0], before, w.shape[1])
                # After a sequence's end it would see a recurrent layer's held h, and not zero.
                sees_held = group.lengths and not self._is_ahead(group, sources or [])
                if sources and not sees_held:
                    layer = Dense("", sources, w=np.ascontiguousarray(w), bias=bias)
        elif activation := activation_of(self.flow, node):
            if base := group.linear_layer(self.sources(group, node.inputs[0], layout, width)):
                layer, title = replace(base, activation=activation), self.titles[base.name]
        elif node.op == "Add":
            for data, other in (node.inputs, node.inputs[::-1]):
                extra = self._bias(other, layout, width)
                if extra is None or len(self.flow.shape(data) or ()) != len(layout):
                    continue
                base = group.linear_layer(self.sources(group, data, layout, width))
                if base and fits_device(base.w, extra):
                    layer, title = replace(base, bias=base.bias + extra), self.titles[base.name]
        return group.add(replace(layer, name=self._new_name(title))) if layer else None

    def _is_ahead(self, group: Group, sources: list[str]) -> bool:
        """Whether no recurrent layer is among ``sources``."""
        return all(isinstance(group.layers.get(name), Dense | None) for name in sources)

    def _bias(self, name: str, layout: Layout, width: int) -> np.ndarray | None:
        value = self.flow.constant(name)
        if value is None or value.ndim > len(layout):
            return None
        for size, axis in zip(value.shape[::-1], layout[::-1], strict=False):
            if size != 1 and (size, axis) != (width, "W"):
                return None
        return np.broadcast_to(value.ravel().astype(np.float64), width)

    def _feed(self, group: Group, tensor: str, layout: Layout, width: int) -> list[str] | None:
        if not is_separable(layout) or not self._may_read(group, tensor):
            return None
        name = self._new_name(tensor)
        group.feeds[name], group.widths[name] = (tensor, layout), width
        return [name]

    def _may_read(self, group: Group, tensor: str) -> bool:
        """Whether ``tensor`` can be ready before ``group`` runs. If so, it must be from now on."""
        earlier, pending = set(), list(self._after.get(tensor, ()))
        while pending:
            if (other := pending.pop()) not in earlier:
                earlier.add(other)
                pending += other.needs
        if group not in earlier:
            group.needs |= earlier
        return group not in earlier

    def _set_view(self, tensor: str, view: View) -> None:
        self._views[tensor] = view
        if view.result is not None:
            function = FromSequence(view.layout, self.flow.facts[tensor].dtype)
            result = self._result(view.group, view.result)
            self.makers[tensor] = arranging([result], tensor, function, view.group.when)

    def _result(self, group: Group, what: str | StatePart) -> str:
        """The tensor in which the device sends back a layer's output or final state."""
        tensor = f"{what}#output" if isinstance(what, str) else "#final ".join(what)
        group.results[tensor] = what
        return tensor

    def _new_name(self, title: str) -> str:
        name = self.flow.new_name(title)
        self.titles[name] = title
        return name
