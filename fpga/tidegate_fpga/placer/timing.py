"""An estimate of each path's delay, in nanoseconds on speed grade 6.

The cells' figures are nextpnr's, and the wires' a fit to what its router achieves. Other grades are
quicker in proportion, so a placement aims at ``PERIOD`` whatever its clock.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import njit

from ..die import MULTIPLIER, RAM
from .problem import Floats, Problem

PERIOD = 5.7
SPARE_SLACK = 1.0
"""What a path should have left for the router's detours."""
PIN_PERIOD = 7.0
"""The time allowed to reach an output pin, which keeps the link's last logic close to it."""
NEVER = 1e3

_LUT_PINS = ("A", "B", "C", "D")
_THROUGH_LUT = {
    **{(pin, "F"): 0.24 for pin in _LUT_PINS},
    **{(pin, "OFX"): 0.40 for pin in _LUT_PINS},
    **{(pin, "FCO"): 0.45 for pin in _LUT_PINS},
    ("F1", "OFX"): 0.17,
    ("M", "OFX"): 0.26,
    ("FXA", "OFX"): 0.24,
    ("FXB", "OFX"): 0.24,
    ("FCI", "F"): 0.45,
    ("FCI", "FCO"): 0.071,  # truly a whole slice's, but nextpnr forgets which half a placed LUT is
}
LAUNCHES = {"TRELLIS_FF": 0.53, RAM: 1.05, MULTIPLIER: 1.1}
"""From a clock's edge to an output."""
_SETUPS = {RAM: 0.25, MULTIPLIER: 0.45, "TRELLIS_RAMW": 0.4}


def arcs(cell: dict[str, Any], pin: str) -> Iterator[tuple[str, float]]:
    """The outputs that follow an input in the same cycle, and how much later."""
    if cell["type"] == "TRELLIS_COMB":
        for output in ("F", "OFX", "FCO"):
            if (pin, output) in _THROUGH_LUT and cell["connections"].get(output):
                yield output, _THROUGH_LUT[pin, output]


def setup(cell: dict[str, Any], pin: str) -> float | None:
    """How long before the clock's edge an input is needed, if a path ends there."""
    if cell["type"] == "TRELLIS_COMB":
        return 0.1 if pin == "WRE" else None
    if cell["type"] == "TRELLIS_FF":
        return 0.0 if pin == "M" else 0.13
    return _SETUPS.get(cell["type"], 0.0)


@njit(cache=True, inline="always")
def wire_delay(across: float, down: float) -> float:
    """Between tiles this far apart. Short wires are slow for their length."""
    return 0.43 + 0.14 * min(across + down, 2.0) + 0.052 * across + 0.066 * down


@njit(cache=True)
def analyse(problem: Problem, xs: Floats, ys: Floats) -> tuple[Floats, Floats]:
    """Each link's delay, and the slack of the slowest path through it."""
    paths, count = problem.paths, len(problem.sinks)
    delays = np.zeros(count, np.float32)
    for link in range(count):
        if problem.weights[link]:
            driver, sink = problem.drivers[link], problem.sinks[link]
            delays[link] = wire_delay(abs(xs[driver] - xs[sink]), abs(ys[driver] - ys[sink]))

    settled = paths.launches.copy()
    for link, net, delay in zip(paths.arc_links, paths.arc_nets, paths.arc_delays):  # noqa: B905
        settled[net] = max(settled[net], settled[paths.link_nets[link]] + delays[link] + delay)

    due, needed = paths.deadlines.copy(), np.full(len(settled), NEVER, np.float32)
    for link in range(count):
        net = paths.link_nets[link]
        needed[net] = min(needed[net], due[link] - delays[link])
    for arc in range(len(paths.arc_links) - 1, -1, -1):
        link, net = paths.arc_links[arc], paths.link_nets[paths.arc_links[arc]]
        due[link] = min(due[link], needed[paths.arc_nets[arc]] - paths.arc_delays[arc])
        needed[net] = min(needed[net], due[link] - delays[link])
    return delays, due - delays - settled[paths.link_nets]
