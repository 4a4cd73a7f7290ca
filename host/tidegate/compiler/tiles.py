"""Split an operation into tiles that keep nothing on the device, and so serve any number of rows.

A tile covers some units and some operands. It starts from the raw sums that earlier tiles left
with the host and ends in raw sums or, if it has the last operands, in the operation's own drains.
Integer sums do not depend on order, so the result has the same bits as if it had been resident.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tidegate_hdl.config import Config

from .image import Image
from .operations import Drain, Mode, Name, Operation, Term, gates_of
from .passes import balanced, plain_passes, slices
from .ports import Form, Output, Ports
from .stream_map import DoesNotFit, StreamMap


class Tile(NamedTuple):
    image: Image
    units: slice
    resumed: Sequence[int]
    """Gates that start from earlier sums instead of from their biases."""


def link_bytes(tiles: Sequence[Tile], rows: int) -> int:
    """About what crosses the link when each tile is loaded once and serves this many rows."""
    return sum(
        image.load_bytes + rows * (image.frame_bytes + bool(resumed) * image.bias_bytes)
        for image, _, resumed in tiles
    )


def raw_sums(gate: int) -> Output:
    return Name(str(gate), "sum"), Form.SUM


def _suspending(operation: Operation, terms: Sequence[Term]) -> Operation:
    gates = gates_of(terms)
    drains = [Drain(Mode(), raw_sums(gate)[0], rotation=gate) for gate in gates]
    biases = {gate: operation.biases[gate] for gate in gates}
    return replace(operation, terms=terms, biases=biases, drains=drains)


def _narrowed(operation: Operation, start: int, stop: int) -> Operation:
    terms = [
        Term(
            operand._replace(start=start, stop=stop) if diagonal else operand,
            {gate: matrix[start:stop] for gate, matrix in weights.items()},
            diagonal,
        )
        for operand, weights, diagonal in operation.terms
    ]
    biases = {gate: bias[start:stop] for gate, bias in operation.biases.items()}
    return replace(operation, units=stop - start, terms=terms, biases=biases, holds=False)


def _images(operation: Operation, ports: Ports, config: Config) -> Iterator[tuple[Image, slice]]:
    """Cover an operation's units with the widest images that fit."""

    def image(start: int, width: int) -> Image | None:
        narrow = [_narrowed(operation, start, min(start + width, operation.units))]
        try:
            stream_map = StreamMap(narrow, config, hosted=True)
        except DoesNotFit:
            return None
        passes = balanced([[each] for each in plain_passes(narrow, config.columns)], config)
        made = Image(passes, stream_map, ports, recurs=False)
        return made if made.fits else None

    columns, start = config.columns, 0
    widths = [*range(1, columns), *range(columns, operation.units + columns, columns)]
    widths = widths[: bisect_left(widths, True, lo=1, key=lambda width: not image(0, width))]
    while start < operation.units:
        # A diagonal that starts within a beat may take one more than the first tile's did.
        made, width = next((made, n) for n in reversed(widths) if (made := image(start, n)))
        yield made, slice(start, start + width)
        start += width


def tile(
    operation: Operation, ports: Ports, config: Config, resumed: Collection[int] = ()
) -> list[Tile]:
    """Tiles in the order they run. An operation with no drains gives only raw sums."""
    tiles, started = [], set(resumed)
    shared = slices(operation.terms, config)
    for terms in shared:
        part, its_ports = replace(operation, terms=terms), ports
        if not operation.drains or terms is not shared[-1]:
            part = _suspending(operation, terms)
            its_ports = ports._replace(wanted=[raw_sums(gate) for gate in part.biases])
        gates = sorted(started & part.biases.keys())
        tiles += [Tile(*each, gates) for each in _images(part, its_ports, config)]
        started.update(part.biases)
    return tiles
