"""A program's networks, each compiled once."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate.network import Network

from .description import DeviceStep
from .engine import Engine, Load, Values, engine_for
from .variants import with_every_output, with_held_outputs


class Observation(NamedTuple):
    """One run of a device step: its inputs and every layer's output, as ``[T, N, width]``."""

    step: DeviceStep
    inputs: dict[str, NDArray]
    layers: dict[str, NDArray]
    saturations: int


class Engines:
    def __init__(self, load: Load, observe: Callable[[Observation], None] | None) -> None:
        self._load, self.observe = load, observe
        self._by_step: dict[DeviceStep, Engine] = {}
        self._by_content: dict[tuple[tuple[str, ...], ...], Engine] = {}
        self._holding: dict[DeviceStep, Engine] = {}
        self._bound: dict[DeviceStep, tuple[list[NDArray], Engine]] = {}

    def __getitem__(self, step: DeviceStep) -> Engine:
        """The engine for the step's own network, which the variants of a graph share."""
        if step not in self._by_step:
            key = tuple(step.network.widths), tuple(step.network.outputs)
            if key not in self._by_content:
                self._by_content[key] = self._compile(step.network)
            self._by_step[step] = self._by_content[key]
        return self._by_step[step]

    def for_call(self, step: DeviceStep, values: Values, mask: NDArray | None) -> Engine:
        """As ``self[step]``, but with any weights that the call gives, and copies that it needs."""
        if step.held and mask is not None and not mask.all():
            if step not in self._holding:
                self._holding[step] = self[with_held_outputs(step)]
            return self._holding[step]
        if step.bind is None:
            return self[step]
        weights = [values[name] for name in step.weights]
        bound = self._bound.get(step)
        if bound is None or not all(map(np.array_equal, weights, bound[0])):
            layers = [
                each for each in step.bind(*weights).layers if each.name in step.network.widths
            ]
            engine = self._compile(replace(step.network, layers=layers))
            bound = self._bound[step] = [weight.copy() for weight in weights], engine
        return bound[1]

    def _compile(self, network: Network) -> Engine:
        return engine_for(with_every_output(network) if self.observe else network, self._load)
