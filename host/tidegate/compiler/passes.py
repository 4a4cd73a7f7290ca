"""Cut operations into passes of the array, and choose the rows that each pass uses."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tidegate_hdl.config import ROWS, Config

from .arrays import Halves
from .operations import Name, Operand, Operation, Term

_MAX_TERMS = 8  # with its drains, one pass then fits the smallest program memory


class Group(NamedTuple):
    """Units that go through the array side by side, with gate ``n`` in row ``n + rotation``."""

    start: int
    stop: int
    rotation: int

    @property
    def units(self) -> int:
        return self.stop - self.start

    def row(self, gate: int) -> int:
        return (gate + self.rotation) % ROWS


class Walk(NamedTuple):
    """One instruction's operands, and the weights of each row that takes part."""

    operand: Operand
    weights: Mapping[int, tuple[Halves, Group]]
    """A whole ``Term``'s, with the group that says which part."""
    skipped: int = 0
    """Operands before a diagonal's first, which make the walk start on a whole beat."""


class Pass(NamedTuple):
    """What happens between two clearings of the sums: ``terms``, for ``gates`` of ``groups``."""

    operation: Operation
    groups: Sequence[Group]
    terms: Sequence[Term]
    gates: Sequence[int]
    park: int | None = None
    """Where the sums are parked. Otherwise they are complete, and go through the cell."""
    parked: Mapping[int, int] = {}
    """Where earlier passes parked the gates that start from there instead of from a bias."""

    def rotated(self, by: int) -> "Pass":
        return self._replace(groups=[g._replace(rotation=g.rotation + by) for g in self.groups])

    def walks(self, lanes: int) -> Iterator[Walk]:
        for operand, weights, diagonal in self.terms:
            gates = [gate for gate in self.gates if gate in weights]
            if not gates:
                continue
            if not diagonal:
                yield Walk(operand, {g.row(n): (weights[n], g) for g in self.groups for n in gates})
                continue
            for group in self.groups:
                start, stop = operand.start + group.start, operand.start + group.stop
                yield Walk(
                    operand._replace(start=start - start % lanes, stop=stop),
                    {group.row(gate): (weights[gate], group) for gate in gates},
                    start % lanes,
                )


Bundle = Sequence[Pass]
"""Passes that hand each other sums, and so must keep to the same rows."""


def _rotations(operation: Operation) -> list[int]:
    """Rotations at which several groups can share the array without meeting."""
    rotations, taken = [], set[int]()
    for rotation in range(ROWS):
        rows = {(gate + rotation) % ROWS for gate in operation.biases}
        if not rows & taken:
            rotations.append(rotation)
            taken |= rows
    return rotations


def whole_passes(
    operation: Operation, terms: Sequence[Term], columns: int, first: int = 0
) -> list[Pass]:
    """Passes that each finish some units, for the units from ``first`` on."""
    rotations, units, passes = _rotations(operation), operation.units, []
    for start in range(first, units, columns * len(rotations)):
        starts = zip(range(start, units, columns), rotations, strict=False)
        groups = [Group(s, min(s + columns, units), rotation) for s, rotation in starts]
        passes.append(Pass(operation, groups, terms, list(operation.biases)))
    return passes


def in_order_of_readiness(operations: Sequence[Operation]) -> list[list[Term]]:
    """Each one's terms: inputs, then last step's vectors, then this step's, as they were made."""
    made_by: dict[Name | None, int] = {
        drain.result: n for n, operation in enumerate(operations) for drain in operation.drains
    }

    def readiness(term: Term) -> tuple[bool, bool, int]:
        name = term.operand.name
        return name in made_by, not term.operand.previous, made_by.get(name, 0)

    return [sorted(operation.terms, key=readiness) for operation in operations]


def plain_passes(operations: Sequence[Operation], columns: int) -> list[Pass]:
    """The order that parks nothing."""
    ordered = zip(operations, in_order_of_readiness(operations), strict=True)
    return [each for op, terms in ordered for each in whole_passes(op, terms, columns)]


def balanced(bundles: Sequence[Bundle], config: Config) -> list[Pass]:
    """The passes in order, rotated so that the rows' memories fill evenly."""
    needs = [[0] * ROWS for _ in bundles]
    for words, bundle in zip(needs, bundles, strict=True):
        for walk in (walk for each in bundle for walk in each.walks(config.lanes)):
            for row in walk.weights:
                words[row] += config.beats(walk.operand.length)
    turns, used = [0] * len(bundles), [0] * ROWS
    for index in sorted(range(len(bundles)), key=lambda index: -sum(needs[index])):
        options = [
            [used[row] + needs[index][(row - by) % ROWS] for row in range(ROWS)]
            for by in range(ROWS)
        ]
        used = min(options, key=lambda option: sorted(option, reverse=True))
        turns[index] = options.index(used)
    return [each.rotated(by) for bundle, by in zip(bundles, turns, strict=True) for each in bundle]


def slices(terms: Sequence[Term], config: Config) -> list[list[Term]]:
    """Share terms among slices, each short enough for one pass to fit."""
    capacity = min(config.weight_words, config.input_words // config.lanes)
    diagonal_beats = max(min(config.beats(config.columns) + 1, capacity // ROWS), 1)
    shared: list[list[Term]] = [[]]
    room, waiting = capacity, list(reversed(terms))
    while waiting:
        term = waiting.pop()
        if room < (diagonal_beats if term.diagonal else 1) or len(shared[-1]) == _MAX_TERMS:
            shared.append([])
            room = capacity
        beats = diagonal_beats if term.diagonal else config.beats(term.operand.length)
        if beats > room:
            term, rest = term.cut(room * config.lanes)
            waiting.append(rest)
        shared[-1].append(term)
        room -= min(beats, room)
    return shared
