"""Whatever words the core is sent, it keeps moving, and a reset makes it right again."""

import ctypes
from functools import partial

import numpy as np
import pytest

from support.core.programs import RandomProgram
from support.core.replies import agree, agree_on_a_random_program
from support.core.scripts import RandomScript
from tidegate.runtime.memory_setup import prepare
from tidegate_hdl.config import get_config
from tidegate_hdl.isa import Instruction
from tidegate_hdl.memory.parts import ULX3S_SDRAM
from tidegate_hdl.protocol import Header, Opcode, Region, pack
from tidegate_sim import rtl
from tidegate_sim.model import ModelLink

TINY = get_config("tiny")
SLICE_CYCLES = 500
# No word need move for two frames, each a program of the longest instructions that there can be.
PATIENCE_CYCLES = 2 * TINY.program_words << Instruction.as_shape()["cycles"].width


class FuzzedLink(rtl.RtlLink):
    def offer(self, words, cycles):
        """Offer the words, then zeros, and stop after ``cycles`` wherever the core has got to."""
        request = words.tobytes() + bytes(4 * (cycles + 2 * SLICE_CYCLES))
        self._reply = reply = (ctypes.c_uint32 * (cycles + 2 * SLICE_CYCLES))()
        transfer = rtl._Transfer(request, ctypes.addressof(reply), len(request) // 4, len(reply))
        assert self._library.advance(self._simulation, transfer, cycles) == rtl._Outcome.RUNNING
        return transfer

    def feed(self, words):
        """Offer the words, then zeros, for as long as words that made sense would need.

        With input always offered, a core that then moves no further word has hung.
        """
        transfer = self.offer(words, 4 * len(words))
        moved = transfer.sent, transfer.received
        while (transfer.sent, transfer.received) == moved:
            assert transfer.quiet_cycles < PATIENCE_CYCLES, f"hung after {transfer.sent} words"
            self._library.advance(self._simulation, transfer, SLICE_CYCLES)


def noise(rng, count):
    return rng.integers(1 << 32, size=count, dtype=np.uint32)


def loose_commands(rng, opcodes=(Opcode.WRITE, Opcode.READ, Opcode.RUN)):
    """Headers that parse, for any region and offset, with payloads of any length and content."""
    parts = []
    for _ in range(30):
        count = int(rng.choice([0, 1, 2, rng.integers(40)]))
        fields = {
            "opcode": rng.choice([opcode.value for opcode in (*opcodes, Opcode.WRITE)]),
            "count": count,
            "region": rng.choice([*range(len(Region) + 1), 255]),
            "offset": rng.choice([0, rng.integers(64), rng.integers(1 << 24), (1 << 24) - 1]),
        }
        parts.append(np.array([pack(Header, fields)], np.uint64).view(np.uint32))
        if fields["opcode"] != Opcode.READ.value:
            # Small halfwords make instructions and frames that end soon enough for more to follow.
            parts.append(noise(rng, count + (rng.random() < 0.05)) & np.uint32(0x001F001F))
    return np.concatenate(parts)


def damaged_job(rng):
    """A job with words flipped, replaced, dropped or repeated, most often after the bulk loads."""
    program = RandomProgram(TINY, rng.integers(1 << 30), instructions=4)
    return damaged(rng, program.job(6).after(program.setup).request, 120)


def damaged_script(rng):
    request = RandomScript(TINY, rng.integers(1 << 30)).job(2).request
    return damaged(rng, request, 100)


def damaged(rng, request, last_words):
    words = np.frombuffer(request, np.uint32).copy()
    for _ in range(rng.integers(1, 5)):
        reach = len(words) if rng.random() < 0.2 else last_words
        at, kind = -1 - rng.integers(reach), rng.integers(4)
        if kind < 2:
            words[at] ^= noise(rng, 1)[0] if kind else np.uint32(1 << rng.integers(32))
        else:
            words = np.delete(words, at) if kind == 2 else np.insert(words, at, words[at])
    return words


@pytest.mark.parametrize("cases", [12, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "make",
    [pytest.param(lambda rng: noise(rng, 1000), id="noise"), loose_commands, damaged_job],
)
def test_the_core_never_hangs_and_always_recovers(make, cases):
    link, model = FuzzedLink(TINY), ModelLink(TINY, batched=False)
    for seed in range(cases):
        link.feed(make(np.random.default_rng(seed)))
        link.reset()
        model.reset()
        agree_on_a_random_program(link, model, seed, frames=4, instructions=4)
    link.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [pytest.param(partial(loose_commands, opcodes=Opcode), id="loose_commands"), damaged_script],
)
def test_a_core_with_a_memory_always_recovers(make):
    """A script that makes no sense may stop the core, but must never misuse the SDRAM."""
    link, model = FuzzedLink(TINY, memory=ULX3S_SDRAM), ModelLink(TINY, memory=ULX3S_SDRAM)
    for seed in range(300):
        rng = np.random.default_rng(seed)
        words = make(rng)
        link.offer(words, int(rng.integers(2 * len(words), 12 * len(words))))
        link.reset()
        model.reset()
        prepare(link, ULX3S_SDRAM)
        agree(link, model, RandomScript(TINY, seed).job(2))
    link.close()
