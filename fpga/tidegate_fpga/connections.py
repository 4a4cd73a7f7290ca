"""The ways to wire a core to a board's pins."""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import ClockDomain, Module, Value
from amaranth.lib import cdc, io

from tidegate_hdl.link.packet import USB_PRODUCT_ID, USB_VENDOR_ID

from .clocks import Pll, Tuning

_ULPI_HZ = 60e6


def _buffer(m: Module, name: str, direction: str, port: Any) -> io.Buffer:
    m.submodules[f"{name}_pin"] = buffer = io.Buffer(direction, port)
    return buffer


def _add_domain(m: Module, name: str, clock: Value, pll: Pll) -> None:
    domain = ClockDomain(name)
    m.domains += domain
    m.d.comb += domain.clk.eq(clock)
    m.submodules[f"{name}_reset"] = cdc.ResetSynchronizer(~pll.locked, domain=name)


@dataclass(frozen=True)
class Uart:
    """The platform's ``uart`` resource."""

    tie_high: tuple[tuple[str, str], ...] = ()
    """The resource and signal of each pin that the board needs held high."""

    def clock_mhz(self, tuning: Tuning) -> float:
        return tuning.link_mhz

    def connect(self, m: Module, platform: Any, core: Any, pll: Pll) -> Any:
        from tidegate_hdl.link.system import UartSystem

        _add_domain(m, "link", pll.link, pll)
        system = UartSystem(core, link_clock_hz=pll.link_mhz * 1e6)
        pins = platform.request("uart", dir="-")
        m.d.comb += [
            system.rx.eq(_buffer(m, "rx", "i", pins.rx).i),
            _buffer(m, "tx", "o", pins.tx).o.eq(system.tx),
        ]
        for resource, signal in self.tie_high:
            port = getattr(platform.request(resource, dir="-"), signal)
            m.d.comb += _buffer(m, signal, "o", port).o.eq(1)
        return system


@dataclass(frozen=True)
class Usb:
    """The platform's ``ulpi`` resource, a high-speed PHY that supplies its own clock."""

    vendor_id: int = USB_VENDOR_ID
    product_id: int = USB_PRODUCT_ID

    def clock_mhz(self, tuning: Tuning) -> float:
        return _ULPI_HZ / 1e6

    def connect(self, m: Module, platform: Any, core: Any, pll: Pll) -> Any:
        from tidegate_hdl.link.usb import UsbSystem

        pins = platform.request("ulpi", dir="-")
        clock, data = _buffer(m, "clk", "i", pins.clk).i, _buffer(m, "data", "io", pins.data)
        platform.add_clock_constraint(pins.clk.io, _ULPI_HZ)
        _add_domain(m, "usb", clock, pll)
        system = UsbSystem(core, vendor_id=self.vendor_id, product_id=self.product_id)
        m.d.comb += [
            _buffer(m, "rst", "o", pins.rst).o.eq(~pll.locked),
            _buffer(m, "stp", "o", pins.stp).o.eq(system.stp),
            system.dir.eq(_buffer(m, "dir", "i", pins.dir).i),
            system.nxt.eq(_buffer(m, "nxt", "i", pins.nxt).i),
            system.data_i.eq(data.i),
            data.o.eq(system.data_o),
            data.oe.eq(system.data_oe),
        ]
        return system
