"""The quick tests reach the statements and branches of the framing and the transceivers."""

from pathlib import Path

import pytest

from hdl.link.test_transceivers import QUICK_BIT_CYCLES, uart, ulpi
from hdl.test_coverage import counts_after, missed_lines
from support.links.cores import Repeater
from support.links.network import LEASE_CYCLES
from support.links.uart import LINK_HZ
from tidegate_hdl.ethernet.phy import Phy
from tidegate_hdl.ethernet.system import EthernetSystem
from tidegate_hdl.link.system import UartSystem
from tidegate_sim import ethernet, rgmii


def assert_all_but_one_branch_is_reached(system, counts):
    """It needs a new round in the one cycle in which the transmitter chooses to compose a packet.

    The Verilog has that branch twice, once for each register that it sets.
    """
    points = [(point, count) for point, count in counts if ".framed" in point["h"]]
    assert len(points) > 1000
    missed = [(instance, line.strip()) for instance, line in missed_lines(system, points)]
    assert missed in ([], [("TOP.top.framed.transmitter", "if (rewinding) begin")] * 2)


@pytest.mark.slow
def test_line_coverage_behind_a_uart(tmp_path):
    counts = counts_after(tmp_path, Path(__file__).with_name("test_system.py"))
    assert_all_but_one_branch_is_reached(UartSystem(Repeater(), link_clock_hz=LINK_HZ), counts)


@pytest.mark.slow
def test_line_coverage_behind_ethernet(tmp_path):
    counts = counts_after(tmp_path, Path(__file__).with_name("test_datagram.py"), "-k", "not fuzz")
    system = EthernetSystem(
        Repeater(), ethernet.BOARD, Phy(), link_clock_hz=rgmii.LINK_HZ, lease_cycles=LEASE_CYCLES
    )
    assert_all_but_one_branch_is_reached(system, counts)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["uart", "ulpi"])
def test_line_coverage_of_a_transceiver(tmp_path, name):
    points = counts_after(tmp_path, Path(__file__).with_name("test_transceivers.py"), "-k", name)
    assert len(points) > 30
    assert not missed_lines(uart(QUICK_BIT_CYCLES) if name == "uart" else ulpi(), points)
