"""Blocks behind a bare Verilator loop, for inputs too many for cocotb."""

from ctypes import c_uint64
from pathlib import Path

import numpy as np
from amaranth.hdl import Cat, Module, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tidegate_hdl.array.element import HALF_BITS, Element
from tidegate_hdl.cell.activation import Interpolator
from tidegate_hdl.formats import SUM_BITS, Float16, Float21
from tidegate_hdl.pipeline import Pipeline, add_block
from tidegate_hdl.recoders import WeightRecoder
from tidegate_sim.verilate import build_library


class _Packed(wiring.Component):
    """A block's inputs side by side, in the order that it declares them, and its ``o``."""

    i: In(64)
    o: Out(64)

    def __init__(self, block):
        self.block = block
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.submodules.block = block = self.block
        inputs = [name for name, member in block.signature.members.items() if member.flow == In]
        m.d.comb += [Cat(getattr(block, name) for name in inputs).eq(self.i), self.o.eq(block.o)]
        return m


class Products(wiring.Component):
    """A lane of each kind: ``o`` is ``weight · operand``, once for each lane in ``enables``."""

    LATENCY = WeightRecoder.LATENCY + Element.latency(in_luts=True)

    operand: In(Float21)
    weight: In(Float16)
    enables: In(3)
    o: Out(signed(SUM_BITS))

    def elaborate(self, platform):
        m = Module()
        p = Pipeline(m, operand=self.operand, enables=self.enables)
        weight = add_block(m, "recoder", WeightRecoder(), i=self.weight).o
        p.skip(WeightRecoder.LATENCY, weight=weight)

        def lane(n, **partial):
            element = Element(first=n == 0, in_luts=n == 2)
            inputs = {"weight": p.weight, "operand": p.operand, "enable": p.enables[n]}
            return add_block(m, f"lane{n}", element, **inputs, **partial)

        first, last = lane(0), lane(2)
        p.skip(1)
        total = last.o
        m.d.comb += [
            last.i.eq(lane(1, i=first.o).o),
            self.o.eq(total.owed + total.low + (total.carry + total.high).shift_left(HALF_BITS)),
        ]
        return m


class InterpolatorInLuts(Interpolator):
    def __init__(self):
        super().__init__(in_luts=True)


def sweeper(block_class):
    """A function from an ``int64`` array of inputs to the outputs that come ``LATENCY`` later."""
    here, latency = Path(__file__), block_class.LATENCY
    library = build_library(
        lambda: _Packed(block_class()),
        here.with_suffix(".cpp"),
        name=f"a sweep of {block_class.__name__}",
        sources=[here],
    )
    array = np.ctypeslib.ndpointer(np.int64, flags="C_CONTIGUOUS")
    library.sweep.argtypes = (array, array, c_uint64)

    def sweep(items):
        inputs = np.concatenate([items, np.zeros(latency, np.int64)])
        outputs = np.empty_like(inputs)
        library.sweep(inputs, outputs, len(inputs))
        return outputs[latency:]

    return sweep
