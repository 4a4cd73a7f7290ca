"""Run an operation's tiles. Each is loaded once, and serves every row before the next."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..compiler.arrays import Halves
from ..compiler.operations import Name
from ..compiler.tiles import SUM_PARTS, Tile, independent, sum_name
from .driver import Driver
from .frames import Fault, blocks, pack, run_singly, run_together

RawSums = dict[int, NDArray[np.int64]]
"""For each lane, sums with the very bits that the device emitted, along a last axis of units."""


class TiledRows:
    """Rows that do not depend on each other, on their way through one operation.

    ``read(name, previous)`` gives an operand's vector for every row. ``sums`` and ``states`` are
    what the rows start from, and are updated in place.
    """

    def __init__(
        self,
        rows: int,
        units: int,
        read: Callable[[Name, bool], Halves],
        sums: RawSums,
        states: NDArray[np.int64] | None = None,
    ) -> None:
        self._shape, self._read, self._states = (rows, units), read, states
        self.sums = sums
        self.results: dict[Name, Halves] = {}
        self.saturations = 0

    def run(self, driver: Driver, tiles: Sequence[Tile]) -> None:
        if independent(tiles):
            tiles = sorted(tiles, key=lambda tile: tile.image is not driver.image)
        for tile in tiles:
            driver.load(tile.image)
            extra = tile.image.biases.nbytes if tile.resumed else 0
            for rows in blocks(tile.image, self._shape[0], extra=extra):
                try:
                    self._store(tile, rows, self._send(driver, tile, rows))
                except Fault as fault:
                    fault.frame += rows.start
                    raise

    def _send(self, driver: Driver, tile: Tile, rows: slice) -> Halves:
        image = tile.image
        frames = pack(image, (rows.stop - rows.start,), lambda *key: self._read(*key)[rows])
        states = (
            self._states[rows, tile.units] if self._states is not None and image.states else None
        )
        if not tile.resumed and states is None:
            return run_together(driver, image, frames).emitted
        sums = {(image.operations[0], n): self.sums[n][rows, tile.units] for n in tile.resumed}
        replies = run_singly(driver, image, frames, sums, states)
        self.saturations += replies.saturations
        if states is not None and replies.states is not None:
            states[:] = replies.states
        return replies.emitted

    def _store(self, tile: Tile, rows: slice, emitted: Halves) -> None:
        outputs = tile.image.outputs
        for lane in tile.suspended:
            if lane not in self.sums:
                self.sums[lane] = np.zeros(self._shape, np.int64)
            halves = self.sums[lane].view(np.uint16).reshape(*self._shape, -1)
            for index, part in enumerate(SUM_PARTS):
                halves[rows, tile.units, index] = emitted[:, outputs[sum_name(lane, part)]]
        for name, where in () if tile.suspended else outputs.items():
            if name not in self.results:
                self.results[name] = np.zeros(self._shape, np.uint16)
            self.results[name][rows, tile.units] = emitted[:, where]
