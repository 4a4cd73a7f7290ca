"""The ports that join the control's blocks. Each is written as the block that leads sees it."""

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..config import MAX_STREAMS, Config
from ..formats import Float21

SLOTS = 4
"""In the frame buffer: two in use, and slack for reads that are still in the pipeline."""


class Commands(wiring.Signature):
    """To the parser."""

    def __init__(self) -> None:
        super().__init__(
            {
                "words": Out(stream.Signature(32)),  # commands and their payloads
                "at_opcode": In(1),  # the next word starts a command
                "claimed": Out(1),  # the one that just did is for the fetcher: forget it
            }
        )


class Run(wiring.Signature):
    """From the parser, about the RUN that it is carrying out."""

    def __init__(self) -> None:
        super().__init__(
            {
                "start": Out(1),  # a pulse before the first frame
                "active": Out(1),  # from then until the last instruction has been issued
                "end": Out(1),  # a pulse once the last result, or a READ's last word, is out
            }
        )


class Arrival(wiring.Signature):
    """From the parser: a frame, a halfword at a time."""

    def __init__(self) -> None:
        super().__init__(
            {
                "start": Out(1),  # a pulse before the first halfword
                "valid": Out(1),  # ``half`` is the frame's next
                "half": Out(16),
                "end": Out(1),  # a pulse with the last word
            }
        )


class StoredFrame(wiring.Signature):
    """From the frame buffer, about the latest frame to arrive."""

    def __init__(self) -> None:
        super().__init__(
            {
                "slot": Out(range(SLOTS)),  # where its inputs are
                "step": Out(2),  # its Step
            }
        )


class Backlog(wiring.Signature):
    """To the parser, about the frames that have arrived."""

    def __init__(self) -> None:
        super().__init__(
            {
                "room": Out(1),  # another may arrive
                "empty": Out(1),  # every one has been issued
            }
        )


class Banks(wiring.Signature):
    """From the registers, through which the host sets and reads each stream's latest bank."""

    def __init__(self) -> None:
        super().__init__(
            {
                "load": Out(1),  # a pulse once ``Settings.banks`` is written
                "latest": In(MAX_STREAMS),  # for ``Status.banks``
            }
        )


def context_layout(config: Config) -> data.StructLayout:
    """What a frame's instructions need to know about its stream."""
    return data.StructLayout(
        {
            "slot": range(SLOTS),
            "base": range(config.vector_words),
            "park_base": range(config.bias_words),
            "latest_bank": 1,
            "swaps": 1,
            "reset": 1,
            "hold": 1,
        }
    )


class Turn(wiring.Signature):
    """To the sequencer: a frame that has arrived."""

    def __init__(self, config: Config) -> None:
        super().__init__(
            {
                "pending": Out(1),  # until it is taken; no other frame arrives meanwhile
                "context": Out(context_layout(config)),
                "take": In(1),  # a pulse as its first instruction starts
                "idle": In(1),  # every frame so far has been issued
            }
        )


class InputRead(wiring.Signature):
    """To the frame buffer. ``operands`` are due ``FrameBuffer.READ_LATENCY`` after the rest."""

    def __init__(self, config: Config) -> None:
        super().__init__(
            {
                "slot": Out(range(SLOTS)),  # the frame's
                "address": Out(range(config.input_words)),  # of any one of the lanes
                "operands": In(data.ArrayLayout(Float21, config.lanes)),
            }
        )
