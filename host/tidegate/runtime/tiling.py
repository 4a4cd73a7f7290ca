"""Run an operation's tiles. Each is loaded once, and serves every row before the next."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.config import ROWS
from tidegate_hdl.formats import WIDE_BITS
from tidegate_hdl.protocol import Region
from tidegate_sim.arithmetic import wrap

from ..compiler import commands
from ..compiler.arrays import Halves
from ..compiler.ports import Output
from ..compiler.tiles import Tile, raw_sums
from .frames import Locate, Read, Runs, blocks, pack, unpack
from .memory import Memory


class TiledRows:
    """Rows that do not depend on each other, on their way through one operation.

    ``read`` gives an operand's vector for every row, and ``locate`` says which row is whose.
    """

    def __init__(
        self, runs: Runs, memory: Memory, shape: tuple[int, int], read: Read, locate: Locate
    ) -> None:
        self._runs, self._memory = runs, memory
        self._shape, self._read, self._locate = shape, read, locate
        self.results: dict[Output, NDArray] = {}
        """Each ``[rows, units]``. Tiles that resume find their raw sums here."""
        self._waiting: list[tuple[Tile, Halves]] = []

    @property
    def sums(self) -> dict[int, NDArray[np.int64]]:
        return {n: self.results[raw_sums(n)] for n in range(ROWS) if raw_sums(n) in self.results}

    def run(self, tiles: Sequence[Tile], states: NDArray[np.int64] | None = None) -> None:
        """``states`` are those of the rows, and are updated in place."""
        for tile in tiles:
            if tile.resumed and tile.units.start == 0:
                self._store()
            emitted = np.empty((self._shape[0], 1, tile.image.reply_halves), np.uint16)
            if states is not None and tile.image.stream_map.states:
                self._send_singly(tile, emitted, states[:, tile.units])
            elif tile.resumed:
                self._send_singly(tile, emitted, None)
            else:
                self._send_together(tile, emitted)
            self._waiting.append((tile, emitted))
        self._store()

    def _frames(self, tile: Tile, rows: slice) -> Halves:
        steps = np.zeros(rows.stop - rows.start, np.uint16)
        return pack(tile.image, steps, self._read, rows)[:, None]

    def _locate_from(self, row: int, frame: int) -> tuple[int, int]:
        return self._locate(row + frame)

    def _send_together(self, tile: Tile, emitted: Halves) -> None:
        seat, _ = self._runs.driver.seat(tile.image.stream_map, self._memory, range(1))
        for rows in blocks(tile.image, len(emitted)):
            locate = partial(self._locate_from, rows.start)
            self._runs.send(tile.image, seat, self._frames(tile, rows), emitted[rows], locate)

    def _send_singly(self, tile: Tile, emitted: Halves, states: NDArray[np.int64] | None) -> None:
        """Give each row a RUN of its own, which starts from its sums and its state."""
        image, driver = tile.image, self._runs.driver
        operation = image.operations[0]
        seat, _ = driver.seat(image.stream_map, self._memory, range(1))
        sums = {(operation, n): self.results[raw_sums(n)][:, tile.units] for n in tile.resumed}
        for rows in blocks(image, len(emitted)):
            for row, frame in enumerate(self._frames(tile, rows), rows.start):
                if states is not None:
                    driver.queue(commands.write_streams(Region.STATE, states[row], seat.base))
                starts = {key: values[row] for key, values in sums.items()} or None
                locate = partial(self._locate_from, row)
                self._runs.send(image, seat, frame[None], emitted[row], locate, starts=starts)
                if states is not None and operation.writes_state:
                    request = commands.read_streams(Region.STATE, seat.base, operation.units)
                    driver.ask(request, states[row].nbytes, partial(_take_state, states[row]))

    def _store(self) -> None:
        if self._waiting:
            self._runs.flush()
        for tile, emitted in self._waiting:
            for output, values in unpack(tile.image, emitted[:, 0]).items():
                if output not in self.results:
                    self.results[output] = np.zeros(self._shape, values.dtype)
                self.results[output][:, tile.units] = values
        self._waiting.clear()


def _take_state(state: NDArray[np.int64], reply: bytes) -> None:
    state[:] = wrap(np.frombuffer(reply, np.int64), WIDE_BITS)
