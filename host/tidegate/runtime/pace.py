"""How long a call takes on a board, from what it costs."""

from typing import NamedTuple

from ..links.rates import Cable
from .rehearsal import CallCost


class Pace(NamedTuple):
    seconds: float
    """From a call's start to its results, without the host's own steps."""
    limit: str
    """What takes the most of that: the core, the link's rate, or its turnaround."""


def pace(cost: CallCost, frames: int, clock_mhz: float, cable: Cable) -> Pace:
    """Frames pass through the wires and the core as through a pipeline, and exchanges do not."""
    core, wires = cost.cycles / (clock_mhz * 1e6), cable.seconds(cost.bytes_in, cost.bytes_out)
    turnaround, slowest = cost.exchanges * cable.turnaround_seconds, max(core, *wires)
    parts = {"core": core, "link": max(wires), "turnaround": turnaround}
    filling = (core + sum(wires) - slowest) / frames
    return Pace(turnaround + slowest + filling, max(parts, key=parts.__getitem__))
