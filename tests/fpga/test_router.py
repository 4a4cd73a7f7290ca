"""The router and its timing, on a made-up netlist. The small bitstream has nextpnr judge them."""

import re
from collections import Counter
from functools import cache

import numpy as np
import pytest

from support.packed import CLOCK, pipeline
from tidegate_fpga.chip import CLOCK_ATTRIBUTE, PinBudget
from tidegate_fpga.die import Site
from tidegate_fpga.part import Part
from tidegate_fpga.placer import place
from tidegate_fpga.router import Router
from tidegate_fpga.timing.circuit import Circuit, Targets
from tidegate_fpga.timing.clocks import find_clocks
from tidegate_fpga.timing.paths import slacks
from tidegate_fpga.timing.pins import pin_slacks, require_registers
from tidegate_hdl.errors import ToolError

BUDGETS = PinBudget("in", input_ns=6), PinBudget("out", output_ns=0.1)
SWITCH = re.compile(r"X(\d+)/Y(\d+)/(-?\d+)_(-?\d+)_(\w+)->(-?\d+)_(-?\d+)_(\w+)")


@cache
def router():
    return Router(Part("LFE5U-45F", "BG381", 6))


def routed(**options):
    netlist, design = pipeline(**options)
    place(design, 1)
    delays = router().route(netlist, design.circuit, print)
    return netlist, design.circuit, delays


@pytest.fixture(scope="module")
def result():
    return routed(budgets=[PinBudget("out", output_ns=4)])


def trees(netlist):
    """Each net's root, and the ends of its switches, as nextpnr will read them."""
    for net in netlist["netnames"].values():
        if fields := net["attributes"].get("ROUTING"):
            fields, switches = fields.split(";"), []
            for name in fields[4::3]:
                x, y, *ends = SWITCH.fullmatch(name).groups()
                switches.append(
                    [Site(int(x) + int(a), int(y) + int(d), w) for a, d, w in (ends[:3], ends[3:])]
                )
            yield net["bits"][0], Site.parse(fields[0]), switches


def test_each_net_is_a_tree_of_wires_that_no_other_uses(result):
    users = Counter()
    for _, root, switches in trees(result[0]):
        reached = [root]
        for source, target in switches:
            assert source in reached
            reached.append(target)
        users.update(reached)
    assert len(users) > 3000 and set(users.values()) == {1}


def test_each_net_reaches_its_flip_flops_and_luts(result):
    netlist, circuit, _ = result
    wires = {net: {end for _, end in switches} for net, _, switches in trees(netlist)}
    legs = [leg for leg in circuit.legs if leg.pin in ("A", "M", "DI")]
    assert len(legs) == 720
    for leg in legs:
        x, y, name = Site.of(circuit.cells[leg.sink])
        place_ = 2 * "ABCD".index(name[5]) + int(name[-1])
        assert Site(x, y, f"{leg.pin}{place_}_SLICE") in wires[leg.net]


def test_a_carry_chains_input_is_swapped_only_within_its_pair(result):
    """nextpnr does not check this of routes that it is given, and the carry would be wrong."""
    entries = {
        source.name[0]
        for _, _, switches in trees(result[0])
        for source, target in switches
        if re.fullmatch(r"A\d_SLICE", target.name)
    }
    assert entries == {"A", "B"}


@pytest.mark.slow
def test_a_router_keeps_nothing_from_one_placement_to_the_next(result):
    assert routed(budgets=[PinBudget("out", output_ns=4)])[0] == result[0]


def test_no_path_is_late(result):
    _, circuit, delays = result
    assert 0 < slacks(circuit.paths, delays).min() < 3


def test_pins_are_measured_against_their_budgets(result):
    spare = pin_slacks(pipeline(budgets=BUDGETS)[1].circuit, BUDGETS, result[2])
    assert 0 < spare["in"] < 5 and spare["out"] < -0.425  # a flip-flop alone takes 0.525 ns


@pytest.mark.parametrize(
    ("pins", "message"), [("out", "out has no register in its I/O cell"), ("o", "no pins named o")]
)
def test_a_budget_of_nothing_needs_registers_in_the_pads(pins, message):
    circuit = pipeline()[1].circuit
    require_registers(circuit, BUDGETS)
    with pytest.raises(ToolError, match=message):
        require_registers(circuit, [PinBudget(pins)])


def test_every_clock_must_be_declared():
    netlist, _ = pipeline()
    with pytest.raises(ToolError, match="does not declare its clock clock"):
        find_clocks(netlist)
    netlist["netnames"]["pll"] = {"bits": [1], "attributes": {CLOCK_ATTRIBUTE: "12.5 MHz"}}
    netlist["cells"]["buffer"] = {"type": "DCCA", "connections": {"CLKI": [1], "CLKO": [CLOCK]}}
    assert find_clocks(netlist) == {"pll": 12.5, "clock": 12.5}


def test_a_register_in_a_pad_uses_none_of_its_budget():
    netlist, _ = pipeline()
    pad = netlist["cells"]["out"]
    pad["connections"]["IOLDO"], pad["port_directions"]["IOLDO"] = (
        pad["connections"].pop("I"),
        "input",
    )
    circuit = Circuit(netlist, [*netlist["cells"].values()], Targets(6, {"clock": 175}, BUDGETS))
    assert pin_slacks(circuit, BUDGETS, np.ones(len(circuit.legs), np.float32))["out"] > 100
