"""Programs written straight in the instruction set, which reach what no compiled network does."""

import itertools
from typing import NamedTuple

import numpy as np

from support.core import values
from tidegate.compiler import commands
from tidegate_hdl import timing
from tidegate_hdl.config import MAX_STREAMS, MODES, ROWS
from tidegate_hdl.formats import FLOAT16_MAX_BITS, SUM_BITS, SUM_FRACTION, WIDE_BITS, WIDE_ONE
from tidegate_hdl.isa import Emit, Function, Instruction, Position, Source, Step
from tidegate_hdl.protocol import ENTRY_HALVES, MODE_ENTRIES, Opcode, Region, Settings, header
from tidegate_sim.arithmetic import Shaping

SUM_EMITS = [Emit.SUM_LOW, Emit.SUM_MIDDLE, Emit.SUM_HIGH]
ZERO, ONE, OPEN = Shaping(0, 0), Shaping(WIDE_ONE, WIDE_ONE), Shaping()
PASS_G = [ONE, ZERO, OPEN, ONE, OPEN, OPEN]
"""The mode in which ``y`` and the new state are lane g."""
ADD_G = [ONE, ONE, OPEN, ONE, OPEN, OPEN]
"""The mode in which they are lane g plus the old state."""


class Job(NamedTuple):
    """Commands, the last of which reads ``Status``, and the size of all their replies."""

    request: bytes = commands.READ_STATUS
    reply_size: int = commands.STATUS_BYTES

    def after(self, request, reply_size=0):
        return Job(request + self.request, reply_size + self.reply_size)


def mode_bytes(modes):
    size = 2 * ENTRY_HALVES[Region.MODES]
    shapers = (b"".join(values.shaper_bits(s).to_bytes(size, "little") for s in m) for m in modes)
    return b"".join(mode.ljust(size * MODE_ENTRIES, b"\0") for mode in shapers)


def instruction(length=1, drain=None, **fields):
    """By default, one that is as short as can be and does nothing."""
    drain = {"units": 0, "emit": Emit.NOTHING, "state_source": Source.ZERO} | (drain or {})
    defaults = {"cycles": length + 1, "source": Source.ZERO, "limit": FLOAT16_MAX_BITS}
    return defaults | fields | {"length": length, "drain": drain}


def write_program(program, inputs, streams=1, stride=0):
    settings = {
        "last_instruction": len(program) - 1,
        "frame_words": inputs // 2 + 1,
        "last_stream": streams - 1,
        "stream_stride": stride,
    }
    return commands.write_entries(Region.PROGRAM, Instruction, program) + commands.write_entries(
        Region.SETTINGS, Settings, [settings]
    )


def write_weights(config, weights, address=0):
    """``weights`` is ``[ROWS, addresses, columns]``."""
    slots = np.pad(weights, [(0, 0), (0, 0), (0, config.column_slots - config.columns)])
    return b"".join(
        commands.write(
            Region.WEIGHTS,
            slots[row].astype(np.float16).tobytes(),
            (row * config.weight_words + address) * config.column_slots,
        )
        for row in range(ROWS)
    )


def write_at(region, entries, address=0):
    return commands.write(region, entries.tobytes(), address * entries[0].nbytes // 2)


def run(program, steps, x):
    """The command that runs one frame for each row of ``x``, and the size of its reply."""
    frames = np.full((len(x), 2 * (x.shape[1] // 2 + 1)), 0xFFFF, np.uint16)  # padding is ignored
    frames[:, 0] = [step.value for step in steps]
    frames[:, 1 : 1 + x.shape[1]] = x.astype(np.float16).view(np.uint16)
    halves = sum(i["drain"]["units"] for i in program if i["drain"]["emit"] != Emit.NOTHING)
    return commands.run(len(x)) + frames.tobytes(), -(-halves * len(x) // 2) * 4


def tighten(program):
    """Give each instruction the fewest ``cycles`` that ``timing`` allows for any steps."""
    vectors, states, cell_free, now = {}, {}, 0, 0
    for ahead, current in itertools.islice(itertools.pairwise(program * 3), 2 * len(program)):
        drain, drained = ahead["drain"], now + ahead["length"]
        for unit in range(drain["units"]):
            cell_free = drained + unit + 1
            if drain["write_vector"]:
                vectors[drain["vector_address"] + unit] = drained + unit + timing.VECTOR_LATENCY
            if drain["write_state"]:
                states[drain["state_address"] + unit] = drained + unit + timing.STATE_LATENCY

        drain, length, earliest = current["drain"], current["length"], [now + ahead["cycles"]]
        if current["source"] in (Source.CURRENT, Source.PREVIOUS):
            earliest += [vectors.get(current["address"] + j, 0) - j for j in range(length)]
        for unit in range(drain["units"]):
            earliest.append(cell_free - length)
            if drain["state_source"] != Source.ZERO:
                earliest.append(states.get(drain["state_address"] + unit, 0) - length - unit)
        ahead["cycles"], now = max(earliest) - now, max(earliest)


def _tame_mode(rng):
    """Any function in any position, under bounds that keep a recurrence from overflowing."""

    def shaping(position):
        function = Function(rng.integers(3))
        reach = 20 if function != Function.IDENTITY else 1 if position == Position.F else 3
        low, high = rng.integers(reach * WIDE_ONE // 2, reach * WIDE_ONE, 2).tolist()
        if position == Position.F and function != Function.SIGMOID:
            low = 0
        return Shaping(-low, high, function)

    return [shaping(position) for position in Position]


class RandomProgram:
    """Random instructions, as tightly timed as they can be, over random contents.

    It uses a window at a random place in each memory. ``setup`` fills them all, so it may follow
    any other program. With ``sums``, drains emit bare sums of values of any size.
    """

    WINDOW = 12

    def __init__(self, config, seed, *, instructions=10, streams=None, sums=False):
        self.config, self.sums = config, sums
        self.rng = rng = np.random.default_rng(seed)
        self.span = span = config.columns + self.WINDOW
        most_streams = min(MAX_STREAMS, config.vector_words // span)
        self.streams = streams or int(rng.integers(1, min(3, most_streams) + 1))
        self.inputs = int(rng.integers(1, self.WINDOW + 1))
        self.stride = int(rng.integers(span, config.vector_words // self.streams + 1))
        self.vector_base = int(rng.integers(self.stride - span + 1))
        self.weight_base = int(rng.integers(config.weight_words - self.WINDOW + 1))
        self.bias_base = int(rng.integers(config.bias_words - span + 1))
        self.program = [self._instruction() for _ in range(instructions)]
        tighten(self.program)
        self.modes = [_tame_mode(rng) for _ in range(MODES)]
        self.setup = self._contents() + write_program(
            self.program, self.inputs, self.streams, self.stride
        )

    def _pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def _instruction(self):
        rng, pick, columns = self.rng, self._pick, self.config.columns
        emit = pick(Emit.NOTHING, *(SUM_EMITS if self.sums else 3 * [Emit.RESULT]))
        holds = emit not in SUM_EMITS and pick(0, 1)
        # A held step has no previous vector, so whatever reads one holds.
        sources = [Source.ZERO, Source.INPUT, Source.INPUT, Source.CURRENT, Source.CURRENT]
        source = pick(*sources, *3 * holds * [Source.PREVIOUS])
        base, room = (0, self.inputs) if source == Source.INPUT else (self.vector_base, self.span)
        length = pick(1, int(rng.integers(1, min(room, self.WINDOW) + 1)))
        drain = {
            "units": pick(0, 1, columns, columns, int(rng.integers(1, columns + 1))),
            "bias_address": self.bias_base + rng.integers(self.WINDOW + 1),
            "rotation": rng.integers(ROWS),
            "mode": rng.integers(MODES),
            "blend": pick(0, 1),
            "state_source": pick(Source.ZERO, Source.CURRENT, Source.PREVIOUS),
            "state_address": self.vector_base + rng.integers(self.WINDOW + 1),
            "write_state": pick(0, 1),
            "vector_address": self.vector_base + rng.integers(self.WINDOW + 1),
            "write_vector": pick(0, 1),
            "emit": emit,
            "holds": holds,
        }
        return instruction(
            length,
            drain,
            source=source,
            address=base + rng.integers(room - length + 1),
            rows=pick(15, rng.integers(1 << ROWS)),
            weight_addresses=self.weight_base + rng.integers(self.WINDOW - length + 1, size=ROWS),
            clear=pick(0, 1),
        )

    def _halves(self, *shape):
        if self.sums:
            return values.halves(self.rng, shape)
        return self.rng.uniform(-1, 1, shape).astype(np.float16)

    def _windows(self):
        return [stream * self.stride + self.vector_base for stream in range(self.streams)]

    def _contents(self):
        rng, config, span = self.rng, self.config, self.span
        reach = 1 << (SUM_BITS - 1 if self.sums else SUM_FRACTION + 1)
        parts = [
            commands.write(Region.MODES, mode_bytes(self.modes)),
            write_weights(
                config, self._halves(ROWS, self.WINDOW, config.columns), self.weight_base
            ),
            write_at(Region.BIASES, rng.integers(-reach, reach, (span, ROWS)), self.bias_base),
        ]
        return b"".join(parts) + self.fresh_state()

    def fresh_state(self):
        parts = []
        for address in self._windows():
            parts.append(write_at(Region.VECTORS, self._halves(self.span, 2), address))
            states = self.rng.integers(-3 * WIDE_ONE, 3 * WIDE_ONE, self.span) % (1 << WIDE_BITS)
            parts.append(write_at(Region.STATE, states, address))
        return b"".join(parts)

    def uses_every_option(self):
        """Whether its drains take each value of each option, and each function in each place."""
        drains = [each["drain"] for each in self.program if each["drain"]["units"]]
        options = {"rotation": ROWS, "state_source": 3, "emit": 2}
        options |= dict.fromkeys(("blend", "write_state", "write_vector", "holds"), 2)
        functions = {
            (position, shaping.function)
            for drain in drains
            for position, shaping in enumerate(self.modes[drain["mode"]])
        }
        return len(functions) == len(Position) * len(Function) and all(
            len({drain[name] for drain in drains}) == count for name, count in options.items()
        )

    def job(self, frames, steps=None):
        """Run this many frames, some reset and some held, and read back all that they touch."""
        job = Job()
        for address in self._windows():
            for region, words in (Region.VECTORS, 1), (Region.STATE, 2):
                read = header(Opcode.READ, words * self.span, region, 2 * words * address)
                job = job.after(read, 4 * words * self.span)
        steps = steps or [self._pick(Step.RUN, *Step) for _ in range(frames)]
        return job.after(*run(self.program, steps, self._halves(frames, self.inputs)))
