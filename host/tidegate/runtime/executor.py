"""Run a plan's stages over a chunk. The host only stores and rearranges what the device makes."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.config import ROWS
from tidegate_hdl.isa import Step

from ..compiler.arrays import Halves
from ..compiler.image import Image
from ..compiler.operations import Name, Operation, memory_of
from ..compiler.plan import Plan, Stage, TiledDense
from ..compiler.tiles import Tile
from .chunk import Chunk
from .driver import Driver
from .frames import Fault, blocks, pack, run_singly, run_together
from .memory import Memory
from .tiling import RawSums, TiledRows

HOST_BYTES = 64 << 20
"""Values between stages are kept for only as many steps as fill this."""

Vectors = dict[Name, Halves]


def steps_at_once(plan: Plan, streams: int) -> int:
    """How many steps go through one stage before the next stage is loaded."""
    tiled = [stage.operations for stage in plan.stages if not isinstance(stage, Image)]
    sums = max((ROWS * sum(op.units for op in operations) for operations in tiled), default=0)
    return max(HOST_BYTES // (streams * (2 * sum(plan.widths.values()) + 8 * sums)), 1)


class Executor:
    """Takes one chunk through every stage. ``advance`` hears of the frames that each one ends."""

    def __init__(
        self,
        driver: Driver,
        memory: Memory,
        chunk: Chunk,
        first_step: int,
        advance: Callable[[int], None],
    ) -> None:
        self._driver, self._memory, self._advance = driver, memory, advance
        self._vectors, self._steps = dict(chunk.vectors), chunk.steps
        self._first_step = first_step
        self.saturations = 0

    def run(self, plan: Plan) -> Vectors:
        """Everything that the stages emit, each ``[T, N, width]``."""
        before: Vectors = {}
        if len(plan.stages) > 1 and (self._steps == Step.HOLD.value).any():
            self._driver.collect(self._memory)
            before = {name: self._memory.values[name].copy() for name in plan.recurrent}
        results: Vectors = {}
        for stage in plan.stages:
            for name, made in self._stage(stage).items():
                results[name] = made
                self._vectors[name] = self._held(made, before[name]) if name in before else made
        return results

    def _held(self, emitted: Halves, before: Halves) -> Halves:
        """A recurrent layer emits zeros in a held step, but later layers see its last output."""
        live = self._steps != Step.HOLD.value
        latest = np.maximum.accumulate(live * np.arange(1, len(live) + 1)[:, None])
        return np.concatenate([before[None], emitted])[latest, np.arange(live.shape[1])]

    def _stage(self, stage: Stage) -> Vectors:
        if isinstance(stage, Image):
            return self._resident(stage)
        shape = (*self._steps.shape, -1)
        if isinstance(stage, TiledDense):
            results = self._all_steps(stage.operations[0], stage.tiles).results
            self._advance(self._steps.size)
            return {name: rows.reshape(shape) for name, rows in results.items()}
        ahead = [
            {lane: rows.reshape(shape) for lane, rows in self._all_steps(*each).sums.items()}
            for each in zip(stage.operations, stage.ahead, strict=True)
        ]
        if isinstance(stage.steps, Image):
            return self._resident_from_sums(stage.steps, ahead)
        return self._step_by_step(stage.operations, stage.steps, ahead)

    def _resident(self, image: Image) -> Vectors:
        length, streams = self._steps.shape
        emitted = np.empty((length, streams, image.reply_halves), np.uint16)
        for group in image.groups(streams) if streams > 1 else [range(1)]:
            self._driver.seat(image, self._memory, group)
            for times in blocks(image, length, len(group)) if length > 1 else [slice(0, 1)]:
                self._send(image, times, group, emitted)
        return {name: emitted[..., where] for name, where in image.outputs.items()}

    def _send(self, image: Image, times: slice, group: range, emitted: Halves) -> None:
        part = times, slice(group.start, group.stop)
        steps = self._steps[part]
        frames = pack(image, steps.shape, lambda name, _: self._vectors[name][part])
        frames[..., 0] = steps
        try:
            replies = run_together(self._driver, image, frames)
        except Fault as fault:
            step, stream = divmod(fault.frame, len(group))
            raise fault.at(self._first_step + times.start + step, group[stream]) from None
        emitted[part] = replies.emitted.reshape(*steps.shape, image.reply_halves)
        self.saturations += replies.saturations
        self._advance(steps.size)

    def _all_steps(self, operation: Operation, tiles: Sequence[Tile]) -> TiledRows:
        """Run tiles whose operands are known for the whole chunk."""
        count = self._steps.size
        names = {operand.name for tile in tiles for operand in tile.image.inputs}
        flat = {name: self._vectors[name].reshape(count, -1) for name in names}
        live = self._steps.reshape(count, 1) != Step.HOLD.value
        if operation.holds and not live.all():
            flat = {name: vector * live for name, vector in flat.items()}  # as a held step reads
        rows = TiledRows(count, operation.units, lambda name, _: flat[name], {})
        try:
            rows.run(self._driver, tiles)
        except Fault as fault:
            step, stream = divmod(fault.frame, self._steps.shape[1])
            raise fault.at(self._first_step + step, stream) from None
        return rows

    def _resident_from_sums(self, image: Image, ahead: Sequence[RawSums]) -> Vectors:
        """Biases serve every stream, so here the streams take the device one after another."""
        length, streams = self._steps.shape
        emitted = np.empty((length, streams, image.reply_halves), np.uint16)
        for stream in range(streams):
            self._driver.seat(image, self._memory, range(stream, stream + 1))
            for times in blocks(image, length, extra=image.biases.nbytes):
                frames = np.zeros((times.stop - times.start, 2 * image.frame_words), np.uint16)
                frames[:, 0] = self._steps[times, stream]
                sums = {
                    (operation, lane): rows[times, stream]
                    for operation, lanes in zip(image.operations, ahead, strict=True)
                    for lane, rows in lanes.items()
                }
                try:
                    replies = run_singly(self._driver, image, frames, sums)
                except Fault as fault:
                    raise fault.at(self._first_step + times.start + fault.frame, stream) from None
                emitted[times, stream] = replies.emitted
                self.saturations += replies.saturations
                self._advance(len(frames))
        return {name: emitted[..., where] for name, where in image.outputs.items()}

    def _step_by_step(
        self,
        operations: Sequence[Operation],
        tiles: Sequence[Sequence[Tile]],
        ahead: Sequence[RawSums],
    ) -> Vectors:
        """The host keeps the state, and each tile serves every stream once a step."""
        self._driver.collect(self._memory, evict=True)
        carried = {name: self._memory.values[name] for name in memory_of(operations)}
        results = {
            name: np.zeros((*self._steps.shape, operation.units), np.uint16)
            for operation, each in zip(operations, tiles, strict=True)
            for name in each[-1].image.outputs
        }
        for step, kinds in enumerate(self._steps):
            live = np.flatnonzero(kinds != Step.HOLD.value)
            for values in carried.values():
                values[kinds == Step.RESET.value] = 0
            previous = {name: values[live] for name, values in carried.items()}
            sums = [{lane: rows[step, live] for lane, rows in each.items()} for each in ahead]
            try:
                current = self._one_step(operations, tiles, sums, previous, len(live))
            except Fault as fault:
                raise fault.at(self._first_step + step, int(live[fault.frame])) from None
            for name, values in carried.items():
                values[live] = current.get(name, previous[name])
            for name, values in current.items():
                results[name][step, live] = values
            self._advance(len(kinds))
        return results

    def _one_step(
        self,
        operations: Sequence[Operation],
        tiles: Sequence[Sequence[Tile]],
        ahead: Sequence[RawSums],
        previous: dict[Name, NDArray],
        count: int,
    ) -> Vectors:
        current: Vectors = {}

        def read(name: Name, is_previous: bool) -> Halves:
            return (previous if is_previous else current)[name]

        for operation, each, sums in zip(operations, tiles, ahead, strict=True):
            rows = TiledRows(count, operation.units, read, sums, previous.get(operation.state))
            rows.run(self._driver, each)
            current |= rows.results
            self.saturations += rows.saturations
        return current
