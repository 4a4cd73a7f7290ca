"""What ``selftest`` adds to its networks: the memory, and a full load."""

import numpy as np
import pytest

import tidegate
from support.devices import with_memory
from support.memory_port import damage
from tidegate.check import full_load, memory, selftest
from tidegate.compiler import commands
from tidegate_hdl.config import CONFIGS
from tidegate_hdl.errors import LinkError
from tidegate_hdl.memory.parts import COLORLIGHT_SDRAM, ULX3S_SDRAM
from tidegate_hdl.protocol import Opcode, Region, Status
from tidegate_sim.model import ModelLink
from tidegate_sim.rtl import RtlLink

TINY = CONFIGS["tiny"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def faults(device, **options):
    return dict(selftest.checks(device, load_seconds=0, **options))


@pytest.mark.parametrize("kind", ["model", pytest.param("rtl", marks=pytest.mark.slow)])
def test_a_sound_memory_passes_and_weights_then_come_from_it(kind):
    with with_memory(kind, "tiny") as device:
        found = faults(device, memory_bytes=1 << 16)
    assert not any(found.values())
    assert sum(name.startswith("memory's") for name in found) == 3


@pytest.mark.slow
def test_a_dead_address_line_is_named_and_no_network_is_tried():
    link = RtlLink(TINY, memory=ULX3S_SDRAM, clock_mhz=175)
    damage(link, row_bits=1 << 3)
    with tidegate.open(link) as device:
        found = faults(device, memory_bytes=1 << 16)
    assert found["memory's address lines"] == "bytes 0x0 and 0x8000 are one"
    assert "the block at byte 0x0 is wrong" in found["memory's 64 KiB of cells"]
    assert "LSTM" not in found


@pytest.mark.parametrize("stuck_at", [0, 1])
def test_one_stuck_cell_is_found_in_the_whole_memory(stuck_at, rng):
    class Stuck(ModelLink):
        def exchange(self, request, reply_size):
            word = self._board.blocks(0x6ABCD, 1)[2:3]
            word[:] = word & ~np.uint32(1 << 21) | stuck_at << 21
            return super().exchange(request, reply_size)

    link, part = Stuck(TINY, memory=COLORLIGHT_SDRAM), COLORLIGHT_SDRAM
    assert memory.address_lines(link, part, rng) is None
    fault = memory.cells(link, part, rng, part.size_bytes)
    assert fault == "the block at byte 0x6abcd0 is wrong on data pins 21"


def test_a_fault_that_does_not_repeat_is_still_a_fault(rng):
    class Flaky(ModelLink):
        failed = False

        def exchange(self, request, reply_size):
            reply = super().exchange(request, reply_size)
            if request[0] == Opcode.CHECK.value and not self.failed:
                self.failed, reply = True, bytes(4)
            return reply

    fault = memory.cells(Flaky(TINY, memory=ULX3S_SDRAM), ULX3S_SDRAM, rng, 1 << 16)
    assert "only some of the time" in fault


def test_the_full_load_keeps_the_array_busy(rng):
    link, steps = RtlLink(TINY), 3
    link.exchange(full_load.load_commands(TINY, rng), 0)
    before = link.elapsed_cycles
    assert full_load.total(link, TINY, steps).all()
    beats = steps * TINY.program_words * 64
    assert 0.99 < beats / (link.elapsed_cycles - before) < 1
    status = commands.fields(Status, link.exchange(commands.READ_STATUS, commands.STATUS_BYTES))
    assert status["clean_instructions"] == steps * TINY.program_words


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_the_full_load_fits_every_configuration(config, rng):
    link = ModelLink(config, batched=False)
    link.exchange(full_load.load_commands(config, rng), 0)
    assert len(set(full_load.total(link, config, 1))) == 4 * config.columns


class Sagging(ModelLink):
    """Fails once a RUN is long enough."""

    def __init__(self, fail):
        super().__init__(TINY, batched=False)
        self._fail = fail

    def exchange(self, request, reply_size):
        if commands.run(4) + bytes(16) in request:
            request = self._fail() + request
        return super().exchange(request, reply_size)


def test_one_wrong_weight_late_in_the_load_is_found(rng, monkeypatch):
    monkeypatch.setattr(full_load, "_ROUND_SECONDS", 1e9)
    link = Sagging(lambda: commands.write(Region.WEIGHTS, bytes(2 * TINY.columns), 300))
    assert full_load.sustain(link, TINY, rng, 1e9).startswith("4 of 16 sums are wrong after")


def test_a_board_lost_under_load_points_to_its_power(monkeypatch):
    def brown_out():
        raise LinkError("the device has stopped answering")

    monkeypatch.setattr(full_load, "_ROUND_SECONDS", 1e9)
    monkeypatch.setattr(selftest, "compare", lambda *_: [])
    with tidegate.open(Sagging(brown_out)) as device:
        ((_, fault),) = selftest.checks(device, load_seconds=1e9)
    assert fault.startswith("the device has stopped answering") and "power supply" in fault
