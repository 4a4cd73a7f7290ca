"""Where the array's multipliers and RAMs go. The placer arranges the rest around them.

The cell and the control take the middle of the chip, and an arm of the array runs out to each side.
A column is a vertical strip, and each of its lanes has a row of RAMs and, while they last, a row of
multipliers. If one strip has room for several columns, the arm turns at the edge and comes back.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from tidegate_hdl.array.systolic import ARMS
from tidegate_hdl.array.weights import ram_count
from tidegate_hdl.config import ROWS, Config
from tidegate_hdl.errors import ConfigError, ToolError

from .part import Part

_BLOCK = re.compile(
    r"\.array\.(column\d+\.lane\d_(?:row\d\.multiplier\.mult|weights\.ram\d\.ebr0))$"
)
_MULTIPLIER_OFFSETS = 0, 1, 4, 5
_RAM_OFFSETS = 0, 2, 4, 6

T = TypeVar("T")


class _Die(NamedTuple):
    """Multipliers and RAMs come in groups of four, at each of ``xs`` in each of their rows."""

    xs: tuple[int, ...]
    multiplier_ys: tuple[int, ...]
    ram_ys: tuple[int, ...]


_DIES = {
    45: _Die((4, 13, 22, 31, 42, 51, 60, 69, 78), (22, 46), (10, 34, 58)),
    85: _Die((4, 13, 22, 31, 40, 49, 58, 69, 78, 87, 96, 105, 114), (10, 34, 58), (22, 46, 70, 82)),
}


@dataclass(frozen=True)
class Floorplan:
    lut_lanes: int
    """Lanes for which the chip has no row of multipliers."""
    places: dict[str, str]
    """nextpnr's name for the site of each of the array's blocks."""

    def apply(self, cells: dict[str, Any]) -> None:
        """Pin the blocks among the cells of a flat Yosys netlist."""
        found = {match[1]: cells[name] for name in cells if (match := _BLOCK.search(name))}
        if found.keys() != self.places.keys():
            raise ToolError(
                f"the floorplan found {len(found)} of the array's {len(self.places)} blocks"
            )
        for name, cell in found.items():
            cell["attributes"]["BEL"] = self.places[name]


def floorplan(part: Part, config: Config) -> Floorplan:
    """Lay an array out on a chip, or say that it does not fit."""
    die, lanes = _DIES.get(part.size, _Die((), (), ())), config.lanes
    hard_lanes = min(lanes, len(die.multiplier_ys))
    strips, per_arm = len(die.xs) // ARMS, config.columns // ARMS
    floors = min(len(die.multiplier_ys) // max(hard_lanes, 1), len(die.ram_ys) // lanes)
    if per_arm > floors * strips:
        raise ConfigError(
            f"{part.device} has no floorplan for {config.columns} columns of {lanes} lanes"
        )
    places, rams = {}, ram_count(config)
    for column in range(config.columns):
        floor, along = divmod(column // ARMS, strips)
        from_edge = along if floor % 2 else strips - 1 - along
        x = _from_edge(die.xs, column % ARMS)[from_edge]
        # RAMs are packed against the chip's edge, which leaves the spare ones near the cell.
        sites = [(x + offset, n) for x in die.xs for n, offset in enumerate(_RAM_OFFSETS)]
        own_sites = sorted(_from_edge(sites, column % ARMS)[rams * from_edge :][:rams])
        for lane in range(lanes):
            name, band = f"column{column}.lane{lane}", floor * lanes + lane
            for ram, (ram_x, n) in enumerate(own_sites):
                places[f"{name}_weights.ram{ram}.ebr0"] = f"X{ram_x}/Y{die.ram_ys[band]}/EBR{n}"
            for row in range(ROWS if lane < hard_lanes else 0):
                offset = _MULTIPLIER_OFFSETS[row]
                site = f"X{x + offset}/Y{die.multiplier_ys[band]}/MULT18_{offset}"
                places[f"{name}_row{row}.multiplier.mult"] = site
    return Floorplan(lanes - hard_lanes, places)


def _from_edge(left_to_right: Sequence[T], arm: int) -> Sequence[T]:
    return left_to_right[::-1] if arm else left_to_right
