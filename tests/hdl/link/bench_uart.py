"""cocotb tests of the UART alone, whose lines change with no regard to its clock."""

import random

import cocotb
from cocotb.triggers import FallingEdge, RisingEdge, Timer

from tidegate_sim.benches import bench_parameters
from tidegate_sim.streams import PERIOD_NS, StreamDriver, start

TIMEOUT = {"timeout_time": 1, "timeout_unit": "ms"}
BYTES = [0x00, 0xFF, 0x55, 0xAA, *(1 << bit for bit in range(8)), *random.Random(0).randbytes(52)]


def bits(count):
    return Timer(round(count * bench_parameters()["bit_cycles"] * PERIOD_NS * 1000), "ps")


async def drive(dut, levels):
    for level in levels:
        dut.rx.value = level
        await bits(1)


def frame(byte):
    return [0, *(byte >> bit & 1 for bit in range(8)), 1]


async def begin(dut):
    """Returns the list to which the bytes received are added."""
    received = []

    async def listen():
        while True:
            await RisingEdge(dut.clk)
            if dut.o_valid.value:
                received.append(int(dut.o_payload.value))

    dut.rx.value = 1
    await start(dut)
    cocotb.start_soon(listen())
    return received


@cocotb.test(**TIMEOUT)
async def bytes_arrive_back_to_back_and_after_any_gap(dut):
    received = await begin(dut)
    for byte in BYTES:
        await drive(dut, frame(byte))
        if random.random() < 0.5:
            await bits(random.uniform(0.01, 2))
    await bits(2)
    assert received == BYTES


@cocotb.test(**TIMEOUT)
async def a_glitch_is_no_start_bit(dut):
    received = await begin(dut)
    for byte in BYTES[:16]:
        dut.rx.value = 0
        await bits(0.25)
        dut.rx.value = 1
        await bits(random.uniform(1, 2))
        await drive(dut, frame(byte))
    await bits(12)
    assert received == BYTES[:16]


@cocotb.test(**TIMEOUT)
async def each_bit_sent_is_steady_for_the_middle_half_of_its_time(dut):
    driver = StreamDriver(dut, idle=0.9)
    await begin(dut)
    cocotb.start_soon(driver.send(BYTES))
    for byte in BYTES:
        await FallingEdge(dut.tx)
        levels = []
        for wait in 0.25, *[0.5] * 19:
            await bits(wait)
            levels.append(int(dut.tx.value))
        assert levels[::2] == levels[1::2] == frame(byte)
