"""Seeded numbers that crowd around the places where arithmetic goes wrong."""

import numpy as np

from tidegate_hdl.formats import (
    FLOAT16_MAX_BITS,
    OPERAND_SIZE_MASK,
    WIDE_BITS,
    WIDE_MAX,
    WIDE_MIN,
    WIDE_ONE,
)
from tidegate_hdl.isa import Function, Shaper
from tidegate_hdl.protocol import pack
from tidegate_sim.arithmetic import Shaping, narrow, widen

_MAGNITUDES = np.arange(FLOAT16_MAX_BITS + 1, dtype=np.uint16)
FINITE_HALVES = np.concatenate([_MAGNITUDES, _MAGNITUDES | 0x8000]).view(np.float16)

_LANDMARKS = np.array([0, WIDE_ONE // 2, WIDE_ONE, 2 * WIDE_ONE, WIDE_MAX // 2 + 1, WIDE_MAX + 1])


def halves(rng, shape):
    """Finite fp16 values, with every exponent equally likely and many extreme fractions."""
    extreme = rng.choice([0, 1, 0x200, 0x3FF], shape)
    fraction = np.where(rng.random(shape) < 0.3, extreme, rng.integers(1 << 10, size=shape))
    bits = rng.integers(2, size=shape) << 15 | rng.integers(31, size=shape) << 10 | fraction
    return bits.astype(np.uint16).view(np.float16)


def fixed(rng, shape, bits=WIDE_BITS):
    """Values at the wide LSB: of any size up to ``bits``, near 1, or a step from a landmark."""
    any_size = rng.integers(-1 << bits - 1, 1 << bits - 1, shape) >> rng.integers(bits, size=shape)
    ordinary = rng.integers(-2 * WIDE_ONE, 2 * WIDE_ONE, shape)
    landmark = rng.choice(_LANDMARKS, shape) * rng.choice([-1, 1], shape)
    landmark += rng.choice([-1, 0, 0, 1], shape)
    values = np.choose(rng.integers(3, size=shape), [any_size, ordinary, landmark])
    return np.clip(values, -1 << bits - 1, (1 << bits - 1) - 1)


def shaping(rng):
    """Any function, with each bound as often absent as not."""
    low, high = sorted(fixed(rng, 2).tolist())
    return Shaping(
        int(rng.choice([low, WIDE_MIN])),
        int(rng.choice([high, WIDE_MAX])),
        Function(rng.choice([0, 0, 1, 2])),
    )


def shaper_bits(shaping):
    return pack(Shaper, shaping._asdict())


def field(layout, name, bits):
    """One field of each bit pattern, which may be longer than NumPy's integers."""
    found = layout.as_shape()[name]
    return np.array([int(word) >> found.offset & (1 << found.width) - 1 for word in bits])


def operands(rng, shape):
    """``Float21`` bits of any size: fp16 values, rounded wide values, and any pattern at all."""
    patterns = rng.integers(2 * (OPERAND_SIZE_MASK + 1), size=shape)
    kinds = [widen(halves(rng, shape)), narrow(fixed(rng, shape)), patterns]
    return np.choose(rng.integers(len(kinds), size=shape), kinds)


def recoded(weights):
    """``Weight`` bits, by the format's definition: the least exponent at which the value fits."""
    whole = np.abs(weights.astype(np.float64) * 2**24).astype(np.int64)
    exponent = sum((whole >> 4 * n >= 1 << 14).astype(np.int64) for n in range(8))
    return whole >> 4 * exponent | exponent << 14 | np.signbit(weights).astype(np.int64) << 17


def assert_equal(actual, expected, name, **inputs):
    """Compare integers, and report the first difference in hex, with the inputs behind it."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"{name} is {actual.shape}, not {expected.shape}"
    assert actual.size, f"no {name} to compare"
    if len(wrong := np.flatnonzero(actual != expected)):
        at = wrong[0]
        causes = "".join(f", {key} = {int(values[at]):#x}" for key, values in inputs.items())
        raise AssertionError(
            f"{name}[{at}] is {int(actual[at]):#x}, not {int(expected[at]):#x}{causes}"
            f" ({len(wrong)} of {actual.size} differ)"
        )
