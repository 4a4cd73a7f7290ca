"""The product of two wide values, from four multipliers."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..formats import WIDE_BITS, WIDE_FRACTION, Wide
from ..pipeline import Pipeline, add_block, add_with_carry
from ..primitives import Multiplier

_HALF = WIDE_BITS // 2


class Product(wiring.Component):
    """``a · b`` at the wide format's LSB, ties upward, with all of its integer bits.

    Latency: ``LATENCY``; one a cycle. Model: ``product``.
    """

    LATENCY = Multiplier.LATENCY + 2

    a: In(Wide)
    b: In(Wide)
    o: Out(signed(2 * WIDE_BITS - WIDE_FRACTION))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        a, b = ({"low": v[:_HALF], "high": v[_HALF:].as_signed()} for v in (self.a, self.b))
        parts = {
            f"{x}_{y}": add_block(
                m, f"{x}_{y}", Multiplier(a[x].shape(), b[y].shape()), a=a[x], b=b[y]
            ).o
            for x in a
            for y in b
        }
        # Nothing is added to the lowest part's low half, so it cannot reach the result.
        outer = Cat(parts["low_low"][_HALF:], parts["high_high"]).as_signed()
        # Each adder's spare carry adds a quarter of the result's LSB, and so together they round.
        dropped, quarter = WIDE_FRACTION - _HALF, Const(1, 1)
        assert dropped == 2

        p = Pipeline(m)
        p.skip(Multiplier.LATENCY)
        middle = add_with_carry(parts["low_high"], parts["high_low"], quarter)
        p.stage("cross", middle=middle, outer=outer)
        p.stage("total", product=add_with_carry(p.outer, p.middle, quarter)[dropped : len(outer)])
        p.expect(self.LATENCY)
        m.d.comb += self.o.eq(p.product)
        return m
