"""What `tidegate export` writes, in the tools that its users have."""

import ctypes
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tidegate
from support.manual import ROOT, blocks
from tidegate.cli import main
from tidegate_fpga.tools import run_tool
from tidegate_hdl.axi.registers import Register
from tidegate_hdl.config import CONFIGS
from tidegate_sim.benches import run_bench
from tidegate_sim.model import ModelLink
from tidegate_sim.toolchain import verilator

BENCH = Path(__file__).with_name("bench_export.py")
MANUAL = ROOT / "docs/integration.md"
STRICT_C = ("cc", "-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror")

FIRMWARE = r"""
#include <stdio.h>
#include "tidegate.h"

int main(void) {
    uint32_t header[TIDEGATE_HEADER_WORDS] = {0xffffffff, 0xffffffff};
    const uint32_t status[TIDEGATE_STATUS_WORDS] = {0x89abcdef, 0xffff4567};
    TIDEGATE_SET(header, HEADER_OPCODE, TIDEGATE_OPCODE_READ);
    TIDEGATE_SET(header, HEADER_COUNT, TIDEGATE_STATUS_WORDS);
    TIDEGATE_SET(header, HEADER_OFFSET, 0x10);
    TIDEGATE_SET(header, HEADER_REGION, TIDEGATE_REGION_STATUS);
    printf("%08x %08x %llx %x %u %u", (unsigned)header[0], (unsigned)header[1],
           (unsigned long long)TIDEGATE_GET(status, STATUS_CYCLES),
           TIDEGATE_REGISTER_REPLY_WORDS, TIDEGATE_INTERRUPTS_FAULT, TIDEGATE_COLUMNS);
}
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "new"
    with pytest.raises(SystemExit, match="0"):
        main(["export", "--config", "tiny", "--out", str(folder)])
    return folder


@pytest.mark.slow
def test_verilator_passes_the_axi_benches(exported):
    run_bench(exported / "tidegate.v", BENCH, top="tidegate")


def test_icarus_passes_the_axi_benches_with_no_x(exported):
    run_bench(exported / "tidegate.v", BENCH, top="tidegate", simulator="icarus")


@pytest.mark.slow
def test_lint_finds_nothing_and_no_module_is_missing(exported):
    assert "%Warning" not in verilator().run("verilator", "--lint-only", exported / "tidegate.v")


@pytest.mark.slow
def test_lint_finds_nothing_with_the_memorys_master(tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["export", "--config", "tiny", "--memory", "64", "--out", str(tmp_path)])
    assert "output m_axi_arvalid" in (tmp_path / "tidegate.v").read_text()
    assert "%Warning" not in verilator().run("verilator", "--lint-only", tmp_path / "tidegate.v")


def test_firmware_built_with_the_header_speaks_the_protocol(exported):
    (exported / "firmware.c").write_text(FIRMWARE)
    verilator().run(*STRICT_C, "firmware.c", "-o", "firmware", cwd=exported)
    printed = subprocess.check_output(exported / "firmware", text=True)
    assert printed == "00000602 01000010 456789abcdef 30 2 4"


def test_the_manuals_firmware_runs_a_compiled_model(exported, model_tiny):
    (source,) = blocks(MANUAL, "c")
    source += """
        void (*port)(const uint32_t *, size_t, uint32_t *, size_t);
        void exchange(const uint32_t *a, size_t b, uint32_t *c, size_t d) { port(a, b, c, d); }
    """
    (exported / "manual.c").write_text(source)
    verilator().run(*STRICT_C, "-shared", "-fPIC", "manual.c", "-o", "manual.so", cwd=exported)
    firmware, core = ctypes.CDLL(exported / "manual.so"), ModelLink(CONFIGS["tiny"])

    @ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * 4)
    def port(request, request_words, reply, reply_words):
        answer = core.exchange(ctypes.string_at(request, 4 * request_words), 4 * reply_words)
        ctypes.memmove(reply, answer, len(answer))

    ctypes.c_void_p.in_dll(firmware, "port").value = ctypes.cast(port, ctypes.c_void_p).value
    rng = np.random.default_rng(0)
    gru = tidegate.GRU("y", ["x"], w=rng.normal(size=(12, 3)), r=rng.normal(size=(12, 4)))
    network = tidegate.Network({"x": 3}, [gru], ["y"])
    tidegate.firmware.write(exported / "model.tgn", network, "tiny")
    firmware.load((exported / "model.tgn").read_bytes())
    x, y = rng.normal(size=(5, 1, 3)).astype(np.float16), np.empty((5, 1, 4), np.float16)
    assert [firmware.step(a.ctypes, b.ctypes) for a, b in zip(x, y, strict=True)] == [0] * 5
    assert y.astype(np.float32).tobytes() == model_tiny.load(network).run({"x": x})["y"].tobytes()


def test_the_manual_lists_the_registers():
    listed = re.findall(r"^\| `(0x\w+)` \| `(\w+)` \|", MANUAL.read_text(), re.MULTILINE)
    assert {name: int(address, 16) for address, name in listed} == dict(Register.__members__)


@pytest.mark.slow
def test_xilinx_synthesis_uses_dsp48_and_block_ram(exported):
    # Hard blocks are chosen before LUTs are mapped, which this Yosys's ABC9 does not finish.
    synthesis = "read_verilog tidegate.v; synth_xilinx -top tidegate -run :map_ffram"
    run_tool("yosys", "-q", "-p", f"{synthesis}; tee -o out.json stat -json", folder=exported)
    modules = json.loads((exported / "out.json").read_text())["modules"]

    def cells(ending):
        return [
            module["num_cells_by_type"]
            for name, module in modules.items()
            if ".array." in name and name.endswith(ending)
        ]

    multipliers, weights = cells(".multiplier"), cells("_weights.ram0")
    assert len(multipliers) == 4 * len(weights) == CONFIGS["tiny"].macs
    assert all(types.get("DSP48E1") == 2 for types in multipliers)  # one takes 17 bits unsigned
    assert all(types.get("RAMB18E1") == 1 for types in weights)
