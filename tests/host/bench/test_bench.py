"""That the benchmark measures what it says. No test here looks at a time."""

import json
import re

import numpy as np
import pytest

from support.devices import with_memory
from support.golden import FILES, assert_close
from tidegate import GRU, LSTM, RNN, ops
from tidegate.bench import boards, core, operators, readers, report, workloads
from tidegate.bench.rows import Row
from tidegate.bench.setting import Setting
from tidegate.cli import main
from tidegate.reference import ReferenceProgram
from tidegate.runtime.estimate import estimate
from tidegate_fpga.boards import BOARDS

SHAPE = workloads.Workload(steps=5, streams=2, inputs=3, units=40)


def bench(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["bench", *map(str, arguments)])
    return exit.value.code, *capsys.readouterr()


@pytest.mark.parametrize("streams", [1, 3])
def test_steady_state_leaves_out_loading_and_draining(rtl_tiny, streams):
    layer = workloads.layer(np.random.default_rng(0), LSTM, 5, 12)
    rate = core.rate(rtl_tiny, layer, streams)
    planned = estimate(workloads.network_of(layer), "tiny", streams)
    assert rate.cycles == pytest.approx(planned.cycles_per_step, rel=0.02)
    assert rate.macs == 4 * 12 * (5 + 12)


@pytest.mark.slow
def test_a_warm_call_on_a_board_counts_its_data_and_no_loading():
    stack, rng, board = (64, [(LSTM, 40)]), np.random.default_rng(0), BOARDS["ecpix5-85f"]
    with with_memory("rtl", "tiny") as device:
        call = boards.warm_call(device, rng, [stack])
        assert 0.9 < boards.share_of_peak(device, board) < 1
        each = 2 / device.memory.peak_bytes_per_second
    fetching, loading = each * (4 * 40 * 104 - 8192), each * 2 * 4 * 40 * 104
    assert call.traffic.exchanges == 1 and call.traffic.bytes_sent < 2 * 64 + 64
    assert fetching < call.seconds(board, with_link=False) < loading
    assert call.seconds(board) > fetching + board.link.cable.turnaround_seconds


def test_gflops_count_two_operations_for_each_useful_multiply_add():
    rate = core.Rate(cycles=2048, macs=4 * 128 * 256, multipliers=128)
    assert (rate.percent_busy, rate.gflops(200)) == (50, 25.6)


@pytest.mark.parametrize("kind", [LSTM, GRU, RNN])
def test_a_file_holds_the_layer_that_it_was_written_from(model_85f, tmp_path, kind):
    rng, path = np.random.default_rng(0), tmp_path / "model.onnx"
    layer, x = workloads.layer(rng, kind, 3, 40), workloads.values(rng, *SHAPE[:3])
    path.write_bytes(workloads.onnx_model(layer))
    expected = ReferenceProgram(workloads.network_of(layer)).run({"x": x})["y"]
    assert_close(model_85f.load(path).run({"x": x})["y"][:, 0], expected)


def test_the_files_that_a_user_names_are_timed(capsys, monkeypatch):
    commands = []
    monkeypatch.setattr(readers, "_command", lambda *arguments: commands.append(arguments[:2]))
    monkeypatch.setattr(readers, "best_seconds", lambda work, budget: (work(), 1)[1])
    monkeypatch.setattr(readers, "small_and_large", lambda _: [])
    model = FILES / "keras_bilstm.keras"
    code, out, _ = bench(capsys, "readers", model)
    assert code == 0
    assert re.search(r"^keras_bilstm.keras, x \[1, 100, \d+\]: program.run +1,000 ms$", out, re.M)
    assert commands == [("plan", model), ("run", model)]


@pytest.mark.parametrize("name", ops.__all__)
def test_every_operator_is_benchmarked(model_85f, name):
    arguments = operators.ARGUMENTS[name](np.random.default_rng(0), SHAPE)
    assert getattr(ops, name)(**arguments, device=model_85f)[0].shape[-1] == SHAPE.units


def test_json_takes_its_clock_from_a_report(capsys, tmp_path, monkeypatch):
    def section(setting):
        yield Row("clock", setting.clocks[0].mhz, "MHz")

    monkeypatch.setitem(report.SECTIONS, "core", section)
    path = tmp_path / "report.json"
    path.write_text('{"clock_mhz": 150, "fmax_mhz": 170, "macs": 192, "part": "LFE5U-85F-6"}')
    results = json.loads(bench(capsys, "core", "--json", "--report", path)[1])
    assert results["clocks"] == [{"mhz": 150, "source": f"closed in {path}", "overclocked": False}]
    assert [row["value"] for row in results["rows"]] == [150]


@pytest.mark.parametrize(("grade", "overclocked"), [(6, True), (8, False)])
def test_figures_from_an_overclock_say_so(capsys, tmp_path, monkeypatch, grade, overclocked):
    monkeypatch.setattr(core, "rate", lambda *_, **__: core.Rate(1032, 131072, 128))
    monkeypatch.setattr(Setting, "rtl", None)
    built = {"clock_mhz": 200, "fmax_mhz": 210, "macs": 192, "part": f"LFE5U-85F-{grade}"}
    (path := tmp_path / "report.json").write_text(json.dumps(built))
    rows = json.loads(bench(capsys, "core", "deepbench", "--json", "--report", path)[1])["rows"]
    timed = [row["work"] for row in rows if row["unit"] in ("GFLOP/s", "µs")]
    assert {"(overclocked)" in work for work in timed} == {overclocked}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "not a report.json"),
        ("", "not a report.json"),
        ('{"clock_mhz": 200, "fmax_mhz": 190, "macs": 192, "part": "85F-8"}', "missed timing"),
        ('{"clock_mhz": 200, "fmax_mhz": 210, "macs": 64, "part": "85F-8"}', "64 multipliers"),
    ],
)
def test_a_report_that_backs_no_clock_is_refused(capsys, tmp_path, text, message):
    (tmp_path / "report.json").write_text(text)
    code, _, err = bench(capsys, "core", "--report", tmp_path / "report.json")
    assert code == 1
    assert message in err


@pytest.mark.parametrize(
    "arguments", [["cores"], ["readers", "absent.onnx"], ["--plot", "sizes.txt"]]
)
def test_a_bad_request_is_refused_before_anything_is_measured(capsys, arguments):
    code, out, err = bench(capsys, *arguments)
    assert (code, out) == (1, "")
    assert arguments[-1] in err


@pytest.mark.slow
def test_every_section_runs(capsys, tmp_path):
    _, out, _ = bench(capsys, *report.SECTIONS, "--plot", tmp_path / "sizes.svg", "--json")
    rows = json.loads(out)["rows"]
    assert {row["section"] for row in rows} == {*report.SECTIONS, "sizes"}
    assert all(0 < row["value"] <= 100 for row in rows if row["unit"] == "% busy")
    assert "<svg" in (tmp_path / "sizes.svg").read_text()
