"""What a network costs on a configuration, worked out without a device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tidegate_hdl import protocol, timing
from tidegate_hdl.config import DEFAULT_CONFIG, Config, get_config
from tidegate_hdl.errors import InputError
from tidegate_hdl.protocol import ENTRY_HALVES, WORD_BYTES, Region

from ..network import Network
from .commands import STATUS_BYTES
from .image import Image
from .plan import Placement, Plan, Stage, TiledDense
from .scaling import adjust
from .tiles import Tile, independent

_HEADER_BYTES = protocol.size_bytes(protocol.Header)
_CYCLES_PER_WORD = 2


@dataclass(frozen=True)
class Estimate:
    """Figures for one step of one stream, in a long run with input always offered."""

    placement: Placement
    cycles_per_step: float
    macs_per_step: int
    """Multiply-adds that the network needs; padding is not counted."""
    bytes_in_per_step: float
    bytes_out_per_step: float
    weight_words: int
    """Weights beside each multiplier of the fullest row, added up over all stages and tiles."""
    load_bytes: int
    """Sent once if the network is resident, and otherwise again for each chunk."""


class _Cost(NamedTuple):
    image: Image
    cycles: float
    bytes_in: float
    bytes_out: float
    load_bytes: int


def _load_bytes(image: Image) -> int:
    return len(image.constants) + len(image.program(1))


def _write_cycles(size: float) -> float:
    return size / WORD_BYTES * _CYCLES_PER_WORD + timing.WRITE_OVERHEAD


def _run_overhead(image: Image) -> int:
    """Cycles in which a RUN's first frame arrives and its last results leave."""
    return image.frame_words * _CYCLES_PER_WORD + timing.RUN_OVERHEAD + image.config.columns


def _streaming(image: Image, streams: int) -> _Cost:
    """Frames follow each other in one long RUN."""
    sizes = [len(group) for group in image.groups(streams)]
    cycles = sum(size * sizes.count(size) * image.period(size) for size in set(sizes)) / streams
    frame_bytes = image.frame_words * WORD_BYTES
    return _Cost(image, cycles, frame_bytes, 2 * image.reply_halves, _load_bytes(image))


def _stepping(image: Image, hosted: bool) -> _Cost:
    """Each frame has a RUN of its own, after its sums and perhaps its state have been written."""
    state = 2 * ENTRY_HALVES[Region.STATE] * image.stride if hosted and image.states else 0
    returned = state * image.operations[0].writes_state
    writes = [size for size in (image.biases.nbytes, state) if size]
    headers = (len(writes) + 2 + bool(returned)) * _HEADER_BYTES
    return _Cost(
        image,
        sum(map(_write_cycles, writes)) + _run_overhead(image) + sum(image.cycles(1)),
        sum(writes) + image.frame_words * WORD_BYTES + headers,
        -(-image.reply_halves // 2) * WORD_BYTES + STATUS_BYTES + returned,
        _load_bytes(image),
    )


def _tile(tile: Tile) -> _Cost:
    return _stepping(tile.image, hosted=True) if tile.resumed else _streaming(tile.image, 1)


def _each_step(operations: Sequence[Sequence[Tile]], streams: int) -> Iterator[_Cost]:
    """Tiles that are loaded afresh for each step, which all streams then share."""
    tiles = [tile for each in operations for tile in each]
    # Tiles that can run in any order start with the one left loaded: the last two, by turns.
    spared = tiles[-2:] if len(operations) == 1 and independent(tiles) else []
    for tile in tiles:
        cost = _tile(tile)
        loads = 1 - 1 / len(spared) if tile in spared else 1
        shared = loads * _write_cycles(cost.load_bytes) + (not tile.resumed) * _run_overhead(
            tile.image
        )
        yield cost._replace(
            cycles=cost.cycles + shared / streams,
            bytes_in=cost.bytes_in + loads * cost.load_bytes / streams,
            load_bytes=0,
        )


def _costs(stage: Stage, streams: int) -> Iterator[_Cost]:
    if isinstance(stage, Image):
        yield _streaming(stage, streams)
    elif isinstance(stage, TiledDense):
        yield from map(_tile, stage.tiles)
    else:
        yield from (_tile(tile) for tiles in stage.ahead for tile in tiles)
        if isinstance(stage.steps, Image):
            yield _stepping(stage.steps, hosted=False)
        else:
            yield from _each_step(stage.steps, streams)


def estimate(network: Network, config: Config | str = DEFAULT_CONFIG, streams: int = 1) -> Estimate:
    """The placement and cost of a network when this many streams run together."""
    if streams < 1:
        raise InputError(f"streams is {streams}; expected at least 1")
    adjusted = adjust(network)
    plan = Plan(adjusted.network, get_config(config))
    costs = [cost for stage in plan.stages for cost in _costs(stage, streams)]
    return Estimate(
        placement=plan.placement,
        cycles_per_step=sum(cost.cycles for cost in costs),
        macs_per_step=sum(layer.multiply_adds for layer in adjusted.original.layers),
        bytes_in_per_step=sum(cost.bytes_in for cost in costs),
        bytes_out_per_step=sum(cost.bytes_out for cost in costs),
        weight_words=sum(cost.image.weight_words for cost in costs),
        load_bytes=sum(cost.load_bytes for cost in costs),
    )
