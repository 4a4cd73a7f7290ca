"""The array, against ``dot``: loading, row enables, and drains at every spacing."""

import cocotb
import numpy as np
import pytest

from support.core import values
from support.core.blocks import drive, write_on_bus
from tidegate_hdl.array.element import HALF_BITS
from tidegate_hdl.array.systolic import SystolicArray, beat_layout
from tidegate_hdl.config import ROWS, Config
from tidegate_hdl.errors import ConfigError
from tidegate_hdl.formats import SUM_BITS, Float21
from tidegate_hdl.protocol import Region, pack
from tidegate_sim.arithmetic import dot, wrap
from tidegate_sim.benches import bench_parameters, run_bench
from tidegate_sim.streams import start

BEATS = 500
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("columns", "lanes", "lut_lanes", "words"),
    [
        (6, 1, 0, 16),
        (2, 4, 1, 24),
        pytest.param(12, 4, 1, 24, marks=slow),
        pytest.param(2, 8, 6, 16, marks=slow),
        pytest.param(32, 2, 0, 16, marks=slow),
    ],
)
def test_array(columns, lanes, lut_lanes, words):
    config = Config(columns=columns, lanes=lanes, weight_words=words)
    run_bench(SystolicArray(config, lut_lanes=lut_lanes), __file__, parameters=config.sizes)


@pytest.mark.parametrize(("lanes", "lut_lanes"), [(1, 1), (2, 1), (4, 3), (4, -1)])
def test_the_first_two_lanes_have_no_time_to_multiply_in_luts(lanes, lut_lanes):
    with pytest.raises(ConfigError, match=f"in LUTs, not {lut_lanes}"):
        SystolicArray(Config(lanes=lanes), lut_lanes=lut_lanes)


async def load(dut, rng, config, weights, row, lines):
    """Give some of a row's lines new weights."""
    fresh = values.halves(rng, (len(lines), config.columns))
    weights[row].reshape(-1, config.columns)[lines] = fresh
    offset = row * config.weight_slots * config.lanes + lines.start
    halves = fresh.view(np.uint16).ravel()
    await write_on_bus(dut, Region.WEIGHTS, halves, offset, rng=rng, latency=8)


async def multiply(dut, rng, config, weights, drain_rate):
    addresses = rng.integers(config.weight_words, size=(BEATS, ROWS))
    operands = values.operands(rng, (BEATS, config.lanes))
    enables, counted = rng.integers(1 << ROWS, size=(2, BEATS))
    counted |= rng.integers(1 << ROWS, size=BEATS)
    drains = rng.random(BEATS) < drain_rate
    clears = rng.random(BEATS) < np.where(drains, 0.5, 0.01)
    drains[-config.columns - 1 :], clears[-1] = False, True
    layout, width = beat_layout(config), Float21.as_shape().size
    inputs = {
        "beat": [
            pack(layout, {"addresses": a, "rows": rows, "marks": {"drain": drain, "clear": clear}})
            for a, rows, drain, clear in zip(addresses, enables, drains, clears, strict=True)
        ],
        "operands": [sum(int(x) << width * n for n, x in enumerate(beat)) for beat in operands],
        "counted": counted,
    }
    latency = SystolicArray.latency(config)
    delays = {
        "operands": SystolicArray.OPERAND_DELAY,
        "counted": latency - SystolicArray.COUNTED_LEAD,
    }
    (sums,) = await drive(dut, inputs, ["sums"], latency=latency, delays=delays)
    await drive(dut, {"beat": [0]}, [], latency=config.columns)  # the last clear reaches the end

    totals, due = np.zeros((ROWS, config.columns), np.int64), {}
    for beat in range(BEATS):
        for row in range(ROWS):
            if enables[beat] >> row & 1:
                totals[row] += dot(weights[row, addresses[beat, row]].T, operands[beat])
        if drains[beat]:  # which displaces what is left of the drain before it
            due |= {beat + column: wrap(totals[:, column]) for column in range(config.columns)}
        if clears[beat]:
            totals[:] = 0
    low = (1 << HALF_BITS) - 1
    for row in range(ROWS):
        own = sums >> row * SUM_BITS
        actual = np.array([own[at] & low | own[at + 1] & low << HALF_BITS for at in due])
        expected = [column[row] * (counted[at] >> row & 1) for at, column in due.items()]
        values.assert_equal(wrap(actual), expected, f"row{row}", beat=[*due])


@cocotb.test()
async def drains_give_each_columns_sums_in_turn(dut):
    rng, config = np.random.default_rng(0), Config(**bench_parameters())
    weights = np.zeros((ROWS, config.weight_words, config.lanes, config.columns), np.float16)
    lines = config.weight_words * config.lanes
    await start(dut)
    for loaded, drain_rate in (range(lines), 0.5 / config.columns), (range(3, lines // 2), 0.5):
        for row in rng.permutation(ROWS):
            await load(dut, rng, config, weights, row, loaded)
        await multiply(dut, rng, config, weights, drain_rate)
