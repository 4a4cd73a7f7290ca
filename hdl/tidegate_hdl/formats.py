"""Number formats: floating point going into a product, fixed point everywhere after it."""

from amaranth.hdl import signed
from amaranth.lib import data

FLOAT16_MAX_BITS = 0x7BFF

WEIGHT_FRACTION = 24

OPERAND_MAGNITUDE_BITS = 18
OPERAND_FRACTION = 26
OPERAND_SIZE_MASK = (1 << 20) - 1
"""All of a ``Float21`` but its sign. Infinity and NaN become this, which is past every limit."""

# A sum of products. Each product is exact, then rounded to this LSB, ties away from zero.
SUM_BITS = 48
SUM_FRACTION = 24

# Gates, state and all else inside the cell.
WIDE_BITS = 36
WIDE_FRACTION = 20
WIDE_ONE = 1 << WIDE_FRACTION
WIDE_MAX = (1 << (WIDE_BITS - 1)) - 1
WIDE_MIN = -WIDE_MAX - 1
Wide = signed(WIDE_BITS)

# The cell floors a sum to the wide format. Adding this to the bias makes that round to nearest.
SUM_ROUNDING = 1 << (SUM_FRACTION - WIDE_FRACTION - 1)


class Float16(data.Struct):
    """IEEE 754 binary16."""

    fraction: 10
    exponent: 5
    sign: 1


class Float21(data.Struct):
    """An operand: ``magnitude * 256**exponent * 2**-OPERAND_FRACTION``.

    It holds every fp16 exactly, fills a multiplier's port, and keeps 2^-18 below 1. The exponent is
    the smallest that serves, so that magnitudes order as their bits do.
    """

    magnitude: OPERAND_MAGNITUDE_BITS
    exponent: 2
    sign: 1


class Weight(data.Struct):
    """An fp16 value as ``magnitude * 16**exponent * 2**-WEIGHT_FRACTION``.

    It fills one RAM word, and leaves a lane only whole nibbles to shift by.
    """

    magnitude: 14
    exponent: 3
    sign: 1
