"""A core with its SDRAM at full speed, against the model's bits and the stopwatch's time."""

import numpy as np
import pytest

from support.core.configs import TINY
from support.core.programs import Job, instruction, write_program
from support.core.replies import agree, status
from support.core.scripts import RandomScript, Script, check, fill, load, store
from tidegate.runtime.memory_setup import prepare
from tidegate_hdl.memory.parts import COLORLIGHT_SDRAM, ECPIX5_DDR3, ULX3S_SDRAM
from tidegate_hdl.protocol import Opcode, Region, header
from tidegate_sim.model import ModelLink, StopwatchLink
from tidegate_sim.rtl import RtlLink

pytestmark = pytest.mark.slow  # each board's core is a build; test_fetcher.py is the quick slice
BOARDS = {
    "ulx3s": (ULX3S_SDRAM, 175),
    "colorlight": (COLORLIGHT_SDRAM, 175),
    "ecpix5": (ECPIX5_DDR3, 225),
}


@pytest.fixture(params=BOARDS.values(), ids=BOARDS)
def board(request):
    return dict(zip(("memory", "clock_mhz"), request.param, strict=True))


@pytest.fixture
def rtl(board):
    link = RtlLink(TINY, **board)
    prepare(link, link.memory)
    yield link
    link.close()


def test_random_scripts_anywhere_in_the_memory(rtl):
    model = ModelLink(TINY, memory=rtl.memory)
    for seed in range(220):
        address = int(np.random.default_rng(seed).integers(rtl.memory.blocks - 2000))
        agree(rtl, model, RandomScript(TINY, seed, address).job(1 + seed % 4))


def tiles(weight_words, frame_words, streams=1, sums=0):
    """Three tiles that each load weights and run, and may take and keep sums."""
    script, program = Script(100), [instruction(cycles=100)]
    for tile in range(3):
        script.add(
            header(Opcode.WRITE, weight_words, Region.WEIGHTS), 3000 * tile + 999, weight_words
        )
        script.send(write_program(program, 2 * frame_words - 1))
        if sums:
            script.add(header(Opcode.WRITE, sums, Region.BIASES), 100, sums, True)
        script.add(header(Opcode.RUN, streams), 0, streams * frame_words, True)
        if sums:
            script.add(header(Opcode.READ, sums, Region.BIASES), 100, sums, True)
    return script.stored + fill(20_000, 1000, 0), (script.call(4, 20_000, 250), 0)


@pytest.mark.parametrize(
    ("setup", "command"),
    [
        pytest.param(*tiles(2000, 60), id="large tiles"),
        pytest.param(*tiles(800, 1), id="small tiles"),
        pytest.param(*tiles(1000, 30, streams=8), id="streams"),
        pytest.param(*tiles(1000, 30, sums=400), id="sums"),
        pytest.param(b"", (store(0, bytes(16_000)) + check(0, 1000)[0], 4), id="store"),
        pytest.param(b"", (fill(0, 1000, 1) + check(0, 1000)[0], 4), id="fill"),
        pytest.param(fill(0, 1000, 1), load(0, 1000), id="load"),
    ],
)
def test_the_stopwatch_is_within_two_per_cent(rtl, board, setup, command):
    def cycles(link):
        before = status(link.exchange(*Job().after(*check(0, 1)).after(setup)))["cycles"]
        return status(link.exchange(*Job().after(*command)))["cycles"] - before

    assert cycles(StopwatchLink(TINY, **board)) == pytest.approx(cycles(rtl), rel=0.02)
