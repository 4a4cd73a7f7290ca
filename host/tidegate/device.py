"""Open a device: the NumPy model, the simulated gateware, or a board."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self, overload

from tidegate_hdl import protocol
from tidegate_hdl.config import DEFAULT_CONFIG, Config, get_config
from tidegate_hdl.errors import ConfigError
from tidegate_hdl.protocol import Region

from .compiler import commands
from .links.link import Link
from .network import Network
from .runtime.driver import Driver
from .runtime.program import NetworkProgram

if TYPE_CHECKING:
    from .runtime.graph_program import GraphProgram


class Device:
    """A core at the far end of a link. Threads may share it."""

    def __init__(self, link: Link, config: Config | None = None) -> None:
        try:
            self._driver = Driver(link, config)
            # Any write takes cycles, so only a device with no clock still reports none.
            settings = [{"frame_words": 1}]
            self._driver.queue(commands.write_entries(Region.SETTINGS, protocol.Settings, settings))
            self._counts_cycles = self._driver.status()["cycles"] > 0
        except BaseException:
            link.close()
            raise

    @property
    def config(self) -> Config:
        return self._driver.config

    @property
    def cycles(self) -> int | None:
        """Clock cycles spent loading and running since the core was reset; None on the model."""
        with self._driver.lock:
            return self._driver.status()["cycles"] if self._counts_cycles else None

    @overload
    def load(self, model: Network) -> NetworkProgram: ...
    @overload
    def load(self, model: str | PathLike[str]) -> "GraphProgram": ...
    def load(self, model: Network | str | PathLike[str]) -> "NetworkProgram | GraphProgram":
        """Compile a network or a model file and, if it is resident, send its weights."""
        if not isinstance(model, str | PathLike):
            return NetworkProgram(model, self._driver)
        from . import readers
        from .runtime.graph_program import GraphProgram

        return GraphProgram(readers.read(Path(model)), self.load)

    def close(self) -> None:
        with self._driver.lock:
            self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open(
    device: str | Link = "model",
    config: Config | str | None = None,
    trace: str | PathLike[str] | None = None,
) -> Device:
    """Open ``"model"``, ``"rtl"``, ``"serial:PORT"``, ``"usb"`` or a ``Link`` of your own.

    ``config`` chooses what the model and the RTL simulate. A board reports its own, and is refused
    if that differs from the one given. ``trace`` is a waveform file for the RTL to write.
    """
    expected = None if config is None else get_config(config)
    if trace is not None and device != "rtl":
        raise ConfigError('only the "rtl" device can write a trace')
    if not isinstance(device, str):
        if not all(hasattr(device, method) for method in ("exchange", "reset", "close")):
            raise ConfigError(f"{device!r} is neither the name of a device nor a tidegate.Link")
        return Device(device, expected)
    if device == "model":
        from tidegate_sim.model import ModelLink

        return Device(ModelLink(expected or get_config(DEFAULT_CONFIG)), expected)
    if device == "rtl":
        from tidegate_sim.rtl import RtlLink

        return Device(RtlLink(expected or get_config(DEFAULT_CONFIG), trace), expected)
    from .links import open_link

    return Device(open_link(device), expected)
