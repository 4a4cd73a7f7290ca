"""Decide where each layer runs: resident with its neighbours, alone, or in tiles."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from tidegate_hdl.config import Config
from tidegate_hdl.formats import FLOAT16_MAX_BITS

from ..network import Network
from .image import DoesNotFit, Image
from .lower import lower
from .operations import Name, Operation, memory_of
from .tiles import Tile, lanes_of, tile

Placement = Literal["resident", "layer by layer", "tiled"]


class TiledDense(NamedTuple):
    """A layer without state, whose tiles each serve every step of every stream."""

    operations: Sequence[Operation]
    tiles: Sequence[Tile]


class TiledRecurrent(NamedTuple):
    """A recurrent layer whose terms from outside are summed ahead of time, for all steps."""

    operations: Sequence[Operation]
    """What is left to do at each step."""
    ahead: Sequence[Sequence[Tile]]
    """For each operation, the tiles that give the sums it starts from."""
    steps: Image | Sequence[Sequence[Tile]]
    """All that is left, if it fits, or else each operation's tiles."""


Stage = Image | TiledDense | TiledRecurrent


class Plan:
    """The stages that run a checked network, each over a whole chunk before the next begins."""

    def __init__(self, network: Network, config: Config, *, scaled: bool = False) -> None:
        self.config = config
        widths = network.widths
        self.outputs = {
            name: Name(name) if name in widths else Name(*name.rsplit(".", 1))
            for name in network.outputs
        }
        wanted = set(self.outputs.values())
        layers = [lower(layer, widths, wanted, scaled) for layer in network.layers]
        operations = [operation for layer in layers for operation in layer]
        self.recurrent = {Name(name) for name in network.recurrent_layers}
        self.read_when_held = {
            t.operand.name for op in operations if not op.holds for t in op.terms
        }
        self.memory = memory_of(operations)
        self.widths = {d.result: op.units for op in operations for d in op.drains if d.result}

        self.limits: dict[Name, int] = {}
        """The largest magnitude that every reader of a vector accepts, as fp16 bits."""
        self._last_reader: dict[Name, int] = {}
        for index, layer in enumerate(layers):
            for operation in layer:
                for name in (term.operand.name for term in operation.terms):
                    self.limits[name] = min(self.limit(name), operation.limit)
                    self._last_reader[name] = index
        self.stages = self._place(layers)

    def limit(self, name: Name) -> int:
        return self.limits.get(name, FLOAT16_MAX_BITS)

    @property
    def placement(self) -> Placement:
        if not all(isinstance(stage, Image) for stage in self.stages):
            return "tiled"
        return "resident" if len(self.stages) == 1 else "layer by layer"

    def _wanted(self, stop: int) -> set[Name]:
        """What the host needs from a stage that ends before layer ``stop``."""
        later = {name for name, reader in self._last_reader.items() if reader >= stop}
        return later | set(self.outputs.values())

    def _place(self, layers: Sequence[Sequence[Operation]]) -> list[Stage]:
        stages: list[Stage] = []
        start = 0
        while start < len(layers):
            stage, stop = self._longest_image(layers, start)
            stages.append(stage or _tiled(layers[start], self._wanted(stop), self.config))
            start = stop
        return stages

    def _longest_image(
        self, layers: Sequence[Sequence[Operation]], start: int
    ) -> tuple[Image | None, int]:
        def image(stop: int) -> Image:
            operations = [operation for layer in layers[start:stop] for operation in layer]
            return Image(operations, self._wanted(stop), self.config)

        if start == 0:
            with suppress(DoesNotFit):
                return image(len(layers)), len(layers)
        longest: tuple[Image | None, int] = None, start + 1
        with suppress(DoesNotFit):
            for stop in range(start + 1, len(layers) + 1):
                longest = image(stop), stop
        return longest


def _tiled(operations: Sequence[Operation], wanted: Collection[Name], config: Config) -> Stage:
    if not operations[0].holds:
        return TiledDense(operations, tile(operations[0], config, wanted=wanted))
    own = {drain.result for op in operations for drain in op.drains if drain.result}
    rest, ahead, started = [], [], []
    for operation in operations:
        inside = [term for term in operation.terms if term.operand.name in own]
        outside = [term for term in operation.terms if term.operand.name not in own]
        rest.append(replace(operation, terms=inside))
        ahead.append(tile(replace(operation, terms=outside), config) if outside else [])
        started.append(lanes_of(outside))
    with suppress(DoesNotFit):
        return TiledRecurrent(rest, ahead, Image(rest, wanted, config))
    read = {term.operand.name for operation in rest for term in operation.terms}
    needed = {*wanted, *read, *memory_of(rest)}
    steps = [
        tile(operation, config, resumed=lanes, wanted=needed)
        for operation, lanes in zip(rest, started, strict=True)
    ]
    return TiledRecurrent(rest, ahead, steps)
