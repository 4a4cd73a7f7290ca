"""The ways in which some layers can be taken through a chunk, and about what each moves."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from tidegate_hdl.config import Config

from .commands import STREAM_ENTRY_BYTES
from .image import Image
from .operations import Operation, gates_of, memory_of
from .ports import Form, Ports
from .steps import staying_bytes, step_images
from .stream_map import DoesNotFit
from .tiles import Tile, link_bytes, tile

Ahead = dict[Operation, Sequence[Tile]]
"""For operations, the tiles that sum their terms from outside the layer, for all steps at once."""


@dataclass(frozen=True, eq=False)
class Resident:
    """One program runs every step."""

    image: Image

    @property
    def images(self) -> list[Image]:
        return [self.image]

    def link_bytes(self, steps: int, streams: int) -> int:
        return self.image.load_bytes + steps * streams * self.image.frame_bytes


@dataclass(frozen=True, eq=False)
class Tiled:
    """A layer without state, whose tiles each serve every step of every stream."""

    operation: Operation
    tiles: Sequence[Tile]

    @property
    def images(self) -> list[Image]:
        return [each.image for each in self.tiles]

    def link_bytes(self, steps: int, streams: int) -> int:
        return link_bytes(self.tiles, steps * streams)


@dataclass(frozen=True, eq=False)
class Stepped:
    """Programs follow each other within each step, for as many streams as the device holds."""

    programs: Sequence[Image]
    ahead: Ahead

    @property
    def images(self) -> list[Image]:
        return [*(each.image for tiles in self.ahead.values() for each in tiles), *self.programs]

    @cached_property
    def staying(self) -> int:
        """The bytes that stay loaded from one step to the next."""
        return staying_bytes(self.programs)

    def link_bytes(self, steps: int, streams: int) -> int:
        programs, rows = self.programs, steps * streams
        turns = steps * -(-streams // programs[0].stream_map.max_streams)
        loads = self.staying + turns * (sum(each.load_bytes for each in programs) - self.staying)
        frame = sum(each.frame_bytes + bool(self.ahead) * each.bias_bytes for each in programs)
        return loads + rows * frame + sum(link_bytes(tiles, rows) for tiles in self.ahead.values())


@dataclass(frozen=True, eq=False)
class Hosted:
    """The host keeps a layer's state, and each tile serves every stream once a step."""

    tiles: dict[Operation, Sequence[Tile]]
    ahead: Ahead

    @property
    def images(self) -> list[Image]:
        groups = [*self.ahead.values(), *self.tiles.values()]
        return [each.image for tiles in groups for each in tiles]

    def link_bytes(self, steps: int, streams: int) -> int:
        state = sum(2 * STREAM_ENTRY_BYTES * op.units for op in self.tiles if op.uses_state)
        step = streams * state + sum(link_bytes(tiles, streams) for tiles in self.tiles.values())
        return steps * step + sum(link_bytes(t, steps * streams) for t in self.ahead.values())


Stage = Resident | Tiled | Stepped | Hosted


def ways_to_tile(operations: Sequence[Operation], ports: Ports, config: Config) -> Iterator[Stage]:
    """Stages that each run one layer that does not fit. There is always at least one."""
    if not operations[0].holds:
        yield Tiled(operations[0], tile(operations[0], ports, config))
        return
    with suppress(DoesNotFit):
        yield Stepped(step_images(operations, ports, config), {})

    own = {drain.result for op in operations for drain in op.drains if drain.result}
    ahead: Ahead = {}
    started: dict[Operation, list[int]] = {}
    for operation in operations:
        outside = [term for term in operation.terms if term.operand.name not in own]
        rest = replace(operation, terms=[t for t in operation.terms if t.operand.name in own])
        started[rest] = gates_of(outside)
        if outside:
            ahead[rest] = tile(replace(operation, terms=outside, drains=()), ports, config)
    with suppress(DoesNotFit):
        yield Stepped(step_images(list(started), ports, config), ahead)

    kept = {term.operand.name for op in started for term in op.terms} | {*memory_of(list(started))}
    ports = ports._replace(wanted={*ports.wanted, *((name, Form.OPERAND) for name in kept)})
    yield Hosted({op: tile(op, ports, config, gates) for op, gates in started.items()}, ahead)
