"""The core at full speed, on programs that go to the edges of the instruction set."""

import numpy as np
import pytest

from support.core.configs import LANED, TINY, rtl_link
from support.core.programs import (
    ADD_G,
    PASS_G,
    Job,
    RandomProgram,
    instruction,
    mode_bytes,
    run,
    write_at,
    write_program,
    write_vectors,
    write_weights,
)
from support.core.replies import agree, agree_on_a_random_program, results, status
from tidegate.compiler import commands
from tidegate_hdl import protocol, timing
from tidegate_hdl.config import MAX_STREAMS, ROWS
from tidegate_hdl.formats import FLOAT16_MAX_BITS, SUM_FRACTION, WIDE_MAX, WIDE_ONE
from tidegate_hdl.isa import Emit, Source, Step
from tidegate_hdl.protocol import Identity, Opcode, Region, header
from tidegate_sim.arithmetic import narrow, widen
from tidegate_sim.model import ModelLink

COLUMNS = TINY.columns
G_ROW = 1 << 2
RESULTS = {"units": COLUMNS, "emit": Emit.RESULT}
ACCUMULATE = {"mode": 1, "state_source": Source.PREVIOUS, "write_state": 1}


@pytest.fixture(params=[TINY, LANED], ids=lambda config: config.name)
def config(request):
    return request.param


@pytest.fixture
def rtl(config):
    link = rtl_link(config)
    yield link
    link.close()


@pytest.fixture
def model(config):
    return ModelLink(config, batched=False)


def job(config, program, x):
    """Run with the identity in every row, no biases, and modes 0 and 1."""
    x = np.array(x, float)
    setup = commands.write(Region.MODES, mode_bytes([PASS_G, ADD_G]))
    setup += write_weights(config, np.tile(np.eye(COLUMNS), (ROWS, 1, 1)))
    setup += write_program(program, x.shape[1], park_base=COLUMNS)
    return Job().after(*run(program, [Step.RUN] * len(x), x)).after(setup)


def copy(source, drain, **fields):
    return instruction(COLUMNS, drain, source=source, rows=G_ROW, clear=1, **fields)


@pytest.mark.parametrize("first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_random_programs(rtl, model, first):
    for seed in range(1000 * first, 1000 * first + (1000 if first else 45)):
        agree_on_a_random_program(rtl, model, seed, instructions=1 + seed % 14)


def test_the_longest_program_and_the_most_streams(rtl, model):
    agree_on_a_random_program(rtl, model, 0, frames=4, instructions=TINY.program_words)
    agree_on_a_random_program(rtl, model, 1, frames=4 * MAX_STREAMS + 3, streams=MAX_STREAMS)


def test_the_longest_frame_and_the_longest_walk(rtl, model, config):
    rng, operands = np.random.default_rng(0), config.weight_words * config.lanes
    program = [
        instruction(config.input_words, RESULTS, source=Source.INPUT, rows=G_ROW),
        instruction(config.vector_words, RESULTS, source=Source.CURRENT, rows=G_ROW),
    ]
    setup = write_program(program, config.input_words)
    setup += commands.write(Region.MODES, mode_bytes([PASS_G]))
    setup += write_weights(config, rng.normal(size=(ROWS, operands, COLUMNS)))
    setup += write_vectors(narrow(rng.integers(-WIDE_ONE, WIDE_ONE, (config.vector_words, 2))))
    x = rng.normal(size=(6, config.input_words))
    assert results(
        agree(rtl, model, Job().after(*run(program, [Step.RUN] * 6, x)).after(setup))
    ).all()


def test_every_word_of_every_row_is_its_own(rtl, model, config):
    weights = np.random.default_rng(0).normal(size=(ROWS, config.weight_words * config.lanes, 4))
    length = config.input_words
    program = [
        instruction(length, RESULTS | {"rotation": row}, source=Source.INPUT, rows=15, clear=1)
        | {"weight_addresses": [address] * ROWS}
        for address in range(0, config.weight_words, config.beats(length))
        for row in range(ROWS)
    ]
    setup = write_program(program, length) + write_weights(config, weights)
    setup += commands.write(Region.MODES, mode_bytes([PASS_G]))
    reply = agree(
        rtl, model, Job().after(*run(program, [Step.RUN], np.ones((1, length)))).after(setup)
    )
    assert len(set(results(reply))) > 0.9 * len(results(reply))


def through_a_vector(config, slack):
    """A lane's last element is drained last, and read in the same beat as its first."""
    write = {"units": COLUMNS, "write_vector": 1}
    cycles = config.beats(COLUMNS) + timing.vector_latency(config) + config.lanes - 1 + slack
    return [copy(Source.INPUT, write, cycles=cycles), copy(Source.CURRENT, RESULTS)]


def through_the_state(config, slack):
    write = {"units": COLUMNS, "write_state": 1}
    read = RESULTS | {"mode": 1, "state_source": Source.CURRENT}
    return [copy(Source.INPUT, write, cycles=timing.STATE_LATENCY + slack), copy(Source.ZERO, read)]


def through_the_parking(config, slack):
    park, read = {"units": COLUMNS, "park": 1}, RESULTS | {"parked": G_ROW}
    return [copy(Source.INPUT, park, cycles=timing.PARK_LATENCY + slack), copy(Source.ZERO, read)]


@pytest.mark.parametrize("make", [through_a_vector, through_the_state, through_the_parking])
def test_each_latency_in_timing_is_enough_and_no_more(rtl, model, config, make):
    x = np.arange(1, 1 + 3 * COLUMNS, dtype=np.float16).reshape(3, COLUMNS)
    in_time, early = (job(config, make(config, slack), x) for slack in (0, -1))
    assert (results(agree(rtl, model, in_time)).view(np.float16) == x.ravel()).all()
    assert (results(rtl.exchange(*early)).view(np.float16) != x.ravel()).any()


def test_a_run_lasts_as_long_as_timing_says(rtl, config):
    program = [instruction(cycles=30)]
    before = status(rtl.exchange(*job(config, program, [[0, 0, 0]])))["cycles"]
    after = status(rtl.exchange(*Job().after(*run(program, [Step.RUN], np.zeros((1, 3))))))[
        "cycles"
    ]
    assert after - before == 4 + 30 + timing.run_overhead(config)


def cycles_a_frame(rtl, program, inputs, extra_frames=20):
    counts = [
        status(rtl.exchange(*job(rtl.config, program, np.ones((frames, inputs)))))["cycles"]
        for frames in (1, 10, 10 + extra_frames)
    ]
    shorter, longer = np.diff(counts)
    return (longer - shorter) / extra_frames


@pytest.mark.parametrize("cycles", [[20], [2, 2, 2, 3, 2, 9], [300, 2]])
def test_instructions_take_their_cycles(rtl, cycles):
    assert cycles_a_frame(rtl, [instruction(cycles=n) for n in cycles], 1) == sum(cycles)


@pytest.mark.parametrize("words", [1, 2, 20])
def test_frames_enter_as_fast_as_timing_says(rtl, words):
    assert cycles_a_frame(rtl, [instruction()], 2 * words - 1) == 2 * words + timing.FRAME_OVERHEAD


def test_the_counter_counts_writes_and_not_reads(rtl):
    before = status(rtl.exchange(*Job()))["cycles"]
    assert status(rtl.exchange(*Job().after(commands.read(Region.STATE, 400), 400)))["cycles"] == 0
    counts = [
        status(rtl.exchange(*Job().after(commands.write(Region.STATE, bytes(4 * words)))))["cycles"]
        for words in (10, 110)
    ]
    assert before == 0 and counts[1] - 2 * counts[0] == 2 * 100


@pytest.mark.slow
def test_the_counter_carries_into_its_upper_half(rtl):
    cycles = 50_000
    frames = (1 << 24) // cycles + 1
    assert cycles_a_frame(rtl, [instruction(cycles=cycles)], 1, frames) == cycles


@pytest.mark.parametrize("place", [0, COLUMNS - 1])
@pytest.mark.parametrize(
    ("limit", "bits", "faulty"),
    [
        (0x4000, 0xC000, False),
        (0x4000, 0x4001, True),
        (0x4000, 0xC001, True),
        (0, 0x8000, False),
        (0, 0x0001, True),
        (FLOAT16_MAX_BITS, 0xFBFF, False),
    ],
)
def test_an_operand_past_its_limit_is_found(rtl, model, place, limit, bits, faulty):
    x = np.zeros((5, COLUMNS), np.float16)
    x.view(np.uint16)[3, place] = bits
    program = [
        instruction(),
        copy(Source.INPUT, {}, limit=int(widen(np.uint16(limit).view(np.float16)))),
        instruction(),
    ]
    for link in rtl, model:
        found = status(link.exchange(*job(rtl.config, program, x)))
        assert (found["operand_fault"], found["clean_instructions"]) == (
            faulty,
            10 if faulty else 15,
        )
        assert not status(link.exchange(*job(rtl.config, program, x[:1])))["operand_fault"]


def test_every_infinity_and_nan_is_refused_at_the_arrays_edge(rtl):
    program = [instruction(source=Source.INPUT)]
    rtl.exchange(*job(rtl.config, program, [[0]]))
    for magnitude in range(FLOAT16_MAX_BITS + 1, 0x8000):
        for bits in magnitude, magnitude | 0x8000:
            x = np.array([[bits]], np.uint16).view(np.float16)
            assert status(rtl.exchange(*Job().after(*run(program, [Step.RUN], x))))["operand_fault"]


@pytest.mark.parametrize("unit", [0, COLUMNS - 1])
@pytest.mark.parametrize(
    ("value", "emit", "faulty"),
    [
        (32752, Emit.RESULT, False),
        (-32768, Emit.RESULT, False),
        (32768, Emit.RESULT, True),
        (32768, Emit.NOTHING, True),
        (-32800, Emit.RESULT, True),
    ],
)
def test_an_overflow_is_found(rtl, model, unit, value, emit, faulty):
    x = np.zeros((4, COLUMNS))
    x[2, unit] = value
    program = [copy(Source.INPUT, RESULTS | {"emit": emit})]
    for link in rtl, model:
        found = status(link.exchange(*job(rtl.config, program, x)))
        clean = 2 * COLUMNS + unit if faulty else x.size
        assert (found["overflow_fault"], found["clean_units"]) == (faulty, clean)
        assert not status(link.exchange(*job(rtl.config, program, x[:1])))["overflow_fault"]


def test_a_held_step_raises_no_fault(rtl, model):
    program = [copy(Source.INPUT, RESULTS | ACCUMULATE | {"holds": 1}, limit=0)]
    agree(rtl, model, job(rtl.config, program, np.zeros((1, COLUMNS))))
    too_large = np.full((COLUMNS, ROWS), 40_000 << SUM_FRACTION)
    held = Job().after(*run(program, [Step.HOLD], np.full((1, COLUMNS), np.inf)))
    assert not results(agree(rtl, model, held.after(write_at(Region.BIASES, too_large)))).any()


@pytest.mark.parametrize("written", [0, 1])
def test_saturations_are_counted_if_written(rtl, model, written):
    drain = RESULTS | ACCUMULATE | {"write_state": written}
    program = [copy(Source.INPUT, drain, cycles=timing.STATE_LATENCY)]
    nearly_full = write_at(Region.STATE, np.full(COLUMNS, WIDE_MAX - 2 * WIDE_ONE))
    x = np.zeros((5, COLUMNS))
    x[:, 1], x[:, 2] = 1, 3
    reply = agree(rtl, model, job(rtl.config, program, x).after(nearly_full))
    assert status(reply)["saturations"] == written * (3 + 5)


def test_identity(rtl):
    reply = rtl.exchange(commands.read(Region.IDENTITY, 20), commands.IDENTITY_BYTES)
    assert commands.fields(Identity, reply) == protocol.identity(rtl.config)


def test_commands_of_no_words_do_nothing(rtl, model):
    program = RandomProgram(rtl.config, 0)
    opcodes = Opcode.WRITE, Opcode.READ, Opcode.RUN
    nothing = b"".join(header(opcode, 0, Region.VECTORS) for opcode in opcodes)
    agree(rtl, model, program.job(3).after(program.setup + nothing))


def test_an_unknown_opcode_is_skipped_and_flagged_until_reset(rtl, model):
    for opcode in 0, 4, 0x81, 0xFF:
        assert not status(agree(rtl, model, Job()))["bad_command"]
        agree(rtl, model, Job().after(bytes([opcode, 9, 0, 0, 0, 0, 0, 0])))
        assert status(agree(rtl, model, Job()))["bad_command"]
        rtl.reset()
        model.reset()
