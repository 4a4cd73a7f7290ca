"""One measured figure, and the ways to take one."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    value: float
    unit: str
    source: str | None = None
    """Where it is from, if it was not measured."""

    @property
    def figure(self) -> str:
        digits = 0 if self.value >= 1000 else 1 if self.value >= 10 else 2
        return f"{self.value:,.{digits}f}"


def best_seconds(work: Callable[[], object], *, budget: float = 0.5) -> float:
    """The shortest wall time of as many runs as start within ``budget`` seconds, two at least."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
