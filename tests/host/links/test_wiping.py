"""On every cable, a new session can neither read nor run what an earlier one left."""

import numpy as np
import pytest

import tidegate
from support.links import faults
from tidegate.compiler import commands
from tidegate.links.framed import FramedLink
from tidegate_hdl import protocol
from tidegate_hdl.config import get_config
from tidegate_hdl.protocol import Opcode, Region
from tidegate_sim.model import ModelLink

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # LUNA uses Records
TINY = get_config("tiny")
READABLE, READ_BYTES = (Region.VECTORS, Region.STATE, Region.BIASES), 256


def first_run():
    """The exchanges that load the job's network and run it, each with the size of its reply."""
    network, chunks, _ = faults.job()
    exchanges, link = [], ModelLink(TINY)
    device, exchange = tidegate.open(link), link.exchange
    link.exchange = lambda *arguments: exchanges.append(arguments) or exchange(*arguments)
    device.load(network).stream().push(chunks[0])
    return exchanges


def without_weights(request):
    kept, words = b"", np.frombuffer(request, "<u4")
    while True:
        header = protocol.unpack(protocol.Header, int.from_bytes(words[:2].tobytes(), "little"))
        if header["opcode"] != Opcode.WRITE.value:
            return kept + words.tobytes()
        command, words = np.split(words, [2 + header["count"]])
        kept += b"" if header["region"] == Region.WEIGHTS.value else command.tobytes()


def contents(link):
    return [link.exchange(commands.read(region, READ_BYTES), READ_BYTES) for region in READABLE]


@pytest.mark.parametrize(
    "name", ["ethernet", *(pytest.param(name, marks=pytest.mark.slow) for name in ("uart", "usb"))]
)
def test_what_a_dead_program_left_is_gone(request, name):
    cable, exchanges = request.getfixturevalue(name), first_run()

    def results(link, edit=bytes):
        replies = [link.exchange(edit(sent), size) for sent, size in exchanges]
        return replies[-1][: -commands.STATUS_BYTES]

    (first := FramedLink(cable.connect(), faults.TIMEOUT_SECONDS)).reset()
    secret = results(first)
    assert results(first, without_weights) == secret
    assert all(map(any, contents(first)))
    first.pipe.close()
    cable.move_on()

    (second := FramedLink(cable.connect(), faults.TIMEOUT_SECONDS)).reset()
    assert not any(map(any, contents(second)))
    unloaded = results(ModelLink(TINY, wipes=True), without_weights)
    assert results(second, without_weights) == unloaded != secret
    second.close()
