"""Timing-driven placement of a packed ECP5 netlist, for nextpnr to route.

A full 85F is beyond nextpnr's own placers, which take twenty minutes to reach half the clock. This
one spreads the cells as charges, puts each on a legal site, and anneals the result, all the while
against its own estimate of every path's slack. It is deterministic for a seed.
"""

from collections.abc import Mapping
from typing import Any

from ..die import Die
from .annealing import anneal
from .design import Design
from .legalising import legalise
from .spreading import spread
from .timing import analyse

_URGENT_SLACK = 1.5


def place(module: dict[str, Any], die: Die, clocks_mhz: Mapping[str, float], seed: int) -> set[int]:
    """Give a site to every cell that has none, in a module of nextpnr's JSON.

    Returns the nets that have no time for a detour.
    """
    design = Design(module, die, clocks_mhz)
    problem = design.problem
    grid = legalise(problem, spread(design, seed))
    anneal(problem, grid, seed)
    design.pin(grid.slots)
    _, slacks = analyse(problem, grid.xs, grid.ys)
    urgent = (slacks < _URGENT_SLACK) & (problem.weights > 0)
    return set(problem.paths.link_nets[urgent].tolist())
