"""What the build needs to know about a board, and the design that goes on it."""

import pkgutil
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import ClockDomain, Elaboratable, Module
from amaranth.lib import io

from tidegate_hdl.config import Config

from .clocks import Pll
from .connections import Uart, Usb
from .ecp5 import Ecp5Primitives


@dataclass(frozen=True, kw_only=True)
class Board:
    name: str
    platform: str
    """An Amaranth platform for an ECP5, as ``module:class``."""
    config: Config
    clock_mhz: float
    """A core clock that the build closes, within the multipliers' rating."""
    link: Uart | Usb
    loader: str
    """The board's name in openFPGALoader."""
    seed: int = 1
    """One with which place and route closes that clock."""

    def make_platform(self) -> Any:
        return type("Platform", (Ecp5Primitives, pkgutil.resolve_name(self.platform)), {})()


class Top(Elaboratable):
    """A board's PLL, link and core."""

    def __init__(self, board: Board, lut_lanes: int) -> None:
        self.board, self.lut_lanes = board, lut_lanes

    def elaborate(self, platform: Any) -> Module:
        from tidegate_hdl.core import Core

        m = Module()
        input_mhz = platform.default_clk_frequency / 1e6
        m.submodules.pll = pll = Pll(input_mhz=input_mhz, core_mhz=self.board.clock_mhz)
        pin = platform.request(platform.default_clk, dir="-")
        m.submodules.oscillator = oscillator = io.Buffer("i", pin)
        m.domains.sync = sync = ClockDomain(reset_less=True)  # the link resets the core
        m.d.comb += [pll.i.eq(oscillator.i), sync.clk.eq(pll.core)]
        core = Core(self.board.config, lut_lanes=self.lut_lanes)
        m.submodules.system = self.board.link.connect(m, platform, core, pll)
        return m
