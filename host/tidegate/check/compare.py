"""Runs a graph on a device and in float64, and compares every layer and output."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate.network import Network
from tidegate.reference import ReferenceProgram
from tidegate.runtime import progress
from tidegate.runtime.description import Graph
from tidegate.runtime.engines import Observation
from tidegate.runtime.program import Program

_BLOCK_VALUES = 1 << 18  # compared at once, so that the float64 copies stay in the cache


class Spans(NamedTuple):
    """Figures for consecutive spans of steps, each of which begins at its ``start``."""

    start: NDArray
    signal: NDArray
    """Mean square of the float values."""
    error: NDArray
    """Mean square of the difference."""
    worst: NDArray
    low: NDArray
    high: NDArray

    @property
    def snr_db(self) -> NDArray:
        with np.errstate(all="ignore"):
            return np.where(self.error == 0, np.inf, 10 * np.log10(self.signal / self.error))


@dataclass(frozen=True)
class Comparison:
    """One tensor on the device against the same in float. ``low`` and ``high`` are the device's."""

    name: str
    description: str
    steps: Spans
    """One span for each step, or just one if the tensor has no time axis."""

    def __len__(self) -> int:
        return len(self.steps.start)

    def spans(self, most: int) -> Spans:
        """At most this many spans, of nearly equal length."""
        count = min(most, len(self))
        start = np.arange(count) * len(self) // count
        lengths, steps = np.diff(start, append=len(self)), self.steps
        return Spans(
            start,
            np.add.reduceat(steps.signal, start) / lengths,
            np.add.reduceat(steps.error, start) / lengths,
            np.maximum.reduceat(steps.worst, start),
            np.minimum.reduceat(steps.low, start),
            np.maximum.reduceat(steps.high, start),
        )

    @property
    def overall(self) -> Spans:
        return Spans(*(each[0] for each in self.spans(1)))


@dataclass(frozen=True)
class Report:
    """A layer's error includes what it inherits from the layers before it."""

    layers: list[Comparison]
    outputs: list[Comparison]
    ranges: dict[str, tuple[float, float]]
    """Of what enters each network, and of each LSTM's cell in the float model."""
    saturations: dict[str, int]
    """State values that the device held at the end of their range, in each network."""


def compare(
    graph: Graph,
    load: Callable[[Network], Any],
    run: Callable[[Program], Mapping[str, NDArray]],
    calls: bool = False,
) -> Report:
    """``run`` gives a program its data. With ``calls``, the outputs' first axis counts calls."""
    seen: list[Observation] = []
    actual = run(Program(graph, load, seen.append))
    wanted: list[Observation] = []
    with progress.task("Running the float model"):
        expected = run(Program(graph, _in_float, wanted.append))

    layers, ranges, saturations = [], {}, {}
    on_device, in_float = _by_step(seen), _by_step(wanted)
    for step in on_device:
        ours, theirs = on_device[step], in_float[step]
        for name in step.network.inputs:
            ranges[f"into {step.name}: {name}"] = _range([each.inputs[name] for each in ours])
        for layer in step.network.layers:
            pair = (_joined([each.layers[layer.name] for each in side]) for side in (ours, theirs))
            steps = _stepwise(*(x.reshape(1, -1) if step.once else x for x in pair))
            description = layer.description + " (backward)" * step.reverse
            layers.append(Comparison(layer.name, description, steps))
            if "c" in layer.taps:
                cells = [each.layers[f"{layer.name}.c"] for each in theirs]
                ranges[f"cell of {layer.name}"] = _range(cells)
        saturations[step.name] = sum(each.saturations for each in ours)

    outputs = []
    for output in graph.outputs:
        if np.size(actual[output.name]) == 0:
            continue
        axis = 0 if calls and not output.state else output.time_axis
        pair = (np.asarray(side[output.name]) for side in (actual, expected))
        steps = _stepwise(*(x[None] if axis is None else np.moveaxis(x, axis, 0) for x in pair))
        outputs.append(Comparison(output.name, f"output {list(actual[output.name].shape)}", steps))
    return Report(layers, outputs, ranges, saturations)


def _in_float(network: Network) -> ReferenceProgram:
    cells = [f"{layer.name}.c" for layer in network.layers if "c" in layer.taps]
    return ReferenceProgram(replace(network, outputs=[*network.outputs, *cells]))


def _by_step(observations: list[Observation]) -> dict[Any, list[Observation]]:
    grouped = defaultdict(list)
    for each in observations:
        grouped[each.step].append(each)
    return grouped


def _joined(arrays: list[NDArray]) -> NDArray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _range(arrays: list[NDArray]) -> tuple[float, float]:
    return float(min(x.min() for x in arrays)), float(max(x.max() for x in arrays))


def _stepwise(actual: NDArray, expected: NDArray) -> Spans:
    """Time is the first axis."""
    blocks = []
    length = max(1, _BLOCK_VALUES // actual[0].size)
    for start in range(0, len(actual), length):
        ours, theirs = (
            np.asarray(x[start : start + length], np.float64).reshape(-1, x[0].size)
            for x in (actual, expected)
        )
        with np.errstate(all="ignore"):
            error = np.abs(ours - theirs)
            squares = np.square(theirs).mean(1), np.square(error).mean(1)
        blocks.append((*squares, error.max(1), ours.min(1), ours.max(1)))
    return Spans(np.arange(len(actual)), *map(np.concatenate, zip(*blocks, strict=True)))
