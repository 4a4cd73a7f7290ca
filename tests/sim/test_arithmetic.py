"""The NumPy arithmetic, against exact fractions and float64."""

import math
from fractions import Fraction

import numpy as np
import pytest

from support.core import values
from tidegate_hdl.formats import SUM_BITS, SUM_FRACTION, WIDE_MAX, WIDE_MIN, WIDE_ONE
from tidegate_hdl.isa import Function, Position
from tidegate_sim import arithmetic
from tidegate_sim.arithmetic import Shaping

SUM_ONE = 1 << SUM_FRACTION
TRUE = {Function.SIGMOID: lambda x: (1 + np.tanh(x / 2)) / 2, Function.TANH: np.tanh}


def exact(bits):
    """An fp16 bit pattern's value, by IEEE 754's definition."""
    sign, exponent, fraction = bits >> 15, bits >> 10 & 31, bits & 1023
    significand = Fraction(fraction, 1024) + (exponent > 0)
    return (-1) ** sign * significand * Fraction(2) ** (max(exponent, 1) - 15)


def exact_operand(bits):
    """A ``Float21`` bit pattern's value."""
    sign, exponent, magnitude = bits >> 20, bits >> 18 & 3, bits & 0x3FFFF
    return (-1) ** sign * Fraction(magnitude * 256**exponent, 1 << 26)


def away_from_zero(value):
    return math.floor(abs(value) + Fraction(1, 2)) * (-1 if value < 0 else 1)


def test_every_finite_fp16_is_an_operand_and_they_order_as_their_bits_do():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    assert (np.diff(arithmetic.widen(halves)) > 0).all()
    for each in (halves, -halves):
        np.testing.assert_array_equal(arithmetic.operand_value(arithmetic.widen(each)), each)


def test_narrow_rounds_to_the_finest_step_that_serves_with_ties_away_from_zero():
    edges = np.array([1 << 12, 1 << 20, 1 << 28])[:, None] + [-513, -512, -3, -2, -1, 0, 2, 512]
    wide = np.r_[values.fixed(np.random.default_rng(0), 2000), edges.ravel(), -edges.ravel()]
    for value, bits in zip(wide.tolist(), arithmetic.narrow(wide).tolist(), strict=True):
        steps = (Fraction(256**exponent, 1 << 26) for exponent in range(4))
        counts = ((away_from_zero(Fraction(value, WIDE_ONE) / step), step) for step in steps)
        assert exact_operand(bits) == next(n * step for n, step in counts if abs(n) < 1 << 18)


@pytest.mark.parametrize("length", [1, 40])
def test_dot_rounds_each_exact_product_and_wraps(length):
    rng, shape = np.random.default_rng(0), (2000 // length, length)
    weights, operands = values.halves(rng, shape), rng.integers(1 << 21, size=shape)
    operands[::2] &= -1 << 14  # few digits, so that some products are ties
    rows = zip(weights.view(np.uint16).tolist(), operands.tolist(), strict=True)
    products = [
        [exact(w) * exact_operand(x) * SUM_ONE for w, x in zip(*row, strict=True)] for row in rows
    ]
    assert any(product.denominator == 2 for row in products for product in row)
    totals = [sum(map(away_from_zero, row)) for row in products]
    half = 1 << SUM_BITS - 1
    assert arithmetic.dot(weights, operands).tolist() == [
        (t + half) % (2 * half) - half for t in totals
    ]


def test_product_rounds_ties_upward_and_saturates():
    a, b = values.fixed(np.random.default_rng(0), (2, 20_000))
    true = [
        (2 * x * y + WIDE_ONE) // (2 * WIDE_ONE)
        for x, y in zip(a.tolist(), b.tolist(), strict=True)
    ]
    held, over = arithmetic.product(a, b)
    assert held.tolist() == [min(max(t, WIDE_MIN), WIDE_MAX) for t in true]
    assert over.tolist() == [not WIDE_MIN <= t <= WIDE_MAX for t in true]


def test_to_float16_gives_the_nearest_value_and_breaks_ties_to_even():
    rng = np.random.default_rng(0)
    ties = (2 * rng.integers(1024, 2048, 500) + 1) << rng.integers(23, size=500)
    wide = np.concatenate([values.fixed(rng, 1000), ties - 1, ties, -ties, ties + 1])
    rounded = arithmetic.to_float16(wide).view(np.uint16)
    for value, bits in zip(wide.tolist(), rounded.tolist(), strict=True):
        magnitude = bits & 0x7FFF
        rivals = range(max(magnitude - 1, 0), magnitude + 2)
        best = min(rivals, key=lambda m: (abs(exact(m) * WIDE_ONE - abs(value)), m % 2))
        assert bits == best | (value < 0) << 15


@pytest.mark.parametrize("function", TRUE)
def test_interpolate_is_within_its_bound_and_monotonic(function):
    inside = np.arange(-17 * WIDE_ONE, 17 * WIDE_ONE, 101)
    x = np.sort(np.concatenate([inside, values.fixed(np.random.default_rng(0), 5000)]))
    y = arithmetic.interpolate(x, function)
    assert np.abs(y / WIDE_ONE - TRUE[function](x / WIDE_ONE)).max() <= 2**-15
    assert (np.diff(y) >= 0).all()
    assert (y[0], y[-1]) == (TRUE[function](-1e3) * WIDE_ONE, WIDE_ONE)


def whole_number_cell(sums, state, mode, blend):
    """The equations of ``isa`` in integers that cannot overflow, with only a written t held."""

    def clamp(value, shaping):
        low = shaping.low if shaping.low > WIDE_MIN else -math.inf
        return min(max(value, low), shaping.high if shaping.high < WIDE_MAX else math.inf)

    def shape(value, shaping):
        if shaping.function == Function.IDENTITY:
            return clamp(value, shaping)
        return int(arithmetic.interpolate(np.array(clamp(value, shaping)), shaping.function))

    def times(a, b):
        return math.floor(Fraction(a * b, WIDE_ONE) + Fraction(1, 2))

    i, f, g, o = (shape(s * WIDE_ONE // SUM_ONE, m) for s, m in zip(sums, mode, strict=False))
    kept = times(f, state)
    t = clamp((o if blend else kept) + times(i, g), mode[Position.STATE])
    if blend:
        y = times(WIDE_ONE - f, shape(t, mode[Position.OUTPUT])) + kept
        return y, y, False
    held = min(max(t, WIDE_MIN), WIDE_MAX)
    return times(o, shape(held, mode[Position.OUTPUT])), held, held != t


@pytest.mark.parametrize("blend", [False, True])
def test_a_cell_is_exact_unless_it_flags_an_overflow(blend):
    rng, clean = np.random.default_rng(0), 0
    for _ in range(100):
        mode = [values.shaping(rng) for _ in Position]
        sums = values.fixed(rng, (4, 30), 40) * (SUM_ONE // WIDE_ONE) + rng.integers(16, size=30)
        state = values.fixed(rng, 30)
        result = arithmetic.cell(list(sums), state, mode, blend)
        for unit in np.flatnonzero(~result.overflow):
            expected = whole_number_cell(sums[:, unit].tolist(), int(state[unit]), mode, blend)
            assert tuple(field[unit] for field in result[:3]) == expected
            clean += 1
    assert clean > 2000


def test_a_cell_is_an_lstm_or_with_blend_a_gru():
    sigmoid, tanh = (Shaping(function=function) for function in TRUE)
    *real, c = np.random.default_rng(0).normal(0, 2, (5, 2000))
    sums, state = (
        [np.rint(r * SUM_ONE).astype(int) for r in real],
        np.rint(c * WIDE_ONE).astype(int),
    )
    i, f, _, o = map(TRUE[Function.SIGMOID], real)

    lstm = arithmetic.cell(sums, state, [sigmoid, sigmoid, tanh, sigmoid, Shaping(), tanh], False)
    new_c = f * c + i * np.tanh(real[2])
    np.testing.assert_allclose(lstm.state / WIDE_ONE, new_c, atol=1e-4)
    np.testing.assert_allclose(lstm.y / WIDE_ONE, o * np.tanh(new_c), atol=1e-4)

    gru = arithmetic.cell(sums, state, [sigmoid, sigmoid, *[Shaping()] * 3, tanh], True)
    h = (1 - f) * np.tanh(real[3] + i * real[2]) + f * c
    np.testing.assert_allclose([gru.y / WIDE_ONE, gru.state / WIDE_ONE], [h, h], atol=1e-4)
    assert not (lstm.overflow | lstm.saturated | gru.overflow).any()
