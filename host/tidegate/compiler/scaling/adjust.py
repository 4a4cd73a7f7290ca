"""The pass itself: cells and the layers between them, then inputs, then the head and outputs."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...network import Dense, Layer, LayerState, Network, Recurrent
from ..arrays import as_array, bounded
from ..curves import WIDE_RANGE
from ..validate import check_range, validate
from . import roles
from .cells import firmest_read, rescale_cell
from .coding import Coding, Floats, absorb
from .dense import rescale_hidden, rescale_output
from .inputs import column_sizes, input_codings

State = Mapping[str, LayerState]

_LISTED = 4


class Adjusted:
    """A network that a device runs well, and how its values stand for the original's."""

    def __init__(self, original: Network) -> None:
        self.original = self.network = original
        self.inputs: dict[str, Coding] = {}
        self.outputs: dict[str, Coding] = {}
        self.states: dict[str, dict[str, float]] = {}
        """For each layer whose state is scaled, the scale of each part."""
        self.notes: list[tuple[str, str]] = []
        """The name of each input or layer that has changed, with what was done and why."""
        self.for_range = True
        """The original is as exact, and only refuses large values sooner."""

    def decode(self, outputs: dict[str, NDArray]) -> dict[str, NDArray]:
        """The original's outputs, from what the device gives."""
        for name, coding in self.outputs.items():
            outputs[name] = coding.decode(outputs[name])
        return outputs

    def encode_state(self, state: State) -> State:
        """The original's state as the device holds it."""
        return self._converted(state, _held) if self.states else state

    def decode_state(self, state: State) -> State:
        return self._converted(state, lambda part, _, scale: part * scale) if self.states else state

    def _converted(self, state: State, convert: Callable[[NDArray, str, float], NDArray]) -> State:
        converted = dict(state)
        for name in state.keys() & self.states.keys():
            layer, scales = self.original.recurrent_layers[name], self.states[name]
            parts = layer.split_state(state[name], f"state[{name!r}]").items()
            converted[name] = layer.join_state(
                {p: convert(as_array(part, label), label, scales[p]) for p, (label, part) in parts}
            )
        return converted

    def rescale_body(self) -> None:
        leading, layers = roles.leading(self.network), self.network.layers
        ordinary = {layer.name for layer in layers if set(layer.inputs).isdisjoint(leading)}
        names = ordinary.intersection(roles.body(self.network)) | set(self.network.recurrent_layers)
        self._rescale(names, ordinary)

    def rescale_inputs(self) -> None:
        network, widths, body = self.network, self.network.widths, roles.body(self.network)
        readers = [layer for layer in network.layers if layer.name in body]
        self.inputs = input_codings(readers, network.inputs, widths)
        inputs = dict(network.inputs)
        for name, coding in self.inputs.items():
            inputs[name] *= 3 if coding.split else 1
            self._note(name, _input_note(coding), for_range=not coding.adds_digits)
        layers = [absorb(layer, self.inputs, widths) for layer in network.layers]
        self.network = Network(inputs, layers, network.outputs)

    def rescale_head(self) -> None:
        head = {layer.name for layer in self.network.layers}.difference(roles.body(self.network))
        self._rescale(head, head)

    def rescale_outputs(self) -> None:
        network, layers, renamed = self.network, list[Layer](), dict[str, str]()
        read, taken = {source for each in network.layers for source in each.inputs}, network.widths
        for layer in network.layers:
            name = layer.name
            layer = replace(layer, inputs=[renamed.get(source, source) for source in layer.inputs])
            plain = name in network.outputs and name not in self.outputs
            if plain and isinstance(layer, Dense) and (rescaled := rescale_output(layer)):
                if name in read:  # its readers still need the result itself
                    renamed[name] = roles.unused(name, {*taken, *renamed.values()})
                    layers.append(replace(layer, name=renamed[name]))
                layer, self.outputs[name] = rescaled
                self._note(name, _output_note(self.outputs[name]))
            layers.append(layer)
        self.network = replace(network, layers=layers)

    def _rescale(self, names: Collection[str], ordinary_inputs: Collection[str]) -> None:
        """Give the named layers ordinary results, and let their readers make up for it."""
        network, widths = self.network, self.network.widths
        codings, layers = dict[str, Coding](), []
        for layer in network.layers:
            name, layer = layer.name, absorb(layer, codings, widths)
            if name in names and isinstance(layer, Recurrent):
                read = firmest_read(layer, network.layers, widths)
                if cell := rescale_cell(layer, name in ordinary_inputs, read):
                    layer, scales = cell.layer, cell.scales
                    self.states[name] = scales
                    codings[name] = Coding.scaling(scales["h"], layer.width)
                    for tap in scales.keys() & layer.taps:
                        codings[f"{name}.{tap}"] = Coding.scaling(scales[tap], layer.units)
                    self._note(name, _cell_note(scales), for_range=cell.for_range)
            elif name in names and isinstance(layer, Dense):
                readers = [each for each in network.layers if name in each.inputs]
                if readers and (
                    dense := rescale_hidden(layer, column_sizes(readers, widths)[name])
                ):
                    layer, codings[name] = dense
                    self._note(name, _HIDDEN_NOTE)
            layers.append(layer)
        self.outputs |= {name: codings[name] for name in network.outputs if name in codings}
        self.network = replace(network, layers=layers)

    def _note(self, name: str, text: str, *, for_range: bool = False) -> None:
        self.notes.append((name, text))
        self.for_range &= for_range


def adjust(network: Network) -> Adjusted:
    """Check a network, and centre and scale whatever its constants show to need it."""
    adjusted = Adjusted(validate(network))
    adjusted.rescale_body()
    adjusted.rescale_inputs()
    adjusted.rescale_head()
    adjusted.rescale_outputs()
    check_range(adjusted.network)
    return adjusted


def _held(part: NDArray, label: str, scale: float) -> NDArray:
    return bounded(part, label, WIDE_RANGE * scale) / scale


def _listed(values: Floats) -> str:
    shown = [f"{value:.6g}" for value in values[:_LISTED]] + ["…"] * (len(values) > _LISTED)
    return shown[0] if len(values) == 1 else f"[{', '.join(shown)}]"


def _powers(scale: Floats) -> str:
    low, high = (f"2^{np.log2(end):.0f}" for end in (scale.min(), scale.max()))
    return low if low == high else f"{low} to {high}"


_HIDDEN_NOTE = (
    "its results are tiny, huge or on an offset, so it gives them centred and scaled, and the "
    "layers that read them make up for that"
)


def _input_note(coding: Coding) -> str:
    scaled = f"scales it by {_powers(1 / coding.scale)}"
    if coding.split:
        return (
            "large biases cancel an offset in this input that the weights do not fully reveal, so "
            f"the host {scaled} and sends each value in two parts, for three times the products"
        )
    if coding.offset.any():
        return (
            "large biases cancel an offset in this input, so the host subtracts "
            f"{_listed(coding.offset)} and {scaled}"
        )
    return f"the weights on this input are tiny or huge, so the host {scaled}"


def _cell_note(scales: dict[str, float]) -> str:
    held = _powers(1 / np.array(list(scales.values())))
    return f"its state does not level off and is tiny or large, so the device holds it times {held}"


def _output_note(coding: Coding) -> str:
    name = coding.activation if isinstance(coding.activation, str) else "hard sigmoid"
    then = "" if name == "linear" else f", then applies the {name}"
    return (
        "fp16 would hold too little of this output, so the device gives its products, and the "
        f"host scales them by {_powers(coding.scale)} and adds {_listed(coding.offset)}{then}"
    )
