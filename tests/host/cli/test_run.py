import signal
from pathlib import Path

import numpy as np
import pytest
import soundfile

from support import golden, signals
from support.model_files import SAMPLES, case_of, in_float, write_keras
from support.onnx_models import original_calls
from tidegate.cli import main

STACK = SAMPLES / "keras3_16_stack.keras"
X = case_of(STACK).inputs["x"]
Y = case_of(STACK).outputs["0"]


@pytest.fixture
def run(command):
    """The model's results for a file, or for an array, which is saved first."""

    def results(model, data, *options):
        if isinstance(data, np.ndarray):
            np.save("x.npy", data)
            data = "x.npy"
        command("run", model, data, "-o", "out.npz", "--config", "tiny", *options)
        with np.load("out.npz") as saved:
            return dict(saved)

    return results


def audio_model(width, name="effect"):
    """One tanh unit with no memory, so its result is tanh of the sum of a step's values."""
    layers = [
        {"class_name": "InputLayer", "config": {"name": "x", "batch_shape": [None, None, width]}},
        {
            "class_name": "SimpleRNN",
            "config": {"name": name, "units": 1, "use_bias": False, "return_sequences": True},
        },
    ]
    cell = "layers/simple_rnn/cell/vars"
    weights = {f"{cell}/0": np.ones((width, 1)), f"{cell}/1": np.zeros((1, 1))}
    config = {"class_name": "Sequential", "config": {"layers": layers}}
    return write_keras(Path("audio.keras"), config, weights)


@pytest.mark.parametrize(
    "name",
    ["caffe_lstm.caffemodel", "keras_bilstm.keras", "tflite_lstm.tflite", "onnx_bilstm_head.onnx"],
)
def test_each_format_runs_on_an_npz_keyed_by_input_name(name, run):
    case = case_of(golden.FILES / name)
    np.savez("x.npz", **case.inputs)
    results = run(golden.FILES / name, "x.npz")
    assert len(results) == len(case.outputs)
    for key, result in results.items():
        golden.assert_close(result, case.outputs.get(key, case.outputs.get("y")), key)


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8", "i1", ">i8", "u2", "?"])
def test_any_type_and_order_gives_the_same_bits(dtype, run):
    x = (X > 0).astype(np.float32)
    given = run(STACK, np.asfortranarray(x.astype(dtype)))["activation"]
    np.testing.assert_array_equal(given, run(STACK, x)["activation"])


def test_a_missing_batch_axis_is_put_in(run):
    golden.assert_close(run(STACK, X[1])["activation"], Y[1:2])
    head = golden.FILES / "caffe_lstm_head.caffemodel"
    assert run(head, np.zeros((5, 7)))["y"].shape == (5, 1, 4)


def test_calls_of_a_model_without_state_each_start_from_zero(run):
    golden.assert_close(run(STACK, X[:, None])["activation"], Y[:, None])


def test_calls_of_a_stateful_model_carry_on(run):
    path = SAMPLES / "keras3_16_stateful.keras"
    case = case_of(path)
    (y,) = run(path, np.stack([case.inputs["x"]] * 2)).values()
    golden.assert_close(y, [case.outputs["0"], case.outputs["second_call"]])


def test_a_model_that_is_called_once_a_step(run, trained_models):
    path, frames = trained_models / "silero_vad_6.3_if.onnx", signals.speech(20 * 576)
    calls, rate = frames.reshape(20, 1, 576), {"sr": np.array(16_000)}
    np.savez("x.npz", input=calls, **rate)
    expected = original_calls(path, "input", calls, **rate)
    golden.assert_close(run(path, "x.npz", "--config", "ecp5-85f")["output"], expected)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize(("channels", "width"), [(1, 1), (2, 1), (2, 2)])
def test_wav(subtype, channels, width, run):
    sound = np.arange(-8, 8).reshape(-1, channels) / 8
    soundfile.write("X.WAV", sound, 8000, subtype)
    streams = sound.T if width == 1 else sound.sum(1)[None]
    golden.assert_close(run(audio_model(width), "X.WAV")["effect"], np.tanh(streams)[..., None])


def test_any_output_name_can_be_saved(run):
    assert list(run(audio_model(1, name="file"), np.zeros(4))) == ["file"]


def saved(name, content):
    """Write an array, a dict of arrays, bytes, or what a function makes of a good file's bytes."""
    if isinstance(content, dict):
        np.savez(name, **content)
    elif isinstance(content, np.ndarray):
        np.save(name, content)
    elif callable(content) and name.endswith(".wav"):
        soundfile.write(name, np.zeros(99), 8000)
    elif callable(content):
        saved(name, X if name.endswith(".npy") else {"x": X})
    if callable(content):
        content = content(Path(name).read_bytes())
    if isinstance(content, bytes):
        Path(name).write_bytes(content)
    return name


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.npy", X[..., :3], "'x' has shape [3, 7, 3]; expected [N, T, 4]"),
        ("x.npy", X.ravel(), "expected [N, T, 4]"),
        ("x.npy", X[:, :0], "is empty"),
        ("x.npy", X * np.nan, "nan"),
        ("x.npy", X * 1e9, "65504"),
        ("x.npy", X.astype(complex), "complex"),
        ("x.npy", X.astype(object), "not a plain array of numbers"),
        ("x.npy", b"", "not a NumPy file"),
        ("x.npy", b"1,2,3\n", "not a NumPy file"),
        ("x.npy", lambda data: data[:-9], "truncated"),
        (
            "x.npy",
            lambda data: data.replace(b"(3, 7, 4), }        ", b"(300000000, 7, 4), }"),
            "trunc",
        ),
        ("x.npz", lambda data: data[:-30], "truncated"),
        ("x.npz", {"audio": X}, "no array is named 'x'"),
        ("x.wav", b"", "or audio such as WAV"),
        ("x.wav", lambda data: data[:-30], "truncated"),
        ("x.wav", lambda data: data, "one sample a step, but input 'x' is [N, T, 4]"),
        ("x.mat", b"1", "expected .npy, .npz, .csv"),
        ("absent.npy", None, "absent.npy: No such file"),
    ],
)
def test_bad_data_is_one_line_and_leaves_the_old_results(name, content, message, command):
    Path("out.npz").write_text("old")
    assert message in command("run", STACK, saved(name, content), "-o", "out.npz", fails=True)
    assert Path("out.npz").read_text() == "old"


def test_ambiguous_axes_are_not_guessed(command):
    data = saved("x.npy", np.zeros((9, 2)))
    error = command("run", audio_model(1), data, "-o", "out.npz", fails=True)
    assert "expected [N, T, 1]" in error


def test_a_misspelt_state_is_not_taken_as_zero(command):
    path = golden.FILES / "caffe_lstm.caffemodel"
    inputs = case_of(path).inputs
    inputs["c0"] = inputs.pop("c_0")
    error = command("run", path, saved("x.npz", inputs), "-o", "out.npz", fails=True)
    assert "no input 'c0'; expected 'c_0'" in error


@pytest.mark.parametrize(
    ("output", "message"),
    [("x.npz", "overwrite an input"), ("no/out.npz", "its folder"), ("out.mp3", "ending in .npz")],
)
def test_a_bad_destination_is_refused(output, message, command):
    assert message in command("run", STACK, saved("x.npz", {"x": X}), "-o", output, fails=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_quiet_and_leaves_nothing(number, tmp_path, monkeypatch, capsys):
    np.save(tmp_path / "x.npy", X)
    monkeypatch.setattr(np.lib.format, "write_array", lambda *_, **__: signal.raise_signal(number))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(SystemExit) as exit:
        main(["run", str(STACK), str(tmp_path / "x.npy"), "-o", str(tmp_path / "out.npz")])
    signal.signal(signal.SIGINT, previous)
    assert exit.value.code == 128 + number
    assert capsys.readouterr().err == ""
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


@pytest.mark.parametrize("config", [["--config", "tiny"], pytest.param([], marks=pytest.mark.slow)])
def test_the_rtl_gives_the_model_s_bits(run, config):
    on_rtl = run(STACK, X, "--device", "rtl", *config)["activation"]
    np.testing.assert_array_equal(on_rtl, run(STACK, X)["activation"])
    golden.assert_close(on_rtl, in_float(STACK).run({"x": X})["activation"])


@pytest.mark.slow
def test_a_trace_has_the_gateware_s_own_names(run):
    run(audio_model(1), np.zeros(3), "--device", "rtl", "--trace", "wave.vcd")
    assert "$scope module sequencer" in Path("wave.vcd").read_text()
