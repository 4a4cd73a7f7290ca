"""Random networks, masks, resets and chunkings: RTL against model, and model against float64."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import networks
from support.golden import assert_close
from tidegate.reference import ReferenceProgram
from tidegate.runtime.description import HostStep

FACTORS = [(1,), (1, 1, 0), (1, 1, 0, 0.5, -0.75)]


def run_in_chunks(program, inputs, cuts, restart=False, **controls):
    """Push the pieces between ``cuts``; with ``restart``, each on a new stream."""
    stream, chunks = program.stream(), []
    for start, stop in itertools.pairwise(cuts):
        if restart and chunks:
            state, stream = stream.state, program.stream()
            stream.state = state
        chunks.append(
            stream.push(
                {name: value[start:stop] for name, value in inputs.items()},
                **{name: value[start:stop] for name, value in controls.items()},
            )
        )
    outputs = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    return outputs | networks.flat_state(stream.state)


def displaced_heads(program):
    """The layers that a small core leaves to the host, where a larger one would run them."""
    steps = (step for step in program.graph.steps if isinstance(step, HostStep))
    return [step.name for step in steps if "off the chip" in (step.reason or "")]


def test_a_displaced_head_gives_the_bits_of_one_that_is_named(rtl_tiny, model_85f):
    network = networks.random_network(729372, 70)
    inputs = networks.random_inputs(network, 3, 2)
    program = rtl_tiny.load(network)
    assert displaced_heads(program) == ["layer1"]
    named = model_85f.load(network, on_host=["layer1"])
    networks.assert_same_bits(networks.play(program, inputs), networks.play(named, inputs))


@pytest.mark.parametrize(
    ("rtl", "most", "examples"),
    [
        ("rtl_tiny", 20, 40),
        ("rtl_laned", 30, 10),
        pytest.param("rtl_tiny", 70, 1000, marks=pytest.mark.slow),
        pytest.param("rtl_85f", 40, 10, marks=pytest.mark.slow),
        pytest.param("rtl_85f", 150, 40, marks=pytest.mark.slow),
    ],
)
def test_rtl_model_and_float64(rtl, most, examples, model_85f, request):
    device = request.getfixturevalue(rtl)

    @settings(max_examples=examples)
    @given(st.integers(0, 2**32), st.integers(1, 7), st.integers(1, 20), st.data())
    def check(seed, steps, streams, data):
        network = networks.random_network(seed, most)
        inputs = networks.random_inputs(network, steps, streams, seed)
        factors = data.draw(st.sampled_from(FACTORS))
        controls = networks.random_controls(steps, streams, seed, factors)
        controls = {name: value for name, value in controls.items() if data.draw(st.booleans())}
        cuts = sorted({0, steps} | data.draw(st.sets(st.integers(0, steps), max_size=3)))
        restart = data.draw(st.booleans())

        program = device.load(network)
        alike = model_85f.load(network, on_host=displaced_heads(program))
        exact = networks.play(ReferenceProgram(network), inputs, **controls)
        model = networks.play(alike, inputs, **controls)
        hardware = run_in_chunks(program, inputs, cuts, restart, **controls)
        networks.assert_same_bits(hardware, model)
        for name, expected in exact.items():
            assert_close(model[name], expected, name)

    check()
