"""A network as a graph: one device step, between any dense layers that belong on the host."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tidegate.compiler.arrays import FLOAT32_MAX, bounded
from tidegate.compiler.scaling import host_layers, roles
from tidegate.network import Dense, Layer, Network
from tidegate.reference import activate

from .description import DeviceStep, Graph, HostStep, Input, Output, Step


def graph_of(network: Network) -> Graph:
    """The graph of a checked network."""
    inputs = [
        Input(name, (None, None, width), dtype=None, time_axis=0, batch_axis=1)
        for name, width in network.inputs.items()
    ]
    outputs = [Output(name, time_axis=0) for name in network.outputs]
    reasons = host_layers(network)
    return Graph(inputs, outputs, _steps(network, reasons) if reasons else [_on_device(network)])


def _on_device(network: Network, tensors: Mapping[str, str] = {}) -> DeviceStep:
    inputs = {name: tensors.get(name, name) for name in network.inputs}
    outputs = {name: name for name in network.outputs}
    return DeviceStep(network.layers[0].name, network, inputs, outputs)


def _steps(network: Network, reasons: Mapping[str, str]) -> list[Step]:
    widths, body = network.widths, roles.body(network)
    hosted = [layer for layer in network.layers if layer.name in reasons]
    layers = [layer for layer in network.layers if layer.name not in reasons]
    # Readers get a hosted layer's result before it is rounded to float32, and in a masked step
    # they get a recurrent layer's state, where its output is zero.
    read = dict.fromkeys(source for layer in hosted for source in layer.inputs)
    held = [name for name in network.recurrent_layers if name in read]
    tensors: dict[str, str] = {}
    for name in (*reasons, *held):
        tensors[name] = roles.unused(name, {*widths, *tensors.values()})
    layers += [Dense(tensors[name], [name], w=np.eye(widths[name])) for name in held]

    steps: list[Step] = [_on_host(each, tensors, reasons[each.name]) for each in hosted]
    if layers:
        made = {layer.name for layer in layers}
        sources = (source for layer in layers for source in layer.inputs if source not in made)
        wanted = [name for name in network.outputs if name not in reasons]
        wanted += [tensor for name in read if (tensor := tensors.get(name, name)) in made]
        core = Network({name: widths[name] for name in sources}, layers, [*dict.fromkeys(wanted)])
        steps.sort(key=lambda step: step.name not in body)
        steps.insert(sum(name in body for name in reasons), _on_device(core, tensors))
    return steps


def _on_host(layer: Layer, tensors: Mapping[str, str], reason: str) -> HostStep:
    inputs = [tensors.get(source, source) for source in layer.inputs]
    outputs = [layer.name, tensors[layer.name]]
    function = partial(_dense, layer, layer.w.astype(np.float64))
    return HostStep(layer.name, layer.description, inputs, outputs, function, reason=reason)


def _dense(layer: Layer, w: NDArray[np.float64], *sources: NDArray) -> list[NDArray]:
    checked = [bounded(*each, FLOAT32_MAX) for each in zip(sources, layer.inputs, strict=True)]
    # One product for each step, since a matrix product's rounding depends on the chunk's length.
    sums = (w @ np.concatenate(checked, axis=-1)[..., None])[..., 0]
    result = activate(layer.activation, sums + layer.total_bias)
    with np.errstate(over="ignore"):  # an output that is not finite is refused later
        return [result.astype(np.float32), result]
