"""Arrays are taken as people have them."""

import numpy as np
import pytest

from support.networks import assert_same_bits, single
from tidegate import LSTM, InputError
from tidegate.compiler.arrays import as_array, to_floats

X = np.arange(24.0).reshape(2, 3, 4) % 2


@pytest.mark.parametrize(
    "x",
    [
        *(X.astype(dtype) for dtype in (">f2", ">f4", "f2", "g", "i1", ">u8", bool)),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=2)[..., ::2],
        np.ma.array(X),
        X.tolist(),
    ],
)
def test_every_form_gives_the_same_result(model_tiny, x):
    program = model_tiny.load(single(LSTM, 4, 2))
    assert_same_bits(program.run({"x": x}), program.run({"x": X}))


def test_torch_tensors_are_taken_with_gradients_and_in_bfloat16():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
    np.testing.assert_array_equal(as_array(tensor, "x"), X)


@pytest.mark.parametrize("value", [None, 1j, "1", [1, None], {}, np.ma.masked_equal(X, 1)])
def test_anything_else_is_refused_by_name(value):
    with pytest.raises(InputError, match=r"^bias "):
        as_array(value, "bias")


def test_widening_is_exact():
    bits = np.arange(1 << 16, dtype=np.uint16)
    np.testing.assert_array_equal(to_floats(bits), bits.view(np.float16))
