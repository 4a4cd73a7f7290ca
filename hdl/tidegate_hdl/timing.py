"""The rules that a program must keep, since the gateware has no interlocks.

Count cycles from the start of an instruction. It reads operand ``j`` at ``j // lanes`` and drains
unit ``u`` at ``beats + u``. Waiting for input or for room in the output only ever delays the start
of an instruction, so a program that keeps these rules at full speed keeps them always. A RUN ends
with the pipeline empty. A drain may not start before the one ahead of it has ended.
"""

from .config import Config

LEAST_CYCLES = 2
"""No instruction is shorter, nor shorter than its beats."""


def vector_latency(config: Config) -> int:
    """A vector element can be read this long after its unit was drained."""
    return 60 + config.lanes


STATE_LATENCY = 34
"""A state value can be read by a unit drained this long after the one that wrote it."""

PARK_LATENCY = 7
"""A parked sum can be read by a unit drained this long after the one that parked it."""

FRAME_OVERHEAD = 5
"""Frames enter, ahead of their use, one every ``2 * frame_words + FRAME_OVERHEAD`` at best."""

WRITE_OVERHEAD = 2
"""A WRITE lasts its halfwords and this."""


def run_overhead(config: Config) -> int:
    """A RUN lasts its first frame's halfwords, its instructions' cycles, and this."""
    return 106 + config.lanes + config.columns
