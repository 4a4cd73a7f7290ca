"""The cell, against ``cell``, with a new mode, form and set of values in every cycle."""

import itertools
from collections import Counter

import cocotb
import numpy as np

from support.core import values
from support.core.blocks import drive, write_on_bus
from support.core.programs import mode_bytes
from tidegate_hdl.cell.cell import Cell, Gates
from tidegate_hdl.config import MODES, ROWS
from tidegate_hdl.formats import (
    SUM_BITS,
    SUM_FRACTION,
    WIDE_BITS,
    WIDE_FRACTION,
    WIDE_MAX,
    WIDE_MIN,
    WIDE_ONE,
)
from tidegate_hdl.isa import Position
from tidegate_hdl.protocol import Region, pack
from tidegate_sim import arithmetic
from tidegate_sim.arithmetic import Shaping
from tidegate_sim.benches import run_bench
from tidegate_sim.streams import start

DROPPED = SUM_FRACTION - WIDE_FRACTION
UNSHAPED = [Shaping()] * len(Position)


def test_cell():
    run_bench(Cell(), __file__)


async def write_modes(dut, modes):
    halves = np.frombuffer(mode_bytes(modes), np.uint16)
    await write_on_bus(dut, Region.MODES, halves, latency=Cell.LATENCY)


async def check(dut, modes, choices, blends, sums, states):
    """Compare every unit, and count those of each form by the flag that they raise."""
    inputs = {
        "gates": [pack(Gates, dict(enumerate(unit))) for unit in sums.T],
        "mode": choices,
        "blend": blends,
        "state": states,
    }
    outputs = ["y", "next_state", "saturated", "overflow"]
    lead = Cell.MODE_LEAD
    delays = {"gates": lead, "blend": lead, "state": lead + Cell.STATE_DELAY}
    y, state, saturated, overflow = await drive(
        dut, inputs, outputs, latency=lead + Cell.LATENCY, delays=delays
    )
    seen = Counter()
    for (index, mode), blend in itertools.product(enumerate(modes), (False, True)):
        chosen = np.flatnonzero((choices == index) & (blends == blend))
        expected = arithmetic.cell(list(sums[:, chosen]), states[chosen], mode, blend)
        where = f"mode {index}, blend {blend}"
        causes = dict(zip("ifgo", sums[:, chosen], strict=True), state=states[chosen])
        values.assert_equal(overflow[chosen], expected.overflow, f"{where}: overflow", **causes)
        meant = ~expected.overflow
        for name, actual in ("y", y), ("state", state), ("saturated", saturated):
            actual, wanted = arithmetic.wrap(actual[chosen], WIDE_BITS), getattr(expected, name)
            values.assert_equal(actual * meant, wanted * meant, f"{where}: {name}", **causes)
        seen[blend, "overflow"] += expected.overflow.sum()
        seen[blend, "saturated"] += (expected.saturated & meant).sum()
        seen[blend, "clean"] += (~expected.saturated & meant).sum()
    return seen


@cocotb.test()
async def random_modes(dut):
    await start(dut)
    rng, seen, count = np.random.default_rng(0), Counter(), 2500
    for _ in range(2):
        modes = [UNSHAPED, *([values.shaping(rng) for _ in Position] for _ in range(MODES - 1))]
        await write_modes(dut, modes)
        sums = values.fixed(rng, (ROWS, count), SUM_BITS - DROPPED) << DROPPED
        sums += rng.integers(1 << DROPPED, size=sums.shape)
        choices, blends = rng.integers(MODES, size=count), rng.random(count) < 0.5
        seen += await check(dut, modes, choices, blends, sums, values.fixed(rng, count))
    assert min(seen[blend, kind] for blend in (0, 1) for kind in ("clean", "overflow")) > 300


@cocotb.test()
async def each_rail_alone_and_with_the_others(dut):
    await start(dut)
    bounded = [*UNSHAPED]
    bounded[Position.STATE] = Shaping(WIDE_MIN + 1, WIDE_MAX - 1)
    await write_modes(dut, [UNSHAPED, bounded])
    one, rails = WIDE_ONE, [WIDE_MIN, WIDE_MAX]
    i, g = [0, one, -one], [0, 1, -1, *rails, WIDE_MAX + 1]
    f = [0, one, -one, one + 1, WIDE_MIN + one, WIDE_MIN + one + 1]
    o, state = [0, one, -one, *rails], [0, -1, *rails]
    cases = np.array([*itertools.product(i, f, g, o, state, (0, 1))])
    rng = np.random.default_rng(0)
    *gates, states, blends = rng.permutation(cases).T
    choices = rng.random(len(cases)) < 0.25
    seen = await check(
        dut, [UNSHAPED, bounded], choices, blends, np.array(gates) << DROPPED, states
    )
    assert seen[False, "saturated"] > 20
