"""A core that computes nothing, but counts the cycles that the gateware would take."""

from functools import lru_cache

import numpy as np

from tidegate_hdl import timing
from tidegate_hdl.config import Config
from tidegate_hdl.formats import WIDE_ONE
from tidegate_hdl.protocol import Region

from ..arithmetic import narrow
from .link import ModelLink
from .machine import Code, Halfwords

_RESULTS = np.array([0.25, 0.5, 0.75], np.float16).tobytes()
_STATE = WIDE_ONE // 2
_OPERAND = narrow(np.array(_STATE))


@lru_cache(maxsize=1024)
def _totals(code: Code) -> tuple[int, int, int]:
    """The instructions, cycles and emitted halfwords of one frame."""
    program = code.instructions()
    halves = sum(each["drain"]["units"] for each in program if each["drain"]["emit"])
    return len(program), sum(each["cycles"] for each in program), halves


class StopwatchLink(ModelLink):
    """Input is always offered, and output always taken.

    Results and state are arbitrary, but not zero, since a host treats zeros more cheaply.
    """

    def __init__(self, config: Config) -> None:
        super().__init__(config, batched=False)
        self.weight_bytes = 0

    @property
    def cycles(self) -> int:
        return self._machine.status["cycles"]

    def _write(self, region: Region, offset: int, payload: Halfwords) -> None:
        super()._write(region, offset, payload)
        self._machine.status["cycles"] += len(payload) + timing.WRITE_OVERHEAD
        self.weight_bytes += payload.nbytes * (region == Region.WEIGHTS)

    def _run(self, code: Code, frames: Halfwords) -> bytes:
        (count, frame_halves), status = frames.shape, self._machine.status
        instructions, cycles, halves = _totals(code)
        period = max(cycles, frame_halves + timing.FRAME_OVERHEAD)
        first = frame_halves + cycles + timing.run_overhead(self.config)
        status["cycles"] += first + (count - 1) * period
        status["clean_instructions"] = count * instructions
        self._machine.states[:], self._machine.vectors[:] = _STATE, _OPERAND
        return (_RESULTS * (count * halves // 3 + 1))[: 2 * count * halves]
