"""Talk to a core through a link, gathering commands into as few exchanges as their order allows."""

import threading
from collections.abc import Callable

from tidegate_hdl import protocol
from tidegate_hdl.config import CONFIGS, Config
from tidegate_hdl.errors import ConfigError, LinkError, RangeError
from tidegate_hdl.protocol import Region

from ..compiler import commands
from ..compiler.commands import IDENTITY_BYTES, READ_STATUS, STATUS_BYTES
from ..links.link import Link


class Channel:
    """The one owner of a link. Callers hold ``lock`` across everything that belongs together."""

    def __init__(self, link: Link, config: Config | None) -> None:
        self.lock = threading.RLock()
        self._link = link
        self._closed = self._failed = False
        self._queued: list[bytes] = []
        self._takers: list[tuple[int, Callable[[bytes], None]]] = []
        self.backlog = 0
        """The bytes that the next exchange will carry so far, both ways."""
        self.config = self._start(config)

    def _start(self, expected: Config | None) -> Config:
        """Reset the core and ask what it is."""
        self._link.reset()
        reply = self._exchange(commands.read(Region.IDENTITY, IDENTITY_BYTES), IDENTITY_BYTES)
        return _identify(commands.fields(protocol.Identity, reply), expected)

    def require_open(self) -> None:
        if self._closed:
            raise LinkError("the device is closed")

    def queue(self, request: bytes) -> None:
        """Commands without a reply, which leave at the next ``flush``."""
        self._queued.append(request)
        self.backlog += len(request)

    def ask(self, request: bytes, reply_size: int, take: Callable[[bytes], None]) -> None:
        """Commands whose reply goes to ``take`` at the next ``flush``."""
        self._queued.append(request)
        self._takers.append((reply_size, take))
        self.backlog += len(request) + reply_size

    def flush(self) -> None:
        """Make one exchange, if anything awaits a reply. After a failure, reset the core first."""
        if not self._takers:
            return
        faults, start = [], 0
        try:
            request, takers = b"".join(self._queued), self._takers
            reply_size = self.backlog - len(request)
            self._queued, self._takers, self.backlog = [], [], 0
            self.require_open()
            if self._failed:
                self._start(self.config)
                self._failed = False
            reply = self._exchange(request, reply_size)
            for size, take in takers:
                try:
                    take(reply[start : start + size])
                except RangeError as fault:  # which does not spoil other streams' replies
                    faults.append(fault)
                start += size
        except BaseException as error:
            self.distrust(error)
            raise
        if faults:
            raise faults[0]

    def _exchange(self, request: bytes, reply_size: int) -> bytes:
        reply = self._link.exchange(request, reply_size)
        if len(reply) != reply_size:
            raise LinkError(f"the link returned {len(reply)} bytes; expected {reply_size}")
        return reply

    def distrust(self, error: BaseException) -> None:
        """Forget all that the device held, and all that was meant for it."""
        self._failed, self._queued, self._takers, self.backlog = True, [], [], 0

    def status(self) -> dict[str, int]:
        replies: list[bytes] = []
        self.ask(READ_STATUS, STATUS_BYTES, replies.append)
        self.flush()
        return commands.fields(protocol.Status, replies[0])

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._link.close()


def _identify(identity: dict[str, int], expected: Config | None) -> Config:
    if identity["magic"] != protocol.MAGIC:
        raise LinkError("the device does not identify itself as a Tidegate core")
    if identity["version"] != protocol.VERSION:
        raise LinkError(
            f"the device speaks protocol version {identity['version']} and this library version "
            f"{protocol.VERSION}; build and flash a bitstream with this library"
        )
    found = Config(name="custom", **{name: identity[name] for name in Config().sizes})
    found = next((config for config in CONFIGS.values() if config == found), found)
    if expected is not None and found != expected:
        differences = ", ".join(
            f"{name} is {size}, not {expected.sizes[name]}"
            for name, size in found.sizes.items()
            if size != expected.sizes[name]
        )
        raise ConfigError(
            f"the device has configuration {found.name!r}, not {expected.name!r}: {differences}"
        )
    return expected or found
