"""How much of the core switches, which is what draws its current. ``-s`` prints the figures."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from support.core.configs import TINY
from support.core.programs import (
    Job,
    RandomProgram,
    instruction,
    run,
    write_program,
    write_weights,
)
from tidegate_hdl.config import ROWS
from tidegate_hdl.errors import LinkError
from tidegate_hdl.isa import Emit, Source, Step
from tidegate_sim import rtl

LENGTH = 64
PERIOD_PS = 5000
WINDOW = range(-456, -200)  # cycles from the end of a waveform, before a RUN winds down


def switching(path):
    """The bits that change in a cycle of ``WINDOW``, under each signal's first name."""
    head, _, body = path.read_text().partition("$enddefinitions $end")
    scope, names = [], {}
    for words in map(str.split, head.splitlines()):
        if words[:1] == ["$scope"]:
            scope.append(words[2])
        elif words[:1] == ["$upscope"]:
            scope.pop()
        elif words[:1] == ["$var"]:
            names.setdefault(words[3], ".".join([*scope, words[4]]))
    moments = [moment.splitlines() for moment in body.split("\n#")[1:]]
    end, values, changes = int(moments[-1][0]), {}, Counter()
    for time, *lines in moments:
        for line in lines:
            bits, code = line[1:].split() if line[0] == "b" else (line[0], line[1:])
            if (int(time) - end) // PERIOD_PS in WINDOW and not names[code].endswith("clk"):
                changes[names[code]] += (int(bits, 2) ^ values[code]).bit_count() / len(WINDOW)
            values[code] = int(bits, 2)
    return changes


@pytest.fixture
def measure(tmp_path, monkeypatch):
    monkeypatch.setattr(rtl, "PATIENCE_CYCLES", 1200)
    monkeypatch.setattr(rtl, "SLICE_CYCLES", 100)

    def measure(name, frames=10, then=lambda link: None, cycles=LENGTH):
        rng, link = np.random.default_rng(0), rtl.RtlLink(TINY, tmp_path / "wave.vcd")
        drain = {"units": TINY.columns, "emit": Emit.RESULT}
        program = [instruction(LENGTH, drain, source=Source.INPUT, rows=15, cycles=cycles)]
        setup = RandomProgram(TINY, 0).setup + write_program(program, LENGTH)
        setup += write_weights(TINY, rng.normal(size=(ROWS, LENGTH, TINY.columns)) / 8)
        x = rng.normal(size=(frames, LENGTH))
        link.exchange(*Job().after(*run(program, [Step.RUN] * frames, x)).after(setup))
        then(link)
        link.close()
        changes = switching(tmp_path / "wave.vcd")
        in_array = sum(count for signal, count in changes.items() if ".column" in signal)
        print(f"{name}: {changes.total():.0f} bits a cycle, {in_array:.0f} in the array's columns")
        return changes.total(), in_array

    return measure


def idle(link):
    for _ in range(40):
        link.exchange(b"", 0)


def wait_for_a_frame(link):
    with suppress(LinkError):
        link.exchange(run([], [Step.RUN] * 2, np.ones((2, LENGTH)))[0][:-8], 8)


@pytest.mark.slow
def test_the_array_stands_still_whenever_it_has_no_work(measure):
    busy, _ = measure("busy")
    for total, in_array in (
        measure("idle", 1, idle),
        measure("waiting for a frame", 1, wait_for_a_frame),
        measure("waiting out a latency", 1, cycles=700),
    ):
        assert in_array == 0 and total < 0.02 * busy
