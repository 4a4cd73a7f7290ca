"""The whole core, against the model, under idle input, stalled output and resets."""

import itertools

import cocotb
import numpy as np
import pytest
from cocotb.triggers import ClockCycles, RisingEdge

from support.core.bench import CoreBench
from support.core.configs import LANED
from support.core.programs import (
    PASS_G,
    Job,
    RandomProgram,
    instruction,
    mode_bytes,
    run,
    write_at,
    write_program,
    write_weights,
)
from tidegate.compiler import commands
from tidegate_hdl.config import ROWS, Config, get_config
from tidegate_hdl.control.replies import ReplyQueue
from tidegate_hdl.core import Core
from tidegate_hdl.isa import Emit, Source, Step
from tidegate_hdl.protocol import Region
from tidegate_sim import streams
from tidegate_sim.benches import bench_parameters, run_bench
from tidegate_sim.model import ModelLink

_SMALL = {"weight_words": 16, "input_words": 16, "bias_words": 64, "program_words": 32}
QUEUE_WORDS = ReplyQueue().depth_words


@pytest.mark.parametrize(
    ("config", "lut_lanes", "rounds"),
    [
        pytest.param(
            Config(columns=2, vector_words=64, lanes=2, **_SMALL),
            0,
            1,
            id="2",
            marks=pytest.mark.slow,
        ),
        pytest.param(Config(columns=6, vector_words=128, **_SMALL), 0, 1, id="6"),
        pytest.param(LANED, 1, 12, id="laned", marks=pytest.mark.slow),
        pytest.param(get_config("ecp5-85f"), 1, 1, id="ecp5-85f", marks=pytest.mark.slow),
    ],
)
def test_core(config, lut_lanes, rounds):
    parameters = {"sizes": config.sizes, "rounds": rounds}
    run_bench(Core(config, lut_lanes=lut_lanes), __file__, parameters=parameters)


class Bench(CoreBench):
    def __init__(self, dut):
        super().__init__(dut, ModelLink(Config(**bench_parameters()["sizes"]), batched=False))

    def seeds(self, count):
        first = 1000 * self.config.columns
        return range(first, first + count * bench_parameters()["rounds"])

    async def interrupt(self, program, reset_cycles):
        """Reset the core in the middle of a run."""
        dut = self.dut
        # An unknown opcode first, so that the reset has a flag to clear.
        sending = self.send(bytes(8) + program.job(6).request)
        await RisingEdge(dut.o_valid)
        await ClockCycles(dut.clk, int(program.rng.integers(1, 200)))
        assert dut.fault.value and dut.busy.value
        sending.cancel()
        await self.reset(reset_cycles)


async def started(dut):
    bench = Bench(dut)
    await streams.start(dut)
    return bench


@cocotb.test()
async def random_programs_under_every_pairing_of_idle_and_stall(dut):
    bench = await started(dut)
    for seed in bench.seeds(2):
        program = RandomProgram(bench.config, seed, sums=seed % 2)
        await bench.check(Job().after(program.setup), idle=0.1)
        for idle, stall in (0, 0), (0.7, 0), (0, 0.7), (0.6, 0.6):
            await bench.check(program.job(4), idle=idle, stall=stall)


@cocotb.test()
async def every_cell_option_meets_every_step_a_stall_and_a_reset(dut):
    bench = await started(dut)
    drawn = (RandomProgram(bench.config, n, instructions=14, streams=1) for n in itertools.count())
    program = next(each for each in drawn if each.uses_every_option())
    steps = [*Step, Step.RUN]
    await bench.check(program.job(len(steps), steps).after(program.setup), idle=0.1, stall=0.8)
    await bench.interrupt(program, reset_cycles=1)
    await bench.check(program.job(len(steps), steps).after(program.fresh_state()), stall=0.8)


@cocotb.test()
async def a_reply_that_waits_keeps_the_core_busy(dut):
    bench = await started(dut)
    await bench.send(commands.READ_STATUS)
    await ClockCycles(dut.clk, 200)
    assert dut.o_valid.value and dut.busy.value
    await bench.monitor.receive(commands.STATUS_BYTES // 4)
    await ClockCycles(dut.clk, 4)
    assert not dut.busy.value


@cocotb.test()
async def a_full_reply_queue_holds_up_runs_and_reads(dut):
    bench = await started(dut)
    config, rng = bench.config, np.random.default_rng(0)
    # Every cycle emits, so as much as possible is under way when room runs out.
    drain = {"units": config.columns, "emit": Emit.RESULT}
    fields = {"source": Source.INPUT, "rows": 15, "cycles": config.columns}
    program = [instruction(1, drain | {"rotation": n % ROWS}, **fields) for n in range(16)]
    setup = write_program(program, 1) + commands.write(Region.MODES, mode_bytes([PASS_G]))
    setup += write_weights(config, rng.uniform(-1, 1, (ROWS, config.lanes, config.columns)))
    setup += write_at(Region.BIASES, np.zeros((config.columns, ROWS), np.int64))
    frames = 2 * QUEUE_WORDS // (16 * config.columns) + 4
    job = Job().after(*run(program, [Step.RUN] * frames, rng.uniform(-1, 1, (frames, 1))))
    await bench.check(Job().after(setup))
    await bench.check(job, pause_cycles=5 * QUEUE_WORDS // 2, stall=0.2)

    words = min(config.vector_words, 128)
    job = Job()
    for _ in range(QUEUE_WORDS // words + 1):
        job = job.after(commands.read(Region.VECTORS, 4 * words), 4 * words)
    job = job.after(write_at(Region.VECTORS, rng.integers(1 << 21, size=words, dtype=np.uint32)))
    await bench.check(job, pause_cycles=3 * QUEUE_WORDS)


@cocotb.test()
async def a_reset_at_any_moment_leaves_nothing_behind(dut):
    bench = await started(dut)
    for seed in bench.seeds(1):
        program = RandomProgram(bench.config, seed, streams=2)
        await bench.check(Job().after(program.setup))
        for cycles in 1, 1, 3:
            await bench.interrupt(program, cycles)
            # Only the state is written again: the program and weights must have survived.
            await bench.check(program.job(3).after(program.fresh_state()), idle=0.2, stall=0.2)


@cocotb.test()
async def a_reset_in_the_middle_of_a_sum_leaves_none_of_it(dut):
    bench = await started(dut)
    config, rng, length = bench.config, np.random.default_rng(0), 8
    fields = {"source": Source.INPUT, "rows": 15, "cycles": max(length, config.columns)}
    program = [instruction(length, {"units": config.columns, "emit": Emit.RESULT}, **fields)]
    setup = write_program(program, length) + commands.write(Region.MODES, mode_bytes([PASS_G]))
    setup += write_weights(config, rng.uniform(-1, 1, (ROWS, length, config.columns)))
    setup += write_at(Region.BIASES, np.zeros((config.columns, ROWS), np.int64))
    job = Job().after(*run(program, [Step.RUN] * 12, rng.uniform(-1, 1, (12, length))))
    for cycles in range(60, 84, 5):
        await bench.check(job.after(setup))
        sending = bench.send(job.request)
        await ClockCycles(dut.clk, cycles)
        assert dut.busy.value
        sending.cancel()
        await bench.reset(1)
    await bench.check(job.after(setup))
