"""A graph whose networks have been loaded."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from tidegate.network import Network
from tidegate.runtime.description import DeviceStep, Graph
from tidegate.runtime.graph_stream import GraphStream
from tidegate.runtime.roles import Roles
from tidegate_hdl.errors import UnsupportedError


class Observation(NamedTuple):
    """One run of a device step: its inputs and every layer's output, as ``[T, N, width]``."""

    step: DeviceStep
    inputs: dict[str, NDArray]
    layers: dict[str, NDArray]
    saturations: int


class GraphProgram:
    """Runs ``graph`` by the model's own input and output names.

    ``load`` is ``device.load``, or ``ReferenceProgram`` for the float original. With ``observe``,
    the device sends back every layer's output, and each run of a device step is reported to it.
    """

    def __init__(
        self,
        graph: Graph,
        load: Callable[[Network], Any],
        observe: Callable[[Observation], None] | None = None,
    ) -> None:
        self.graph = graph
        self._roles = Roles(graph)
        self._observe = observe
        self._programs = {
            step: load(step.network if observe is None else _with_every_output(step.network))
            for step in graph.device_steps
        }

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray]:
        """One call of the model. Nothing is kept for the next."""
        return self._start().push(inputs)

    def stream(self) -> GraphStream:
        """A stream whose chunks give the same results as one long call."""
        if reason := self.graph.why_not_streamable():
            raise UnsupportedError(
                f"this model cannot be streamed, because {reason}; run whole sequences instead"
            )
        return self._start()

    def _start(self) -> GraphStream:
        return GraphStream(
            self.graph, self._roles, self._programs, self._report if self._observe else None
        )

    def _report(self, step: DeviceStep, inputs: dict, layers: dict, saturations: int) -> None:
        assert self._observe is not None
        self._observe(Observation(step, inputs, layers, saturations))


def _with_every_output(network: Network) -> Network:
    names = [*network.outputs, *(layer.name for layer in network.layers)]
    return replace(network, outputs=list(dict.fromkeys(names)))
