import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from support.golden import GOLDEN
from support.model_files import SAMPLES
from support.networks import single
from tidegate import GRU, LSTM, RNN, Dense, Network
from tidegate.check import compare as comparing
from tidegate.check.compare import compare
from tidegate.check.page import page
from tidegate.check.pieces import Pieces
from tidegate.check.tables import summary, tables
from tidegate.check.verdict import judge
from tidegate.compiler.scaling import Coding
from tidegate.data.job import Job
from tidegate.data.load import load_job
from tidegate.data.reading import Reading
from tidegate.reference import ReferenceProgram
from tidegate.runtime.networks import graph_of

pytestmark = pytest.mark.filterwarnings("error")


def job_of(layer, x):
    graph = graph_of(Network({"x": 1}, [layer], ["h"]))
    return Job(graph, {"x": np.reshape(x, (-1, 1, 1)).astype(np.float32)})


def copier(gain=1, bias=0, r=0):
    tensors = {"w": np.full((1, 1), gain), "r": np.full((1, 1), r), "bias": np.full(1, bias)}
    return RNN("h", ["x"], **tensors, activation="linear")


def as_if(layer):
    """A device that runs this layer, whatever it is given."""
    return lambda network: ReferenceProgram(replace(network, layers=[layer]))


def test_figures_for_a_known_error():
    report = compare(job_of(copier(), [0, 0, 3, -3]), as_if(copier(1.01)))
    for each in report.tallies:
        whole = each.overall
        figures = (whole.snr_db, whole.worst, whole.low, whole.high)
        assert figures == pytest.approx((40, 0.03, -3.03, 3.03), rel=1e-4)
        assert list(each.spans(2).snr_db) == pytest.approx([np.inf, 40], rel=1e-4)
    assert report.ranges == {"into h: x": (-3, 3)}
    assert judge(report, 39.9).passed and not judge(report, 40.1).passed


def test_an_offset_is_no_signal():
    report = compare(job_of(copier(), 1013 + np.array([2, -2] * 9)), as_if(copier(bias=0.25)))
    assert report.outputs["h"].snr_db == pytest.approx(20 * np.log10(8))
    assert str(judge(report, 30)).startswith("FAIL: h has an SNR of 18.1 dB, below 30 dB")


@pytest.mark.parametrize("steps", [1, 5])
def test_a_constant_is_measured_about_zero(steps):
    report = compare(job_of(copier(), np.full(steps, 7)), as_if(copier(1.01)))
    assert tables(report)[0].rows[0][2] == "*40.0 dB"
    assert summary(report)[0].startswith("* ")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_fails(value):
    report = compare(job_of(copier(), [2, 3, 4]), as_if(copier(bias=value)))
    verdict = judge(report, -1000)
    assert not verdict.passed and "not finite" in page(report, verdict, "title", [])


def test_final_state_is_judged_only_if_there_is_nothing_else():
    poor = compare(job_of(copier(), [2, 3]), as_if(copier(2)))
    good = compare(job_of(copier(), [2, 3]), ReferenceProgram)
    assert judge(replace(good, states=poor.outputs), 30).passed
    assert not judge(replace(good, states=poor.outputs, outputs={}), 30).passed


def test_a_fault_in_centring_is_caught(model_tiny, monkeypatch):
    model = GOLDEN.parent / "cases" / "precision" / "offset_output.onnx"
    job = load_job(model, model.with_suffix(".io.npz"), Reading())
    assert judge(compare(job, model_tiny.compile), 50).passed
    decode = Coding.decode
    monkeypatch.setattr(Coding, "decode", lambda self, held: decode(self, held) + 0.05)
    assert not judge(compare(job, model_tiny.compile), 30).passed


@pytest.mark.parametrize(
    "model",
    [
        *(SAMPLES / f"keras3_16_{kind}.keras" for kind in ("classifier", "stateful", "masked")),
        *(SAMPLES / f"keras3_16_{kind}.keras" for kind in ("encoder_decoder", "front_end")),
        SAMPLES / "caffe_captions.prototxt",
        GOLDEN / "files" / "onnx_bilstm_head.onnx",
    ],
    ids=lambda path: path.stem,
)
def test_pieces_give_the_figures_of_the_whole(model_tiny, monkeypatch, model):
    monkeypatch.setattr(comparing, "_PIECE_VALUES", 1)
    job = load_job(model, model.with_suffix(".io.npz"), Reading(first_axis="batch"))
    report = compare(job, model_tiny.compile)
    loads = model_tiny.compile, ReferenceProgram
    actual, expected = (job.run(comparing.Program(job.graph, load)) for load in loads)
    for name, tally in (report.outputs | report.states).items():
        error = np.square(actual[name] - expected[name]).mean()
        assert tally.overall.error == pytest.approx(error, rel=0.02)
    assert report.outputs.keys() | report.states.keys() == actual.keys()


def test_memory_does_not_grow_with_length(monkeypatch):
    monkeypatch.setattr(comparing, "_PIECE_VALUES", 1 << 14)
    graph, peaks = graph_of(single(Dense, 2, 64)), []
    for steps in 1000, 20_000:
        job = Job(graph, {"x": np.random.default_rng(0).normal(size=(steps, 1, 2))})
        tracemalloc.start()
        compare(job, ReferenceProgram)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_the_noise_floor_is_what_is_left_in_silence():
    report = compare(job_of(copier(), [0.5, 0.01]), as_if(copier(r=-1)))
    assert report.noise_floors == {"h": pytest.approx((20 * np.log10(0.49), -np.inf))}
    assert tables(report)[1].rows == [["h", "-6.2 dBFS", "silent"]]


def test_readings_have_no_noise_floor():
    assert not compare(job_of(copier(), [20, 21]), ReferenceProgram).noise_floors
    job = Job(graph_of(single(GRU, 2, 1)), {"x": np.zeros((3, 1, 2))})
    assert not compare(job, ReferenceProgram).noise_floors


def test_a_cell_that_grows_without_bound_is_reported(model_tiny):
    w, bias = np.array([[0], [0], [1], [0]]), np.array([20, 20, 0, 20])
    layer = LSTM("h", ["x"], w=w, r=np.zeros((4, 1)), bias=bias, activation="relu")
    report = compare(job_of(layer, np.full(40, 10000)), model_tiny.compile)
    assert report.ranges["cell of h"][1] == pytest.approx(400000)
    assert report.saturations == {"h": 37}
    assert summary(report)[-1] == "Saturations of state: 37 in h."


@pytest.mark.parametrize("steps", [1, 5])
def test_silence_is_exact_and_still_makes_a_page(steps):
    report = compare(job_of(copier(), np.zeros(steps)), ReferenceProgram)
    assert "the lowest is exact" in page(report, judge(report, 30), "title", [])


def test_a_call_is_not_cut_if_that_would_change_its_results():
    job = job_of(copier(), [2, 3, 4])
    assert Pieces(job).length == 3
    assert Pieces(replace(job, graph=replace(job.graph, whole_calls=True))).length == 1
