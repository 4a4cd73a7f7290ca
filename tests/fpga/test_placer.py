"""The placer, on a made-up netlist. The small bitstream has nextpnr judge it on a real one."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

from support.packed import BITS, DIE, ENDS, STAGES, pipeline
from tidegate_fpga.chip import PinBudget
from tidegate_fpga.die import Site
from tidegate_fpga.placer import place
from tidegate_fpga.placer.estimate import wire_delay
from tidegate_fpga.placer.groups import pair_multiplexers
from tidegate_hdl.errors import ConfigError


def placed(seed):
    netlist, design = pipeline(budgets=[PinBudget("out", output_ns=4)])
    place(design, seed)
    return {name: Site.parse(cell["attributes"]["BEL"]) for name, cell in netlist["cells"].items()}


@pytest.fixture(scope="module")
def sites():
    return placed(1)


def along_row(site):
    return 8 * site.x + 2 * "ABCD".index(site.name[5]) + int(site.name[-1])


def test_every_cell_has_a_site_of_its_own_and_of_its_kind(sites):
    assert len(set(sites.values())) == len(sites)
    assert (sites["in"], sites["out"]) == ENDS
    assert sites["ram0"] in DIE.rams(sites["ram0"].y)
    logic = [site for site in sites.values() if site.name.startswith("SLICE")]
    assert len(logic) == 3 * STAGES * BITS
    assert all(site.x in DIE.logic_xs and site.y in DIE.logic_ys for site in logic)


def test_a_carry_chain_runs_along_a_row_with_its_flip_flops(sites):
    for stage in range(STAGES):
        for kind in "add", "sum":
            chain = [sites[f"{kind}{stage}_{bit}"] for bit in range(BITS)]
            first = sites[f"add{stage}_0"]
            assert along_row(first) % 2 == 0 and {site.y for site in chain} == {first.y}
            assert [along_row(site) - along_row(first) for site in chain] == [*range(BITS)]


def test_a_tile_has_one_reset_and_a_slice_one_enable(sites):
    resets, enables = defaultdict(set), defaultdict(set)
    for name, cell in pipeline()[0]["cells"].items():
        if cell["type"] == "TRELLIS_FF":
            x, y, part = sites[name]
            resets[x, y].add("LSR" in cell["connections"])
            enables[x, y, part[5]].add("CE" in cell["connections"])
    assert {len(kinds) for kinds in [*resets.values(), *enables.values()]} == {1}


def test_no_hop_of_a_pipeline_that_crosses_the_chip_is_too_long_for_a_cycle(sites):
    names = [f"{kind}{stage}_{BITS - 1}" for stage in range(STAGES) for kind in ("sum", "hop")]
    path = np.array([sites[name][:2] for name in ["in", *names, "out"]])
    assert wire_delay(*np.abs(path[-1] - path[0])) > 1.5 * 1000 / 175
    assert max(wire_delay(*np.abs(b - a)) for a, b in pairwise(path)) < 1000 / 175


@pytest.mark.slow
def test_a_seed_gives_one_placement(sites):
    assert placed(1) == sites != placed(2)


def test_too_many_blocks_are_refused():
    with pytest.raises(ConfigError, match="more DP16KD blocks than the chip has"):
        place(pipeline(rams=109)[1], 1)


def test_a_multiplexer_feeds_one_flip_flop_directly():
    def cell(kind, **pins):
        connections = {pin: [net] for pin, net in pins.items()}
        return {"type": kind, "connections": connections, "port_directions": {}, "parameters": {}}

    cells = {"two": cell("TRELLIS_COMB", F1=1, OFX=2), "four": cell("TRELLIS_COMB", FXA=2, OFX=3)}
    cells |= {name: cell("TRELLIS_FF", M=net) for name, net in {"a": 2, "b": 2, "c": 3}.items()}
    pair_multiplexers(cells)
    assert [cells[name]["connections"] for name in "abc"] == [
        {"M": [], "DI": [2]},
        {"M": [2]},
        {"M": [3]},
    ]
    assert [cells[name]["parameters"].get("SD") for name in "abc"] == ["1 ", None, None]
