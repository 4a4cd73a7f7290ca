"""Layers that run on the device as one network, with no trip to the host between them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from tidegate.compiler import MAX_WIDTH
from tidegate.graph.layout import Layout, ToSequence
from tidegate.graph.sizes import Size
from tidegate.network import Dense, Layer, Network
from tidegate.runtime.description import DeviceStep, HostStep, StatePart


@dataclass(eq=False)
class Group:
    """Layers are added as they are found. Those that nothing needs are dropped at the end."""

    steps: Size
    streams: Size
    when: str | None
    reverse: bool = False
    lengths: str | None = None
    once: bool = False
    layers: dict[str, Layer] = field(default_factory=dict)
    feeds: dict[str, tuple[str, Layout]] = field(default_factory=dict)  # input → tensor, layout
    widths: dict[str, int] = field(default_factory=dict)  # of inputs and layers
    initial: dict[StatePart, str] = field(default_factory=dict)
    results: dict[str, str | StatePart] = field(default_factory=dict)  # tensor → what it holds
    known: dict[tuple[str, Layout], list[str] | None] = field(default_factory=dict)
    needs: set["Group"] = field(default_factory=set)

    def sizes(self, width: Size) -> dict[str, Size]:
        return {"T": self.steps, "N": self.streams, "W": width}

    def add(self, layer: Layer) -> list[str]:
        self.layers[layer.name] = layer
        self.widths[layer.name] = layer.width
        return [layer.name]

    def linear_layer(self, sources: list[str] | None) -> Dense | None:
        """The dense layer that ``sources`` is, if a bias or an activation can still be added."""
        layer = self.layers.get(sources[0]) if sources and len(sources) == 1 else None
        return layer if isinstance(layer, Dense) and layer.activation == "linear" else None

    def to_steps(
        self, wanted: Callable[[str], bool], name_layer: Callable[[str], str]
    ) -> list[HostStep | DeviceStep]:
        """The device step that gives the ``wanted`` results, after the steps that feed it."""
        results = {tensor: what for tensor, what in self.results.items() if wanted(tensor)}
        live = {what if isinstance(what, str) else what[0] for what in results.values()}
        for name, layer in reversed(self.layers.items()):
            if name in live:
                live.update(layer.inputs)
        names = {name: name_layer(name) for name in (*self.feeds, *self.layers) if name in live}
        layers = [
            replace(layer, name=names[name], inputs=[names[source] for source in layer.inputs])
            for name, layer in self.layers.items()
            if name in live
        ]
        feeds = {name: feed for name, feed in self.feeds.items() if name in live}
        outputs = {names[what]: t for t, what in results.items() if isinstance(what, str)}
        step = DeviceStep(
            next((layer for layer in layers if layer.recurrent), layers[0]).name,
            Network({names[name]: self.widths[name] for name in feeds}, layers, list(outputs)),
            {names[name]: name for name in feeds},
            outputs,
            lengths=self.lengths,
            reverse=self.reverse,
            initial={(names[k[0]], k[1]): t for k, t in self.initial.items() if k[0] in live},
            final={(names[k[0]], k[1]): t for t, k in results.items() if isinstance(k, tuple)},
            once=self.once,
            when=self.when,
        )
        feeding = [
            arranging([tensor], name, ToSequence(tensor, layout, self.widths[name]), self.when)
            for name, (tensor, layout) in feeds.items()
        ]
        return [*feeding, step]


def arranging(inputs: list[str], output: str, function: Callable, when: str | None) -> HostStep:
    return HostStep(output, "arrange data", inputs, [output], function, arranges=True, when=when)


def fits_device(w: NDArray, bias: NDArray) -> bool:
    """Whether a dense layer can leave the host, where any size and any float32 will do."""
    largest = np.finfo(np.float16).max
    return max(w.shape) <= MAX_WIDTH and all((abs(x) <= largest).all() for x in (w, bias))
