"""Carry chains and multiplexers that fill the ECP5's slices. Yosys would take twice the LUTs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Instance, Module, Signal, Value

from tidegate_hdl.primitives import DigitMultiplier, MaskedAdder, Selector

_HIGH = Const(1, 1)  # an unused pin floats high, and so needs no wire


def _table(function: Callable[[int, int, int, int], int]) -> int:
    """A LUT's contents, from a function of its pins A to D."""
    return sum((function(n & 1, n >> 1 & 1, n >> 2 & 1, n >> 3) & 1) << n for n in range(16))


class _Place(NamedTuple):
    """One bit of a carry chain, whose sum is its table XOR the carry.

    The carry passes where the table is 1. Elsewhere it becomes the table's value with C and D low.
    """

    table: int
    a: Value = _HIGH
    b: Value = _HIGH
    c: Value = _HIGH
    d: Value = _HIGH


_CARRY_IN = _table(lambda a, b, c, d: a & b & ~c & ~d)  # stops whatever the slice before sends
_CARRY_OUT = _Place(0)
_ADD_MASKED = _table(lambda a, b, c, d: a ^ b & c)
_ADD_MASKED_OR_INVERTED = _table(lambda a, b, c, d: a ^ b & c ^ d)
_ADD_TWO_ROWS = _table(lambda a, b, c, d: a & b ^ c & d)
_LAST_ROW = _table(lambda a, b, c, d: a & b & c & d)


def _chain(m: Module, carry: _Place, places: Sequence[_Place]) -> Value:
    """The sums of ``places``. Our own ``carry`` spares the slice that nextpnr would add."""
    padded = [carry, *places, _CARRY_OUT]
    sums: list[Signal] = []
    link: dict[str, Signal] = {}
    for index, pair in enumerate(zip(padded[::2], padded[1::2], strict=False)):
        ports: dict[str, object] = {}
        for half, place in enumerate(pair):
            sums.append(Signal(name=f"sum{len(sums)}"))
            ports |= {f"p_INIT{half}": Const(place.table, 16), f"p_INJECT1_{half}": "NO"}
            ports |= {f"i_{pin}{half}": value for pin, value in zip("ABCD", place[1:], strict=True)}
            ports[f"o_S{half}"] = sums[-1]
        onward = Signal(name=f"carry{index}")
        m.submodules[f"slice{index}"] = Instance("CCU2C", **ports, **link, o_COUT=onward)
        link = {"i_CIN": onward}
    return Cat(sums[1:])


class Ecp5Logic:
    """Mix into a platform to supply the combinational blocks of ``tidegate_hdl.primitives``."""

    def get_masked_adder(self, adder: MaskedAdder) -> Module:
        m = Module()
        table = _ADD_MASKED_OR_INVERTED if adder.inverts else _ADD_MASKED
        invert = adder.invert if adder.inverts else _HIGH
        bits = zip(adder.a, adder.b, adder.mask, strict=True)
        places = [_Place(table, a, b, mask, invert) for a, b, mask in bits]
        m.d.comb += adder.o.eq(_chain(m, _Place(_CARRY_IN, adder.carry), [*places, _CARRY_OUT]))
        return m

    def get_digit_multiplier(self, multiplier: DigitMultiplier) -> Module:
        m = Module()
        a, (once, twice) = multiplier.a, multiplier.digit
        places = [_Place(_ADD_TWO_ROWS, a[n], once, a[n - 1], twice) for n in range(1, len(a))]
        places += [_Place(_LAST_ROW, a[-1], twice), _CARRY_OUT]
        m.d.comb += multiplier.o.eq(Cat(a[0] & once, _chain(m, _Place(0), places)))
        return m

    def get_selector(self, selector: Selector) -> Module:
        m = Module()
        low, high = selector.select
        either = Const(_table(lambda a, b, c, d: b if c else a), 16)
        for n, bits in enumerate(zip(*selector.choices, strict=True)):
            halves = Signal(2, name=f"halves{n}")
            for half, (a, b) in enumerate([bits[:2], bits[2:]]):
                m.submodules[f"bit{n}_lut{half}"] = Instance(
                    "LUT4", p_INIT=either, i_A=a, i_B=b, i_C=low, i_D=_HIGH, o_Z=halves[half]
                )
            m.submodules[f"bit{n}_mux"] = Instance(
                "PFUMX", i_BLUT=halves[0], i_ALUT=halves[1], i_C0=high, o_Z=selector.o[n]
            )
        return m
