"""One PLL, for the core's clock and the link's."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from amaranth.hdl import Instance, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tidegate_hdl.errors import ConfigError

LINK_LIMIT_MHZ = 50
_DETECTOR_MHZ = 10, 400
_OSCILLATOR_MHZ = 400, 800
_DIVIDERS = range(1, 129)


class Tuning(NamedTuple):
    input_divider: int
    multiplier: int
    oscillator_mhz: float
    core_divider: int

    @property
    def core_mhz(self) -> float:
        return self.oscillator_mhz / self.core_divider

    @property
    def link_divider(self) -> int:
        return math.ceil(self.oscillator_mhz / LINK_LIMIT_MHZ)

    @property
    def link_mhz(self) -> float:
        return self.oscillator_mhz / self.link_divider


def _tunings(input_mhz: float) -> Iterator[Tuning]:
    for divider in _DIVIDERS:
        if _DETECTOR_MHZ[0] <= input_mhz / divider <= _DETECTOR_MHZ[1]:
            for multiplier in _DIVIDERS:
                oscillator_mhz = input_mhz * multiplier / divider
                if _OSCILLATOR_MHZ[0] <= oscillator_mhz <= _OSCILLATOR_MHZ[1]:
                    yield from (Tuning(divider, multiplier, oscillator_mhz, n) for n in _DIVIDERS)


def tune(input_mhz: float, core_mhz: float) -> Tuning:
    """Dividers that make ``core_mhz`` to within 10 kHz, with the least jitter."""

    def merit(tuning: Tuning) -> tuple[float, int, float]:
        off_centre = abs(tuning.oscillator_mhz - sum(_OSCILLATOR_MHZ) / 2)
        return round(abs(tuning.core_mhz - core_mhz), 6), tuning.input_divider, off_centre

    best = min(_tunings(input_mhz), key=merit)
    if not abs(best.core_mhz - core_mhz) <= 0.01:
        raise ConfigError(
            f"the PLL cannot make {core_mhz:g} MHz from {input_mhz:g} MHz;"
            f" the nearest is {best.core_mhz:.2f} MHz"
        )
    return best


class Pll(wiring.Component):
    """Make ``core_mhz``, and the fastest link clock up to ``LINK_LIMIT_MHZ``."""

    i: In(1)
    core: Out(1)
    link: Out(1)
    locked: Out(1)

    def __init__(self, *, input_mhz: float, core_mhz: float) -> None:
        self._tuning = tune(input_mhz, core_mhz)
        self.link_mhz = self._tuning.link_mhz
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        feedback = Signal()
        outputs = {
            "CLKOP": (feedback, self._tuning.multiplier),
            "CLKOS": (self.core, self._tuning.core_divider),
            "CLKOS2": (self.link, self._tuning.link_divider),
        }
        settings: dict[str, Any] = {}
        for name, (clock, divider) in outputs.items():
            settings |= {
                f"p_{name}_ENABLE": "ENABLED",
                f"p_{name}_DIV": divider,
                f"p_{name}_CPHASE": divider - 1,
                f"p_{name}_FPHASE": 0,
                f"o_{name}": clock,
            }
        unused = "RST STDBY PHASESEL0 PHASESEL1 PHASEDIR PHASESTEP PHASELOADREG PLLWAKESYNC"
        m.submodules.pll = Instance(
            "EHXPLLL",
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=self._tuning.input_divider,
            p_CLKFB_DIV=1,
            p_FEEDBK_PATH="CLKOP",
            i_CLKI=self.i,
            i_CLKFB=feedback,
            o_LOCK=self.locked,
            **{f"i_{pin}": 0 for pin in unused.split()},
            **settings,
        )
        return m
