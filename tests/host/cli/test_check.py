import base64
import re
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from support.golden import GOLDEN
from support.model_files import SAMPLES, case_of, read_keras, write_keras
from tidegate.cli import main

STACK = SAMPLES / "keras3_16_stack.keras"
DATA = STACK.with_suffix(".io.npz")
NAME = '<script>alert("x")</script> $\\frac$ [b]&amp;'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_it_reports_the_error_that_run_gives(command):
    command("run", STACK, DATA, "-o", "out.npz")
    error = np.abs(np.load("out.npz")["activation"] - case_of(STACK).outputs["0"]).max()
    text = command("check", STACK, DATA)
    assert float(re.search(r"within (\S+)", text)[1]) == pytest.approx(error, rel=0.06)
    for layer in ("dense", "lstm", "gru", "simple_rnn", "time_distributed"):
        assert 55 < float(re.search(rf"^{layer}  .*? ([\d.]+) dB", text, re.M)[1]) < 90
    assert "SNR over time, 7 steps" in text and "Saturations of state: none" in text
    assert text.index("Outputs against") < text.index("Layers against")
    assert text.splitlines()[-1].startswith("PASS: ")


def test_an_output_below_the_least_snr_fails_and_still_gets_its_page(capsys, tmp_path):
    page = tmp_path / "page.html"
    with pytest.raises(SystemExit) as exit:
        main(["check", str(STACK), str(DATA), "--min-snr", "95", "--html", str(page)])
    verdict = capsys.readouterr().out.splitlines()[-1]
    assert exit.value.code == 1
    assert re.match(r"FAIL: activation has an SNR of [\d.]+ dB, below 95 dB", verdict)
    assert verdict in Page(page).text


def test_the_least_snr_must_be_a_number(command):
    assert "--min-snr" in command("check", STACK, DATA, "--min-snr", "nan", fails=True)


def test_sound_gets_a_noise_floor(command):
    model = GOLDEN.parent / "cases" / "silence" / "idle_tone.onnx"
    text = command("check", model, model.with_suffix(".io.npz"), "--min-snr", "0")
    assert float(re.search(r"^y +\S+ dBFS +(\S+) dBFS", text, re.M)[1]) < -120


def test_the_page_stands_alone_and_names_stay_text(command):
    config, *rest = read_keras(STACK)
    config["config"]["layers"][2]["config"]["name"] = NAME
    model = write_keras(Path("<b>.keras"), config, *rest)
    assert NAME in command("check", model, DATA, "--html", "page.html")
    page = Page("page.html")
    assert NAME in page.text and "<b>.keras" in page.text
    assert not {tag for tag, _ in page.tags} & {"script", "b", "link", "a"}
    pictures = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert len(pictures) == 6
    for picture in pictures:
        assert b"RMS error" in base64.b64decode(picture.removeprefix("data:image/svg+xml;base64,"))


def test_a_missing_matplotlib_is_named_with_its_extra(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "tidegate.check.page", raising=False)
    assert "[html]" in command("check", STACK, DATA, "--html", "page.html", fails=True)
