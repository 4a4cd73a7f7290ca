"""The helpers that keep a datapath's values aligned."""

import itertools

import pytest
from amaranth.hdl import Module, Signal
from amaranth.sim import Simulator

from tidegate_hdl.pipeline import Pipeline, add_with_carry, delay


def watch(m, source, items, outputs):
    """What each output is in each cycle, as ``source`` takes ``items`` in turn."""
    seen = []

    async def bench(context):
        for item in items:
            context.set(source, item)
            seen.append([context.get(output) for output in outputs])
            await context.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return [list(column) for column in zip(*seen, strict=True)]


def test_values_made_at_different_stages_arrive_together():
    m, x = Module(), Signal(8)
    p = Pipeline(m, x=x)
    p.stage("double", twice=2 * p.x)
    p.skip(2, outside=delay(m, p.x + 10, 2, "block"))
    p.expect(3)
    seen = watch(m, x, range(1, 7), [p.x, p.twice, p.outside, p.earlier("x", 2)])
    assert [column[3:] for column in seen] == [[1, 2, 3], [2, 4, 6], [11, 12, 13], [3, 4, 5]]


@pytest.mark.parametrize("cycles", [5, 6, 16, 17, 18, 40])
def test_a_long_delay_is_as_long_in_ram_as_in_registers(cycles):
    m, x = Module(), Signal(8)
    (seen,) = watch(m, x, range(100), [delay(m, x, cycles, "x")])
    assert seen[cycles:] == [*range(100 - cycles)]


def test_a_name_that_is_used_again_means_the_newer_value():
    m, x = Module(), Signal(8)
    p = Pipeline(m, x=x)
    p.stage("add", x=p.x + 1)
    p.skip(1)
    assert watch(m, x, [5, 6, 7, 8], [p.x])[0][2:] == [6, 7]
    with pytest.raises(AssertionError, match="does not exist 2 stages back"):
        p.earlier("x", 2)


def test_a_wrong_latency_is_refused():
    p = Pipeline(None)
    p.skip(2)
    with pytest.raises(AssertionError, match="latency is 2, not 3"):
        p.expect(3)


def test_add_with_carry():
    m, x = Module(), Signal(7)
    total = delay(m, add_with_carry(x[4:], x[1:4], x[0]), 1, "total")
    expected = [sum(terms) for terms in itertools.product(range(8), range(8), range(2))]
    assert watch(m, x, [*range(128), 0], [total])[0][1:] == expected
