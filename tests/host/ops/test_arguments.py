"""Bad arguments are refused under the caller's own names, and unusual good ones are taken."""

import re

import numpy as np
import pytest

import tidegate
from support import golden
from support.devices import Float64Device, assert_same_bits
from support.operators import operator_of

CASES = {
    name: golden.load(name)
    for name in [
        "tf_block_cell__all_options",
        "tf_block_lstm__peephole",
        "tf_block_lstm__v2_defaults",
        "caffe_lstm__all_options",
        "caffe_rnn__all_options",
        "armnn_lstm__peephole",
        "armnn_lstm__projection_clip_square",
        "onnx_lstm__all_options",
        "onnx_lstm__layout",
        "onnx_gru__all_options",
        "onnx_rnn__all_options",
    ]
}
OPTIONAL = {
    *("B", "P", "sequence_lens", "initial_h", "initial_c", "seq_len_max"),
    *("output_state_in", "cell_state_in", "projection_bias"),
}
UNBOUNDED = {"W", "B", "w", "b", "w_x", "w_x_static", "bias", "w_xh", "w_sh", "w_ho"}
UNBOUNDED |= {"bias_h", "bias_o", "projection_bias"}
for gate in ("input", "forget", "cell", "output"):
    UNBOUNDED |= {f"input_to_{gate}_weights", f"{gate}_gate_bias", f"{gate}_bias"}
every_case = pytest.mark.parametrize("name", CASES)


def run(name, **changes):
    case = CASES.get(name) or golden.load(name)
    return operator_of(case)(**case.inputs | case.attrs | changes)


def with_first(array, value):
    array = array.astype(np.float64)
    array.flat[0] = value
    return array


@every_case
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e39])
def test_bad_value(name, value):
    for key, array in CASES[name].inputs.items():
        with pytest.raises(tidegate.InputError, match=rf"^{key}\b.*expected"):
            run(name, **{key: with_first(array, value)})


@every_case
def test_value_just_past_float16(name):
    """Weights on the input, and biases, may be that large. Nothing else may."""
    for key, array in CASES[name].inputs.items():
        change = {key: with_first(array, 65520)}
        unused = key in ("wci", "wcf", "wco") and not CASES[name].attrs.get("use_peephole")
        if key in UNBOUNDED or unused:
            expected = run(name, **change, device=Float64Device())
            golden.assert_close(run(name, **change)[-1], expected[-1])
        else:
            with pytest.raises(tidegate.InputError, match=rf"^{key}\b.*65520"):
                run(name, **change)


@every_case
def test_wrong_shape(name):
    for key, array in CASES[name].inputs.items():
        for axis in range(array.ndim):
            longer = np.concatenate([array, array.take([0], axis)], axis)
            has_cont = "cont" in CASES[name].inputs
            is_sequence = key in ("x", "X", "input") and array.ndim == 3
            if is_sequence and not has_cont and axis == CASES[name].attrs.get("layout", 0):
                continue  # any number of steps is right
            with pytest.raises(tidegate.InputError, match=rf"(?=.*\b{key}\b).*expected \["):
                run(name, **{key: longer})


@every_case
def test_missing_tensor(name):
    case = CASES[name]
    optional = OPTIONAL | {"h_0"} if "caffe_rnn" in name else OPTIONAL
    if not case.attrs.get("use_peephole"):
        optional = optional | {"wci", "wcf", "wco"}
    for key in case.inputs.keys() - optional:
        rest = {other: value for other, value in case.inputs.items() if other != key}
        for arguments in (rest, rest | {key: None}):
            with pytest.raises(tidegate.InputError, match=rf"(?=.*\b{key}\b).*missing"):
                operator_of(case)(**arguments, **case.attrs)


@every_case
@pytest.mark.parametrize(
    "change", [{"units": 3}, {"dtype": np.int8}, {"dtype": "wide"}, {"device": "rtl"}], ids=str
)
def test_bad_keyword(name, change):
    with pytest.raises(tidegate.InputError, match=next(iter(change))):
        run(name, **change)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("tf_block_lstm__peephole", {"seq_len_max": 9}, "seq_len_max holds 9"),
        ("tf_block_lstm__peephole", {"seq_len_max": 1.5}, "seq_len_max holds 1.5"),
        ("tf_block_lstm__peephole", {"forget_bias": np.inf}, "(b + forget_bias)[17] is inf"),
        ("tf_block_lstm__peephole", {"cell_clip": np.nan}, "cell_clip is nan"),
        ("tf_block_lstm__peephole", {"use_peephole": "no"}, "use_peephole is 'no'"),
        ("tf_block_lstm__v2_defaults", {"forget_bias": 1.0}, "forget_bias"),
        ("caffe_lstm__all_options", {"num_output": 8}, "H = 8 from num_output"),
        ("caffe_lstm__all_options", {"expose_hidden": False}, "expose_hidden is false"),
        ("caffe_lstm__all_options", {"weight_layout": "caffe"}, "expected [4H, I] = [36, 17]"),
        ("caffe_lstm__all_options", {"weight_layout": "auto"}, "'ascend' or 'caffe'"),
        ("armnn_lstm__peephole", {"cifg_enabled": True}, "cifg_enabled=False"),
        ("armnn_lstm__peephole", {"peephole_enabled": False}, "peephole_enabled=True"),
        ("armnn_lstm__peephole", {"clipping_thres_cell": -1}, "clipping_thres_cell is -1"),
        ("armnn_lstm__peephole", {"clipping_thres_proj": 1}, "needs projection_enabled"),
        ("armnn_lstm__peephole", {"activation_func": 2}, "activation_func 2"),
        ("armnn_lstm__layer_norm", {"layer_norm_enabled": False}, "cell_layer_norm_weights"),
        ("armnn_lstm__projection_no_bias", {"projection_enabled": False}, "projection_weights"),
        ("onnx_gru__lens", {"direction": "backward"}, "direction is 'backward'"),
        ("onnx_gru__lens", {"direction": "bidirectional"}, "D = 2 from direction"),
        ("onnx_gru__lens", {"hidden_size": 3}, "H = 3 from hidden_size"),
        ("onnx_gru__lens", {"layout": 2}, "layout is 2"),
        ("onnx_gru__lens", {"clip": 0}, "clip is 0"),
        ("onnx_gru__lens", {"sequence_lens": [1, 2, -3, 4]}, "sequence_lens holds -3"),
        ("onnx_gru__lens", {"activations": ["Tanh"]}, "activations has 1"),
        ("onnx_gru__lens", {"activations": ["Elu", "Tanh"]}, "Elu, which is not supported"),
        ("onnx_gru__lens", {"activations": "Tanh"}, "expected a list"),
        ("onnx_gru__lens", {"activation_alpha": [0.5]}, "activation_alpha has [0.5] left"),
    ],
)
def test_bad_option(name, change, message):
    with pytest.raises(tidegate.Error, match=re.escape(message)):
        run(name, **change)


def test_position_is_in_the_callers_axes():
    X = CASES["onnx_lstm__layout"].inputs["X"].copy()
    X[2, 1, 4] = np.nan
    with pytest.raises(tidegate.InputError, match=re.escape("X[2, 1, 4] is nan")):
        run("onnx_lstm__layout", X=X)


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, np.asfortranarray, lambda array: array.astype(">f8")],
    ids=["list", "fortran", "big-endian"],
)
@every_case
def test_arrays_as_people_have_them(name, convert):
    converted = {key: convert(array) for key, array in CASES[name].inputs.items()}
    for actual, expected in zip(run(name, **converted), run(name), strict=True):
        assert_same_bits(actual, expected)


@every_case
def test_arguments_are_left_as_they_were(name):
    run(name)
    for key, array in golden.load(name).inputs.items():
        assert_same_bits(CASES[name].inputs[key], array, key)


@pytest.mark.parametrize(
    ("name", "key"), [("tf_block_lstm__short_seq_len_max", "x"), ("onnx_lstm__reverse_lens", "X")]
)
def test_padding_is_not_read(name, key):
    inputs = golden.load(name).inputs
    x = inputs[key].copy()
    lengths = np.broadcast_to(inputs.get("sequence_lens", inputs.get("seq_len_max")), x.shape[1])
    x[np.arange(len(x))[:, None] >= lengths] = np.nan
    assert np.isnan(x).any()
    assert_same_bits(run(name, **{key: x})[1], run(name)[1])


def test_bias_and_cell_state_keep_more_than_float16():
    inputs = CASES["caffe_lstm__all_options"].inputs
    bias = inputs["bias"].copy()
    bias[9:18] = 6e4  # opens the forget gate
    changes = {"bias": bias, "c_0": inputs["c_0"] + 2049, "cont": np.ones((10, 3), bool)}
    expected = run("caffe_lstm__all_options", **changes, device=Float64Device())
    # fp16 would be off by up to 1; a gate that stops at 1 − 2^-18 loses 0.08 in ten steps.
    np.testing.assert_allclose(
        run("caffe_lstm__all_options", **changes).c_t, expected.c_t, atol=0.1
    )


def test_no_steps_return_the_initial_state():
    inputs = CASES["caffe_lstm__all_options"].inputs
    result = run("caffe_lstm__all_options", x=inputs["x"][:0], cont=inputs["cont"][:0])
    assert result.h.shape == (0, 3, 9)
    golden.assert_close(result.c_t, inputs["c_0"], tolerance=2**-20)
    assert_same_bits(result.h_t, inputs["h_0"])


def test_overflow_in_reverse_is_named_in_the_callers_order():
    X = np.zeros((5, 1, 4))
    X[4] = 60000
    with pytest.raises(tidegate.InputError, match=r"X\[4, 0, 0\] is 60000"):
        tidegate.ops.onnx_rnn(X, np.full((1, 1, 4), 100), [[[0]]], direction="reverse")


def test_saturation_is_reported_and_its_state_can_be_passed_back():
    cs = [[32767.5]]
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="saturated"):
            cs = tidegate.ops.lstm_block_cell(
                [[0]], cs, [[0]], np.zeros((2, 4)), b=[30] * 4, cell_clip=0
            ).cs
        assert cs == 32768


def test_no_streams():
    result = run("onnx_lstm__minimal", X=np.zeros((7, 0, 5)))
    assert [field.shape for field in result] == [(7, 1, 0, 17), (1, 0, 17), (1, 0, 17)]
