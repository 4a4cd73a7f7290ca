"""An element of each kind, against ``dot``, in every cycle."""

import cocotb
import numpy as np
import pytest

from support.core.blocks import drive
from support.core.partials import random_partials, settled
from support.core.values import assert_equal, halves, operands, recoded
from tidegate_hdl.array.element import Element
from tidegate_sim.arithmetic import dot, wrap
from tidegate_sim.benches import bench_parameters, run_bench
from tidegate_sim.streams import start

BEATS = 3000


@pytest.mark.parametrize(("first", "in_luts"), [(True, False), (False, False), (False, True)])
def test_element(first, in_luts):
    kind = {"first": first, "in_luts": in_luts}
    run_bench(Element(**kind), __file__, parameters=kind)


@cocotb.test()
async def enabled_products_join_the_passing_sum(dut):
    rng, kind = np.random.default_rng(0), bench_parameters()
    await start(dut)
    weights, x, enables = halves(rng, BEATS), operands(rng, BEATS), rng.random(BEATS) < 0.85
    inputs = {"weight": recoded(weights), "operand": x, "enable": enables}
    expected = dot(weights[:, None], x[:, None]) * enables
    if not kind["first"]:
        inputs["i"] = random_partials(rng, BEATS)
        expected += settled(inputs["i"])
    latency = Element.latency(in_luts=kind["in_luts"])
    (sums,) = await drive(dut, inputs, ["o"], latency=latency, delays={"i": latency - 1})
    assert_equal(settled(sums), wrap(expected), "sum", weight=inputs["weight"], operand=x)
