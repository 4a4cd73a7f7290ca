import pytest

from tidegate_fpga.floorplan import floorplan
from tidegate_fpga.part import Part
from tidegate_hdl.config import CONFIGS, Config
from tidegate_hdl.errors import ConfigError, ToolError

LARGE, SMALL = Part("LFE5U-85F", "BG381", 6), Part("LFE5U-45F", "BG381", 6)


@pytest.mark.parametrize(
    ("part", "config", "lut_lanes"),
    [
        (LARGE, CONFIGS["ecp5-85f"], 1),
        (LARGE, Config(columns=32), 0),
        (LARGE, Config(columns=12, lanes=2), 0),
        (SMALL, CONFIGS["ecp5-45f"], 0),
    ],
)
def test_no_site_is_used_twice_and_each_hop_is_to_a_neighbour(part, config, lut_lanes):
    plan = floorplan(part, config)
    assert plan.lut_lanes == lut_lanes and len(set(plan.sites.values())) == len(plan.sites)
    names = (f"column{n}.lane0_row0.multiplier.mult" for n in range(config.columns))
    sites = [plan.sites[name][:2] for name in names]
    for (x, y), (next_x, next_y) in zip(sites, sites[2:], strict=False):
        assert x == next_x or (y == next_y and abs(x - next_x) <= 11)


@pytest.mark.parametrize(
    ("part", "config"),
    [(LARGE, Config(columns=14, lanes=4)), (LARGE, Config(lanes=8)), (SMALL, Config(lanes=4))],
)
def test_an_array_too_large_for_the_chip_is_refused(part, config):
    with pytest.raises(ConfigError, match=f"{config.columns} columns of {config.lanes} lanes"):
        floorplan(part, config)


def test_every_block_of_the_array_is_pinned_or_the_build_stops():
    plan = floorplan(LARGE, CONFIGS["ecp5-85f"])
    names = ["core.cell.keep.low_low.mult", "core.bias.row0.ebr0", "core.bias.row0.ebr1"]
    cells = {
        name: {"type": "MULT18X18D" if name.endswith("mult") else "DP16KD", "attributes": {}}
        for name in [*names, *(f"core.array.{name}" for name in plan.sites)]
    }
    plan.apply(cells)
    places = {name: cell["attributes"]["BEL"] for name, cell in cells.items()}
    assert len(set(places.values())) == 144 + 144 + 3
    assert [places[n] for n in names] == ["X59/Y34/MULT18_1", "X49/Y82/EBR0", "X51/Y82/EBR1"]
    assert places["core.array.column10.lane0_row2.multiplier.mult"] == "X8/Y10/MULT18_4"
    assert places["core.array.column1.lane2_row0.multiplier.mult"] == "X69/Y58/MULT18_0"
    assert places["core.array.column11.lane3_weights.ram2.ebr0"] == "X120/Y82/EBR3"
    cells.popitem()
    with pytest.raises(ToolError, match="287 of"):
        plan.apply(cells)
