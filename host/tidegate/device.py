"""Open a device: the NumPy model, the simulated gateware, or a board."""

from collections.abc import Callable, Collection, Mapping
from os import PathLike
from typing import Self

from tidegate_hdl import protocol
from tidegate_hdl.config import DEFAULT_CONFIG, Config, get_config
from tidegate_hdl.errors import ConfigError, InputError
from tidegate_hdl.protocol import Region

from .compiler import commands
from .compiler.validate import validate
from .links.counting import CountingLink, Traffic
from .links.link import Link
from .network import Network, Recurrent
from .runtime.compiled import CompiledNetwork
from .runtime.driver import Driver
from .runtime.engine import Values
from .runtime.networks import graph_of
from .runtime.program import Program


class Device:
    """A core at the far end of a link. Threads may share it."""

    def __init__(self, link: Link, config: Config | None = None) -> None:
        self._link = CountingLink(link)
        try:
            self._driver = Driver(self._link, config)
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

    @property
    def traffic(self) -> Traffic:
        """What has crossed the link since the device was opened, without the link's own framing."""
        with self._driver.lock:
            return self._link.traffic

    def load(
        self,
        model: Network | str | PathLike[str],
        *,
        state: Mapping[str, str] | None = None,
        on_host: Collection[str] = (),
    ) -> Program:
        """Compile a network or a model file and, if it is resident, send its weights.

        ``state`` maps outputs to the inputs that they feed, for a file that leaves that in doubt.
        The layers named in ``on_host`` run on the host, unrounded.
        """
        if isinstance(model, str | PathLike):
            from . import readers

            return Program(readers.read(model, state=state, on_host=on_host), self.compile)
        if state:
            raise InputError("state= pairs a model file's outputs and inputs; a Network has none")
        return Program(graph_of(validate(model), on_host, _in_onnxruntime), self.compile)

    def compile(self, network: Network) -> CompiledNetwork:
        """What a ``Program`` or an operator runs each of its networks with."""
        return CompiledNetwork(network, self._driver)

    def close(self) -> None:
        with self._driver.lock:
            self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _in_onnxruntime(layer: Recurrent) -> Callable[[Values], Values]:
    from .readers.layer import in_onnxruntime  # no other network needs onnx

    return in_onnxruntime(layer)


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
