"""The UART and the ULPI link, each alone at its pins."""

from pathlib import Path

import pytest

from hdl.link.bench_ulpi import START_CYCLES
from tidegate_hdl.link.uart import UartTransceiver
from tidegate_hdl.link.ulpi import Ulpi
from tidegate_sim.benches import run_bench

QUICK_BIT_CYCLES = 8.3  # near the fewest allowed, and not a whole number


def uart(bit_cycles):
    return UartTransceiver(clock_hz=bit_cycles * 1e6, baud=1_000_000)


def ulpi():
    return Ulpi(start_cycles=START_CYCLES)


@pytest.mark.parametrize(
    "bit_cycles",
    [QUICK_BIT_CYCLES, *(pytest.param(n, marks=pytest.mark.slow) for n in (8, 8.5, 50 / 3))],
)
def test_uart(bit_cycles):
    bench = Path(__file__).with_name("bench_uart.py")
    run_bench(uart(bit_cycles), bench, parameters={"bit_cycles": bit_cycles})


def test_ulpi():
    run_bench(ulpi(), Path(__file__).with_name("bench_ulpi.py"))
