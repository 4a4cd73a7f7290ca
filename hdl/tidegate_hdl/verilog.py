"""Verilog from a component, with the port names that other tools expect."""

import gc
import re

from amaranth.back import verilog
from amaranth.hdl import Const, Value
from amaranth.hdl._ir import PortDirection
from amaranth.lib import wiring

# Yosys spells a sign extension out bit by bit, and Verilator then computes it bit by bit.
_REPEATED_BIT = re.compile(r"(?<=[{,] )((?:\\\S+ |\w+)\[\d+\])(?:, \1)+")
# Nothing refers to a signal of no bits, and its range would be read as two bits.
_EMPTY_WIRE = re.compile(r"^ *wire \[-1:0\] .*\n", re.MULTILINE)


def to_verilog(component: wiring.Component, name: str = "top", *, locations: bool = False) -> str:
    """Member ``i.valid`` becomes port ``i_valid``; the ``sync`` domain adds ``clk`` and ``rst``.

    With ``locations``, attributes say which line of Python each statement came from.
    """
    directions = {wiring.In: PortDirection.Input, wiring.Out: PortDirection.Output}
    ports = {
        "_".join(map(str, path)): (Value.cast(value), directions[member.flow])
        for path, member, value in component.signature.flatten(component)
        if not isinstance(value, Const)  # such as an always-ready stream's `ready`
    }
    collecting = gc.isenabled()
    gc.disable()  # it would spend half of the time searching a netlist that holds no garbage
    try:
        text = verilog.convert(component, name=name, ports=ports, emit_src=locations)
    finally:
        if collecting:
            gc.enable()
    text = _EMPTY_WIRE.sub("", text)
    return _REPEATED_BIT.sub(lambda run: f"{{{run[0].count(run[1])}{{{run[1]}}}}}", text)
