"""From nextpnr's packed netlist to a ``Problem``, and its solution back into the netlist."""

from collections import Counter
from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from ..die import Die, Site
from . import timing
from .groups import find_groups, net_at
from .problem import FLIP_FLOP, NO_LAYER, SLICE_PLACES, TILE_PLACES, Indices, Paths, Problem

_DEDICATED_PINS = ("FCI", "DI", "F1", "WD", "WAD0", "WAD1", "WAD2", "WAD3")
_CLOCK_PINS = ("CLK", "WCK", "CLKA", "CLKB", "CLK0")
_TILE_SETTINGS = ("CLKMUX", "LSRMUX", "SRMODE")
_SLICE_SETTINGS = ("CEMUX", "GSR")


class _Link(NamedTuple):
    net: int
    driver: int
    sink: int
    pin: str


class Design:
    """``cells`` are in the problem's order. ``sites`` has the blocks and pins that are placed."""

    def __init__(self, module: dict[str, Any], die: Die, clocks_mhz: Mapping[str, float]) -> None:
        self.die, named = die, module["cells"]
        groups = list(find_groups(named))
        members = [member for group in groups for member in group.members]
        rest = sorted(named.keys() - {member.name for member in members})
        blank: dict[str, Any] = {
            "type": None,
            "connections": {},
            "parameters": {},
            "attributes": {},
        }
        self.cells = [
            named[name] if name else blank for name in (*(m.name for m in members), *rest)
        ]
        self.sites = {
            index: Site.parse(site)
            for index, attributes in enumerate(cell["attributes"] for cell in self.cells)
            if (site := attributes.get("NEXTPNR_BEL", attributes.get("BEL")))
        }
        fastest = max(clocks_mhz.values())
        self._periods = {
            module["netnames"][name]["bits"][0]: timing.PERIOD * fastest / mhz
            for name, mhz in clocks_mhz.items()
        }
        self._written: dict[int | None, dict[str, Any]] = {
            net: cell for cell in named.values() if (net := net_at(cell, "WD"))
        }
        constants = {net["bits"][0] for n, net in module["netnames"].items() if "$PACKER_" in n}
        links = [link for link in self._links() if link.net not in constants]
        fanouts = Counter(link.net for link in links)

        logic = np.zeros((die.height, die.width), np.bool_)
        logic[np.ix_(die.logic_ys, die.logic_xs)] = True
        sizes = [len(group.members) for group in groups]
        self.problem = Problem(
            logic=logic,
            group_starts=np.cumsum([0, *sizes], dtype=np.int32),
            alignments=np.array([group.alignment for group in groups], np.int32),
            groups=np.repeat(np.arange(len(groups), dtype=np.int32), sizes),
            offsets=np.array([member.offset for member in members], np.int32),
            layers=np.array([member.layer for member in members], np.int32),
            tile_controls=self._controls(("CLK", "LSR"), _TILE_SETTINGS),
            slice_controls=self._controls(("CE",), _SLICE_SETTINGS),
            drivers=np.array([link.driver for link in links], np.int32),
            sinks=np.array([link.sink for link in links], np.int32),
            # A tree to n sinks is about as long as √n wires from its driver.
            weights=np.array(
                [(link.pin not in _DEDICATED_PINS) / fanouts[link.net] ** 0.5 for link in links],
                np.float32,
            ),
            paths=self._paths(links),
        )

    def _pins(self, direction: str) -> Iterator[tuple[int, str, int]]:
        for index, cell in enumerate(self.cells):
            for pin, nets in cell["connections"].items():
                if nets and cell["port_directions"][pin] == direction:
                    yield index, pin, nets[0]

    def _links(self) -> Iterator[_Link]:
        drivers = {net: index for index, _, net in self._pins("output")}
        for sink, pin, net in self._pins("input"):
            if net in drivers and net not in self._periods:
                yield _Link(net, drivers[net], sink, pin)

    def _controls(self, pins: tuple[str, ...], settings: tuple[str, ...]) -> Indices:
        """A number for each combination of these, and 0 for cells that are not flip-flops."""
        numbers: dict[tuple, int] = {}
        controls = np.zeros(len(self.cells), np.int32)
        for index, cell in enumerate(self.cells):
            if cell["type"] == "TRELLIS_FF":
                key = *(net_at(cell, pin) for pin in pins), *map(cell["parameters"].get, settings)
                controls[index] = numbers.setdefault(key, len(numbers) + 1)
        return controls

    def _period(self, cell: dict[str, Any]) -> float:
        # A LUT RAM's write port has no clock pin; the LUTs that it writes have.
        cell = self._written.get(net_at(cell, "WDO0"), cell)
        clocks = (net_at(cell, pin) for pin in _CLOCK_PINS)
        periods = (self._periods[net] for net in clocks if net in self._periods)
        return min(periods, default=timing.PIN_PERIOD)

    def _paths(self, links: list[_Link]) -> Paths:
        launches = np.zeros(1 + max(net for _, _, net in self._pins("output")), np.float32)
        deadlines = np.full(len(links), timing.NEVER, np.float32)
        arcs, sources = [], dict[int, set[int]]()
        for index, (net, driver, sink, pin) in enumerate(links):
            launches[net] = timing.LAUNCHES.get(self.cells[driver]["type"], 0)
            cell = self.cells[sink]
            if (setup := timing.setup(cell, pin)) is not None:
                deadlines[index] = self._period(cell) - setup
            for output, delay in timing.arcs(cell, pin):
                arcs.append((index, cell["connections"][output][0], delay))
                sources.setdefault(arcs[-1][1], set()).add(net)
        order = {net: n for n, net in enumerate(TopologicalSorter(sources).static_order())}
        arc_links, arc_nets, delays = zip(*sorted(arcs, key=lambda arc: order[arc[1]]), strict=True)
        return Paths(
            launches=launches,
            link_nets=np.array([link.net for link in links], np.int32),
            deadlines=deadlines,
            arc_links=np.array(arc_links, np.int32),
            arc_nets=np.array(arc_nets, np.int32),
            arc_delays=np.array(delays, np.float32),
        )

    def pin(self, slots: Indices) -> None:
        """Write into the netlist the site of each cell, given each group's first place."""
        problem, sites = self.problem, dict(self.sites)
        places = (slots[problem.groups] + problem.offsets).tolist()
        for index, (place, layer) in enumerate(zip(places, problem.layers.tolist(), strict=True)):
            tile, within = divmod(place, TILE_PLACES)
            (y, x), (slice_, half) = divmod(tile, self.die.width), divmod(within, SLICE_PLACES)
            part = {FLIP_FLOP: f"FF{half}", NO_LAYER: "RAMW"}.get(layer, f"K{half}")
            sites[index] = Site(x, y, f"SLICE{'ABCD'[slice_]}.{part}")
        for index, site in sites.items():
            if "NEXTPNR_BEL" not in (attributes := self.cells[index]["attributes"]):
                attributes["BEL"] = str(site)
