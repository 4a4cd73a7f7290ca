"""The golden files, and other people's trained models where they are at hand."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from support import golden
from support.onnx_models import assert_same, plan
from tidegate.reference import ReferenceProgram
from tidegate.runtime.program import Program

DTLN = {"dtln_1": ("input_2", "activation_2"), "dtln_2": ("input_4", "conv1d_3")}


@pytest.mark.parametrize("path", sorted(golden.FILES.glob("*.onnx")), ids=lambda path: path.stem)
def test_golden_files(model_85f, path):
    case, program = golden.load(path.with_suffix(".io.npz")), model_85f.load(path)
    assert_same(program.run(case.inputs), case.outputs, golden.TOLERANCE)
    assert "host" not in plan(program.graph)


def test_silero_on_a_whole_sequence(model_85f, shared_models):
    data = np.load(shared_models / "silero_vad_16k_sequence.io.npz")
    program = model_85f.load(shared_models / "silero_vad_16k_sequence.onnx")
    assert plan(program.graph) == ["host", "LSTM 128→128", "host"]
    results = program.run({name: data[name] for name in ("input", "h", "c")})
    golden.assert_close(results["speech_probs"], data["speech_probs"], tolerance=0.003)


def test_silero_with_a_cell_spelled_out_in_each_branch(model_85f, shared_models):
    data = np.load(shared_models / "silero_vad_6.3_if.io.npz")
    program = model_85f.load(shared_models / "silero_vad_6.3_if.onnx")
    assert [step.description for step in program.graph.device_steps] == ["LSTM 128→128"] * 2
    results = program.stream().push_calls({"input": data["input"], "sr": data["sr"]})
    golden.assert_close(results["output"], data["output"], tolerance=0.003)

    state = np.zeros((2, 1, 128))
    for frame, expected in zip(data["input"][:40], results["output"], strict=False):
        output, state = program.run({"input": frame, "sr": 16000, "state": state}).values()
        golden.assert_close(output, expected, tolerance=1e-4)


@pytest.mark.parametrize("name", DTLN)
def test_dtln(model_85f, shared_models, name):
    (x, y), data = DTLN[name], np.load(shared_models / f"{name}.io.npz")
    program = model_85f.load(shared_models / f"{name}.onnx")
    assert [len(step.recurrent) for step in program.graph.device_steps] == [2]
    assert golden.snr_db(program.stream().push_calls({x: data[x]})[y], data[y]) >= 60


@pytest.mark.slow
@pytest.mark.parametrize("name", DTLN)
def test_dtln_has_the_same_bits_on_the_rtl(model_85f, rtl_85f, shared_models, name):
    x, path = DTLN[name][0], shared_models / f"{name}.onnx"
    frames = {x: np.load(path.with_suffix(".io.npz"))[x][100:104]}
    rtl, model = (device.load(path).stream().push_calls(frames) for device in (rtl_85f, model_85f))
    assert {k: v.tobytes() for k, v in rtl.items()} == {k: v.tobytes() for k, v in model.items()}


@pytest.mark.slow
def test_dtln_after_three_idle_minutes(model_85f, shared_models):
    """A trained cell state drifts far from zero when nothing is said."""
    rate, window, hop = 16_000, 512, 128
    speech = np.load(shared_models / "dtln_1.io.npz")["audio_int16"] / 32768
    hiss = np.random.default_rng(0).normal(scale=0.01, size=120 * rate)
    audio = np.concatenate([np.zeros(60 * rate), hiss, speech])
    spectra = abs(np.fft.rfft(np.lib.stride_tricks.sliding_window_view(audio, window)[::hop]))
    program = model_85f.load(shared_models / "dtln_1.onnx")
    actual, expected = (
        each.stream().push_calls({"input_2": spectra[:, None, None]})["activation_2"]
        for each in (program, Program(program.graph, ReferenceProgram))
    )
    spoken = slice(180 * rate // hop, None)
    assert golden.snr_db(actual[spoken], expected[spoken]) >= 55


def test_the_example_finds_speech_between_silences(tmp_path, shared_models, monkeypatch):
    package = tmp_path / "silero_vad" / "data"
    package.mkdir(parents=True)
    (package / "silero_vad_16k_sequence.onnx").symlink_to(
        shared_models / "silero_vad_16k_sequence.onnx"
    )
    (tmp_path / "silero_vad-6.3.dist-info").mkdir()
    (tmp_path / "silero_vad-6.3.dist-info" / "METADATA").write_text("Name: silero-vad")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    speech = np.load(shared_models / "dtln_1.io.npz")["audio_int16"]
    soundfile.write(tmp_path / "speech.wav", np.pad(speech, 3 * 16_000), 16_000)

    script = Path(__file__).parents[3] / "examples" / "find_speech.py"
    output = subprocess.check_output([sys.executable, script, tmp_path / "speech.wav"], text=True)
    spans = np.array([line.split()[2::3] for line in output.splitlines()], float)
    assert 3 <= spans.min() < spans.max() <= 3.2 + len(speech) / 16_000
    assert np.diff(spans).sum() > 4
