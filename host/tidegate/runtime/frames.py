"""Send frames through a device's programs, and check how they went."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl import protocol
from tidegate_hdl.errors import LinkError, RangeError
from tidegate_hdl.isa import Step

from ..compiler import commands
from ..compiler.arrays import Halves
from ..compiler.commands import READ_STATUS, STATUS_BYTES
from ..compiler.image import Image, Starts
from ..compiler.operations import Name
from ..compiler.ports import Output
from .driver import Driver
from .seat import Seat

# One exchange stays near both, so that memory is flat and progress is seen.
EXCHANGE_BYTES = 1 << 20
EXCHANGE_CYCLES = 1 << 20

HOLD, RESET = Step.HOLD.value, Step.RESET.value
_CHANGING_BYTES = 8  # a Status starts with the cycles and the banks

Read = Callable[[Name, bool], NDArray]
"""A vector by its name and whether it is the previous step's: fp16 bits, or ``Float21`` bits."""
Locate = Callable[[int], tuple[int, int]]
"""The step and the stream of one of a RUN's frames."""


def blocks(image: Image, rows: int, frames_per_row: int = 1) -> list[slice]:
    """Cut rows into RUNs."""
    if rows == 1:
        return [slice(0, 1)]
    frames = min(EXCHANGE_BYTES // image.frame_bytes, EXCHANGE_CYCLES // image.busy_cycles)
    step = max(frames // frames_per_row, 1)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def pack(image: Image, steps: Halves, read: Read, part: slice | tuple) -> Halves:
    """A frame for each of ``steps``, whose operands are ``part`` of the vectors."""
    frames = np.zeros((*steps.shape, 2 * image.frame.words), np.uint16)
    frames[..., 0] = steps
    for (name, start, stop, previous), address in image.frame.addresses.items():
        values, first = read(name, previous)[part][..., start:stop], image.frame.halfword(address)
        if values.itemsize > 2:
            values = np.ascontiguousarray(values).view(np.uint16)
        frames[..., first : first + values.shape[-1]] = values
    return frames


def unpack(image: Image, emitted: Halves) -> dict[Output, NDArray]:
    """Results as uint16, operands as uint32 and sums as int64, with the bits that were emitted."""
    outputs: dict[Output, NDArray] = {}
    for output, places in image.outputs.items():
        values: NDArray = emitted[..., places[0]]
        for n in range(1, len(places)):
            halves: NDArray = emitted[..., places[n]].astype(np.int64 if places[2:] else np.uint32)
            values = values | halves << 16 * n
        outputs[output] = values
    return outputs


class Runs:
    """RUNs on their way. What they emit is in place once they have been flushed.

    ``advance`` then hears of the frames that have ended, each counted as ``share`` of one.
    """

    def __init__(
        self, driver: Driver, family: int, advance: Callable[[float], None], share: float
    ) -> None:
        self.driver, self._advance, self._share = driver, advance, share
        self.family = family
        """That of the images to come, should they have to be loaded."""
        self.saturations = 0
        self._cycles = self._ended = 0

    def send(
        self,
        image: Image,
        seat: Seat,
        frames: Halves,
        emitted: Halves,
        locate: Locate,
        *,
        first: int = 0,
        resumes: bool = False,
        starts: Starts | None = None,
    ) -> None:
        """One RUN of ``[steps, streams, halfwords]``, for the seat's streams from ``first``."""
        driver, (steps, streams, _) = self.driver, frames.shape
        if driver.backlog > EXCHANGE_BYTES or self._cycles > EXCHANGE_CYCLES:
            self.flush()
        swaps = None if resumes else _swaps(frames[..., 0])
        place = driver.select(image, self.family, seat, range(first, first + streams), swaps)
        if starts is not None:
            driver.queue(image.write_biases(place, starts))

        def take(reply: bytes) -> None:
            status = _status(reply[_CHANGING_BYTES - STATUS_BYTES :])
            if status["operand_fault"] or status["overflow_fault"]:
                raise _first_fault(image, status, locate)
            if status["bad_command"] or status["clean_instructions"] != instructions:
                raise LinkError(
                    "the device did not run the program it was given; it may have been reset"
                )
            self.saturations += status["saturations"]
            emitted[...] = np.ndarray(emitted.shape, np.uint16, reply)

        instructions, halves = steps * streams * len(image.instructions), emitted.size
        request = b"".join((commands.run(steps * streams), frames.tobytes(), READ_STATUS))
        driver.ask(request, 2 * (halves + halves % 2) + STATUS_BYTES, take)
        self._cycles += steps * streams * image.busy_cycles

    def end(self, frames: int) -> None:
        """Note that the RUNs so far take this many more frames through their stage."""
        self._ended += frames

    def flush(self) -> None:
        self.driver.flush()
        self._advance(self._ended * self._share)
        self._cycles = self._ended = 0


def _swaps(steps: Halves) -> int:
    """A mask of the streams whose banks these ``[steps, streams]`` leave swapped."""
    if HOLD not in steps.tobytes():  # a Step fits in a byte
        return len(steps) % 2 * ((1 << steps.shape[1]) - 1)
    counts = np.count_nonzero(steps != HOLD, axis=0).tolist()
    return sum(count % 2 << stream for stream, count in enumerate(counts))


@lru_cache(maxsize=256)
def _status(steady: bytes) -> Mapping[str, int]:
    return commands.fields(protocol.Status, bytes(_CHANGING_BYTES) + steady)


def _first_fault(image: Image, status: Mapping[str, int], locate: Locate) -> RangeError:
    faults = []
    if status["operand_fault"]:
        frame, index = divmod(status["clean_instructions"], len(image.instructions))
        limit = image.operations[index].limit
        problem = f"an operand is beyond ±{limit:g}, where the layer's sums could overflow"
        faults.append((frame, index, problem))
    if status["overflow_fault"]:
        drained = list(accumulate(each["drain"].get("units", 0) for each in image.instructions))
        frame, unit = divmod(status["clean_units"], drained[-1])
        index = next(n for n, total in enumerate(drained) if total > unit)
        faults.append((frame, index, "a value is beyond ±32768, the range of the cell"))
    frame, index, problem = min(faults, key=lambda fault: fault[:2])
    layer, (step, stream) = image.operations[index].layer, locate(frame)
    return RangeError(f"layer {layer!r}, step {step}, stream {stream}: {problem}")
