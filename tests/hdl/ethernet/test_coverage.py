"""Tests reach every statement and branch of the Ethernet port, and of the PHY's management."""

from pathlib import Path

import pytest

from hdl.test_coverage import NEVER_TAKEN, counts_after, missed_lines, read_counts
from support.links.echo import Echo
from tidegate_hdl.ethernet.management import Management
from tidegate_hdl.ethernet.phy import KSZ9031
from tidegate_sim.benches import run_bench

OUT_OF_REACH = NEVER_TAKEN, "if (link_rst)"  # the PHY's stand-in resets only its own domain


@pytest.mark.slow
def test_line_coverage(tmp_path):
    counts = counts_after(tmp_path, Path(__file__).with_name("test_endpoint.py"))
    points = [(point, count) for point, count in counts if ".port" in point["h"]]
    assert len(points) > 1000
    assert not missed_lines(Echo(), points, OUT_OF_REACH)


@pytest.mark.slow
def test_line_coverage_of_the_management(tmp_path, monkeypatch):
    monkeypatch.setenv("TIDEGATE_COVERAGE", str(tmp_path))
    run_bench(Management(KSZ9031.writes), Path(__file__).with_name("bench_management.py"))
    points = read_counts(tmp_path)
    assert len(points) > 10
    assert not missed_lines(Management(KSZ9031.writes), points)
