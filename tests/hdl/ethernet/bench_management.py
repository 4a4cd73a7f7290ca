"""A cocotb test of the PHY's whole start, in real time at the fastest clock."""

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import FallingEdge, First, RisingEdge, Timer

from hdl.ethernet.test_management import frames
from tidegate_hdl.ethernet.management import FASTEST_HZ
from tidegate_sim.streams import reset


@cocotb.test(timeout_time=60, timeout_unit="ms")
async def the_phy_is_reset_and_each_address_is_written(dut):
    Clock(dut.clk, 1e9 / FASTEST_HZ, unit="ns", impl="gpi").start(start_high=False)
    await reset(dut)
    await FallingEdge(dut.reset)
    released_ms = get_sim_time("ms")
    assert released_ms >= 20
    await RisingEdge(dut.mdio_enable)
    assert get_sim_time("ms") - released_ms >= 10

    bits, silence = "", Timer(2, "ms")
    while await First(RisingEdge(dut.mdc), silence) is not silence:
        assert dut.mdio_enable.value and not dut.reset.value
        bits += str(dut.mdio.value)
    assert bits == "".join(map(frames, range(8)))
    assert not (dut.mdio_enable.value or dut.reset.value)
