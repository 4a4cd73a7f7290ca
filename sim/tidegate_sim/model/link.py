"""The model's end of the protocol."""

from contextlib import suppress
from functools import lru_cache

import numpy as np

from tidegate_hdl import protocol
from tidegate_hdl.config import Config
from tidegate_hdl.errors import LinkError
from tidegate_hdl.formats import WIDE_BITS
from tidegate_hdl.protocol import WORD_BYTES, Opcode, Region

from . import plain
from .machine import Code, Halfwords, Machine, decode, encode
from .quick import Quick, Unusual

_HEADER_BYTES = protocol.size_bytes(protocol.Header)
_PER_RUN = ("saturations", "clean_instructions", "clean_units", "operand_fault", "overflow_fault")
_PIECE_FRAMES = 512  # all that one fault can send down the slow route
_CODE = (Region.SETTINGS, Region.PROGRAM, Region.MODES)
_OPCODES = {opcode.value: opcode for opcode in Opcode}
_REGIONS = {region.value: region for region in Region}


@lru_cache(maxsize=4096)
def _header(raw: bytes) -> tuple[Opcode | None, int, int, int]:
    header = decode(protocol.Header, raw)
    return _OPCODES.get(header["opcode"]), header["region"], header["offset"], header["count"]


@lru_cache(maxsize=256)
def _status(fields: tuple[tuple[str, int], ...]) -> bytes:
    return encode(protocol.Status, dict(fields))


class ModelLink:
    """A link to a core made of NumPy. Without ``batched``, it runs an instruction at a time."""

    def __init__(self, config: Config, *, batched: bool = True) -> None:
        self.config = config
        self._machine = Machine(config)
        self._code: Code | None = None
        self._quick = Quick(self._machine) if batched else None

    def reset(self) -> None:
        self._machine.status = dict.fromkeys(self._machine.status, 0)

    def close(self) -> None:
        pass

    def exchange(self, request: bytes, reply_size: int) -> bytes:
        try:
            reply = b"".join(self._commands(request))
        except (ValueError, KeyError, IndexError) as error:
            raise LinkError(f"the model was sent a command with no meaning: {error}") from error
        if len(reply) != reply_size:
            raise LinkError(f"the model replied with {len(reply)} bytes, not {reply_size}")
        return reply

    def _commands(self, request: bytes) -> list[bytes]:
        replies, at = list[bytes](), 0
        while at < len(request):
            opcode, region, offset, count = _header(bytes(request[at : at + _HEADER_BYTES]))
            at += _HEADER_BYTES
            if opcode is Opcode.WRITE:
                payload = np.frombuffer(request, np.uint16, 2 * count, at)
                self._write(_REGIONS[region], offset, payload)
                at += payload.nbytes
            elif opcode is Opcode.READ:
                replies.append(self._read(_REGIONS[region], offset, count))
            elif opcode is Opcode.RUN:
                code = self._code = self._code or self._machine.code()
                width = 2 * code.setting("frame_words")
                frames = np.frombuffer(request, np.uint16, count * width, at).reshape(count, width)
                reply = self._run(code, frames)
                replies += reply, bytes(-len(reply) % WORD_BYTES)
                at += frames.nbytes
            else:
                self._machine.status["bad_command"] = 1
        return replies

    def _write(self, region: Region, offset: int, payload: Halfwords) -> None:
        self._machine.write(region, offset, payload)
        if region in _CODE:
            self._code = None

    def _read(self, region: Region, offset: int, count: int) -> bytes:
        machine, size = self._machine, count * WORD_BYTES
        if region == Region.STATUS:
            contents = _status(tuple(machine.status.items()))
        elif region == Region.IDENTITY:
            contents = encode(protocol.Identity, protocol.identity(self.config))
        elif region == Region.STATE:
            contents = (machine.states & (1 << WIDE_BITS) - 1).tobytes()
        else:
            contents = {Region.VECTORS: machine.vectors}[region].tobytes()
        return contents[2 * offset : 2 * offset + size]

    def _run(self, code: Code, frames: Halfwords) -> bytes:
        status, replies = self._machine.status, list[bytes]()
        for name in _PER_RUN:
            status[name] = 0
        size = _PIECE_FRAMES // code.streams * code.streams
        for start in range(0, len(frames), size):
            piece = frames[start : start + size]
            if status["operand_fault"] or status["overflow_fault"]:  # the rest is meaningless
                replies.append(bytes(len(replies[0]) // size * len(piece)))
            else:
                replies.append(self._run_piece(code, piece))
        return b"".join(replies)

    def _run_piece(self, code: Code, frames: Halfwords) -> bytes:
        if self._quick:
            with suppress(Unusual):
                return self._quick.run(code, frames)
        return plain.run(self._machine, code, frames)
