import re

from amaranth.back import rtlil

from tidegate_fpga.hierarchy import share_modules
from tidegate_hdl.array.systolic import SystolicArray
from tidegate_hdl.config import Config


def test_identical_modules_are_defined_once_and_every_port_still_connects():
    shared = share_modules(rtlil.convert(SystolicArray(Config(columns=6)), emit_src=False))
    modules = dict(re.findall(r"^module (\S+)\n(.*?)^end$", shared, re.M | re.S))
    assert sum(name.endswith(".multiplier") for name in modules) == 1
    cells = re.findall(r"^  cell (\\top\S+) \S+\n(.*?)^  end$", shared, re.M | re.S)
    assert sum(".column" in name and name.count(".") == 1 for name, _ in cells) == 6
    for name, body in cells:
        ports = re.findall(r"(?:input|output) \d+ +(?:signed )?(\S+)", modules[name])
        assert sorted(re.findall(r"connect (\S+)", body)) == sorted(ports)
