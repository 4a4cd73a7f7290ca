import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tidegate
from support import golden
from support.model_files import SAMPLES
from tidegate import GRU, LSTM, RNN
from tidegate.bench.workloads import layer, onnx_model
from tidegate.runtime import rehearsal
from tidegate.runtime.inputs import filled
from tidegate_fpga.boards import BOARDS
from tidegate_fpga.cable import UART_BYTES_PER_SECOND, USB_BYTES_PER_SECOND

CASES = golden.GOLDEN.with_name("cases")
PLAIN = golden.FILES / "keras_lstm_gru_dense.keras"


def figure(pattern, text):
    return float(re.search(pattern, text, re.MULTILINE)[1].replace(",", ""))


def cycles_in(text):
    return figure(r"^([\d,]+) cycles a step", text)


def boards(command, *arguments):
    rows = json.loads(command("plan", *arguments, "--json"))["boards"]
    return {row["board"] or row["link"]: row for row in reversed(rows)}  # each with its first link


def one_layer(kind, inputs, units, with_state):
    only = layer(np.random.default_rng(0), kind, inputs, units)
    Path("model.onnx").write_bytes(onnx_model(only, with_state=with_state))
    return "model.onnx"


def warm_call(device, model, steps, streams):
    """The cycles and the traffic of a call that follows others like it."""
    program, rng = device.load(model), np.random.default_rng(0)
    specs = [spec for spec in program.graph.inputs if not spec.state]
    call = program.run if program.graph.why_not_streamable() else program.stream().push
    for _ in range(4):
        inputs = {s.name: rng.uniform(size=filled(s, steps, streams).shape) for s in specs}
        cycles, traffic = device.cycles, device.traffic
        call(inputs)
    moved = np.subtract(device.traffic, traffic).tolist()
    return cycles and device.cycles - cycles, moved


def assert_plan_is_true(command, device, model, steps=None, streams=1, board=None):
    options = ["--config", device.config.name, "--streams", streams]
    options += ["--board", board] if board else []
    options += ["--chunk", steps] if steps else []
    cycles, moved = warm_call(device, model, steps, streams)
    for row in boards(command, model, *options).values():
        if board is None and row["link"] == "uart":
            continue  # a slow link tiles differently, and only a UART board's device is one
        planned = [row[name] for name in ("bytes_in", "bytes_out", "exchanges")]
        assert planned == pytest.approx(moved, rel=0.02)
    if cycles:
        text = command("plan", model, *options)
        frames = (steps or figure(r"calls of (\d+)", text.replace("one step", "1"))) * streams
        assert cycles_in(text) == pytest.approx(cycles / frames, rel=0.02)


@pytest.mark.parametrize(
    ("board", "examples"),
    [
        (None, 6),
        *(pytest.param(board, 60, marks=pytest.mark.slow) for board in (None, *BOARDS)),
    ],
)
def test_plan_is_within_two_percent_of_the_traffic_and_of_the_rtl(command, board, examples):
    device, sizes = (
        tidegate.open("rtl", "tiny", board=board),
        st.sampled_from(range(60, 0, -1)),
    )

    @settings(max_examples=examples, phases=[Phase.generate])  # shrinking would take minutes
    @given(st.sampled_from([LSTM, GRU, RNN]), sizes, sizes, st.booleans(), st.data())
    def check(kind, inputs, units, with_state, data):
        model = one_layer(kind, inputs, units, with_state)
        steps, streams = data.draw(st.integers(1, 9)), data.draw(st.sampled_from([1, 1, 3, 17]))
        assert_plan_is_true(command, device, model, steps, streams, board)

    with device:
        check()


@pytest.mark.slow
@pytest.mark.parametrize("board", ["ulx3s-85f", "ecpix5-85f"])
def test_plan_counts_the_rows_that_short_tiled_calls_open(command, board):
    calls = (GRU, 45, 51, False, 2), (GRU, 22, 41, True, 3), (LSTM, 60, 35, False, 9)
    with tidegate.open("rtl", "tiny", board=board) as device:
        for *shape, steps in calls:
            assert_plan_is_true(command, device, one_layer(*shape), steps, board=board)


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        (PLAIN, 20),
        (golden.FILES / "onnx_bilstm_head.onnx", 6),
        (CASES / "calls" / "dual_path.onnx", None),
        (CASES / "calls" / "packed_cache.onnx", None),
        (CASES / "files" / "tflite_one_step.tflite", None),
    ],
)
def test_plan_counts_every_step_and_all_state_of_a_file_on_the_rtl(command, rtl_tiny, model, steps):
    assert_plan_is_true(command, rtl_tiny, model, steps)


def test_plan_counts_the_weights_that_each_frame_sends_or_fetches(command, trained_models):
    model = trained_models / "dtln_1.onnx"
    assert_plan_is_true(command, tidegate.open("model", "ecp5-85f-narrow"), model)
    assert figure(r"chip: ([\d,]+) bytes", command("plan", model, "-c", "ecp5-85f")) > 2 * (
        362_000 - 65_536 - 147_456
    )
    assert_plan_is_true(command, tidegate.open(board="ulx3s-85f"), model, board="ulx3s-85f")
    assert "no output 'absent'" in command("plan", model, "--select", "absent", fails=True)
    text = command("plan", model, "--select", "activation_2")
    assert figure(r"reads ([\d,]+) bytes", text) > 2 * (362_000 - 65_536 - 147_456)
    assert re.search(r"^ecpix5-85f.* USB +memory .* 540 +1$", text, re.M)


def test_there_is_a_row_for_each_link_of_each_board_that_has_room(command):
    rows = json.loads(command("plan", PLAIN, "--json"))["boards"]
    every = {(n, link) for n, b in BOARDS.items() for link, e in b.links.items() if e.link.cable}
    assert {(row["board"], row["link"]) for row in rows} == every
    assert {link for _, link in every} == {"uart", "usb", "ethernet"}
    Path("model.onnx").write_bytes(onnx_model(layer(np.random.default_rng(0), RNN, 4000, 900)))
    text = command("plan", "model.onnx", "--chunk", 1, "--config", "ecp5-45f", "--json")
    assert [row["board"] for row in json.loads(text)["boards"]] == ["ulx3s-45f"]
    assert "room for 7.5 MB" in command("plan", "model.onnx", "-b", "colorlight-i9", fails=True)


def test_a_long_call_is_worked_out_from_short_ones(command, model_tiny, monkeypatch):
    Path("model.onnx").write_bytes(onnx_model(layer(np.random.default_rng(0), LSTM, 4, 70)))
    monkeypatch.setattr(rehearsal, "_MOST_BYTES", 500_000)
    _, (sent, received, _) = warm_call(model_tiny, "model.onnx", 70, 1)
    row = boards(command, "model.onnx", "-c", "tiny", "--chunk", 70)["usb"]
    assert [row["bytes_in"], row["bytes_out"]] == pytest.approx([sent, received], rel=0.02)


def test_rates_follow_from_the_clock_and_the_links(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "tidegate_sim.rtl", None)
    model = golden.FILES / "keras2_lstm_hard_sigmoid.keras"
    rows = boards(command, model, "--chunk", 100_000)
    text = command("plan", model, "-c", BOARDS["ulx3s-85f"].config.name)
    assert rows.keys() == BOARDS.keys()
    uart, usb = rows["ulx3s-85f"], rows["ecpix5-85f"]
    assert (uart["link"], usb["link"], usb["real_time"]) == ("uart", "usb", None)
    assert usb["bytes_in"] >= 2 * 5 * 100_000 and usb["bytes_out"] >= 2 * 9 * 100_000
    for row, seconds in [
        (uart, uart["bytes_out"] / UART_BYTES_PER_SECOND),
        (usb, (usb["bytes_in"] + usb["bytes_out"]) / USB_BYTES_PER_SECOND),
    ]:
        seconds += row["exchanges"] * BOARDS[row["board"]].link.cable.turnaround_seconds
        assert row["latency_seconds"] == pytest.approx(seconds, rel=0.001)
        assert row["steps_per_second"] == pytest.approx(100_000 / seconds, rel=0.001)
    core = figure(r"^ulx3s-85f.* UART +link +[\d,]+ +([\d,]+)", text)
    assert core == pytest.approx(BOARDS["ulx3s-85f"].clock_mhz * 1e6 / cycles_in(text), rel=0.01)


def test_a_rate_gets_a_verdict_and_short_calls_wait_for_the_turnaround(command):
    text = command("plan", PLAIN, "--chunk", 1, "--rate", 1000)
    assert re.search(r"^ecpix5-85f.* USB +turnaround .* yes$", text, re.M)
    assert re.search(r"^ulx3s-85f.* UART +turnaround .* no$", text, re.M)
    assert boards(command, PLAIN, "--chunk", 64, "--rate", 1000)["ulx3s-85f"]["real_time"] is True
    for rate in ("0", "-1", "nan", "inf"):
        assert "--rate" in command("plan", PLAIN, f"--rate={rate}", fails=True)


def test_a_model_with_its_own_steps_takes_whole_calls(command):
    one_step, six_steps = CASES / "calls" / "packed_cache.onnx", CASES / "files" / "keras_dot.keras"
    singly, together = (boards(command, one_step, "--chunk", n)["ecpix5-85f"] for n in (1, 50))
    assert together["steps_per_second"] >= singly["steps_per_second"] * 0.99
    assert "in calls of 6 steps" in command("plan", six_steps)
    assert "multiple" in command("plan", six_steps, "--chunk", 8, fails=True)


def test_a_model_that_refuses_made_up_inputs_is_counted_by_its_networks(command):
    assert "counted once for each step" in command("plan", CASES / "calls" / "framed.onnx")


def test_it_says_what_runs_where(command):
    text = command("plan", SAMPLES / "keras3_16_front_end.keras")
    assert re.search(r"^host +normalization.*Conv, Elu", text, re.M)
    assert re.search(r"^device +lstm +LSTM 4→4$", text, re.M)
    assert re.search(r"^Streaming: no, because .*'conv1d", text, re.M)
    assert re.search(r"^lstm +resident ", text, re.M)


def test_only_one_branch_is_counted(command, trained_models):
    text = command("plan", trained_models / "silero_vad_6.3_if.onnx")
    assert 704 <= cycles_in(text) < 2 * 704


def test_an_unknown_configuration(command):
    assert "expected one of tiny" in command("plan", PLAIN, "-c", "huge", fails=True)


def test_it_says_what_is_centred_and_what_is_fed_back(command):
    text = command("plan", CASES / "precision" / "raw_input_dense.onnx")
    assert re.search(r"^x .*subtracts \[101\d", text, re.M)
    assert "feeds back: s_out to s\n" in command("plan", CASES / "calls" / "packed_cache.onnx")
    assert "stays on the device: s\n" in command("plan", CASES / "calls" / "framed.onnx")


@pytest.mark.parametrize("layer", ["/head/MatMul", "/rec/LSTM"])
def test_a_layer_can_be_kept_on_the_host(layer, command):
    model = CASES / "precision" / "tiny_output.onnx"
    data, option = model.with_suffix(".io.npz"), ("--on-host", layer)
    for arguments in (["plan", model], ["run", model, data, "-o", "y.npz"]):
        assert re.search(rf"^host +{layer} .*as asked$", command(*arguments, *option), re.M)
    assert "'absent'" in command("check", model, data, "--on-host", "absent", fails=True)


def test_state_can_be_paired_by_hand(command):
    model = CASES / "calls" / "packed_cache.onnx"
    assert "s_out to s" in command("plan", model, "--state", "s_out=s")
    assert "s_out to s" not in command("plan", model, "--state", "s_out=")
    data = model.with_suffix(".io.npz")
    for arguments in (["plan", model], ["check", model, data], ["run", model, data, "-o", "y.npz"]):
        assert "'absent'" in command(*arguments, "--state", "absent=s", fails=True)
