"""Sequences without end, pushed through a program a chunk at a time."""

from collections.abc import Mapping
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.errors import InputError, StateLostError

from ..compiler.arrays import as_array, to_floats
from ..compiler.operations import CONT
from ..compiler.plan import Plan
from . import progress, state_file
from .chunk import Chunk, check_chunk
from .executor import Executor, steps_at_once
from .memory import Memory, State, state_parts

if TYPE_CHECKING:
    from .program import NetworkProgram


class Stream:
    """The state of ``streams`` independent sequences, which stays on the device between chunks."""

    def __init__(self, program: "NetworkProgram", streams: int | None = None) -> None:
        if streams is not None and (not isinstance(streams, Integral) or streams < 0):
            raise InputError(f"streams is {streams!r}; expected a count")
        self._program, self._driver = program, program.driver
        self._memory: Memory | None = None
        if streams is not None:
            self._memory = Memory(program.plan.memory, int(streams))
        self.saturations = 0
        """State values held at the end of their range, in all chunks so far."""

    @property
    def streams(self) -> int | None:
        """How many sequences run side by side, once that is known."""
        return None if self._memory is None else self._memory.streams

    def push(
        self, inputs: Mapping[str, Any], cont: Any = None, mask: Any = None
    ) -> dict[str, NDArray[np.float32]]:
        """Run the next steps. Inputs and outputs are ``[T, N, width]``.

        ``cont`` is ``[T, N]`` and multiplies the state before each step, so 0 starts afresh. Where
        ``mask`` is false the state is held, and recurrent layers give zeros. A chunk that is
        refused with an ``InputError`` leaves the state as it was.
        """
        program = self._program
        with self._driver.lock:
            self._driver.require_open()
            plan = program.plan
            chunk = check_chunk(program.network.inputs, plan, inputs, cont, mask, self.streams)
            if CONT in chunk.vectors:
                plan = program.scaled_plan
            if self._memory is None:
                self._memory = Memory(plan.memory, chunk.steps.shape[1])
            memory = self._intact(self._memory)
            try:
                return self._run(plan, memory, chunk)
            except BaseException as error:
                memory.lose(error)
                raise

    def _run(self, plan: Plan, memory: Memory, chunk: Chunk) -> dict[str, NDArray[np.float32]]:
        length, streams = chunk.steps.shape
        outputs = {
            name: np.empty((length, streams, plan.widths[key]), np.float32)
            for name, key in plan.outputs.items()
        }
        if not chunk.steps.size:
            return outputs
        block = (
            length if length == 1 or plan.placement == "resident" else steps_at_once(plan, streams)
        )
        with progress.task("Running", chunk.steps.size * len(plan.stages)) as advance:
            for start in range(0, length, block):
                times = slice(start, start + block)
                part = Chunk({n: v[times] for n, v in chunk.vectors.items()}, chunk.steps[times])
                executor = Executor(self._driver, memory, part, start, advance)
                results = executor.run(plan)
                for name, key in plan.outputs.items():
                    to_floats(results[key], outputs[name][times])
                self.saturations += executor.saturations
                self._program.saturations += executor.saturations
        return outputs

    @staticmethod
    def _intact(memory: Memory) -> Memory:
        if memory.lost:
            raise StateLostError(
                f"this stream's state was lost ({memory.lost}); reset it or give it a state"
            )
        return memory

    @property
    def state(self) -> State:
        """A lossless copy of each recurrent layer's state, as float64 ``[N, width]``.

        It is an ``LSTMState`` for an LSTM, and otherwise ``h``. Layers that are left out of a
        state being set start from zero, and so it is empty until N is known.
        """
        with self._driver.lock:
            if self._memory is None:
                return {}
            self._driver.collect(self._intact(self._memory))
            return self._memory.state(self._program.network.layers)

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        layers = self._program.network.layers
        parts = state_parts(state, layers)
        with self._driver.lock:
            streams = self.streams
            if streams is None:
                streams = next((len(array) for _, array in parts.values()), None)
            if streams is not None:
                memory = Memory(self._program.plan.memory, streams)
                memory.fill(parts, layers)
                self._memory = memory

    def save(self, path: str | PathLike[str]) -> None:
        """Write the state to a file, without loss."""
        state_file.save(Path(path), self.state)

    def load(self, path: str | PathLike[str]) -> None:
        """Carry on from a state that ``save`` wrote, on any device and configuration."""
        self.state = state_file.load(Path(path))

    def reset(self, streams: Any = None) -> None:
        """Zero the state of all streams, or of those that an index, a list or a mask selects."""
        with self._driver.lock:
            if self._memory is None:
                return
            if streams is None:
                self._memory = Memory(self._program.plan.memory, self._memory.streams)
                return
            chosen = _select(streams, self._memory.streams)
            self._driver.collect(self._intact(self._memory), evict=True)
            for values in self._memory.values.values():
                values[chosen] = 0


def _select(streams: Any, count: int) -> NDArray[np.intp]:
    index = as_array(streams, "streams")
    try:
        return np.arange(count)[index if index.size else []]
    except IndexError:
        raise InputError(
            f"streams is {streams!r}; expected indices below {count}, or {count} booleans"
        ) from None
