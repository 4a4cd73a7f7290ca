"""Lay operations out in a device's memories: one program, with its weights, biases and modes."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl import protocol, timing
from tidegate_hdl.config import MAX_STREAMS, MODES, ROWS, Config
from tidegate_hdl.isa import Emit, Instruction, Shaper, Source
from tidegate_hdl.protocol import MODE_ENTRIES, Region

from . import commands
from .operations import Drain, Mode, Name, Operand, Operation, memory_of
from .passes import Group, Pass, Walk, count_passes, in_order_of_readiness, make_passes
from .schedule import schedule


class DoesNotFit(Exception):
    """Names the resource that ran out."""


class Span(NamedTuple):
    address: int
    width: int

    @property
    def range(self) -> slice:
        return slice(self.address, self.address + self.width)


def _allot(widths: Iterable[tuple[Any, int]]) -> tuple[dict[Any, Span], int]:
    spans, total = {}, 0
    for key, width in widths:
        if key not in spans:
            spans[key] = Span(total, width)
            total += width
    return spans, total


def _require(resource: str, needed: int, available: int) -> None:
    if needed > available:
        raise DoesNotFit(f"{needed} {resource} are needed, of {available}")


class Image:
    """A program that runs ``operations`` once for each frame and emits the ``wanted`` results.

    Operands that no operation makes arrive in the frame. So do all others if ``hosted``, for then
    the host keeps the vectors.
    """

    def __init__(
        self,
        operations: Sequence[Operation],
        wanted: Collection[Name],
        config: Config,
        *,
        hosted: bool = False,
    ) -> None:
        self.operations, self.config, self._wanted = operations, config, wanted
        passes = sum(count_passes(operation, config.columns) for operation in operations)
        _require("instructions", passes, config.program_words)
        self._place_vectors(hosted)

        self.instructions: list[dict[str, Any]] = []
        self.layers: list[str] = []
        """The layer that each instruction belongs to."""
        self.reply_halves = 0
        self._emitted: dict[Name, list[Span]] = {}
        self._modes: dict[Mode, int] = {}
        self._row_words = [0] * ROWS
        self._walks: list[tuple[Walk, list[int]]] = []
        self._bias_words = 0
        self._passes: list[tuple[Pass, int]] = []
        for each in make_passes(operations, config.columns):
            self._add_pass(each)
        _require("weight words", self.weight_words, config.weight_words)
        _require("instructions", len(self.instructions), config.program_words)
        _require("bias words", self._bias_words, config.bias_words)
        _require("modes", len(self._modes), MODES)
        self._schedules: dict[int, list[int]] = {}
        self._programs: dict[int, bytes] = {}

    def _place_vectors(self, hosted: bool) -> None:
        operations, config = self.operations, self.config
        made = [(d, n) for n, op in enumerate(operations) for d in op.drains if not hosted]
        self._made_by = {drain.result: n for drain, n in made if drain.result}
        operands = [term.operand for operation in operations for term in operation.terms]
        self.memory = {} if hosted else memory_of(operations)
        kept = {operand.name for operand in operands} | self.memory.keys()

        self.inputs: dict[Operand, Span]
        self.vectors: dict[Name, Span]
        self.states: dict[Name, Span]
        self.inputs, inputs = _allot((o, o.length) for o in operands if o.name not in self._made_by)
        self.vectors, vectors = _allot(
            (name, operations[n].units) for name, n in self._made_by.items() if name in kept
        )
        self.states, states = _allot((op.state, op.units) for op in operations if op.uses_state)
        self.frame_words = inputs // 2 + 1
        self.stride = max(vectors, states, 1)
        _require("input words", inputs, config.input_words)
        _require("vector words", self.stride, config.vector_words)
        self.max_streams = min(MAX_STREAMS, config.vector_words // self.stride)

    def _add_pass(self, each: Pass) -> None:
        operation = each.operation
        program = [
            self._walk(w, operation) for w in in_order_of_readiness(each.walks(), self._made_by)
        ]
        for group in each.groups:
            for drain in operation.drains:
                if not program or program[-1]["drain"]:
                    program.append({"source": Source.ZERO, "length": 1, "drain": {}})
                program[-1]["drain"] = self._drain(drain, group, operation)
        program[-1]["clear"] = True
        for instruction in program:
            instruction["drain"]["holds"] = operation.holds
        self.instructions += program
        self.layers += [operation.layer] * len(program)
        self._passes.append((each, self._bias_words))
        self._bias_words += each.groups[0].units

    def _walk(self, walk: Walk, operation: Operation) -> dict[str, Any]:
        operand = walk.operand
        if operand.name in self.vectors:
            source = Source.PREVIOUS if operand.previous else Source.CURRENT
            address = self.vectors[operand.name].address + operand.start
        else:
            # A diagonal term's walk covers only part of what the frame holds.
            whole = next(each for each in self.inputs if _contains(each, operand))
            source, address = Source.INPUT, self.inputs[whole].address + operand.start - whole.start
        addresses = [words * (row in walk.weights) for row, words in enumerate(self._row_words)]
        self._walks.append((walk, addresses))
        for row in walk.weights:
            self._row_words[row] += operand.length
        return {
            "source": source,
            "address": address,
            "length": operand.length,
            "limit": operation.limit,
            "rows": sum(1 << row for row in walk.weights),
            "weight_addresses": addresses,
            "drain": {},
        }

    def _drain(self, drain: Drain, group: Group, operation: Operation) -> dict[str, Any]:
        fields = {
            "units": group.units,
            "bias_address": self._bias_words,
            "rotation": group.row(drain.rotation),
            "mode": self._modes.setdefault(drain.mode, len(self._modes)),
            "blend": drain.blend,
            "state_source": drain.state_source,
            "write_state": drain.write_state,
            "emit": Emit.NOTHING,
        }
        if drain.state_source != Source.ZERO:
            fields["state_address"] = self.states[operation.state].address + group.start
        if drain.result in self.vectors:
            fields["vector_address"] = self.vectors[drain.result].address + group.start
            fields["write_vector"] = True
        if drain.result and drain.result in self._wanted:
            fields["emit"] = drain.emit
            self._emitted.setdefault(drain.result, []).append(Span(self.reply_halves, group.units))
            self.reply_halves += group.units
        return fields

    @property
    def weight_words(self) -> int:
        """Words used in the fullest row."""
        return max(self._row_words)

    @cached_property
    def outputs(self) -> dict[Name, slice | NDArray[np.intp]]:
        """Where each result lies among the halfwords that one frame emits."""
        outputs: dict[Name, slice | NDArray[np.intp]] = {}
        for name, spans in self._emitted.items():
            index = np.r_[tuple(span.range for span in spans)]
            first, last = int(index[0]), int(index[-1])
            outputs[name] = slice(first, last + 1) if last - first < len(index) else index
        return outputs

    @cached_property
    def bias_entries(self) -> dict[tuple[Operation, int], NDArray[np.intp]]:
        """For each lane of each operation, the entries of ``Region.BIASES`` that its units use."""
        entries: dict[tuple[Operation, int], list[NDArray[np.intp]]] = {}
        for (operation, groups), address in self._passes:
            for lane in operation.biases:
                entries.setdefault((operation, lane), []).extend(
                    (address + np.arange(g.units)) * ROWS + g.row(lane) for g in groups
                )
        return {key: np.concatenate(pieces) for key, pieces in entries.items()}

    @cached_property
    def biases(self) -> NDArray[np.int64]:
        """The contents of ``Region.BIASES``."""
        biases = np.zeros(self._bias_words * ROWS, np.int64)
        for (operation, lane), entries in self.bias_entries.items():
            biases[entries] = operation.biases[lane]
        return biases

    @cached_property
    def constants(self) -> bytes:
        """The commands that load the modes, biases and weights."""
        slots = self.config.column_slots
        rows = [np.zeros((words, slots), np.uint16) for words in self._row_words]
        for walk, addresses in self._walks:
            for row, weights in walk.weights.items():
                block = np.diag(weights) if weights.ndim == 1 else weights.T
                rows[row][addresses[row] :][: len(block), : len(weights)] = block
        row_entries = self.config.weight_words * slots
        padding: list[dict[str, Any]] = [{}] * (MODE_ENTRIES - len(Mode._fields))
        shapers = [s for mode in self._modes for s in [*(s._asdict() for s in mode), *padding]]
        return b"".join(
            [
                commands.write_entries(Region.MODES, Shaper, shapers),
                commands.write(Region.BIASES, self.biases.tobytes()),
                *(
                    commands.write(Region.WEIGHTS, weights.tobytes(), row * row_entries)
                    for row, weights in enumerate(rows)
                ),
            ]
        )

    def cycles(self, streams: int) -> list[int]:
        """How long each instruction lasts when this many streams take turns."""
        if streams not in self._schedules:
            self._schedules[streams] = schedule(self.instructions, streams)
        return self._schedules[streams]

    def program(self, streams: int) -> bytes:
        """The commands that load the program and settings for streams that take turns."""
        if streams not in self._programs:
            timed = zip(self.instructions, self.cycles(streams), strict=True)
            program = [{**instruction, "cycles": cycles} for instruction, cycles in timed]
            settings = {
                "last_instruction": len(program) - 1,
                "frame_words": self.frame_words,
                "last_stream": streams - 1,
                "stream_stride": self.stride,
            }
            self._programs[streams] = commands.write_entries(
                Region.PROGRAM, Instruction, program
            ) + commands.write_entries(Region.SETTINGS, protocol.Settings, [settings])
        return self._programs[streams]

    def period(self, streams: int) -> int:
        """Cycles from one frame to the next, with input always offered."""
        arrival = 2 * self.frame_words + timing.FRAME_OVERHEAD
        return max(sum(self.cycles(streams)), arrival)

    @cached_property
    def busy_cycles(self) -> int:
        """A quick lower bound on the period, which measures work."""
        return sum(instruction["length"] + 1 for instruction in self.instructions)

    def blank(self, streams: int) -> tuple[NDArray[np.uint16], NDArray[np.int64]]:
        """Zeros for the parts of both vector banks and of the state that these streams use."""
        states = np.zeros((streams, self.stride if self.states else 0), np.int64)
        return np.zeros((streams, self.stride, 2), np.uint16), states

    def groups(self, streams: int) -> list[range]:
        """Split streams evenly into the fewest groups that the device can hold."""
        count = -(-streams // self.max_streams)
        return [range(streams * n // count, streams * (n + 1) // count) for n in range(count)]


def _contains(whole: Operand, part: Operand) -> bool:
    same = (whole.name, whole.previous) == (part.name, part.previous)
    return same and whole.start <= part.start and part.stop <= whole.stop
