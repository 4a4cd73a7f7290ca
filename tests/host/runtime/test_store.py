"""Weights load into a board's memory once, are checked there, and a warm call sends only data."""

import numpy as np
import pytest

import tidegate
from support.devices import traffic, with_memory
from support.networks import (
    assert_same_bits,
    flat_state,
    play,
    random_controls,
    random_inputs,
    random_network,
    single,
)
from tidegate import GRU, LSTM, ConfigError, Dense, LinkError, UnsupportedError
from tidegate.bench.boards import DTLN, network_of
from tidegate_hdl.config import get_config
from tidegate_hdl.memory.parts import ECPIX5_DDR3, ULX3S_SDRAM
from tidegate_sim.model import ModelLink

COMMANDS = 64  # a STORE and its padding, the banks, a CALL, and a read of the status


def test_a_board_brings_its_size_and_its_memory():
    device = tidegate.open(board="ecpix5-85f")
    assert (device.config.name, device.memory) == ("ecp5-85f", ECPIX5_DDR3)
    assert tidegate.open("model", "tiny", board="ulx3s-45f").config.name == "tiny"
    assert tidegate.open().memory is None
    with pytest.raises(ConfigError, match=r"unknown board 'ulx3s'; expected one of .*ulx3s-85f"):
        tidegate.open(board="ulx3s")
    with pytest.raises(ConfigError, match="ulx3s-85f has no link 'usb'"):
        tidegate.open("usb", board="ulx3s-85f")
    with pytest.raises(ConfigError, match="'tiny', not 'ecp5-85f'"):
        tidegate.open(ModelLink(get_config("tiny")), board="ulx3s-85f")


def test_weights_cross_the_link_once_whatever_the_shape_of_the_calls():
    device, network, weights = tidegate.open(board="ecpix5-85f"), single(LSTM, 256, 256), 1 << 20
    program = device.load(network)
    assert weights < device.traffic.bytes_sent < 1.05 * weights
    for steps, streams in ((1, 1), (6, 1), (1, 4), (3, 2)):
        x = random_inputs(network, steps, streams)
        first, warm = (traffic(device, program.run, x).bytes_sent for _ in range(2))
        assert first < weights / 20
        assert warm < steps * streams * 2 * 256 + steps * 2 * COMMANDS + 5 * COMMANDS
    assert traffic(device, device.load, network).bytes_sent < 100


def test_models_in_turn_settle_down_and_share_the_chip():
    device, rng = tidegate.open(board="ulx3s-85f"), np.random.default_rng(0)
    networks = [*(network_of(rng, stack) for stack in DTLN), single(GRU, 8, 16)]
    streams = [device.load(each).stream() for each in networks]
    for warm in (False, False, True, True):
        for stream, network in zip(streams, networks, strict=True):
            sent, _, exchanges = traffic(device, stream.push, random_inputs(network, 1, 1))
            assert not warm or (exchanges == 1 and sent <= 2 * network.inputs["x"] + COMMANDS)


def test_a_model_past_the_memory_is_refused_before_anything_is_sent():
    device = tidegate.open(board="colorlight-i9")
    before = device.traffic
    network = single(Dense, 2048, 2048)
    for load in (device.load, device.compile):
        with pytest.raises(UnsupportedError, match=r"take 8\.\d MB, .* 8 MB .* room for 7\.5 MB"):
            load(network)
    assert device.traffic == before


def test_models_that_overfill_the_memory_together_take_turns_in_it(model_85f):
    device = with_memory("model", "tiny", size_bytes=128 << 10)
    networks = [single(LSTM, 60, 60, seed) for seed in range(3)]
    pairs = [[each.load(network).stream() for each in (device, model_85f)] for network in networks]
    for turn, steps in enumerate([1, 1, 1, 40, 1, 3, 1, 1]):
        x = random_inputs(networks[0], steps, 2, turn)
        assert_same_bits(*(stream.push(x) for stream in pairs[turn % 3]))


def test_a_model_that_nearly_fills_the_memory_stays_there():
    device, network = with_memory("model", "ecp5-85f", 4 << 20), single(LSTM, 468, 504)
    stream = device.load(network).stream()
    assert device.traffic.bytes_sent > 0.93 * device.memory.size_bytes
    for steps in (1, 5):
        x = random_inputs(network, steps, 1)
        stream.push(x)
        assert all(traffic(device, stream.push, x).bytes_sent < 1200 * steps for _ in range(3))


def test_records_that_do_not_fit_the_memory_stay_with_the_host(model_85f):
    device, network = with_memory("model", "tiny", size_bytes=128 << 10), single(GRU, 120, 60)
    x = random_inputs(network, 1, 300)
    assert_same_bits(play(device.load(network), x), play(model_85f.load(network), x))


class Forgetful(ModelLink):
    """Once ``failing``, one bit of what is stored is stuck."""

    failing = False

    def _use_memory(self, board, opcode, header, payload):
        board.blocks(1000, 1)[0] ^= self.failing and opcode.name == "CHECK"
        return super()._use_memory(board, opcode, header, payload)


def test_a_memory_that_changes_a_bit_fails_the_load_and_can_be_tried_again(model_85f):
    link, network = Forgetful(get_config("tiny"), memory=ULX3S_SDRAM), single(LSTM, 60, 60)
    device, link.failing = tidegate.open(link), True
    with pytest.raises(LinkError, match="the board's memory is failing"):
        device.load(network)
    link.failing, x = False, random_inputs(network, 2, 1)
    assert_same_bits(device.load(network).run(x), model_85f.load(network).run(x))


def test_state_is_saved_and_streams_outlast_a_wiped_board(model_85f, tmp_path):
    link = ModelLink(get_config("tiny"), memory=ULX3S_SDRAM, wipes=True)
    device, network = tidegate.open(link), single(LSTM, 60, 60)
    found, expected = (each.load(network).stream() for each in (device, model_85f))
    x = random_inputs(network, 3, 2)
    assert_same_bits(found.push(x), expected.push(x))
    with device.lent_link() as lent:
        lent.reset()
    assert_same_bits(found.push(x), expected.push(x))
    found.save(tmp_path / "saved")
    later = device.load(network).stream()
    later.load(tmp_path / "saved")
    for stream in (later, expected):
        stream.reset([1])
    assert_same_bits(later.push(x), expected.push(x))
    assert_same_bits(flat_state(later.state), flat_state(expected.state))


@pytest.mark.slow
def test_the_rtl_gives_the_same_bits_from_its_memory(model_85f):
    with with_memory("rtl", "tiny") as device:
        for seed in range(60):
            network = random_network(seed, largest=70) if seed % 4 else single(GRU, 60, 60 + seed)
            steps, streams = (5, 1, 3, 1)[seed % 4], (1, 2, 3, 18)[seed % 4]
            x = random_inputs(network, steps, streams, seed)
            controls = random_controls(steps, streams, seed) if seed % 2 else {}
            found, expected = (
                play(each.load(network), x, **controls) for each in (device, model_85f)
            )
            assert_same_bits(found, expected)
