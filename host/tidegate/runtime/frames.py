"""Send frames through the program that a device holds, and check how they went."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.errors import LinkError, RangeError
from tidegate_hdl.protocol import WORD_BYTES, Opcode, Region

from ..compiler import commands
from ..compiler.arrays import Halves
from ..compiler.commands import READ_STATUS, STATUS_BYTES
from ..compiler.image import Image
from .driver import Driver, sign_extended

# One exchange stays within both, so that memory is flat and progress is seen.
EXCHANGE_BYTES = 1 << 20
EXCHANGE_CYCLES = 1 << 20


class Fault(Exception):
    """A value that the device could not hold, at one of the frames that it was given."""

    def __init__(self, frame: int, layer: str, problem: str) -> None:
        self.frame, self.layer, self.problem = frame, layer, problem

    def at(self, step: int, stream: int) -> RangeError:
        return RangeError(f"layer {self.layer!r}, step {step}, stream {stream}: {self.problem}")


class Replies(NamedTuple):
    emitted: Halves
    """``[frames, reply_halves]``."""
    saturations: int
    states: NDArray[np.int64] | None = None


def blocks(image: Image, rows: int, frames_per_row: int = 1, extra: int = 0) -> Iterator[slice]:
    """Cut rows into exchanges. Each frame travels with ``extra`` bytes besides its own."""
    size = image.frame_words * WORD_BYTES + 2 * image.reply_halves + extra
    frames = min(EXCHANGE_BYTES // size, EXCHANGE_CYCLES // image.busy_cycles)
    step = max(frames // frames_per_row, 1)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def pack(image: Image, shape: tuple[int, ...], read: Callable[..., Halves]) -> Halves:
    """Frames that each say ``Step.RUN``, where ``read(name, previous)`` gives whole vectors."""
    frames = np.zeros((*shape, 2 * image.frame_words), np.uint16)
    for (name, start, stop, previous), (address, width) in image.inputs.items():
        frames[..., 1 + address : 1 + address + width] = read(name, previous)[..., start:stop]
    return frames


def run_together(driver: Driver, image: Image, frames: Halves) -> Replies:
    """Send frames in one RUN."""
    count = frames.size // frames.shape[-1]
    halves = count * image.reply_halves
    request = b"".join((commands.run(count), frames.data, READ_STATUS))
    reply = driver.exchange(request, 2 * (halves + halves % 2) + STATUS_BYTES)
    saturations = _check(driver, image, reply[-STATUS_BYTES:], count)
    return Replies(
        np.frombuffer(reply, np.uint16, halves).reshape(count, image.reply_halves), saturations
    )


def run_singly(
    driver: Driver,
    image: Image,
    frames: Halves,
    sums: Mapping[tuple, NDArray[np.int64]],
    states: NDArray[np.int64] | None = None,
) -> Replies:
    """Give each frame a RUN that starts from its own sums, keyed as ``Image.bias_entries``.

    Frames that bring their own ``states`` get them back, if the program changes them.
    """
    count = len(frames)
    biases = np.tile(image.biases, (count, 1))
    for key, values in sums.items():
        biases[:, image.bias_entries[key]] = values
    pieces = _written(Region.BIASES, biases)
    tail, returned = READ_STATUS, 0
    if states is not None:
        pieces += _written(Region.STATE, states)
        returned = states[0].nbytes * image.operations[0].writes_state
        tail += commands.read(Region.STATE, returned)
    pieces += [_repeated(commands.run(1), count), frames.view(np.uint8), _repeated(tail, count)]

    emitted = 2 * (image.reply_halves + image.reply_halves % 2)
    size = emitted + STATUS_BYTES + returned
    reply = driver.exchange(np.concatenate(pieces, axis=1).tobytes(), count * size)
    saturations = 0
    for frame in range(count):
        start = frame * size + emitted
        saturations += _check(driver, image, reply[start : start + STATUS_BYTES], 1, frame)
    rows = np.frombuffer(reply, np.uint8).reshape(count, size)
    states = sign_extended(rows[:, -returned:].view(np.int64)) if returned else None
    return Replies(rows[:, : 2 * image.reply_halves].view(np.uint16), saturations, states)


def _repeated(command: bytes, count: int) -> NDArray[np.uint8]:
    return np.broadcast_to(np.frombuffer(command, np.uint8), (count, len(command)))


def _written(region: Region, rows: NDArray[np.int64]) -> list[NDArray[np.uint8]]:
    header = commands.header(Opcode.WRITE, rows[0].nbytes // WORD_BYTES, region)
    return [_repeated(header, len(rows)), np.ascontiguousarray(rows).view(np.uint8)]


def _check(driver: Driver, image: Image, reply: bytes, frames: int, first: int = 0) -> int:
    """The saturations in a RUN that went well."""
    status = commands.status(reply)
    if status["operand_fault"] or status["overflow_fault"]:
        raise _first_fault(image, status, first)
    if status["bad_command"] or status["clean_instructions"] != frames * len(image.instructions):
        error = LinkError("the device did not run the program it was given; it may have been reset")
        driver.distrust(error)
        raise error
    return status["saturations"]


def _first_fault(image: Image, status: Mapping[str, int], first: int) -> Fault:
    faults = []
    if status["operand_fault"]:
        frame, index = divmod(status["clean_instructions"], len(image.instructions))
        limit = np.uint16(image.instructions[index].get("limit", 0)).view(np.float16)
        problem = f"an operand is beyond ±{float(limit):g}, where the layer's sums could overflow"
        faults.append((frame, index, problem))
    if status["overflow_fault"]:
        drained = list(accumulate(each["drain"].get("units", 0) for each in image.instructions))
        frame, unit = divmod(status["clean_units"], drained[-1])
        index = next(n for n, total in enumerate(drained) if total > unit)
        faults.append((frame, index, "a value is beyond ±32768, the range of the cell"))
    frame, index, problem = min(faults, key=lambda fault: fault[:2])
    return Fault(first + frame, image.layers[index], problem)
