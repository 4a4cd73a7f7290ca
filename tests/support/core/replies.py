"""Comparing a core's replies with the model's."""

import numpy as np

from support.core.programs import RandomProgram
from support.core.values import assert_equal
from tidegate.compiler import commands
from tidegate_hdl.protocol import Status


def status(reply):
    return commands.fields(Status, reply[-commands.STATUS_BYTES :])


def results(reply):
    """The halfwords that come before ``Status``."""
    return np.frombuffer(reply[: -commands.STATUS_BYTES], np.uint16)


def assert_same_reply(actual, expected):
    """All of a job's reply but the count of cycles, which the model does not keep."""
    assert not (status(expected)["operand_fault"] or status(expected)["overflow_fault"])
    if len(results(expected)):
        assert_equal(results(actual), results(expected), "halfword")
    assert status(actual) | {"cycles": 0} == status(expected), (status(actual), status(expected))


def agree(link, model, job):
    """Give both the job, and return the reply that they agree on."""
    reply = link.exchange(*job)
    assert_same_reply(reply, model.exchange(*job))
    return reply


def agree_on_a_random_program(link, model, seed, frames=12, **options):
    program = RandomProgram(model.config, seed, sums=seed % 3 == 2, **options)
    agree(link, model, program.job(frames).after(program.setup))
    agree(link, model, program.job(frames // 4))
    agree(link, model, program.job(frames // 2).after(program.switch(resumes=seed % 2)))
