import re
import sys

import numpy as np
import pytest

from support import golden
from support.model_files import SAMPLES
from tidegate.links.rates import UART_BYTES_PER_SECOND, USB_BYTES_PER_SECOND
from tidegate_fpga.boards import BOARDS

CASES = golden.GOLDEN.with_name("cases")
PLAIN = golden.FILES / "keras_lstm_gru_dense.keras"


def figure(pattern, text):
    return float(re.search(pattern, text, re.MULTILINE)[1].replace(",", ""))


def cycles(text):
    return figure(r"^([\d,]+) cycles a step", text)


def test_cycles_agree_with_the_rtl(command, rtl_tiny):
    program, spent = rtl_tiny.load(PLAIN), []
    for steps in (20, 120):
        before = rtl_tiny.cycles
        program.run({"x": np.zeros((1, steps, 5))})
        spent.append(rtl_tiny.cycles - before)
    planned = cycles(command("plan", PLAIN, "--config", "tiny"))
    assert planned == pytest.approx((spent[1] - spent[0]) / 100, rel=0.02)


def test_rates_follow_from_the_clock_and_the_links(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "tidegate_sim.rtl", None)
    text = command("plan", golden.FILES / "keras2_lstm_hard_sigmoid.keras")
    sent, received = map(int, re.search(r"resident.*% +(\d+) +(\d+)$", text, re.M).groups())
    assert sent >= 2 * 5 and received >= 2 * 9
    core = figure(r"^core .*ulx3s-85f.* core +([\d,]+)", text)
    assert core == pytest.approx(BOARDS["ulx3s-85f"].clock_mhz * 1e6 / cycles(text), rel=0.01)
    uart, usb = (figure(rf"^over {link}.* link +([\d,]+)", text) for link in ("UART", "USB"))
    assert uart == round(UART_BYTES_PER_SECOND / received)
    assert usb == round(USB_BYTES_PER_SECOND / (sent + received))


def test_it_says_what_runs_where(command):
    text = command("plan", SAMPLES / "keras3_16_front_end.keras")
    assert re.search(r"^host +normalization.*Conv, Elu", text, re.M)
    assert re.search(r"^device +lstm +LSTM 4→4$", text, re.M)
    assert re.search(r"^Streaming: no, because .*'conv1d", text, re.M)
    assert cycles(text) == figure(r"^lstm +resident +\d+% +([\d,]+)", text)  # the head runs once


def test_only_one_branch_is_counted(command, shared_models):
    text = command("plan", shared_models / "silero_vad_6.3_if.onnx")
    assert 704 <= cycles(text) < 800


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
