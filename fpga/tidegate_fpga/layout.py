"""Packing, placing and routing. nextpnr does the first and the last, and times the result.

In a crowded chip nextpnr's router makes urgent nets give way to idle ones. So those are routed
first, on their own, and locked; the rest then find their way round them.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tidegate_hdl.errors import ToolError

from .die import DIES, MULTIPLIER, RAM
from .part import Part
from .tools import run_tool

Netlist = dict[str, Any]
"""A module of nextpnr's JSON."""

_LOGIC = ("TRELLIS_COMB", "TRELLIS_FF", "TRELLIS_RAMW", MULTIPLIER, RAM)
_LOCKED = "5"
# nextpnr checks a placement by these pins, so they stay connected while other nets wait.
_STRUCTURAL_PINS = {"CLK", "CE", "LSR", "DI", "F1", "FCI", "WCK", "WRE", "WD"}


def lay_out(
    part: Part,
    folder: Path,
    *,
    core_mhz: float,
    link_mhz: float,
    seed: int,
    on_stage: Callable[[str], None],
) -> dict[str, Any]:
    """From top.json and top.lpf to top.config. Returns nextpnr's timing report."""
    from .placer import place

    def nextpnr(*arguments: object) -> None:
        run_tool("nextpnr", *part.nextpnr_arguments, "--seed", seed, *arguments, folder=folder)

    def read(name: str) -> Netlist:
        (module,) = json.loads((folder / name).read_bytes())["modules"].values()
        return module

    def route(netlist: Netlist, *outputs: str) -> dict[str, Any]:
        (folder / "placed.json").write_text(json.dumps({"modules": {"top": netlist}}))
        nextpnr(
            *("--json", "placed.json", "--lpf", "clocks.lpf", "--lpf-allow-unconstrained"),
            *("--no-pack", "--tmg-ripup", "--timing-allow-fail", "--report", "timing.json"),
            *outputs,
        )
        return json.loads((folder / "timing.json").read_bytes())

    on_stage("Placing")
    nextpnr("--json", "top.json", "--lpf", "top.lpf", "--pack-only", "--write", "packed.json")
    netlist = read("packed.json")
    clocks = dict(zip(_clock_nets(netlist), (core_mhz, link_mhz), strict=True))
    urgent = place(netlist, DIES[part.size], clocks, seed)
    # A packed netlist keeps its pins' settings, but forgets its clocks' frequencies.
    constraints = (f'FREQUENCY NET "{net}" {mhz} MHZ;\n' for net, mhz in clocks.items())
    (folder / "clocks.lpf").write_text("".join(constraints))

    on_stage("Routing")
    timing = route(_connected(netlist, urgent), "--write", "urgent.json")
    if any(clock["achieved"] < clock["constraint"] for clock in timing["fmax"].values()):
        return timing  # the other nets, which take far longer, could not mend it
    routed = read("urgent.json")["netnames"]
    for name, net in netlist["netnames"].items():
        if net["bits"][0] in urgent and name in routed:
            net["attributes"]["ROUTING"] = _locked(routed[name]["attributes"]["ROUTING"])
    return route(_connected(netlist), "--textcfg", "top.config")


def _clock_nets(module: Netlist) -> list[str]:
    """The core's, which clocks the most flip-flops, and then the link's."""
    flip_flops = (cell for cell in module["cells"].values() if cell["type"] == "TRELLIS_FF")
    loads = Counter(cell["connections"]["CLK"][0] for cell in flip_flops)
    if len(loads) != 2:
        raise ToolError(f"the design has {len(loads)} clocks; expected the core's and the link's")
    names = {net["bits"][0]: name for name, net in module["netnames"].items() if "glbnet" in name}
    return [names[net] for net, _ in loads.most_common()]


def _connected(netlist: Netlist, only: set[int] | None = None) -> Netlist:
    """The netlist for nextpnr to read, in which the logic takes ``only`` those nets, if given."""

    def pins(cell: dict[str, Any]) -> Iterator[tuple[str, list]]:
        logic = cell["type"] in _LOGIC
        for pin, bits in cell["connections"].items():
            optional = logic and cell["port_directions"][pin] == "input" and not _structural(pin)
            waits = only is not None and optional and only.isdisjoint(bits)
            # A pin with no bits at all is dropped, and nextpnr then stops for want of it.
            yield pin, ["x"] if waits or not bits else bits

    cells = netlist["cells"].items()
    return netlist | {"cells": {n: cell | {"connections": dict(pins(cell))} for n, cell in cells}}


def _structural(pin: str) -> bool:
    return pin in _STRUCTURAL_PINS or pin.startswith(("CLK", "WAD"))


def _locked(routing: str) -> str:
    """A route lists each wire, the switch that drives it, and how firmly it is held."""
    fields = routing.split(";")
    fields[2::3] = [_LOCKED] * len(fields[2::3])
    return ";".join(fields)
