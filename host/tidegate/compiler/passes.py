"""Cut operations into passes of the array, and choose the rows that each pass uses."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tidegate_hdl.config import ROWS

from .arrays import Halves
from .operations import Name, Operand, Operation


class Group(NamedTuple):
    """Units that go through the array side by side, with lane ``n`` in row ``n + rotation``."""

    start: int
    stop: int
    rotation: int

    @property
    def units(self) -> int:
        return self.stop - self.start

    def row(self, lane: int) -> int:
        return (lane + self.rotation) % ROWS


class Walk(NamedTuple):
    """One instruction's operands, and each row's share of a ``Term``'s weights."""

    operand: Operand
    weights: Mapping[int, Halves]


class Pass(NamedTuple):
    """All that happens between two clearings of the sums."""

    operation: Operation
    groups: Sequence[Group]

    def rotated(self, by: int) -> "Pass":
        return Pass(self.operation, [g._replace(rotation=g.rotation + by) for g in self.groups])

    def walks(self) -> Iterator[Walk]:
        for operand, weights, diagonal in self.operation.terms:
            for groups in [[g] for g in self.groups] if diagonal else [self.groups]:
                rows = {
                    group.row(lane): matrix[group.start : group.stop]
                    for group in groups
                    for lane, matrix in weights.items()
                }
                start, stop = operand.start + groups[0].start, operand.start + groups[0].stop
                yield Walk(operand._replace(start=start, stop=stop) if diagonal else operand, rows)

    def words(self) -> list[int]:
        """Weight words that each row needs."""
        words = [0] * ROWS
        for walk in self.walks():
            for row in walk.weights:
                words[row] += walk.operand.length
        return words


def _rotations(operation: Operation) -> list[int]:
    """Rotations at which several groups can share the array without meeting."""
    rotations, taken = [], set[int]()
    for rotation in range(ROWS):
        rows = {(lane + rotation) % ROWS for lane in operation.biases}
        if not rows & taken:
            rotations.append(rotation)
            taken |= rows
    return rotations


def count_passes(operation: Operation, columns: int) -> int:
    return -(-operation.units // (columns * len(_rotations(operation))))


def _cut(operation: Operation, columns: int) -> Iterator[Pass]:
    rotations, units = _rotations(operation), operation.units
    for first in range(0, units, columns * len(rotations)):
        starts = zip(range(first, units, columns), rotations, strict=False)
        yield Pass(operation, [Group(s, min(s + columns, units), r) for s, r in starts])


def make_passes(operations: Sequence[Operation], columns: int) -> list[Pass]:
    """Passes in the order they run, rotated so that the rows' memories fill evenly."""
    passes = [each for operation in operations for each in _cut(operation, columns)]
    needs, used = [each.words() for each in passes], [0] * ROWS
    for index in sorted(range(len(passes)), key=lambda index: -sum(needs[index])):
        options = [
            [used[row] + needs[index][(row - by) % ROWS] for row in range(ROWS)]
            for by in range(ROWS)
        ]
        used = min(options, key=lambda option: sorted(option, reverse=True))
        passes[index] = passes[index].rotated(options.index(used))
    return passes


def in_order_of_readiness(walks: Iterator[Walk], made_by: Mapping[Name, int]) -> list[Walk]:
    """Inputs first, then last step's vectors, then this step's, each as they were made."""

    def readiness(walk: Walk) -> tuple[bool, bool, int]:
        name = walk.operand.name
        return name in made_by, not walk.operand.previous, made_by.get(name, 0)

    return sorted(walks, key=readiness)
