"""The PHY's reset and its registers. The counter is moved on, to spare two million cycles."""

import pytest
from amaranth.sim import Simulator

from tidegate_fpga.clocks import LINK_LIMIT_MHZ
from tidegate_hdl.ethernet.management import FASTEST_HZ, Management
from tidegate_hdl.ethernet.phy import KSZ9031

# As section 7 of the data sheet lists them, and then a restart that keeps register 0's defaults.
LINK_PULSES = [
    (13, 0),
    (14, 4),
    (13, 0x4000),
    (14, 6),
    (13, 0),
    (14, 3),
    (13, 0x4000),
    (14, 0x1A80),
]
WRITES = [*LINK_PULSES, (0, 0x1140 | 1 << 9)]


def frames(phy):
    """The bits that write ``WRITES`` to one address."""
    return "".join(f"{'1' * 32}0101{phy:05b}{number:05b}10{value:016b}" for number, value in WRITES)


def simulate(block, bench):
    simulator = Simulator(block)
    simulator.add_clock(1 / FASTEST_HZ)
    simulator.add_testbench(bench)
    simulator.run()


def test_reset_lasts_20_ms_and_the_bus_is_quiet_for_10_more_and_at_the_end():
    assert LINK_LIMIT_MHZ * 1e6 <= FASTEST_HZ
    block = Management(KSZ9031.writes)

    async def bench(ctx):
        for ms, reset, talks in (0, 1, 0), (20, 1, 0), (21, 0, 0), (31, 0, 0), (31.5, 0, 1):
            ctx.set(block.time.as_value(), round(ms * FASTEST_HZ / 1000))
            await ctx.tick().repeat(3)
            assert (ctx.get(block.reset), ctx.get(block.mdio_enable)) == (reset, talks)
        ctx.set(block.time.as_value(), (1 << len(block.time.as_value()) - 1) - 5)
        await ctx.tick().repeat(100)
        assert ctx.get(block.time.done) and not ctx.get(block.time.cycle)
        assert not ctx.get(block.reset | block.mdio_enable | block.mdc)

    simulate(block, bench)


@pytest.mark.parametrize("phy", [0, 6])
def test_the_writes_are_clause_22_frames(phy):
    block, bits = Management(KSZ9031.writes), []

    async def bench(ctx):
        ctx.set(block.time, {"phase": 3, "phy": phy})
        before = 0, 0
        while ctx.get(block.time.write) <= len(WRITES):
            ctx.set(block.time.cycle, 29)
            await ctx.tick().repeat(3)
            mdc, mdio = ctx.get(block.mdc), ctx.get(block.mdio)
            if mdc and not before[0]:
                assert mdio == before[1] and ctx.get(block.mdio_enable)
                bits.append(mdio)
            before = mdc, mdio

    simulate(block, bench)
    assert "".join(map(str, bits)) == frames(phy)
    assert FASTEST_HZ / (2 << len(block.time.cycle)) <= 2.5e6
