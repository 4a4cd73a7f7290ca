"""``Float21`` operands as float64 values that count the wide format's LSB."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.formats import OPERAND_FRACTION, OPERAND_MAGNITUDE_BITS, WIDE_FRACTION

from ...arithmetic import Fixed, operand_value, widen
from ..machine import Halfwords

Values = NDArray[np.float64]

NUDGE = 1 + 2.0**-50
"""Moves a value of few digits off a tie, away from zero, and past no other rounding boundary."""
ROUNDER = 1.5 * 2.0**52
"""Whatever is added to this in float64 is rounded to a whole number."""

_MAGNITUDES = 1 << OPERAND_MAGNITUDE_BITS
_STEPS = 256.0 ** np.arange(4) * 2.0 ** (WIDE_FRACTION - OPERAND_FRACTION)
_ENDS = _MAGNITUDES * _STEPS[:-1]
_WIDE_ENDS = np.concatenate([-_ENDS[::-1], _ENDS]).astype(np.int64)
_ROUNDERS = ROUNDER * np.concatenate([_STEPS[:0:-1], _STEPS])
_NUDGE = np.array(NUDGE)


@cache
def _halves() -> Values:
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    return from_bits(widen(every))


def from_halves(halves: Halfwords) -> Values:
    return _halves().take(halves)


def from_bits(bits: NDArray[np.integer]) -> Values:
    return operand_value(bits) * 2.0**WIDE_FRACTION


def to_bits(values: Values) -> Fixed:
    sizes = np.abs(values)
    exponents = _ENDS.searchsorted(sizes, "right")
    magnitudes = (sizes / _STEPS.take(exponents)).astype(np.int64)
    return magnitudes + (exponents + len(_STEPS) * np.signbit(values)) * _MAGNITUDES


def from_wide(wide: Fixed) -> Values:
    """``arithmetic.narrow``."""
    rounders = _ROUNDERS.take(_WIDE_ENDS.searchsorted(wide))
    values = wide * _NUDGE
    values += rounders
    values -= rounders
    return values
