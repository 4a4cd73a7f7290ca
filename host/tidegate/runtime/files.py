"""The container for what Tidegate stores.

A file is a ``PREAMBLE``, a JSON description padded to whole 32-bit words, and a binary payload.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from tidegate_hdl.errors import InputError

PREAMBLE = struct.Struct("<4sIIII")
"""Magic, format version, bytes of description, bytes of payload, and the CRC-32 of those two."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` only once it is complete."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    partial = path.with_name(f".tidegate-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, magic: bytes, version: int, description: Any, payload: bytes) -> None:
    """Replace the file whole, or not at all."""
    text = json.dumps(description).encode()
    text += b" " * (-len(text) % 4)
    preamble = PREAMBLE.pack(magic, version, len(text), len(payload), zlib.crc32(text + payload))
    try:
        with replacing(path) as file:
            file.write(preamble + text + payload)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def read(path: Path, magic: bytes, version: int, kind: str) -> tuple[Any, bytes]:
    """The description and the payload of an undamaged file."""
    try:
        with path.open("rb") as file:
            preamble = file.read(PREAMBLE.size)
            if len(preamble) < PREAMBLE.size or not preamble.startswith(magic):
                raise InputError(f"{path} is not a Tidegate {kind}")
            body = file.read()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    _, found, text_bytes, payload_bytes, checksum = PREAMBLE.unpack(preamble)
    if found != version:
        raise InputError(f"{path} has format version {found}; this library reads version {version}")
    if len(body) != text_bytes + payload_bytes or zlib.crc32(body) != checksum:
        raise InputError(f"{path} is truncated or damaged")
    try:
        return json.loads(body[:text_bytes]), body[text_bytes:]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} has a description that cannot be read: {error}") from error
