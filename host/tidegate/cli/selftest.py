"""``tidegate selftest``."""

from typing import Annotated

import typer

from tidegate_hdl.errors import ConfigError, Error

from .console import say
from .info import ExpectedConfigOption
from .options import DeviceOption


def selftest(
    device: DeviceOption,
    config: ExpectedConfigOption = None,
    seed: Annotated[int, typer.Option(min=0, help="Draws other weights and inputs.")] = 0,
) -> None:
    """Check a board against the model, bit for bit, on every kind of cell."""
    from ..check.selftest import compare
    from ..device import open as open_device

    if device == "model":
        raise ConfigError("the model always agrees with itself; test serial:PORT, usb or rtl")
    checks = failures = 0
    with open_device(device, config) as opened:
        say(f"{device}: {opened.config.name}, {opened.config.macs} multipliers")
        for name, mismatch in compare(opened, seed):
            say(f"FAIL  {name}: {mismatch}" if mismatch else f"ok    {name}")
            checks, failures = checks + 1, failures + bool(mismatch)
    if failures:
        raise Error(f"{failures} of {checks} checks differ from the model")
    say(f"All {checks} checks give the model's bits.")
