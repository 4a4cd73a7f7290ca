"""`tidegate export --model`: what it chooses, and its files in the tools that users have."""

import csv
import json
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tidegate
from support.manual import ROOT
from support.standalone.models import SMALL, lstm_network, running_sum, write_nam
from tidegate import firmware
from tidegate.cli import main
from tidegate.standalone import export_block, sizing
from tidegate.standalone.cycles import block_period
from tidegate_hdl.errors import ConfigError, ToolError
from tidegate_sim.benches import run_bench
from tidegate_sim.toolchain import icarus, verilator

HERE = Path(__file__).parent


def export(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["export", *map(str, arguments)])
    return exit.value.code, "".join(capsys.readouterr())


def fusesoc(folder, target, top="tidegate_block"):
    command = [sys.executable, "-m", "fusesoc.main", "--cores-root", folder, "run"]
    tools = icarus() if target == "sim" else verilator()
    # Icarus's environment has no make.
    tools = replace(tools, path=f"{tools.path}:{verilator().path}")
    return tools.run(*command, "--target", target, top, cwd=folder)


def assert_passes_and_is_as_stated(folder, target="sim"):
    passed = re.search(r"PASS: .* latency (\d+) and period (\d+)", fusesoc(folder, target))
    stated = json.loads((folder / "tidegate_block.json").read_text())
    spare = stated["latency_cycles"] - int(passed[1]), stated["period_cycles"] - int(passed[2])
    assert 0 <= min(spare) <= max(spare) <= 14


def vectors(folder, kind):
    rows = (folder / f"tidegate_block_{kind}.hex").read_text().splitlines()
    return np.array([[int(word, 16) for word in row.split()] for row in rows], np.uint16)


@pytest.mark.slow
def test_an_amplifiers_block_passes_under_fusesoc(tmp_path, capsys, model_tiny):
    path, folder = write_nam(tmp_path / "amp.nam", 2, knobs=1), tmp_path / "ip"
    status, text = export(capsys, "--model", path, "--out", folder, "--rate", 48_000)
    assert status == 0 and "8 multipliers" in text and re.search(r"latency +\d+ cycles", text)
    assert_passes_and_is_as_stated(folder)
    x = vectors(folder, "samples").view(np.float16)[:, None]
    y = model_tiny.load(path).run({"x": x})["y"][:, 0]
    assert vectors(folder, "results").view(np.float16).tolist() == y.tolist()


def test_faults_restarts_and_resets(tmp_path):
    block = export_block(running_sum(), tmp_path, clock_mhz=100, name="sum")
    run_bench(
        tmp_path / "tidegate_sum.v",
        HERE / "bench_block.py",
        top="tidegate_sum",
        simulator="icarus",
        parameters={"load_cycles": block.load_cycles, "width": 1},
    )


@pytest.mark.parametrize("most_cycles", [float("inf"), 2000, 600, 300])
def test_no_smaller_core_would_do(most_cycles):
    compile_for = partial(firmware.compile, firmware.standalone(lstm_network(5, 40, 3)))

    def would_do(sizes):
        try:
            return block_period(compile_for(tidegate.Config(**sizes))) <= most_cycles
        except (firmware.NotResident, ConfigError):
            return False

    config = sizing.choose(compile_for, block_period, most_cycles, 0).layout.config
    assert would_do(config.sizes)
    for field, size in config.sizes.items():
        assert not would_do(config.sizes | {field: size // 2}), field
    for lanes in (1, 2, 4, 8):
        columns = (config.macs // 4 - 1) // lanes // 2 * 2
        assert not would_do({"lanes": lanes, "columns": columns, "weight_words": 8192})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--rate", "1e6"], "even on the quickest core, so 100 MHz gives"),
        (["--clock", "1"], "not 48,000"),
        (["--config", "tiny", "--rate", "1e6"], "on this configuration"),
        (["--rate", "0"], "above zero"),
        (["--clock", "nan"], "above zero"),
        (["--name", "a/b"], "letters, digits"),
        (["--lut-lanes", "7"], "no core has 7 lanes"),
        (["--memory", "8"], "does not go with --model"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, capsys, options, message):
    path = write_nam(tmp_path / "amp.nam", sample_rate=48_000)
    status, text = export(capsys, "--model", path, "--out", tmp_path / "ip", *options)
    assert status == 1 and message in text and not (tmp_path / "ip").exists()


def test_a_blocks_options_need_a_model(tmp_path, capsys):
    assert "go with --model" in export(capsys, "--out", tmp_path, "--rate", 48_000)[1]


def several_ports():
    rng = np.random.default_rng(0)
    w, r = rng.normal(size=(15, 8)) / 2, rng.normal(size=(15, 5)) / 2
    layers = [
        tidegate.GRU("h", ["b", "a"], w=w, r=r),
        tidegate.Dense("y", ["h"], w=rng.normal(size=(9, 5))),
    ]
    return tidegate.Network({"a": 3, "b": 5}, layers, ["y", "h"])


def dense(inputs, outputs):
    w = np.random.default_rng(0).uniform(0.5, 1, (outputs, inputs))
    return tidegate.Network({"x": inputs}, [tidegate.Dense("y", ["x"], w=w)], ["y"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network", "sizes", "target"),
    [
        (several_ports(), {"lanes": 4, "weight_words": 48}, "sim_verilator"),
        (lstm_network(2, 20, 2), {"columns": 20}, "sim"),
        (dense(1, 201), {"columns": 4, "bias_words": 256, "program_words": 64}, "sim"),
        (dense(9, 40), {}, "sim"),
        (dense(300, 1), {"lanes": 8, "input_words": 512}, "sim"),
    ],
    ids=["several ports", "many columns", "many outputs", "a long reply", "many inputs"],
)
def test_other_shapes_pass_and_keep_to_their_cycles(tmp_path, model_tiny, network, sizes, target):
    export_block(network, tmp_path, clock_mhz=100, config=replace(SMALL, **sizes))
    assert_passes_and_is_as_stated(tmp_path, target)
    stops = np.cumsum(list(network.inputs.values()))[:-1]
    values = np.split(vectors(tmp_path, "samples").view(np.float16)[:, None], stops, axis=2)
    results = model_tiny.load(network).run(dict(zip(network.inputs, values, strict=True)))
    expected = np.concatenate([results[name][:, 0] for name in network.outputs], axis=1)
    assert vectors(tmp_path, "results").view(np.float16).tolist() == expected.tolist()


@pytest.mark.slow
def test_lint_finds_nothing_and_the_bench_fails_on_one_wrong_bit(tmp_path):
    export_block(running_sum(), tmp_path, clock_mhz=100)
    assert "%Warning" not in fusesoc(tmp_path, "lint")
    results = vectors(tmp_path, "results")
    results[-1] ^= 1
    np.savetxt(tmp_path / "tidegate_block_results.hex", results, "%04x")
    with pytest.raises(ToolError, match="FAIL: value 7"):
        fusesoc(tmp_path, "sim")


@pytest.mark.slow
def test_the_litex_example_runs_a_model(tmp_path):
    export_block(lstm_network(2, 3, 1), tmp_path, clock_mhz=25)
    block, example = tmp_path / "tidegate_block.v", ROOT / "examples/litex/soc.py"
    verilator().run(sys.executable, example, block, "--out", tmp_path, cwd=tmp_path)
    whole = tmp_path / "whole.v"
    whole.write_text((tmp_path / "gateware/soc.v").read_text() + block.read_text())
    rows = csv.reader((tmp_path / "csr.csv").read_text().splitlines())
    parameters = {row[1]: int(row[2], 16) for row in rows if row[0] == "csr_register"}
    parameters |= {k: vectors(tmp_path, k)[:3].ravel().tolist() for k in ("samples", "results")}
    run_bench(whole, HERE / "bench_litex.py", top="soc", parameters=parameters)
