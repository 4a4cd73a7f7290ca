"""From a recorded model to a graph, with as few trips to the host as its layers allow."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from tidegate.network import Network
from tidegate.readers.builder import Builder
from tidegate.readers.trace import HostNode, LayerNode, Names, Node, Tensor, ancestors
from tidegate.runtime.description import DeviceStep, Graph, HostStep, Input, Output, Step
from tidegate_hdl.errors import Error, InputError


@dataclass(eq=False)
class _Run:
    """Layers that become one network, and the operands that each takes from inside it."""

    nodes: list[LayerNode] = field(default_factory=list)
    inside: set[tuple[LayerNode, Tensor]] = field(default_factory=set)

    @property
    def lead(self) -> LayerNode:
        """A layer with the mask, ``cont`` and direction of the whole run."""
        return next((node for node in self.nodes if node.recurrent), self.nodes[0])

    @property
    def reads(self) -> list[Tensor]:
        return [x for node in self.nodes for x in node.reads if (node, x) not in self.inside]


def to_graph(
    builder: Builder,
    outputs: Mapping[str, Tensor],
    *,
    stateful: bool = False,
    unstreamable: str | None = None,
) -> Graph:
    needed = {x.source for x in ancestors(outputs.values())}
    layers = [n for n in builder.nodes if isinstance(n, LayerNode) and n in needed]
    runs = _partition(layers)

    # Again, since what only passed values between layers of one run is no longer needed.
    used = ancestors(outputs.values(), lambda node: runs.get(node, node).reads)
    needed = {x.source for x in used}
    units = {node: runs.get(node, node) for node in builder.nodes if node in needed}
    order = TopologicalSorter(
        {unit: [units[x.source] for x in unit.reads if x.source] for unit in units.values()}
    )
    host_nodes = [node for node in units if isinstance(node, HostNode)]
    recurrent = [node for node in layers if node.recurrent]
    axes = _Axes(builder.time_axis, host_nodes, recurrent)

    tensor_names, layer_names = Names(), Names()
    names = {x: tensor_names.unique(x.name) for x in builder.inputs}
    results = {tensor_names.unique(name): x for name, x in outputs.items()}
    for name, x in results.items():
        names.setdefault(x, name)
    for node in builder.nodes:
        for x in (node.output, *(node.final.values() if isinstance(node, LayerNode) else ())):
            if x in used and x not in names:
                names[x] = tensor_names.unique(x.name)

    steps: list[Step] = [
        _device_step(unit, names, layer_names)
        if isinstance(unit, _Run)
        else _host_step(unit, names, axes.mixes_time(unit))
        for unit in order.static_order()
        if not isinstance(unit, LayerNode)  # each is in a run
    ]
    steps += [
        HostStep(name, "copy", [names[x]], [name], lambda value: [value], arranges=True)
        for name, x in results.items()
        if names[x] != name
    ]
    for node in recurrent:
        if any(isinstance(x.source, LayerNode) for x in ancestors(node.initial.values())):
            unstreamable = f"{node.layer.name!r} starts from the result of another layer"
    inputs = [axes.describe(x) for x in builder.inputs]
    takes_state = any(each.state for each in inputs)
    described = [
        Output(
            name,
            time_axis=builder.time_axis if x.timed else None,
            state=takes_state and _is_final_state(x),
        )
        for name, x in results.items()
    ]
    return Graph(inputs, described, steps, stateful=stateful, unstreamable=unstreamable)


def _partition(layers: Iterable[LayerNode]) -> dict[Node, _Run]:
    runs: dict[Node, _Run] = {}
    recent: list[_Run] = []
    for node in layers:
        for run in reversed(recent[-4:]):
            if _join(run, node, runs):
                break
        else:
            recent.append(run := _Run([node]))
        runs[node] = run
    return runs


def _join(run: _Run, node: LayerNode, runs: Mapping[Node, _Run]) -> bool:
    """Add ``node`` to ``run`` if they share an operand and the host is not needed between them."""
    lead = run.lead
    if node.once != lead.once:
        return False
    if node.recurrent and lead.recurrent and _controls(node) != _controls(lead):
        return False
    # A recurrent layer skips the steps in which an operand may be inexact.
    inside = [x for x in node.inputs if x.layer in run.nodes and (x.exact or node.recurrent)]
    if not inside and set(run.reads).isdisjoint(node.inputs):
        return False
    outside = [x for x in node.reads if x not in inside]
    if any(x.source in run.nodes for x in ancestors(outside, lambda n: runs.get(n, n).reads)):
        return False
    run.nodes.append(node)
    run.inside.update((node, x) for x in inside)
    return True


def _controls(node: LayerNode) -> tuple:
    return node.mask, node.cont, node.reverse


def _device_step(run: _Run, names: Mapping[Tensor, str], layer_names: Names) -> DeviceStep:
    # A dot in a network's name selects one of an LSTM's gates.
    named = {node: layer_names.unique(node.layer.name.replace(".", "_")) for node in run.nodes}
    ports: dict[Tensor, str] = {}

    def operand(node: LayerNode, x: Tensor) -> str:
        if x.layer is not None and (node, x) in run.inside:
            return named[x.layer]
        if x not in ports:
            taken = x.name in named.values() or x.layer is not None or "." in x.name
            wanted = f"input of {named[node]}" if taken else x.name
            ports[x] = local.unique(wanted)
        return ports[x]

    local = Names()
    for name in named.values():
        local.unique(name)
    layers = [
        replace(node.layer, name=name, inputs=[operand(node, x) for x in node.inputs])
        for node, name in named.items()
    ]
    outputs = {name: names[node.output] for node, name in named.items() if node.output in names}
    widths = {port: x.shape[-1] or 0 for x, port in ports.items()}
    lead = run.lead
    return DeviceStep(
        named[lead],
        Network(widths, layers, list(outputs) or [layers[-1].name]),
        {port: names[x] for x, port in ports.items()},
        outputs,
        cont=names[lead.cont] if lead.cont else None,
        mask=names[lead.mask] if lead.mask else None,
        reverse=lead.reverse,
        once=lead.once,
        initial={(named[n], part): names[x] for n in named for part, x in n.initial.items()},
        final={(named[n], p): names[x] for n in named for p, x in n.final.items() if x in names},
    )


def _host_step(node: HostNode, names: Mapping[Tensor, str], mixes_time: bool) -> HostStep:
    def function(*arrays: NDArray) -> list[NDArray]:
        try:
            with np.errstate(all="ignore"):
                return [np.asarray(node.function(*arrays))]
        except Error:
            raise
        except (ValueError, IndexError, TypeError, ArithmeticError) as error:
            shapes = ", ".join(str(list(array.shape)) for array in arrays)
            raise InputError(
                f"{node.name!r} ({node.description}) cannot take {shapes}: {error}"
            ) from error

    return HostStep(
        node.name,
        node.description,
        [names[x] for x in node.inputs],
        [names[node.output]],
        function,
        mixes_time=mixes_time,
        arranges=node.arranges,
    )


def _is_final_state(x: Tensor) -> bool:
    source = x.source
    if isinstance(source, HostNode) and source.arranges and len(source.inputs) == 1:
        x, source = source.inputs[0], source.inputs[0].source
    return isinstance(source, LayerNode) and x in source.final.values()


class _Axes:
    """Which inputs are sequences or state, and whether the file's own T and N bind them."""

    def __init__(self, time_axis: int, host: list[HostNode], recurrent: list[LayerNode]) -> None:
        self._time, self._batch = time_axis, 1 - time_axis
        operands = [x for node in recurrent for x in (*node.inputs, *node.controls)]

        def through(passes: Callable[[HostNode], bool]) -> Callable[[Node], Iterable[Tensor]]:
            return lambda node: node.inputs if isinstance(node, LayerNode) or passes(node) else []

        self._feeding = ancestors(operands, through(lambda node: not node.chunkable))
        self._stepwise = ancestors(operands, through(lambda node: time_axis not in node.touches))
        initial = [x for node in recurrent for x in node.initial.values()]
        self._state = ancestors(initial, lambda n: n.reads if getattr(n, "arranges", 0) else [])
        self._any_length = not any(map(self.mixes_time, host))
        self._any_batch = not any(self._batch in node.touches for node in host)

    def mixes_time(self, node: HostNode) -> bool:
        if node.chunkable or self._time not in node.touches:
            return False
        return node.output in self._feeding or any(x.rank > 2 for x in (*node.inputs, node.output))

    def describe(self, x: Tensor) -> Input:
        sequence = x.rank > 1 and x in (self._feeding if x.rank > 2 else self._stepwise)
        state = x in self._state and x not in self._feeding
        batch_axis = self._batch if sequence or (state and x.rank == 3) else 0
        shape = list(x.shape)
        if sequence and self._any_length:
            shape[self._time] = None
        if shape and self._any_batch:
            shape[batch_axis] = None
        return Input(
            x.name,
            tuple(shape),
            dtype=x.dtype,
            time_axis=self._time if sequence else None,
            batch_axis=batch_axis if shape else None,
            default=0 if state else x.default,
            state=state,
        )
