"""``arithmetic.dot`` for a whole matrix, at a fraction of its cost.

A product has 29 digits, so it is exact in float64, and with a nudged weight it is never a tie.
Adding each in turn to ``ROUNDER`` then rounds and sums them in one pass. ``np.einsum`` does just
that, but does not promise to, so each shape is tried before it is trusted.
"""

from functools import cache, lru_cache

import numpy as np

from tidegate_hdl.formats import SUM_BITS, SUM_FRACTION, WIDE_FRACTION

from ...arithmetic import Fixed
from ..machine import Halfwords
from .operands import NUDGE, ROUNDER, Values

_BATCH_PRODUCTS = 1 << 16  # small enough to stay in the cache


@cache
def _nudged() -> Values:
    """Each fp16 value, scaled for operands that count wide LSBs. Infinities and NaNs are zero."""
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    scale = 2.0 ** (SUM_FRACTION - WIDE_FRACTION) * NUDGE
    return np.where(np.isfinite(every), every, 0).astype(np.float64) * scale


def _in_turn(operands: Values, weights: Values) -> Values:
    """The first row of ``weights`` is what the sums start from."""
    padded = np.empty((len(operands), len(weights)))
    padded[:, 0], padded[:, 1:] = 1, operands
    return np.einsum("ni,ij->nj", padded, weights)


@lru_cache(maxsize=4096)
def _adds_in_turn(rows: int, length: int, sums: int) -> bool:
    """Each of these products rounds to zero, but any two that were added first would not."""
    weights = np.full((length, sums), 0.4)
    weights[0] = ROUNDER
    return bool((_in_turn(np.ones((rows, length - 1)), weights) == ROUNDER).all())


class Products:
    """``[operands, sums]`` fp16 weights, prepared for multiplying."""

    def __init__(self, weights: Halfwords) -> None:
        self._weights = np.empty((len(weights) + 1, weights.shape[1]))
        self._weights[0] = ROUNDER
        _nudged().take(weights, out=self._weights[1:], mode="wrap")
        self.limit = 2.0**SUM_BITS / (np.abs(self._weights[1:]).sum(axis=0).max() + 1)
        """Up to this operand, the nudge stays below half an LSB and the sums near ``ROUNDER``."""

    def __call__(self, operands: Values) -> Fixed:
        """The ``[rows, sums]`` for ``[rows, operands]``, in their low ``SUM_BITS`` alone."""
        if _adds_in_turn(len(operands), *self._weights.shape):
            return _in_turn(operands, self._weights).view(np.int64)
        weights, batch = self._weights[1:].T, max(_BATCH_PRODUCTS // self._weights.size, 1)
        pieces = [
            np.rint(operands[start : start + batch, None] * weights).sum(axis=-1)
            for start in range(0, len(operands), batch)
        ]
        return np.concatenate(pieces).astype(np.int64)
