"""Run a digested program: all streams at once, and all steps at once wherever nothing recurs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.formats import WIDE_BITS, WIDE_FRACTION
from tidegate_hdl.isa import Source, Step

from .. import arithmetic
from ..arithmetic import Fixed, Flags
from .digest import Batch, Block, Digest, Term, Unusual
from .machine import Halfwords, Machine
from .plain import sum_part
from .products import Products

_SUMS_AT_ONCE = 1 << 16
_WIDE_LSB = np.array(2.0**-WIDE_FRACTION)


class _Prepared(NamedTuple):
    """A block with its weights, and its terms split by whether they can be summed ahead."""

    block: Block
    ahead: Sequence[tuple[Term, Products]]
    recurring: Sequence[tuple[Term, Products]]


class Batched:
    """A digest together with the weights that were loaded when it was made."""

    def __init__(self, machine: Machine, digest: Digest) -> None:
        self._machine, self._digest = machine, digest
        self._limits: list[tuple[Term, int]] = []
        self._loops = [
            [self._prepare(digest.blocks[number], loop.start) for number in loop]
            for loop in digest.loops
        ]
        streams = np.arange(digest.streams)
        self._streams, self._places = streams, streams[:, None] * digest.stride + digest.addresses
        self._states = machine.states[: digest.streams * digest.stride].reshape(digest.streams, -1)

    def _prepare(self, block: Block, first_in_loop: int) -> _Prepared:
        ahead: list[tuple[Term, Products]] = []
        recurring: list[tuple[Term, Products]] = []
        for term in block.terms:
            limit = term.limit
            if term.weights:
                memory = self._machine.weights
                pieces = [memory[r, at : at + term.length, :width] for r, at, width in term.weights]
                products = Products(np.concatenate(pieces, axis=1))
                limit = min(limit, products.limit)
                (ahead if term.producer < first_in_loop else recurring).append((term, products))
            self._limits.append((term, limit))
        return _Prepared(block, ahead, recurring)

    def run(self, frames: Halfwords) -> bytes:
        """What ``plain.run`` gives. On ``Unusual``, the machine is as it was."""
        machine, digest = self._machine, self._digest
        if len(frames) % digest.streams or not len(frames):
            raise Unusual
        run = _Run(machine, frames, digest, arithmetic.wrap(self._states, WIDE_BITS))
        banks = (machine.status["banks"] >> self._streams & 1)[:, None]
        run.results[: digest.streams, digest.stored] = machine.vectors[self._places, banks]
        for loop in self._loops:
            run.loop(loop)
        for term, limit in self._limits:
            if (run.operands(term, 0, len(frames)) & 0x7FFF).max() > limit:
                raise Unusual
        self._commit(run, banks)

        emitted = run.results[digest.streams :].take(digest.emitted, axis=1)
        if run.held is not None:
            emitted *= ~run.held | digest.emitted_when_held
        return emitted.tobytes()

    def _commit(self, run: "_Run", banks: NDArray[np.int64]) -> None:
        """Leave the memories and the status as the last frames would have."""
        machine, digest, status = self._machine, self._digest, self._machine.status
        history = run.results.reshape(-1, digest.streams, digest.units)
        steps = len(history) - 1
        if run.held is None:
            banks = banks ^ steps & 1
            before = history[-2].take(digest.stored, axis=1)
            status["banks"] ^= (steps & 1) * ((1 << digest.streams) - 1)
        else:
            live = ~run.held.reshape(steps, digest.streams)
            swaps = live.sum(axis=0)[:, None]
            last = history[steps - 1 - live[::-1].argmax(axis=0), self._streams][:, digest.stored]
            before = np.where(swaps, last, machine.vectors[self._places, 1 - banks])
            banks = banks ^ swaps & 1
            status["banks"] ^= int(((swaps[:, 0] & 1) << self._streams).sum())
        machine.vectors[self._places, 1 - banks] = before
        machine.vectors[self._places, banks] = history[-1].take(digest.stored, axis=1)
        self._states[:] = run.states
        status["saturations"] += run.saturations
        status["clean_instructions"] += steps * digest.streams * digest.instructions
        status["clean_units"] += steps * digest.streams * digest.units


class _Run:
    """Some frames of one RUN. Row ``n + streams`` of ``results`` belongs to frame ``n``."""

    def __init__(self, machine: Machine, frames: Halfwords, digest: Digest, states: Fixed) -> None:
        self._biases, self._frames, self._streams = machine.biases, frames, digest.streams
        self.results = np.zeros((len(frames) + digest.streams, digest.units), np.uint16)
        self._floats = self.results.view(np.float16)
        self.states, self.saturations = states, 0
        self.held: Flags | None = None
        self._continuing: Flags | None = None
        if (kinds := frames[:, :1]).any():
            if kinds.max() > Step.HOLD.value:
                raise Unusual
            held, resets = kinds == Step.HOLD.value, kinds == Step.RESET.value
            self.held = held if held.any() else None
            self._continuing = ~resets if resets.any() else None

    def operands(self, term: Term, start: int, stop: int) -> Halfwords:
        if term.source is Source.INPUT:
            return self._frames[start:stop, term.operands]
        if term.source is Source.CURRENT:
            return self.results[start + self._streams : stop + self._streams, term.operands]
        operands = self.results[start:stop, term.operands]
        return operands if self._continuing is None else operands * self._continuing[start:stop]

    def loop(self, blocks: Sequence[_Prepared]) -> None:
        """Take blocks through every frame."""
        streams, frames = self._streams, len(self._frames)
        recurs = any(
            block.holds
            or recurring
            or any(b.write_state or b.state_source.value for b in block.batches)
            for block, _, recurring in blocks
        )
        biases = [[self._biases.take(b.biases) for b in each.block.batches] for each in blocks]
        width = sum(each.block.width for each in blocks) + 1
        span = max(_SUMS_AT_ONCE // (width * streams), 1) * streams
        for first in range(0, frames, span):
            last = min(first + span, frames)
            ahead = [self._ahead(each, first, last) for each in blocks]
            work = list(zip(blocks, ahead, biases, strict=True))
            stride = streams if recurs else last - first
            for start in range(first, last, stride):
                stop = start + stride
                for (block, _, recurring), known, block_biases in work:
                    sums = known[start - first : stop - first]
                    for term, products in recurring:
                        sums[:, term.sums] += products(self.operands(term, start, stop))
                    for batch, bias in zip(block.batches, block_biases, strict=True):
                        self._drain(batch, sums[:, batch.sums] + bias, start, stop, block.holds)

    def _ahead(self, prepared: _Prepared, start: int, stop: int) -> Fixed:
        sums = np.zeros((stop - start, prepared.block.width), np.int64)
        for term, products in prepared.ahead:
            sums[:, term.sums] += products(self.operands(term, start, stop))
        return sums

    def _drain(self, batch: Batch, sums: Fixed, start: int, stop: int, holds: bool) -> None:
        place = slice(start + self._streams, stop + self._streams), batch.results
        if batch.sum_part is not None:
            self.results[place] = sum_part(sums, batch.sum_part)
            return
        state = 0 if batch.state_source is Source.ZERO else self.states[:, batch.states]
        if self._continuing is not None and batch.state_source is Source.PREVIOUS:
            state = state * self._continuing[start:stop]
        y, state, flags = batch.cell(sums, state)
        self._floats[place] = y * _WIDE_LSB

        live: Flags | bool = True
        if holds and self.held is not None:
            live = ~self.held[start:stop]
            np.copyto(self.results[place], self.results[start:stop, batch.results], where=~live)
            if batch.write_state:
                state = np.where(live, state, self.states[:, batch.states])
        if batch.write_state:
            self.states[:, batch.states] = state
        if flags is not None:
            saturated, overflow = flags
            if (overflow & live).any():
                raise Unusual
            self.saturations += batch.write_state * int((saturated & live).sum())
