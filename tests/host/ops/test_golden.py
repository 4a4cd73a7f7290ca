"""Every operator against the results of its own implementation."""

import numpy as np
import pytest

import tidegate
from support import golden
from support.devices import Float64Device, assert_same_bits
from support.operators import FAMILIES, operator_of
from tidegate import ops

REFUSED = {
    "armnn_lstm__all_options": "layer_norm_enabled",
    "armnn_lstm__all_options_cifg": "layer_norm_enabled",
    "armnn_lstm__layer_norm": "layer_norm_enabled",
    "armnn_lstm__layer_norm_small_variance": "layer_norm_enabled",
    "onnx_lstm__activation_parameters": "Softsign",
    "onnx_rnn__activation_parameters": "LeakyRelu",
}
DEFECT = "armnn_lstm__quirk_activation_none"
CASES = [name for name in golden.names(*FAMILIES) if name not in {*REFUSED, DEFECT}]


def run(case, **changes):
    return operator_of(case)(**case.inputs | case.attrs | changes)


def assert_matches(result, case, tolerance=golden.TOLERANCE):
    for field, expected in case.outputs.items():
        golden.assert_close(getattr(result, field), expected, field, tolerance)


@pytest.mark.parametrize("name", CASES)
def test_float64(name):
    case = golden.load(name)
    assert_matches(run(case, device=Float64Device()), case, tolerance=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_default_device(name):
    case = golden.load(name)
    result = run(case)
    assert_matches(result, case)
    assert {field.dtype for field in result} == {np.dtype(np.float32)}


@pytest.mark.parametrize("rtl", ["rtl_tiny", pytest.param("rtl_85f", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [*CASES, DEFECT])
def test_rtl_has_the_models_bits(name, rtl, request):
    case = golden.load(name)
    actual, expected = run(case, device=request.getfixturevalue(rtl)), run(case)
    for field in expected._fields:
        assert_same_bits(getattr(actual, field), getattr(expected, field), field)


@pytest.mark.parametrize("name", REFUSED)
def test_refused_by_name(name):
    with pytest.raises(tidegate.UnsupportedError, match=REFUSED[name]):
        run(golden.load(name))


def test_no_activation_follows_the_equation_and_not_arm_nns_defect():
    case = golden.load(DEFECT)
    given, result = case.inputs, run(case)
    gate = (
        given["input"] @ given["input_to_output_weights"].T
        + given["output_state_in"] @ given["recurrent_to_output_weights"].T
        + given["output_gate_bias"]
    )
    golden.assert_close(result.cell_state_out, case.outputs["cell_state_out"])
    golden.assert_close(result.output, case.outputs["cell_state_out"] / (1 + np.exp(-gate)))


@pytest.mark.parametrize("name", [name for name in CASES if name.endswith("all_options")])
def test_float16_in_and_out(name):
    case = golden.load(name)
    halves = {key: value.astype(np.float16) for key, value in case.inputs.items()}
    result = run(case, **halves, dtype=np.float16)
    assert_matches(result, case)
    assert {field.dtype for field in result} == {np.dtype(np.float16)}


@pytest.mark.parametrize(
    ("name", "transposed"),
    [
        ("caffe_lstm__square_w_x", ["w_x"]),
        ("caffe_rnn__square", ["w_xh", "w_sh", "w_hh", "w_ho"]),
    ],
)
def test_caffes_own_layout(name, transposed):
    case = golden.load(name)
    blobs = {key: case.inputs[key].T for key in transposed}
    assert_matches(run(case, **blobs, weight_layout="caffe"), case)


def test_two_calls_are_joined_by_their_states_and_by_nothing_else(model_tiny):
    case = golden.load("caffe_lstm__two_calls")
    x, cont = case.inputs.pop("x"), case.inputs.pop("cont")

    def half(steps, **state):
        return ops.caffe_lstm(x[steps], cont[steps], **case.inputs, **state, device=model_tiny)

    fresh = half(slice(6, 12))
    first = half(slice(0, 6))
    assert_same_bits(half(slice(6, 12)).h, fresh.h)
    second = half(slice(6, 12), h_0=first.h_t, c_0=first.c_t)
    assert_same_bits(np.concatenate([first.h, second.h]), half(slice(0, 12)).h)
    assert not np.array_equal(second.h, fresh.h)
