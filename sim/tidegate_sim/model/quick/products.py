"""``arithmetic.dot`` for a whole matrix, at a fraction of its cost.

In units of 2**-24 every fp16 value is an integer, so a product in the sum's LSBs is ``a·b / 2**24``
and flooring it drops the low 24 bits of ``a·b``. Wrapping 32-bit multiplies give those bits. BLAS
gives the sum without floors, and the difference is so near an integer that rounding makes it exact.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.formats import FLOAT16_MAX_BITS, SUM_FRACTION

from ..arithmetic import Fixed
from .machine import Halfwords

_BATCH_PRODUCTS = 1 << 17  # small enough to stay in the cache
_KEPT_BITS = 16  # of each dropped fraction, so 8,192 of them err by at most 1/8
_SHIFT = np.array(32 - _KEPT_BITS, np.uint32)


@cache
def _tables() -> tuple[NDArray[np.float64], NDArray[np.uint32]]:
    """Each fp16 value, and its low bits as an integer. Infinities and NaNs count as zero."""
    bits = np.arange(1 << 16, dtype=np.uint16)
    values = (bits * (bits & 0x7FFF <= FLOAT16_MAX_BITS)).view(np.float16).astype(np.float64)
    return values, (values * 2.0**SUM_FRACTION).astype(np.int64).astype(np.uint32)


class Products:
    """``[operands, sums]`` fp16 weights, prepared for multiplying."""

    def __init__(self, weights: Halfwords) -> None:
        self._values, self._integers = _tables()
        self._weights = self._values.take(weights)
        self._weights *= 2.0**SUM_FRACTION
        # NumPy is quick only along a long last axis.
        self._axis = 2 if weights.shape[1] < min(len(weights), 32) else 1
        self._wrapped = self._integers.take(weights.T if self._axis == 2 else weights)
        self._wrapped <<= 32 - SUM_FRACTION
        self._batch = max(_BATCH_PRODUCTS // weights.size, 1)

        gain = np.abs(self._weights).sum(axis=0).max()
        limit = min(2.0**51 / (len(weights) * gain + 1), 65504)
        self.limit = int(np.float16(limit).view(np.uint16))
        """Up to this operand, as fp16 bits, the rounding inside BLAS errs by about 1/4 at most."""

    def __call__(self, operands: Halfwords) -> Fixed:
        """The ``[rows, sums]`` for ``[rows, operands]``."""
        integers = self._integers.take(operands)
        integers = integers[:, :, None] if self._axis == 1 else integers[:, None]
        if len(integers) <= self._batch:
            dropped = self._dropped(integers)
        else:
            starts = range(0, len(integers), self._batch)
            dropped = np.concatenate([self._dropped(integers[s : s + self._batch]) for s in starts])
        sums = self._values.take(operands).dot(self._weights)
        sums -= dropped * 2.0**-_KEPT_BITS
        return np.rint(sums, sums).astype(np.int64)

    def _dropped(self, integers: NDArray[np.uint32]) -> NDArray[np.uint32]:
        fractions = integers * self._wrapped
        fractions >>= _SHIFT
        return np.add.reduce(fractions, self._axis, np.uint32)
