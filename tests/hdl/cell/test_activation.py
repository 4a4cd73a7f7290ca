"""The activation pipeline, against ``activation``."""

import cocotb
import numpy as np
import pytest

from support.core import values
from support.core.blocks import drive
from tidegate_hdl.cell.activation import Activation
from tidegate_hdl.cell.clamp import Checked
from tidegate_hdl.formats import WIDE_BITS, WIDE_MAX, WIDE_MIN, WIDE_ONE
from tidegate_hdl.isa import Function
from tidegate_sim.arithmetic import Shaping, activation, saturate, wrap
from tidegate_sim.benches import run_bench
from tidegate_sim.streams import start


@pytest.mark.parametrize("in_luts", [False, True])
def test_activation(in_luts):
    run_bench(Activation(WIDE_BITS + 2, in_luts=in_luts), __file__)


async def check(dut, numbers, shapings, choices):
    """Shape each number, held within the wide format, by the shaping chosen for it."""
    value, over = saturate(numbers)
    shapers = [values.shaper_bits(shaping) for shaping in shapings]
    inputs = {
        "i": numbers,
        "shaper": [shapers[choice] for choice in choices],
    }
    (results,) = await drive(dut, inputs, ["o"], latency=Activation.LATENCY)
    actual = wrap(values.field(Checked, "value", results), WIDE_BITS)
    actual_over = values.field(Checked, "over", results)
    for index, shaping in enumerate(shapings):
        chosen = choices == index
        expected, expected_over = activation(value[chosen], over[chosen], shaping)
        values.assert_equal(actual[chosen], expected, f"{shaping}", input=value[chosen])
        values.assert_equal(actual_over[chosen], expected_over, "over", input=value[chosen])


@cocotb.test()
async def every_fp16_input_through_sigmoid_and_tanh(dut):
    await start(dut)
    exact = values.FINITE_HALVES.astype(np.float64) * WIDE_ONE
    # All that lie beyond a rail reach the pipeline as the same input.
    numbers = np.unique(np.clip(np.rint(exact).astype(np.int64), WIDE_MIN - 1, WIDE_MAX + 1))
    for function in Function.SIGMOID, Function.TANH:
        await check(dut, numbers, [Shaping(function=function)], np.zeros_like(numbers))


@cocotb.test()
async def a_new_shaper_every_cycle(dut):
    await start(dut)
    rng = np.random.default_rng(0)
    shapings = [Shaping(), Shaping(5, 5), *(values.shaping(rng) for _ in range(60))]
    choices = rng.integers(len(shapings), size=4000)
    bounds = np.array([shaping[:2] for shaping in shapings])[choices]
    at_a_bound = np.choose(rng.integers(2, size=len(choices)), bounds.T)
    at_a_bound += rng.integers(-1, 2, len(choices))
    anywhere = values.fixed(rng, len(choices), WIDE_BITS + 2)
    numbers = np.where(rng.random(len(choices)) < 0.3, at_a_bound, anywhere)
    await check(dut, numbers, shapings, choices)
