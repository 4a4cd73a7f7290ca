"""Regroup a program's instructions by what depends on what, so that NumPy can do many at once.

Passes that do not feed each other become a ``Block``, whose walks over the same operands become one
``Term`` and whose like drains become one ``Batch``. Each batch gets columns of its own in a table
of results, with a row for each frame, which stands in for the vector memory and the reply.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.config import ROWS, Config
from tidegate_hdl.isa import Emit, Source

from .cells import Cell, live_lanes
from .machine import Code, Fields
from .plain import emits_sum

Indices = NDArray[np.intp]
Index = slice | Indices


class Unusual(Exception):
    """Something that only running an instruction at a time gets right."""


class Term(NamedTuple):
    source: Source
    operands: Index
    """Halfwords of the frame, or columns of the results."""
    length: int
    limit: int
    sums: Index
    weights: Sequence[tuple[int, int, int]]
    """The row, address and width of each piece of the matrix, side by side."""
    producer: int
    """The last block that makes any of the operands, or −1."""


class Batch(NamedTuple):
    cell: Cell
    sum_part: Emit | None
    sums: Index
    biases: Indices
    state_source: Source
    write_state: bool
    states: Index
    results: slice


class Block(NamedTuple):
    holds: bool
    width: int
    terms: Sequence[Term]
    batches: Sequence[Batch]


class Digest(NamedTuple):
    streams: int
    stride: int
    instructions: int
    units: int
    """Drained in one frame, which is also the width of the results."""
    blocks: Sequence[Block]
    loops: Sequence[range]
    """Blocks that depend on each other from step to step, and so advance together."""
    addresses: Indices
    stored: Indices
    """The results that belong at those addresses of the vector memory."""
    emitted: Indices
    emitted_when_held: NDArray[np.bool_]


@dataclass(eq=False)
class _Draft:
    """A block while passes are still being added. Walks and drains go with their pass's number."""

    holds: bool
    walks: list[tuple[int, Fields]] = field(default_factory=list)
    batches: list[list[tuple[int, Fields]]] = field(default_factory=list)

    def add_drain(self, number: int, drain: Fields) -> None:
        """Join the latest like batch that the state memory's order allows."""
        for batch in reversed(self.batches):
            if any(_conflict(drain, other) for _, other in batch):
                break
            if _kind(batch[0][1]) == _kind(drain):
                batch.append((number, drain))
                return
        self.batches.append([(number, drain)])


def _kind(drain: Fields) -> tuple:
    part = drain["emit"] if emits_sum(Emit(drain["emit"])) else None
    return drain["mode"], drain["blend"], drain["state_source"], drain["write_state"], part


def _touches_state(drain: Fields) -> bool:
    return bool(drain["state_source"] or drain["write_state"])


def _conflict(a: Fields, b: Fields) -> bool:
    overlap = -a["units"] < a["state_address"] - b["state_address"] < b["units"]
    writes = a["write_state"] or b["write_state"]
    return overlap and writes and _touches_state(a) and _touches_state(b)


def _require(usual: object) -> None:
    if not usual:
        raise Unusual


def _index(indices: Indices) -> Index:
    """A slice if one will do, since it is far quicker."""
    if len(indices) and (np.diff(indices) == 1).all():
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices


def _joined(ranges: Sequence[Indices]) -> Indices:
    return np.concatenate([np.zeros(0, np.intp), *ranges])


def _passes(program: Sequence[Fields]) -> Iterator[list[Fields]]:
    _require(program[-1]["clear"])
    instructions: list[Fields] = []
    for instruction in program:
        if instruction["source"] != Source.ZERO.value:  # which would change sums already drained
            _require(not any(earlier["drain"]["units"] for earlier in instructions))
        instructions.append(instruction)
        if instruction["clear"]:
            _require(len({each["drain"]["holds"] for each in instructions}) == 1)
            yield instructions
            instructions = []


class _Digester:
    def __init__(self, code: Code, config: Config) -> None:
        self._code, self._config = code, config
        self._stride = code.setting("stream_stride")
        _require(0 < code.streams * self._stride <= config.vector_words)
        self._writers = np.full(self._stride, -1)  # the block that writes each vector address
        self._columns = np.full(self._stride, -1)  # and the column of results that it gets
        self._state_users = np.full(self._stride, -1)
        self._drafts: list[_Draft] = []
        self._results: dict[int, Indices] = {}  # by the identity of each drain
        self._units = 0

    def _span(self, address: int, length: int) -> slice:
        _require(address + length <= self._stride)
        return slice(address, address + length)

    def _add_pass(self, number: int, instructions: Sequence[Fields]) -> None:
        holds = bool(instructions[0]["drain"]["holds"])
        walks = [each for each in instructions if each["source"] != Source.ZERO.value]
        latest = -1
        for walk in walks:
            if walk["source"] == Source.CURRENT.value:
                writers = self._writers[self._span(walk["address"], walk["length"])]
                _require(writers.min() >= 0)
                latest = max(latest, writers.max())
        if latest == len(self._drafts) - 1 or self._drafts[-1].holds != holds:
            self._drafts.append(_Draft(holds))
        self._drafts[-1].walks += [(number, walk) for walk in walks]
        for drain in (each["drain"] for each in instructions if each["drain"]["units"]):
            self._drafts[-1].add_drain(number, drain)
            if drain["write_vector"]:
                span = self._span(drain["vector_address"], drain["units"])
                _require(self._writers[span].max() < 0)
                self._writers[span] = len(self._drafts) - 1

    def digest(self) -> Digest:
        # Equal instructions share their fields, and drains are told apart by identity.
        program = [each | {"drain": dict(each["drain"])} for each in self._code.instructions()]
        for number, instructions in enumerate(_passes(program)):
            self._add_pass(number, instructions)
        drained = [self._batches(draft) for draft in self._drafts]
        blocks = [
            Block(draft.holds, sum(map(len, slots.values())), self._terms(draft, slots), batches)
            for draft, (batches, slots) in zip(self._drafts, drained, strict=True)
        ]
        emitting = [d for each in program if (d := each["drain"])["units"] and d["emit"]]
        addresses = np.flatnonzero(self._columns >= 0)
        return Digest(
            self._code.streams,
            self._stride,
            len(program),
            self._units,
            blocks,
            self._loops(blocks),
            addresses,
            self._columns[addresses],
            _joined([self._results[id(drain)] for drain in emitting]),
            np.repeat([not d["holds"] for d in emitting], [d["units"] for d in emitting]) > 0,
        )

    def _batches(self, draft: _Draft) -> tuple[list[Batch], dict[tuple[int, int], Indices]]:
        """The batches, and where each row of each pass lies among the block's sums."""
        slots: dict[tuple[int, int], Indices] = {}
        batches, width = [], 0
        for members in draft.batches:
            first = members[0][1]
            mode, emit = self._code.mode(first["mode"]), Emit(first["emit"])
            sums, biases = [], []
            for lane in [0] if emits_sum(emit) else live_lanes(mode):
                for number, drain in members:
                    row, units = (lane + drain["rotation"]) % ROWS, np.arange(drain["units"])
                    if (number, row) not in slots:
                        slots[number, row], width = width + units, width + len(units)
                    _require(len(slots[number, row]) == len(units) <= self._config.columns)
                    _require(drain["bias_address"] + len(units) <= self._config.bias_words)
                    sums.append(slots[number, row])
                    biases.append((drain["bias_address"] + units) * ROWS + row)
            start, states = self._units, self._claim_results([drain for _, drain in members])
            batches.append(
                Batch(
                    Cell(mode, bool(first["blend"]), self._units - start),
                    emit if emits_sum(emit) else None,
                    _index(_joined(sums)),
                    _joined(biases),
                    Source(first["state_source"]),
                    bool(first["write_state"]),
                    _index(states),
                    slice(start, self._units),
                )
            )
        return batches, slots

    def _claim_results(self, drains: Sequence[Fields]) -> Indices:
        """Give drains their columns of results, and return the state addresses that they use."""
        states = []
        for drain in drains:
            units = drain["units"]
            self._results[id(drain)] = self._units + np.arange(units)
            self._units += units
            _require(drain["state_source"] != Source.INPUT.value)
            if emits_sum(Emit(drain["emit"])):
                _require(not (drain["write_vector"] or drain["holds"] or _touches_state(drain)))
            if drain["write_vector"]:
                self._columns[self._span(drain["vector_address"], units)] = self._results[id(drain)]
            if _touches_state(drain):
                states.append(np.r_[self._span(drain["state_address"], units)])
        return _joined(states)

    def _terms(self, draft: _Draft, slots: dict[tuple[int, int], Indices]) -> list[Term]:
        alike: dict[tuple[int, ...], list[tuple[Indices, int, int]]] = {}
        seen: dict[tuple[int, ...], int] = {}
        for number, walk in draft.walks:
            key = walk["source"], walk["address"], walk["length"], walk["limit"]
            repeat = seen[number, *key] = seen.get((number, *key), 0) + 1
            pieces = alike.setdefault((*key, repeat), [])
            for row, address in walk["weight_addresses"].items():
                if walk["rows"] >> row & 1 and (number, row) in slots:
                    _require(address + walk["length"] <= self._config.weight_words)
                    pieces.append((slots[number, row], row, address))
        terms = []
        for (code, address, length, limit, _), pieces in alike.items():
            source, producer = Source(code), -1
            if source == Source.INPUT:
                _require(address + length < 2 * self._code.setting("frame_words"))
                operands = 1 + address + np.arange(length)
            else:
                span = self._span(address, length)
                operands, producer = self._columns[span], int(self._writers[span].max())
                _require(operands.min() >= 0 and (source == Source.CURRENT or draft.holds))
            pieces.sort(key=lambda piece: piece[0][0])
            sums = _index(_joined([slot for slot, _, _ in pieces]))
            weights = [(row, start, len(slot)) for slot, row, start in pieces]
            terms.append(Term(source, _index(operands), length, limit, sums, weights, producer))
        return terms

    def _loops(self, blocks: Sequence[Block]) -> list[range]:
        for number, block in enumerate(blocks):
            for batch in block.batches:
                self._state_users[batch.states] = number
        loops, start, reach = [], 0, 0
        for number, block in enumerate(blocks):
            sharers = [self._state_users[batch.states].max(initial=0) for batch in block.batches]
            reach = max(reach, number, *sharers, *(term.producer for term in block.terms))
            if reach == number:
                loops.append(range(start, number + 1))
                start = number + 1
        return loops


@lru_cache(maxsize=64)
def digest(code: Code, config: Config) -> Digest | None:
    """The program regrouped, unless it is too unusual for that."""
    try:
        return _Digester(code, config).digest()
    except Unusual:
        return None
