"""A network with some of its layers on the host."""

from dataclasses import replace

import numpy as np
import pytest

from support.networks import flat_state, random_controls, random_inputs, random_network, single
from tidegate import LSTM, Dense, InputError, UnsupportedError
from tidegate.reference import ReferenceProgram


def assert_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        assert np.abs(actual[name] - value).max() < 0.01 * max(1, np.abs(value).max()), name


@pytest.mark.parametrize("seed", range(24))
def test_any_layers_can_stay_on_the_host(model_tiny, seed, tmp_path):
    network = random_network(seed, largest=6)
    names = [layer.name for layer in network.layers]
    network = replace(network, outputs=names)
    on_host = np.random.default_rng(seed).choice(names, 1 + seed % 2).tolist()
    program, exact = model_tiny.load(network, on_host=on_host), ReferenceProgram(network).stream()
    hosted = {step.name for where, step in program.graph.placement() if where == "host"}
    assert hosted >= set(on_host)

    x, stream = random_inputs(network, 4, 2), program.stream()
    for chunk in range(4):
        controls = random_controls(4, 2, seed + chunk) if chunk % 3 else {}
        assert_close(stream.push(x, **controls), exact.push(x, **controls))
        assert_close(flat_state(stream.state), flat_state(exact.state))
        stream.save(tmp_path / "state")
        stream = program.stream()
        stream.load(tmp_path / "state")
        stream.reset([chunk % 2])
        exact.reset([chunk % 2])
    calls = stream.push_calls({name: array[:, None] for name, array in x.items()})
    assert_close({name: array[:, 0] for name, array in calls.items()}, exact.push(x))


def test_a_head_on_the_host_takes_no_room_on_the_device(model_85f):
    network = single(LSTM, 128, 128)
    head = Dense("z", ["y"], w=np.ones((1, 128)))
    network = replace(network, layers=[*network.layers, head], outputs=["z"])
    placements = [model_85f.load(network, on_host=names).placement for names in (["z"], ["y", "z"])]
    assert placements == ["resident", "host"]


def test_padding_and_empty_chunks_are_as_on_the_device(model_tiny):
    program, x = model_tiny.load(single(LSTM, 2, 3), on_host=["y"]), np.ones((2, 1, 2))
    x[1] = np.nan
    assert not program.run({"x": x}, mask=[[True], [False]])["y"][1].any()
    assert program.run({"x": x[:0]})["y"].shape == (0, 1, 3)
    with pytest.raises(InputError, match=r"^x\[1, 0, 0\] is nan"):
        program.run({"x": x})


def test_what_cannot_be_on_the_host_is_refused(model_tiny):
    network = single(LSTM, 2, 3)
    with pytest.raises(InputError, match=r"layers are \['y'\]"):
        model_tiny.load(network, on_host=["z"])
    with pytest.raises(UnsupportedError, match=r"'y\.i' can be an output only from the device"):
        model_tiny.load(replace(network, outputs=["y.i"]), on_host=["y"])
