"""Every way of tiling gives a resident network's bits, from the link or from a memory."""

import numpy as np
import pytest

import tidegate
from support.devices import with_memory
from support.networks import (
    assert_same_bits,
    cramped,
    flat_state,
    layer,
    random_controls,
    random_inputs,
    random_network,
    single,
)
from tidegate import GRU, LSTM, RNN, Config, Dense, Network, RangeError
from tidegate.compiler import stepping
from tidegate.compiler.feed import Feed
from tidegate.compiler.plan import ChunkShape, Plan
from tidegate.compiler.stages import Hosted, Stepped, Swept
from tidegate.compiler.validate import validate
from tidegate_hdl.config import get_config

CONFIGS = [
    cramped(),
    cramped(columns=4, weight_words=64, lanes=2, bias_words=256),
    cramped(columns=32),
    cramped(columns=6, weight_words=32),
    cramped(columns=6, lanes=8),
    cramped(lanes=4, weight_words=24, vector_words=256),
]
WAYS = 4


@pytest.fixture
def force(monkeypatch):
    """Has every plan take the way of this number, and returns the stages that were taken."""

    def force(way, division=-1):
        def stages(plan, shape):
            chosen = [ways[way % len(ways)] for ways in list(plan.divisions(shape))[division]]
            taken.extend(chosen)
            return chosen

        taken = []
        monkeypatch.setattr(Plan, "stages", stages)
        return taken

    return force


def pushes(program, chunks):
    stream, results = program.stream(), {}
    for number, (x, controls) in enumerate(chunks):
        results |= {(number, name): y for name, y in stream.push(x, **controls).items()}
    return results | flat_state(stream.state)


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 12))]
)
def test_every_way_gives_the_same_bits(model_85f, force, seed):
    network, config = random_network(seed + 40, largest=24), CONFIGS[seed % len(CONFIGS)]
    streams = (1, 5)[seed // 2 % 2]
    chunks = [
        (random_inputs(network, 3, streams, seed), {}),
        (random_inputs(network, 2, streams, seed + 1), random_controls(2, streams, seed)),
    ]
    expected = pushes(model_85f.load(network), chunks)
    for way in range(WAYS):
        force(way, seed // 4 % 2 - 1)
        device = (
            with_memory("model", config) if (seed + way) % 2 else tidegate.open("model", config)
        )
        assert_same_bits(pushes(device.load(network), chunks), expected)


@pytest.mark.parametrize("open_device", [tidegate.open, with_memory])
@pytest.mark.parametrize(("kind", "units"), [(LSTM, 30), (GRU, 35), (RNN, 70)])
def test_weights_that_serve_two_steps_give_the_same_bits(
    model_85f, force, open_device, kind, units
):
    network, config = single(kind, 40, units), Config(columns=4, lanes=2, weight_words=48)
    chunks = [(random_inputs(network, steps, 2, steps), {}) for steps in (5, 1, 2, 4, 3)]
    chunks[3][1]["cont"] = np.array([[0, 1], [1, 1], [1, 1], [1, 1]])
    expected, taken = pushes(model_85f.load(network), chunks), force(-1)
    assert_same_bits(pushes(open_device("model", config).load(network), chunks), expected)
    assert [len(stage.rounds) for stage in taken] == [2, 1, 2, 2, 2]


@pytest.mark.parametrize("open_device", [tidegate.open, with_memory])
def test_begun_sums_last_from_call_to_call_until_something_spoils_them(
    model_85f, monkeypatch, open_device
):
    monkeypatch.setattr(stepping, "_EVEN_BYTES", 0)
    rng, config = np.random.default_rng(0), Config(columns=4, weight_words=128, bias_words=256)
    layers = [layer(GRU, rng, 9, 70, "a"), layer(LSTM, rng, 70, 66, "y", ["a"])]
    network, device = Network({"x": 9}, layers, ["y"]), open_device("model", config)
    (stage,) = Plan(validate(network), config, Feed(1 << 20)).stages(ChunkShape(1, 1))
    assert len(stage.rounds) == 2 and not stage.ahead
    found, rival, expected = (d.load(network).stream() for d in (device, device, model_85f))
    spoilers = {3: {"cont": [[0]]}, 5: {"mask": [[False]]}, 7: {"cont": [[0.5]]}}
    for turn in range(13):
        x, controls = random_inputs(network, 3 if turn == 1 else 1, 1, turn), spoilers.get(turn, {})
        assert_same_bits(found.push(x, **controls), expected.push(x, **controls))
        if turn == 8:
            rival.push(x)  # which needs the parking, but not the place of the state
        if turn == 10:
            found.state = expected.state = {"a": np.ones((1, 70)) / 4}
    assert_same_bits(flat_state(found.state), flat_state(expected.state))


def test_an_unbounded_result_is_not_read_early():
    only = layer(RNN, np.random.default_rng(0), 40, 70, activation="relu")
    config, shape = Config(columns=4, weight_words=96), ChunkShape(100, 1)
    for gain, rounds in ((1, 2), (5000, 1)):
        network = Network(
            {"x": 40}, [RNN("y", ["x"], w=only.w, r=gain * only.r, activation="relu")], ["y"]
        )
        (stage,) = Plan(validate(network), config).stages(shape)
        assert len(stage.rounds) == rounds


@pytest.mark.parametrize("open_device", [tidegate.open, with_memory])
@pytest.mark.parametrize("way", range(WAYS))
def test_a_fault_names_its_layer_step_and_stream(force, open_device, way):
    rng = np.random.default_rng(0)
    first = layer(GRU, rng, 40, 40, "first")
    growing = RNN("growing", ["x"], w=np.eye(40) * 100, r=np.eye(40) / 4, activation="relu")
    network = Network({"x": 40}, [first, growing], ["first", "growing"])
    x = random_inputs(network, 5, 3)
    x["x"][3, 2, 37] = 400
    force(way, 0)
    program = open_device("model", Config(columns=4, weight_words=48, vector_words=128)).load(
        network
    )
    with pytest.raises(RangeError, match="layer 'growing', step 3, stream 2: a value is beyond"):
        program.run(x)


def test_the_shape_of_a_chunk_chooses_the_way():
    plan = Plan(validate(single(LSTM, 256, 256)), get_config())
    ((frame,), (long,), (masked,), (crowd,)) = map(
        plan.stages,
        (ChunkShape(1, 1), ChunkShape(150, 1), ChunkShape(150, 1, False), ChunkShape(1, 200)),
    )
    assert [(len(s.rounds), bool(s.ahead)) for s in (frame, long, masked)] == [
        (2, False),
        (2, True),
        (1, True),
    ]
    assert isinstance(crowd, Hosted)
    (dense,) = Plan(validate(single(Dense, 600, 600)), get_config()).stages(ChunkShape(50, 1))
    assert isinstance(dense, Swept)


def test_vectors_that_are_no_longer_needed_make_room_for_later_ones(model_85f):
    rng, names = np.random.default_rng(0), ["x", "a", "b", "c", "d", "y"]
    kinds = Dense, GRU, Dense, Dense, Dense
    layers = [layer(k, rng, 20, 20, names[n + 1], [names[n]]) for n, k in enumerate(kinds)]
    network, config = Network({"x": 20}, layers, ["y"]), cramped(weight_words=64)
    (stage,) = Plan(validate(network), config).stages(ChunkShape(1, 1))
    assert isinstance(stage, Stepped) and stage.stream_map.stride == 60
    chunks = [(random_inputs(network, 1, 1, n), random_controls(1, 1, n)) for n in range(8)]
    found = pushes(with_memory("model", config).load(network), chunks)
    assert_same_bits(found, pushes(model_85f.load(network), chunks))
