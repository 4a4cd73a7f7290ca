"""The benches reach every statement and branch of the AXI4 master, and of the core's wrapper."""

import re
from pathlib import Path

import pytest

from fpga import bench_export
from hdl.axi.test_master import MEMORY
from hdl.test_coverage import missed_lines, read_counts
from tidegate_hdl.axi.master import AxiMaster
from tidegate_hdl.axi.system import AxiCore
from tidegate_hdl.config import CONFIGS
from tidegate_sim.benches import run_bench
from tidegate_sim.verilate import elaborate


@pytest.mark.slow
def test_line_coverage_of_the_master(tmp_path, monkeypatch):
    monkeypatch.setenv("TIDEGATE_COVERAGE", str(tmp_path))
    run_bench(AxiMaster(MEMORY), Path(__file__).with_name("bench_master.py"))
    points = read_counts(tmp_path)
    assert len(points) > 100
    assert not missed_lines(AxiMaster(MEMORY), points)


@pytest.mark.slow
def test_line_coverage_of_the_wrapper(tmp_path, monkeypatch):
    monkeypatch.setenv("TIDEGATE_COVERAGE", str(tmp_path))
    verilog = tmp_path / "top.v"
    verilog.write_text(elaborate(AxiCore(CONFIGS["tiny"], memory=MEMORY), locations=True))
    run_bench(verilog, bench_export.__file__)
    run_bench(verilog, Path(__file__).with_name("bench_memory.py"))
    inner = re.compile(r"\.(core|master)\b")
    points = [(point, n) for point, n in read_counts(tmp_path) if not inner.search(point["h"])]
    assert len(points) > 50
    assert not missed_lines(verilog, points)
