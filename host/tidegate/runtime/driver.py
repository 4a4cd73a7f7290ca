"""Talk to a core through a link, and keep track of whose program and state it holds."""

import threading
import weakref
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl import protocol
from tidegate_hdl.config import CONFIGS, Config
from tidegate_hdl.errors import ConfigError, LinkError
from tidegate_hdl.formats import WIDE_BITS
from tidegate_hdl.protocol import Region

from ..compiler import commands
from ..compiler.commands import IDENTITY_BYTES, READ_STATUS, STATUS_BYTES
from ..compiler.image import Image
from ..links.link import Link
from .memory import Memory


class _Tenant(NamedTuple):
    """The streams whose state is on the device. Nobody will miss that of a dropped Memory."""

    image: Image
    memory: "weakref.ref[Memory]"
    streams: range


class Driver:
    """The one owner of a link. Callers hold ``lock`` across everything that belongs together.

    Writes are queued, and leave with the next command that has a reply.
    """

    def __init__(self, link: Link, config: Config | None) -> None:
        self.lock = threading.RLock()
        self._link = link
        self._closed = self._failed = False
        self._queued: list[bytes] = []
        self.image: Image | None = None
        """The program that is loaded."""
        self._streams = 0
        self._tenant: _Tenant | None = None
        self.config = self._start(config)

    def _start(self, expected: Config | None) -> Config:
        """Reset the core and ask what it is."""
        self._link.reset()
        reply = self._link.exchange(commands.read(Region.IDENTITY, IDENTITY_BYTES), IDENTITY_BYTES)
        return _identify(commands.fields(protocol.Identity, reply), expected)

    def require_open(self) -> None:
        if self._closed:
            raise LinkError("the device is closed")

    def queue(self, request: bytes) -> None:
        self._queued.append(request)

    def exchange(self, request: bytes, reply_size: int) -> bytes:
        """Send what is queued, then ``request``. After a failure, start by resetting the core."""
        try:
            if self._queued:
                request = b"".join([*self._queued, request])
                self._queued.clear()
            self.require_open()
            if self._failed:
                self._start(self.config)
                self._failed = False
            reply = self._link.exchange(request, reply_size)
            if len(reply) != reply_size:
                raise LinkError(f"the link returned {len(reply)} bytes; expected {reply_size}")
        except BaseException as error:
            self.distrust(error)
            raise
        return reply

    def distrust(self, error: BaseException) -> None:
        """Forget all that the device held."""
        if self._tenant and (memory := self._tenant.memory()):
            memory.lose(error)
        self._failed, self.image, self._tenant = True, None, None
        self._queued.clear()

    def status(self) -> dict[str, int]:
        return commands.status(self.exchange(READ_STATUS, STATUS_BYTES))

    def load(self, image: Image, streams: int = 1) -> None:
        """Make ``image`` the device's program, with no stream's state in it."""
        self._evict()
        if self.image is not image:
            self.image, self._streams = None, 0
            self.queue(image.constants)
        if self._streams != streams:
            self.queue(image.program(streams))
        self.image, self._streams = image, streams

    def seat(self, image: Image, memory: Memory, streams: range) -> None:
        """Load ``image`` with the state of these streams, unless that is what the device holds."""
        tenant = self._tenant
        if tenant and (tenant.image, tenant.memory(), tenant.streams) == (image, memory, streams):
            return
        self.load(image, len(streams))
        if not image.memory:
            return
        vectors, states = image.blank(len(streams))
        for name in image.memory:
            values = memory.values[name][streams.start : streams.stop]
            if name in image.states:
                states[:, image.states[name].range] = values
            else:
                vectors[:, image.vectors[name].range] = values[..., None]  # both banks
        self.queue(commands.write_state(vectors, states))
        self._tenant = _Tenant(image, weakref.ref(memory), streams)

    def collect(self, memory: Memory, *, evict: bool = False) -> None:
        """Bring ``memory`` up to date. With ``evict``, the host's copy is then the only one."""
        if not self._tenant or self._tenant.memory() is not memory:
            return
        image, _, streams = self._tenant
        if not memory.lost:
            self._read_back(image, memory, streams)
        if evict:
            self._tenant = None

    def _evict(self) -> None:
        if self._tenant and (memory := self._tenant.memory()):
            self.collect(memory)
        self._tenant = None

    def _read_back(self, image: Image, memory: Memory, streams: range) -> None:
        count = len(streams)
        request, vector_bytes, state_bytes = _state_request(
            count * image.stride, bool(image.states)
        )
        reply = self.exchange(request, vector_bytes + state_bytes + STATUS_BYTES)
        banks = commands.status(reply[-STATUS_BYTES:])["banks"] & ((1 << count) - 1)
        both = np.ndarray((count, image.stride, 2), np.uint16, reply)
        if banks in (0, (1 << count) - 1):  # as it is unless some streams have been held
            vectors = both[..., banks & 1]
        else:
            vectors = both[np.arange(count), :, banks >> np.arange(count) & 1]
        states = np.ndarray((count, state_bytes // 8 // count), np.int64, reply, vector_bytes)
        for name in image.memory:
            memory.values[name][streams.start : streams.stop] = (
                sign_extended(states[:, image.states[name].range])
                if name in image.states
                else vectors[:, image.vectors[name].range]
            )

    def close(self) -> None:
        """Release the link. A stream's state can still be read afterwards."""
        if self._closed:
            return
        try:
            self._evict()
        except LinkError:
            pass  # the stream concerned says so when it is next used
        finally:
            self._closed = True
            self._link.close()


@lru_cache(maxsize=64)
def _state_request(entries: int, has_states: bool) -> tuple[bytes, int, int]:
    """The commands that read streams' memories and the status, and the two memories' sizes."""
    vectors, states = 4 * entries, 8 * entries * has_states
    request = commands.read(Region.VECTORS, vectors) + commands.read(Region.STATE, states)
    return request + READ_STATUS, vectors, states


def sign_extended(entries: NDArray[np.int64]) -> NDArray[np.int64]:
    """Wide values from entries of ``Region.STATE``."""
    return entries << (64 - WIDE_BITS) >> (64 - WIDE_BITS)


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
