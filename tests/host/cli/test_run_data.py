"""``tidegate run`` between the files that users have and those that they want."""

import csv
import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile

from support.golden import assert_close

CASES = Path(__file__).parents[2] / "cases"
SOUND = np.arange(-8, 8) / 16


def summing(width=1, *, state=False, scale="", name="y"):
    """``y`` is 4 × tanh of a weighted sum of a step's values and, with ``state``, of h / 2."""
    weights = ", ".join(str(0.5**n) for n in range(width))
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        summing (float[T, N, {width}] x {", float[1, N, 1] h0" * state} {scale})
            => (float[T, N, 1] y {", float[1, N, 1] h" * state})
        <float[1, 1, {width}] w = {{{weights}}}, float[1, 1, 1] r = {{{0.5 * state}}},
         int64[1] axis = {{1}} {", int64 sr = {4}" * (not scale)}> {{
            all, h = RNN <hidden_size = 1> (x, w, r {", , , h0" * state})
            squeezed = Squeeze (all, axis)
            gain = Cast <to = 1> (sr)
            y = Mul (squeezed, gain)
        }}""")
    model.graph.output[0].name = model.graph.node[-1].output[0] = name
    onnx.save(model, "model.onnx")
    return "model.onnx"


def wav(samples=SOUND, rate=22050, name="x.wav"):
    soundfile.write(name, samples, rate)
    return name


def npy(array):
    np.save("x.npy", array)
    return "x.npy"


@pytest.fixture
def run(command):
    def result(*arguments):
        result.printed = command("run", *arguments, "-o", "y.npy")
        return np.load("y.npy")

    return result


def test_a_table_goes_in_and_comes_out(command):
    Path("x.csv").write_text("Log\nday;a;b\n1.3.2024;0,5;1\n2.3.2024;-0,25;0\n")
    printed = command("run", summing(2), "x.csv", "-o", "y.csv")
    assert "Columns left out: 1 (day)" in printed
    assert Path("y.csv").read_text().startswith("y\n")
    assert_close(np.loadtxt("y.csv", skiprows=1), 4 * np.tanh([1, -0.25]))


@pytest.mark.parametrize("name", ["framed", "cache_first", "packed_cache"])
def test_rows_are_calls_of_a_model_that_takes_a_frame(name, command):
    case = np.load(CASES / "calls" / f"{name}.io.npz")
    np.savetxt("x.tsv", case["in.x"].reshape(10, -1), delimiter="\t")
    options = ["--calls"] * (name == "framed")  # whose first axis is open
    command("run", CASES / "calls" / f"{name}.onnx", "x.tsv", "-o", "y.csv", *options)
    assert Path("y.csv").read_text().startswith("y[0],y[1],y[2],y[3]\n")
    assert_close(np.loadtxt("y.csv", delimiter=",", skiprows=1), case["out.y"].reshape(10, 4))


@pytest.mark.parametrize("name", ["x.wav", "x.flac", "x.aiff"])
def test_sound_comes_out_at_its_rate_and_does_not_clip(name, command):
    stereo = np.stack([SOUND, -SOUND], 1)
    assert "16 samples at 22,050 Hz" in command(
        "run", summing(), wav(stereo, name=name), "-o", "y.wav"
    )
    heard, rate = soundfile.read("y.wav")
    assert rate == 22050 and heard.max() > 1
    assert_close(heard, 4 * np.tanh(stereo))


def test_columns_choose_a_channel(run):
    y = run(summing(), wav(np.stack([SOUND, -SOUND], 1)), "--columns", "2")
    assert_close(y.ravel(), 4 * np.tanh(-SOUND))


@pytest.mark.parametrize(
    "settings",
    [
        "0.5,1",
        "0.5 1",
        "gain=0.5 tone=1",
        "gain=.5,tone=on",
        "x=0.5,1",
        "2=1 1=0.5",
        "knob2=1 knob1=0.5",
        "x[1]=0.5 x[2]=1",
    ],
)
def test_knobs_however_they_are_spelt(settings, run):
    y = run(summing(3), wav(), *(f"--set={each}" for each in settings.split()))
    assert_close(y.ravel(), 4 * np.tanh(SOUND + 0.5 / 2 + 1 / 4))


@pytest.mark.parametrize("setting", ["sr=3", "sr = 3.0", "sr=3e0"])
def test_a_scalar_input_is_set_beside_an_array(setting, run):
    y = run(summing(scale=", int64 sr"), npy(SOUND), "--set", setting)
    assert_close(y.ravel(), 3 * np.tanh(SOUND))


def test_a_setting_outranks_an_archive(run):
    np.savez("x.npz", x=SOUND, sr=5)
    y = run(summing(scale=", int64 sr"), "x.npz", "--set", "sr=3")
    assert_close(y.ravel(), 3 * np.tanh(SOUND))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({"width": 3}, "", "a value with --set"),
        ({"width": 3}, "--set 1", "a value with --set"),
        ({"width": 3}, "--set 1,2,3", "fits no knob"),
        ({"width": 3}, "--set a=1 --set a=2", "gives 'a' twice"),
        ({"width": 3}, "--set 0=1 --set 1=2", "number every knob, from 1"),
        ({"width": 2}, "--set gain=nan", "expected NAME=NUMBER"),
        ({"scale": ", int64 sr"}, "", "--set NAME=VALUE"),
        ({"scale": ", int64 sr"}, "--set sr=0.5", "expected int64"),
        ({"scale": ", int64 sr"}, "--set rs=3", "--set rs names no input"),
        (
            {"scale": ", int64 sr"},
            "--set sr=16000",
            "at 22,050 Hz; resample it to the model's 16,000",
        ),
        ({}, "--lines 2-", "for CSV"),
        ({}, "--calls --batch", "not both"),
        ({}, "--state h", "expected OUTPUT=INPUT"),
        ({}, "--select z", "no output 'z'"),
    ],
)
def test_options_that_do_not_fit_are_refused(model, options, message, command):
    arguments = summing(**model), wav(), "-o", "y.wav", *options.split()
    assert message in command("run", *arguments, fails=True)


def test_a_stereo_file_does_not_turn_an_amplifier_s_knob(command, run):
    amplifier, stereo = CASES / "files" / "amplifier_knob.json", np.stack([SOUND, SOUND], 1)
    assert "--set 0.5" in command("run", amplifier, wav(stereo), "-o", "y.wav", fails=True)
    both = run(amplifier, "x.wav", "--set", "0.25")
    stereo[:, 1] = 0.25
    np.testing.assert_array_equal(both[:, :1], run(amplifier, wav(stereo), "--columns", "1-2"))


def test_sound_at_another_rate_than_the_model_s_is_refused(command):
    amplifier = json.loads((CASES / "files" / "amplifier_knob.json").read_text())
    amplifier["samplerate"] = 48000
    Path("amp.json").write_text(json.dumps(amplifier))
    arguments = "-o", "y.wav", "--set", "0.5"
    assert "48,000 Hz" in command("run", "amp.json", wav(), *arguments, fails=True)
    command("run", "amp.json", wav(rate=48000), *arguments)


def test_calls_or_a_batch(command, run):
    model = CASES / "calls" / "framed.onnx"
    case = np.load(model.with_suffix(".io.npz"))
    error = command("run", model, npy(case["in.x"][:, 0]), "-o", "y.npy", fails=True)
    assert "10 calls of [1, 16]" in error and "a batch of 10; give --calls or --batch" in error
    assert_close(run(model, "x.npy", "--calls"), case["out.y"])
    batch = run(model, "x.npy", "--batch")
    assert_close(batch[9], run(model, npy(case["in.x"][9]))[0])


def test_an_unrelated_object_array_is_left_unread(run):
    np.savez("x.npz", x=SOUND, notes=np.array([{"by": "me"}]))
    assert_close(run(summing(), "x.npz").ravel(), 4 * np.tanh(SOUND))
    assert "left out: notes" in run.printed


def test_one_output_is_chosen_for_a_file_that_holds_one(command, run):
    model = summing(state=True)
    assert run(model, npy(SOUND)).shape == (16, 1, 1)
    assert run(model, "x.npy", "--select", "h").shape == (1, 1, 1)
    both = "--select", "h", "--select", "y"
    assert "--select NAME" in command("run", model, "x.npy", "-o", "y.csv", *both, fails=True)


def test_a_wav_needs_a_rate_and_a_time_axis(command):
    assert "not audio" in command("run", summing(), npy(SOUND), "-o", "y.wav", fails=True)
    last = "-o", "y.wav", "--select", "h"
    assert "no time axis" in command("run", summing(state=True), wav(), *last, fails=True)


def test_no_name_for_an_input_can_be_written_to(command):
    Path("link.wav").symlink_to(wav())
    Path("hard.wav").hardlink_to("x.wav")
    for name in ("x.wav", "./link.wav", "hard.wav"):
        assert "overwrite an input" in command("run", summing(), "x.wav", "-o", name, fails=True)


@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@x", " =x", 'a,"b"\n', "a;=1"])
def test_a_name_in_a_csv_is_text(name, command):
    command("run", summing(name=name), npy(SOUND), "-o", "y.csv")
    with open("y.csv", newline="") as file:
        (header,), *rows = csv.reader(file)
    assert header.replace("'", "") == name and len(rows) == len(SOUND)
    assert not any(part.strip().startswith(tuple("=+-@")) for part in header.split(";"))


@pytest.mark.parametrize("name", ["../up", "/root", "a/../../b", "C:x", "a\\b", "h.npy"])
def test_a_name_in_an_archive_is_not_a_path(name, command):
    printed = command("run", summing(state=True, name=name), npy(SOUND), "-o", "y.npz")
    with zipfile.ZipFile("y.npz") as archive, np.load("y.npz") as saved:
        assert not set("".join(archive.namelist())) & set("/\\:")
        assert [saved[key].shape for key in saved] == [(16, 1, 1), (1, 1, 1)]
        assert saved.files[0] in printed


def test_a_result_that_is_not_finite_is_an_error(command):
    model = onnx.load(summing())
    model.graph.node[-1].CopyFrom(onnx.helper.make_node("Log", ["squeezed"], ["y"]))
    onnx.save(model, "model.onnx")
    assert "is nan" in command("run", "model.onnx", npy(SOUND), "-o", "y.npy", fails=True)
    assert not Path("y.npy").exists()


def test_saturations_are_reported(command, recwarn):
    counter = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        counter (float[T, 1, 1] x, float[1, 1, 1] c) => (float[T, 1, 1, 1] y)
        <float[1, 4, 1] w = {20, 20, 20, 20}, float[1, 4, 1] r = {0, 0, 0, 0}> {
            y = LSTM <hidden_size = 1> (x, w, r, , , , c)
        }""")
    onnx.save(counter, "model.onnx")
    np.savez("x.npz", x=np.ones((20, 1, 1)), c=np.full((1, 1, 1), 32760))
    assert "the state saturated 1" in command("run", "model.onnx", "x.npz", "-o", "y.npy")
    assert not recwarn.list
