"""Seeded pairs of networks: an ordinary one, and the same function with values in other units."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tidegate import GRU, LSTM, RNN, Dense, HardSigmoid, Network

from .networks import layer, matrix


class Pair(NamedTuple):
    plain: Network
    plain_x: np.ndarray
    network: Network
    x: np.ndarray


def snr_db(actual, expected):
    """Of the worst feature, about its own mean."""
    actual, expected = (np.reshape(y, (-1, y.shape[-1])) for y in (actual, expected))
    noise = np.square(actual - expected).mean(axis=0)
    return (10 * np.log10(expected.var(axis=0) / noise)).min()


def _pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _cell(rng, name, source, width):
    kind, units = _pick(rng, LSTM, LSTM, GRU, RNN), _pick(rng, 3, 6, 16)
    options = {"activation": _pick(rng, "tanh", "tanh", "relu")}
    if kind is not RNN:
        options["gate_activation"] = _pick(rng, "sigmoid", "sigmoid", HardSigmoid())
    if kind is GRU:
        options["reset_after"] = _pick(rng, True, False)
    if kind is LSTM:
        options["output_activation"] = options["activation"]
        options["peepholes"] = _pick(rng, None, None, matrix(rng, 3, units))
        options["projection"] = _pick(rng, None, None, matrix(rng, 5, units))
    made = layer(kind, rng, width, units, name, [source], **options)
    return replace(made, bias=made.bias / 4 + 0.25 * (options["activation"] == "relu"))


def _plain(rng):
    """Dense layers before, between and after one or two cells, and perhaps a skip to the head."""
    widths, layers = {"x": _pick(rng, 1, 3, 5, 12, 30)}, []
    kinds = "d" * _pick(rng, 0, 0, 1, 1, 2) + _pick(rng, "c", "c", "cc", "cdc", "cd")
    for n, kind in enumerate(kinds):
        source, width = [*widths.items()][-1]
        if kind == "c":
            layers.append(_cell(rng, f"cell{n}", source, width))
        else:
            activation, units = _pick(rng, "linear", "relu", "tanh"), _pick(rng, 4, 8, 20)
            made = layer(Dense, rng, width, units, f"dense{n}", [source], activation=activation)
            layers.append(replace(made, w=2 * made.w, bias=made.bias / 4 + 0.1))
        widths[layers[-1].name] = layers[-1].width
    sources = [layers[-1].name, *_pick(rng, [], [], [], ["x"])]
    head = layer(Dense, rng, sum(map(widths.get, sources)), _pick(rng, 1, 3), "y", sources)
    return Network({"x": widths["x"]}, [*layers, replace(head, bias=0 * head.bias)], ["y"])


def _reading(network, name, offset, scale):
    """The layers, once the vector ``name`` has become ``offset + scale·name``."""
    layers = []
    for each in network.layers:
        sources = np.repeat(each.inputs, [network.widths[source] for source in each.inputs])
        scales, offsets = np.ones(len(sources)), np.zeros(len(sources))
        if name in each.inputs:
            scales[sources == name], offsets[sources == name] = scale, offset
        layers.append(replace(each, w=each.w / scales, bias=each.bias - each.w / scales @ offsets))
    return layers


def _units(rng, width, most_offset=4):
    scale = 10 ** _pick(
        rng, rng.uniform(-9, 9), rng.uniform(-9, 9, width), rng.uniform(-1, 1, width)
    )
    ratio = _pick(rng, 0, 1, rng.integers(0, 2, width)) * 10 ** rng.uniform(1, most_offset, width)
    return ratio * scale * np.ones(width), scale * np.ones(width)


def _disguised(rng, network, index):
    """The network with one layer's results in other units, if that layer allows it."""
    each = network.layers[index]
    offset, scale = _units(rng, each.width, 3)
    if isinstance(each, Dense) and each.activation != "tanh":
        # On an offset, a ReLU is linear: the pair then differ, but are equally easy.
        changed = replace(each, w=each.w * scale[:, None], bias=each.bias * scale + offset)
    elif each.activation == "relu" and getattr(each, "projection", None) is None:
        if each.gates == 1 and not 0.1 < np.abs(each.w).max() < 10:
            return network  # were its input as tiny as its state, no weight would show either
        offset, scale = 0, 10 ** _pick(rng, rng.uniform(-8, -3), rng.uniform(-2, 2))
        rows = np.ones((each.gates, each.units))
        rows[each.candidate] = scale
        rows = rows.reshape(-1, 1)
        changes = {name: bias * rows[:, 0] for name, bias in each.biases.items()}
        if getattr(each, "peepholes", None) is not None:
            changes["peepholes"] = each.peepholes / scale
        changed = replace(each, w=each.w * rows, r=each.r * rows / scale, **changes)
    elif getattr(each, "projection", None) is not None:
        offset, scale = 0, 10 ** rng.uniform(-8, 8)
        changed = replace(each, projection=each.projection * scale, r=each.r / scale)
    else:
        return network
    layers = _reading(network, each.name, offset, scale)
    return replace(network, layers=[*layers[:index], changed, *layers[index + 1 :]])


def pair(seed, steps=60, streams=2):
    rng = np.random.default_rng(seed)
    plain = network = _plain(rng)
    plain_x = x = rng.normal(size=(steps, streams, plain.inputs["x"]))
    if rng.random() < 0.7:
        offset, scale = _units(rng, plain.inputs["x"])
        network, x = replace(plain, layers=_reading(plain, "x", offset, scale)), offset + scale * x
    for index in range(len(plain.layers)):
        if rng.random() < 0.4:
            network = _disguised(rng, network, index)
    return Pair(plain, plain_x, network, x)
