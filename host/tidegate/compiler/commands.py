"""Commands as bytes, built from the protocol's one definition."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

from tidegate_hdl import protocol
from tidegate_hdl.protocol import ENTRY_HALVES, WORD_BYTES, Opcode, Region

header = lru_cache(maxsize=1024)(protocol.header)

IDENTITY_BYTES = protocol.size_bytes(protocol.Identity)
STATUS_BYTES = protocol.size_bytes(protocol.Status)
_STATUS_FIELDS = [
    (name, field.offset, (1 << field.width) - 1) for name, field in protocol.Status.as_shape()
]
_SETTINGS_BYTES = protocol.size_bytes(protocol.Settings)


def write(region: Region, payload: bytes, offset: int = 0) -> bytes:
    """Write whole words, if there are any, from a halfword offset."""
    if not payload:
        return b""
    return header(Opcode.WRITE, len(payload) // WORD_BYTES, region, offset) + payload


def write_entries(region: Region, struct: Any, entries: Iterable[Mapping[str, Any]]) -> bytes:
    """Fill a region from its start with the given fields of ``struct``."""
    size = _SETTINGS_BYTES if region == Region.SETTINGS else 2 * ENTRY_HALVES[region]
    packed = (protocol.pack(struct, entry).to_bytes(size, "little") for entry in entries)
    return write(region, b"".join(packed))


def write_state(vectors: NDArray, states: NDArray) -> bytes:
    """Fill both memories that streams use, from their starts."""
    return write(Region.VECTORS, vectors.tobytes()) + write(Region.STATE, states.tobytes())


def read(region: Region, size: int) -> bytes:
    """Read this many bytes, if any, from the start of a region."""
    return header(Opcode.READ, size // WORD_BYTES, region) if size else b""


def run(frames: int) -> bytes:
    """The header that precedes this many frames."""
    return header(Opcode.RUN, frames)


def fields(struct: Any, reply: bytes) -> dict[str, Any]:
    """Decode what ``read`` returned."""
    return protocol.unpack(struct, int.from_bytes(reply, "little"))


def status(reply: bytes) -> dict[str, int]:
    """``fields`` of a ``protocol.Status``, quickly, since every exchange ends with one."""
    bits = int.from_bytes(reply, "little")
    return {name: bits >> offset & mask for name, offset, mask in _STATUS_FIELDS}


READ_STATUS = read(Region.STATUS, STATUS_BYTES)
