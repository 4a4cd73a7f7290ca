"""Packing, placing and routing. nextpnr does the first and the last, and times the result."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tidegate_hdl.errors import ToolError

from .die import DIES
from .part import Part
from .tools import run_tool

Netlist = dict[str, Any]
"""A module of nextpnr's JSON."""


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

    on_stage("Placing")
    nextpnr("--json", "top.json", "--lpf", "top.lpf", "--pack-only", "--write", "packed.json")
    (netlist,) = json.loads((folder / "packed.json").read_bytes())["modules"].values()
    clocks = dict(zip(_clock_nets(netlist), (core_mhz, link_mhz), strict=True))
    place(netlist, DIES[part.size], clocks, seed)
    _keep_idle_pins(netlist)
    (folder / "placed.json").write_text(json.dumps({"modules": {"top": netlist}}))
    # A packed netlist keeps its pins' settings, but forgets its clocks' frequencies.
    constraints = (f'FREQUENCY NET "{net}" {mhz} MHZ;\n' for net, mhz in clocks.items())
    (folder / "clocks.lpf").write_text("".join(constraints))

    on_stage("Routing")
    nextpnr(
        *("--json", "placed.json", "--lpf", "clocks.lpf", "--lpf-allow-unconstrained", "--no-pack"),
        *("--tmg-ripup", "--timing-allow-fail", "--report", "timing.json"),
        *("--textcfg", "top.config"),
    )
    return json.loads((folder / "timing.json").read_bytes())


def _clock_nets(module: Netlist) -> list[str]:
    """The core's, which clocks the most flip-flops, and then the link's."""
    flip_flops = (cell for cell in module["cells"].values() if cell["type"] == "TRELLIS_FF")
    loads = Counter(cell["connections"]["CLK"][0] for cell in flip_flops)
    if len(loads) != 2:
        raise ToolError(f"the design has {len(loads)} clocks; expected the core's and the link's")
    names = {net["bits"][0]: name for name, net in module["netnames"].items() if "glbnet" in name}
    return [names[net] for net, _ in loads.most_common()]


def _keep_idle_pins(netlist: Netlist) -> None:
    """nextpnr drops a pin that it reads with no bits, and then stops for want of it."""
    for cell in netlist["cells"].values():
        cell["connections"] = {pin: bits or ["x"] for pin, bits in cell["connections"].items()}
