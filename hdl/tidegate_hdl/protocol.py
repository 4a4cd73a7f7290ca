"""The commands that a device takes, defined once for the gateware, the model and the driver.

Both directions carry little-endian 32-bit words, each two halfwords. A command is a ``Header`` and
its payload. Commands finish in order, and the size of every reply is known in advance.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from amaranth.hdl import Shape
from amaranth.lib import data, enum

from .config import MAX_STREAMS, Config

MAGIC = int.from_bytes(b"Tide", "little")
VERSION = 2
WORD_BYTES = 4


class Opcode(enum.Enum, shape=8):
    WRITE = 1
    """``count`` words follow, for consecutive offsets of a region. No reply."""
    READ = 2
    """The reply is ``count`` words from consecutive offsets of a region."""
    RUN = 3
    """``count`` frames follow, one for each stream in turn, from stream 0, step after step.

    A frame is a ``Step`` in a halfword, then the inputs, padded to ``frame_words``. The
    reply is all that the program emits, padded with zeros to a whole word.
    """


class Region(enum.Enum, shape=8):
    """Offsets count halfwords. Each entry starts at a multiple of its ``ENTRY_HALVES``."""

    IDENTITY = 0
    """Read only: an ``Identity``."""
    STATUS = 1
    """Read only: a ``Status``."""
    SETTINGS = 2
    """Write only: a ``Settings``."""
    PROGRAM = 3
    """Write only: an ``Instruction`` an entry."""
    MODES = 4
    """Write only: a ``Shaper`` an entry, at ``mode * 8 + position``."""
    WEIGHTS = 5
    """Write only: lines of ``columns`` fp16 weights.

    Here the offset counts lines, as ``(row * weight_slots + address) * lanes + lane``.
    """
    BIASES = 6
    """Write only: a 48-bit sum an entry, at ``address * 4 + row``."""
    VECTORS = 7
    """A ``Float21`` an entry, at ``address * 2 + bank``; the bits above it read as zero."""
    STATE = 8
    """A 36-bit wide value an entry; the bits above it read as zero."""


ENTRY_HALVES = {
    Region.PROGRAM: 16,
    Region.MODES: 8,
    Region.BIASES: 4,
    Region.VECTORS: 2,
    Region.STATE: 4,
}
MODE_ENTRIES = 8


class Header(data.Struct):
    """The start of every command."""

    opcode: Opcode
    """What to do."""
    count: 24
    """Words to write or read, or frames to run."""
    offset: 24
    """Where in the region to start."""
    region: Region
    """What to write or read."""


class Settings(data.Struct):
    """Which of the loaded programs a RUN follows, and where its streams live."""

    first_instruction: 16
    """Where the program starts."""
    last_instruction: 16
    """Where it ends."""
    frame_words: 16
    """The size of a frame; at least one."""
    narrow_inputs: 16
    """How many of a frame's inputs are fp16. Each later one is a ``Float21`` in two halfwords."""
    stream_base: 16
    """Where stream 0's vectors, and state, start; a multiple of ``lanes``."""
    stream_stride: 16
    """From there to the next stream's; a multiple of ``lanes``."""
    park_base: 16
    """Where stream 0's parking starts, in each row's bias memory."""
    park_stride: 16
    """From there to the next stream's."""
    last_stream: 16
    """One less than the streams that take turns."""
    resumes: 16
    """1 if each frame carries on with its stream's latest step, so that no banks swap."""
    banks: 32
    """Replaces ``Status.banks``. A write that stops short of this word leaves them alone."""


class Identity(data.Struct):
    """The protocol's version and the fields of ``Config``."""

    magic: 32
    """The letters ``Tide``."""
    version: 16
    """Of this protocol."""
    columns: 16
    """Units computed at once."""
    weight_words: 16
    """Weights beside each multiplier."""
    input_words: 16
    """Inputs in a frame."""
    vector_words: 16
    """Entries of state, and in each bank of vectors."""
    bias_words: 16
    """Biases and parked sums for each row."""
    program_words: 16
    """Instructions."""
    lanes: 16
    """Products added to each sum in a cycle."""


class Status(data.Struct):
    """All but ``cycles``, ``banks`` and ``bad_command`` describe the latest RUN alone.

    After a fault, that RUN's results and state from there on are meaningless.
    """

    cycles: 48
    """Clock cycles spent in WRITE and RUN since reset, stalls included. The model leaves it 0."""
    banks: MAX_STREAMS
    """For each stream, the bank that its latest step wrote."""
    saturations: 32
    """State values held at the end of the wide format's range."""
    clean_instructions: 32
    """Instructions run before the first that met an operand past its limit, or in all."""
    clean_units: 32
    """Units drained before the first that overflowed, or in all."""
    operand_fault: 1
    """An operand was past its instruction's limit."""
    overflow_fault: 1
    """A value in the cell was past the wide format."""
    bad_command: 1
    """An unknown opcode has been skipped since reset."""
    reserved: 29
    """Zero."""


def identity(config: Config) -> dict[str, int]:
    """The fields of the ``Identity`` that a device of this configuration reports."""
    return {"magic": MAGIC, "version": VERSION, **config.sizes}


@cache
def size_bytes(struct: Any) -> int:
    """Bytes in a layout, padded to whole words."""
    return -(-Shape.cast(struct).width // 32) * WORD_BYTES


@cache
def _fields(struct: Any) -> dict[Any, tuple[int, int, bool, Any]]:
    return {
        name: (
            field.offset,
            field.width,
            Shape.cast(field.shape).signed,
            field.shape if isinstance(field.shape, data.Layout | type(Header)) else None,
        )
        for name, field in data.Layout.cast(struct)
    }


def pack(struct: Any, values: Mapping[Any, Any]) -> int:
    """The bits of a layout; absent fields are zero. Unlike Amaranth's ``const``, never wraps."""
    fields, bits = _fields(struct), 0
    for name, value in values.items():
        offset, width, signed, inner = fields[name]
        if inner is not None:
            value = pack(inner, value if isinstance(value, Mapping) else dict(enumerate(value)))
        value = int(getattr(value, "value", value))
        if (value + (signed << (width - 1))) >> width:
            raise ValueError(f"{name} cannot hold {value}")
        bits |= (value & ((1 << width) - 1)) << offset
    return bits


def unpack(struct: Any, bits: int) -> dict[Any, Any]:
    """The fields of a layout as integers, and inner layouts as dictionaries."""
    values: dict[Any, Any] = {}
    for name, (offset, width, signed, inner) in _fields(struct).items():
        value = (bits >> offset) & ((1 << width) - 1)
        if signed:
            value -= (value >> (width - 1)) << width
        values[name] = value if inner is None else unpack(inner, value)
    return values


def header(opcode: Opcode, count: int, region: Region = Region.IDENTITY, offset: int = 0) -> bytes:
    """The start of a command."""
    fields = {"opcode": opcode, "count": count, "region": region, "offset": offset}
    return pack(Header, fields).to_bytes(size_bytes(Header), "little")
