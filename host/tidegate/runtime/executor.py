"""Run a plan's stages over a chunk. The host only stores and rearranges what the device makes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.config import ROWS

from ..compiler.arrays import Halves
from ..compiler.image import Image, Starts
from ..compiler.operations import Name, Operation, memory_of
from ..compiler.plan import Plan
from ..compiler.ports import Form, Output
from ..compiler.stages import Ahead, Hosted, Resident, Stage, Stepped, Tiled
from ..compiler.stream_map import StreamMap
from ..compiler.tiles import Tile, raw_sums
from .chunk import Chunk
from .driver import Driver
from .frames import HOLD, RESET, Runs, blocks, pack, unpack
from .memory import Memory
from .seat import Seat
from .tiling import TiledRows

HOST_BYTES = 64 << 20
"""Values between stages are kept for only as many steps as fill this."""

Outputs = dict[Output, NDArray]


def steps_at_once(plan: Plan, streams: int) -> int:
    """How many steps go through one stage before the next stage is loaded."""
    sums = (
        ROWS * max(operation.units for operation in plan.operations) * (plan.placement == "tiled")
    )
    return max(HOST_BYTES // (streams * (4 * sum(plan.widths.values()) + 8 * sums)), 1)


class Executor:
    """Takes one chunk through every stage. ``advance`` hears how many of its frames are done.

    With ``collect``, the last exchange also brings ``memory`` up to date.
    """

    def __init__(
        self,
        driver: Driver,
        memory: Memory,
        chunk: Chunk,
        first_step: int,
        advance: Callable[[float], None],
        *,
        collect: bool = False,
    ) -> None:
        self._driver, self._memory, self._collects = driver, memory, collect
        self._vectors: dict[Name, NDArray] = dict(chunk.vectors)
        self._steps, self._first_step, self._advance = chunk.steps, first_step, advance
        self.saturations = 0

    def run(self, plan: Plan, stages: Sequence[Stage]) -> dict[Name, Halves]:
        """The plan's outputs, each ``[T, N, width]``."""
        before: dict[Name, NDArray] = {}
        if len(stages) > 1 and (self._steps == HOLD).any():
            self._driver.collect(self._memory)
            before = {name: self._memory.values[name].copy() for name in plan.recurrent}
        results: dict[Name, Halves] = {}
        for stage in stages:
            runs = Runs(self._driver, id(plan), self._advance, 1 / len(stages))
            for (name, form), made in self._stage(stage, runs).items():
                if form is Form.RESULT:
                    results[name] = made
                else:
                    self._vectors[name] = self._held(made, before[name]) if name in before else made
            self.saturations += runs.saturations
        return results

    def _held(self, emitted: NDArray, before: NDArray) -> NDArray:
        """A recurrent layer emits zeros in a held step, but later layers see its last output."""
        live = self._steps != HOLD
        latest = np.maximum.accumulate(live * np.arange(1, len(live) + 1)[:, None])
        return np.concatenate([before[None], emitted])[latest, np.arange(live.shape[1])]

    def _stage(self, stage: Stage, runs: Runs) -> Outputs:
        if isinstance(stage, Resident):
            return self._resident(stage.image, runs)
        if isinstance(stage, Tiled):
            results = self._all_steps(stage.operation, stage.tiles, runs).results
            runs.end(self._steps.size)
            runs.flush()
            return {key: rows.reshape(*self._steps.shape, -1) for key, rows in results.items()}
        sums = self._ahead(stage.ahead, runs)
        runs.family = id(stage)  # what follows repeats at every step
        if isinstance(stage, Stepped):
            return self._stepped(stage.programs, sums, runs)
        return self._hosted(stage, sums, runs)

    def _read(self, name: Name, previous: bool) -> NDArray:
        return self._vectors[name]

    def _locate(self, step: int, streams: Sequence[int], frame: int) -> tuple[int, int]:
        return self._first_step + step + frame // len(streams), streams[frame % len(streams)]

    def _seat(self, stream_map: StreamMap, group: range) -> tuple[Seat, Halves]:
        """A seat for some streams, and the steps that they take from it."""
        steps = self._steps[:, group.start : group.stop]
        may_reset = HOLD not in steps[0].tolist()
        seat, resets = self._driver.seat(stream_map, self._memory, group, may_reset=may_reset)
        if resets:
            steps = steps.copy()
            steps[0] = RESET
        return seat, steps

    def _finish(self, runs: Runs) -> None:
        if self._collects:
            self._driver.fetch(self._memory)
        runs.flush()

    def _resident(self, image: Image, runs: Runs) -> Outputs:
        length, streams = self._steps.shape
        emitted = np.empty((length, streams, image.reply_halves), np.uint16)
        for group in image.stream_map.groups(streams):
            seat, steps = self._seat(image.stream_map, group)
            for times in blocks(image, length, len(group)):
                part = times, slice(group.start, group.stop)
                frames = pack(image, steps[times], self._read, part)
                locate = partial(self._locate, times.start, group)
                runs.send(image, seat, frames, emitted[part], locate)
                runs.end(len(frames) * len(group))
        self._finish(runs)
        return unpack(image, emitted)

    def _all_steps(self, operation: Operation, tiles: Sequence[Tile], runs: Runs) -> TiledRows:
        """Run tiles whose operands are known for the whole chunk."""
        count, streams = self._steps.size, range(self._steps.shape[1])
        names = {operand.name for tile in tiles for operand in tile.image.frame.addresses}
        flat = {name: self._vectors[name].reshape(count, -1) for name in names}
        live = self._steps.reshape(count, 1) != HOLD
        if operation.holds and not live.all():
            flat = {name: vector * live for name, vector in flat.items()}  # as a held step reads
        shape, locate = (count, operation.units), partial(self._locate, 0, streams)
        rows = TiledRows(runs, self._memory, shape, lambda name, _: flat[name], locate)
        rows.run(tiles)
        return rows

    def _ahead(self, ahead: Ahead, runs: Runs) -> Starts:
        """The sums that each step of each stream starts from, as ``[T, N, units]``."""
        return {
            (operation, gate): sums.reshape(*self._steps.shape, -1)
            for operation, tiles in ahead.items()
            for gate, sums in self._all_steps(operation, tiles, runs).sums.items()
        }

    def _stepped(self, programs: Sequence[Image], sums: Starts, runs: Runs) -> Outputs:
        (length, streams), stream_map = self._steps.shape, programs[0].stream_map
        emitted = [np.empty((length, streams, each.reply_halves), np.uint16) for each in programs]
        for group in stream_map.groups(streams):
            seat, steps = self._seat(stream_map, group)
            # Sums take the place of the biases, which serve every stream, so each has its own RUN.
            turns = [range(n, n + 1) for n in group] if sums else [group]
            for step in range(length):
                for index, image in enumerate(programs):
                    for turn in turns:
                        first = turn.start - group.start
                        part = slice(step, step + 1), slice(turn.start, turn.stop)
                        kinds = steps[step : step + 1, first : first + len(turn)]
                        runs.send(
                            image,
                            seat,
                            pack(image, kinds, self._read, part),
                            emitted[index][part],
                            partial(self._locate, step, turn),
                            first=first,
                            resumes=index > 0,
                            starts={key: v[step, turn.start] for key, v in sums.items()} or None,
                        )
                runs.end(len(group))
        self._finish(runs)
        pieces: dict[Output, list[NDArray]] = {}
        for image, halves in zip(programs, emitted, strict=True):
            for output, values in unpack(image, halves).items():
                pieces.setdefault(output, []).append(values)
        return {output: np.concatenate(values, axis=-1) for output, values in pieces.items()}

    def _hosted(self, stage: Hosted, sums: Starts, runs: Runs) -> Outputs:
        self._driver.collect(self._memory, evict=True)
        carried = {name: self._memory.values[name] for name in memory_of(list(stage.tiles))}
        results = {
            output: np.zeros((*self._steps.shape, operation.units), f"u{2 * len(output[1].value)}")
            for operation, tiles in stage.tiles.items()
            for output in tiles[-1].image.outputs
        }
        for step, kinds in enumerate(self._steps):
            for values in carried.values():
                values[kinds == RESET] = 0
            runs.end(len(kinds))
            if live := np.flatnonzero(kinds != HOLD).tolist():
                previous = {name: values[live] for name, values in carried.items()}
                made = self._hosted_step(stage, sums, runs, step, live, previous)
                for name, values in carried.items():
                    values[live] = made.get((name, Form.OPERAND), previous[name])
                for output, values in made.items():
                    results[output][step, live] = values
        return results

    def _hosted_step(
        self,
        stage: Hosted,
        sums: Starts,
        runs: Runs,
        step: int,
        live: list[int],
        previous: dict[Name, NDArray],
    ) -> Outputs:
        """One step of the streams that are not held. The state in ``previous`` changes in place."""
        made: Outputs = {}

        def read(name: Name, is_previous: bool) -> NDArray:
            return previous[name] if is_previous else made[name, Form.OPERAND]

        for operation, tiles in stage.tiles.items():
            shape, locate = (len(live), operation.units), partial(self._locate, step, live)
            rows = TiledRows(runs, self._memory, shape, read, locate)
            rows.results = {
                raw_sums(gate): values[step, live]
                for (owner, gate), values in sums.items()
                if owner is operation
            }
            rows.run(tiles, previous.get(operation.state))
            made |= {key: values for key, values in rows.results.items() if key[1] is not Form.SUM}
        return made
