"""What a benchmark runs on: a board's configuration and clock, a seed and a simulated core."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tidegate
from tidegate_fpga.boards import get_board
from tidegate_fpga.part import rated_mhz
from tidegate_hdl.config import get_config
from tidegate_hdl.errors import InputError

BOARD = "ulx3s-85f"


class Clock(NamedTuple):
    mhz: float
    source: str
    overclocked: bool = False

    def __str__(self) -> str:
        return f"{self.mhz:g} MHz" + " (overclocked)" * self.overclocked


class Setting(ExitStack):
    """The configuration and the clock are the board's own, but for ``config`` and ``reports``."""

    def __init__(
        self,
        seed: int = 0,
        reports: Sequence[Path] = (),
        models: Sequence[Path] = (),
        config: str | None = None,
    ) -> None:
        super().__init__()
        board = get_board(BOARD)
        self.seed, self.config, self.models = seed, get_config(config or board.config), models
        self.clocks = [self._reported(path) for path in reports]
        source = f"the clock set for {BOARD}" if self.config == board.config else "only supposed"
        self.clocks = self.clocks or [Clock(board.clock_mhz, source)]

    def _reported(self, path: Path) -> Clock:
        try:
            report = json.loads(path.read_bytes())
            clock, fmax, macs = (float(report[key]) for key in ("clock_mhz", "fmax_mhz", "macs"))
            rated = rated_mhz(int(str(report["part"]).rpartition("-")[2]))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a report.json from `tidegate build`") from error
        if macs != self.config.macs:
            raise InputError(f"{path} is for {macs:g} multipliers; expected {self.config.macs}")
        if not 0 < clock <= fmax:
            raise InputError(f"{path} missed timing: it reaches {fmax:g} of {clock:g} MHz")
        return Clock(clock, f"closed in {path}", overclocked=clock > rated)

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that a section draws the same whichever others run."""
        return np.random.default_rng(self.seed)

    @cached_property
    def rtl(self) -> tidegate.Device:
        return self.enter_context(tidegate.open("rtl", config=self.config))
