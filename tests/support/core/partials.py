"""The array's own forms of a sum."""

import numpy as np

from tidegate_hdl.array.element import HALF_BITS, Partial
from tidegate_sim.arithmetic import wrap


def _field(name, bits):
    found = Partial.as_shape()[name]
    return np.asarray(bits, np.int64) >> found.offset & (1 << found.width) - 1


def settled(partials):
    """The values that ``Partial`` bit patterns stand for."""
    owed, low, carry, high = (_field(name, partials) for name in ("owed", "low", "carry", "high"))
    return wrap(owed + low + (carry + high << HALF_BITS))


def random_partials(rng, count):
    """Many with long runs of ones, for carries to cross."""
    draws = rng.integers(1 << Partial.as_shape().size, size=(6, count))
    return np.where(rng.random(count) < 0.5, draws[0], np.bitwise_or.reduce(draws))
