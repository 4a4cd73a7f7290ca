"""The arithmetic blocks over whole input ranges, against NumPy's IEEE arithmetic."""

import numpy as np
import pytest

from support.core import values
from support.core.sweep import InterpolatorInLuts, Products, sweeper
from support.core.values import FINITE_HALVES, assert_equal, field, fixed, halves
from tidegate_hdl.cell.activation import Interpolator
from tidegate_hdl.cell.narrower import Narrower
from tidegate_hdl.cell.rounder import Rounder
from tidegate_hdl.formats import SUM_FRACTION, WIDE_BITS, WIDE_MAX, WIDE_MIN, WIDE_ONE, Weight
from tidegate_hdl.isa import Function
from tidegate_hdl.recoders import WeightRecoder, Widener
from tidegate_sim.arithmetic import interpolate, narrow, operand_value, widen, wrap

slow = pytest.mark.slow
PARTS = 4
EVERY_OPERAND = np.arange(1 << 21)


def bits_of(numbers):
    return numbers.view(np.uint16).astype(np.int64)


def check_products(weights, operands):
    sweep, scaled = sweeper(Products), operand_value(operands) * 2.0**SUM_FRACTION
    for weight in weights:
        exact = scaled * float(weight)  # float64 holds the 29 bits of a product
        expected = np.copysign(np.floor(np.abs(exact)) + (np.abs(exact) % 1 >= 0.5), exact)
        for lane in range(3):
            items = operands | int(weight.view(np.uint16)) << 21 | 1 << 37 + lane
            name = f"in lane {lane}, {weight} times operand"
            assert_equal(sweep(items), wrap(expected.astype(np.int64)), name, operand=operands)


def test_every_fp16_operand_and_as_many_wider_ones_times_some_weights():
    rng = np.random.default_rng(0)
    corners = np.array([0, 0x8000, 1, 0x83FF, 0x0400, 0x3C00, 0x7BFF, 0xFBFF], np.uint16)
    operands = np.concatenate([widen(FINITE_HALVES), rng.choice(EVERY_OPERAND, 1 << 16)])
    check_products([*corners.view(np.float16), *halves(rng, 40)], operands)


@slow
def test_every_operand_times_a_weight_of_every_exponent():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=31) << 15 | np.arange(31) << 10 | rng.integers(1 << 10, size=31)
    check_products(bits.astype(np.uint16).view(np.float16), EVERY_OPERAND)


@slow
@pytest.mark.parametrize("part", range(PARTS))
def test_every_finite_weight_times_many_operands(part):
    rng = np.random.default_rng(part)
    for weights in np.split(FINITE_HALVES[part::PARTS], 16):
        check_products(weights, values.operands(rng, 1 << 13))


def test_the_weight_recoder_is_exact_for_every_finite_value():
    bits = bits_of(FINITE_HALVES)
    weights = sweeper(WeightRecoder)(bits)
    size = field(Weight, "magnitude", weights) * 16.0 ** field(Weight, "exponent", weights) / 2**24
    actual = np.where(field(Weight, "sign", weights), -size, size)
    assert (actual == FINITE_HALVES).all() and (np.signbit(actual) == bits >> 15).all()


def test_the_widener_on_every_input():
    bits = np.arange(1 << 16)
    inputs, operands = bits.astype(np.uint16).view(np.float16), sweeper(Widener)(bits)
    assert_equal(operands, widen(inputs), "operand", bits=bits)
    finite = np.isfinite(inputs)
    assert (operand_value(operands[finite]) == inputs[finite]).all()
    assert (np.abs(operand_value(operands[~finite])) > 65504).all()


def check_narrowing(sweep, wide):
    wide = np.clip(wide, WIDE_MIN, WIDE_MAX)
    assert_equal(sweep(wide), narrow(wide), "operand", wide=wide)


def test_the_narrower_round_every_power_of_two_and_every_kind_of_tie():
    sweep, rng = sweeper(Narrower), np.random.default_rng(0)
    powers = np.array([0, *(1 << np.arange(WIDE_BITS))])
    places = (powers[:, None] + np.concatenate([powers, -powers])).ravel()
    for distance in range(-2, 3):
        check_narrowing(sweep, np.concatenate([places, -places]) + distance)
    check_narrowing(sweep, fixed(rng, 200_000))
    check_narrowing(sweep, fixed(rng, 200_000) >> 9 << 9)


@slow
def test_the_narrower_at_every_value_below_32():
    sweep = sweeper(Narrower)
    for whole in range(-32, 32):
        check_narrowing(sweep, whole * WIDE_ONE + np.arange(WIDE_ONE))


def check_rounding(sweep, wide):
    wide = np.clip(wide, WIDE_MIN, WIDE_MAX)
    assert_equal(sweep(wide), bits_of((wide / WIDE_ONE).astype(np.float16)), "half", wide=wide)


def test_the_rounder_at_every_value_and_every_tie():
    sweep = sweeper(Rounder)
    exact = np.unique(FINITE_HALVES.astype(np.float64)) * WIDE_ONE
    places = np.floor(np.concatenate([exact, (exact[1:] + exact[:-1]) / 2])).astype(np.int64)
    # Each bit on its own must be enough to break a tie.
    for distance in 0, 3, *(1 << np.arange(WIDE_BITS - 11)):
        check_rounding(sweep, np.concatenate([places - distance, places + distance]))
    check_rounding(sweep, fixed(np.random.default_rng(0), 200_000))


@slow
def test_the_rounder_at_every_value_below_32():
    sweep = sweeper(Rounder)
    for whole in range(-32, 32):
        check_rounding(sweep, whole * WIDE_ONE + np.arange(WIDE_ONE))


def spans(stride):
    """Rising inputs: each ``stride``-th up to ±17, past the table's end, and a sample beyond."""
    rng = np.random.default_rng(0)
    one_bit = (1 << np.arange(WIDE_BITS - 1)) + np.array([[-1], [0]])
    beyond = np.abs(np.concatenate([fixed(rng, 100_000), one_bit.ravel(), [WIDE_MAX]]))
    beyond = np.unique(beyond[(beyond >= 17 * WIDE_ONE) & (beyond <= WIDE_MAX)])
    yield ~beyond[::-1]
    knots = np.arange(0, WIDE_ONE, WIDE_ONE // 64)
    fractions = np.unique([*range(0, WIDE_ONE, stride), *knots, *(knots - 1) % WIDE_ONE])
    yield from (whole * WIDE_ONE + fractions for whole in range(-17, 17))
    yield beyond


@pytest.mark.parametrize("stride", [37, pytest.param(1, marks=slow)])
@pytest.mark.parametrize("function", [Function.SIGMOID, Function.TANH])
@pytest.mark.parametrize("block", [Interpolator, InterpolatorInLuts])
def test_the_interpolator_is_within_its_bound_and_monotonic(block, function, stride):
    sweep, is_tanh = sweeper(block), function == Function.TANH
    worst, latest = 0, -WIDE_ONE
    for x in spans(stride):
        y = sweep(x % (1 << WIDE_BITS) | is_tanh << WIDE_BITS)
        assert_equal(y, interpolate(x, function), function.name, x=x)
        assert (np.diff(y, prepend=latest) >= 0).all()
        real = x / WIDE_ONE
        true = np.tanh(real) if is_tanh else (1 + np.tanh(real / 2)) / 2
        worst, latest = max(worst, np.abs(y / WIDE_ONE - true).max()), y[-1]
    print(f"{function.name}: worst error {worst:.3g}")
    assert worst <= 2**-15
