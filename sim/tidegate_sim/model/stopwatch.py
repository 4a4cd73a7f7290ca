"""A core that computes nothing, but counts the cycles that the gateware would take."""

from functools import lru_cache

from tidegate_hdl import timing
from tidegate_hdl.config import Config
from tidegate_hdl.protocol import Region

from .link import ModelLink
from .machine import Code, Halfwords


@lru_cache(maxsize=1024)
def _totals(code: Code) -> tuple[int, int, int]:
    """The instructions, cycles and emitted halfwords of one frame."""
    program = code.instructions()
    halves = sum(each["drain"]["units"] for each in program if each["drain"]["emit"])
    return len(program), sum(each["cycles"] for each in program), halves


class StopwatchLink(ModelLink):
    """Every result is zero. Input is always offered, and output always taken."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, batched=False)

    @property
    def cycles(self) -> int:
        return self._machine.status["cycles"]

    def _write(self, region: Region, offset: int, payload: Halfwords) -> None:
        super()._write(region, offset, payload)
        self._machine.status["cycles"] += len(payload) + timing.WRITE_OVERHEAD

    def _run(self, code: Code, frames: Halfwords) -> bytes:
        (count, frame_halves), status = frames.shape, self._machine.status
        instructions, cycles, halves = _totals(code)
        period = max(cycles, frame_halves + timing.FRAME_OVERHEAD)
        first = frame_halves + cycles + timing.run_overhead(self.config)
        status["cycles"] += first + (count - 1) * period
        status["clean_instructions"] = count * instructions
        return bytes(2 * count * halves)
