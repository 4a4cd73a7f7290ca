"""Links to boards. ``import tidegate`` comes through here, so it must not import Amaranth."""

from typing import TYPE_CHECKING

from tidegate_hdl.errors import ConfigError

if TYPE_CHECKING:
    from .framed import FramedLink


def open_link(spec: str) -> "FramedLink":
    """Claim ``serial:PORT[@BAUD]``, ``usb`` or ``usb:VID:PID``. Its ``reset`` starts a session."""
    from .framed import FramedLink

    kind, _, address = spec.partition(":")
    if kind == "serial":
        from .serial import SerialPipe

        return FramedLink(SerialPipe(address))
    if kind == "usb":
        from .usb import UsbPipe

        return FramedLink(UsbPipe(address))
    raise ConfigError(f"unknown device {spec!r}; expected model, rtl, serial:PORT or usb[:VID:PID]")
