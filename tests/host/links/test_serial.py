"""The real driver and pyserial, over a pseudo-terminal, to the simulated system's pins."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest

import tidegate
from support.links import faults
from support.links.cables import UART_CORE_HZ
from support.links.cores import repeater_job
from support.links.uart import UartBoard, pseudo_terminal
from tidegate.links import open_link
from tidegate.links.serial import SerialPipe


@pytest.fixture
def silent_port():
    master, slave = os.openpty()
    yield os.ttyname(slave)
    os.close(master)
    os.close(slave)


@pytest.mark.slow
@pytest.mark.parametrize("core_hz", [UART_CORE_HZ, 200e6])
def test_a_stream_gives_the_models_bits(core_hz):
    network, chunks, expected = faults.job()
    with pseudo_terminal(UartBoard("tiny", core_hz)) as port:
        link = open_link(f"serial:{port}")
        link.timeout_seconds, link.pipe.resend_seconds = 60, 5  # a board is far quicker
        with tidegate.open(link) as device:
            assert device.config.name == "tiny"
            stream = device.load(network).stream()
            assert [stream.push(chunk)["y"].tobytes() for chunk in chunks] == expected
            assert device.cycles > 0


def test_both_directions_can_be_full_at_once():
    request, reply = repeater_job(np.random.default_rng(0), 4000, repeats=2)
    with pseudo_terminal(UartBoard("repeater")) as port:
        link = open_link(f"serial:{port}@3000000")
        link.timeout_seconds, link.pipe.resend_seconds = 60, 5
        link.reset()
        assert link.exchange(request, len(reply)) == reply
        link.close()


def test_a_port_that_is_never_closed_ends_its_session():
    with pseudo_terminal(UartBoard("repeater")) as port:
        link = open_link(f"serial:{port}")
        link.timeout_seconds, link.pipe.resend_seconds = 60, 5
        link.reset()
        link.pipe = None
        gc.collect()
        link.pipe = SerialPipe(port)
        with pytest.raises(tidegate.LinkError, match="has been reset"):
            link.exchange(b"\1\0ab", 4)
        link.close()


def test_a_second_process_cannot_open_a_port_in_use(silent_port):
    script = "import sys; from tidegate.links import open_link; open_link(sys.argv[1])"
    command = [sys.executable, "-c", script, f"serial:{silent_port}"]
    link = open_link(f"serial:{silent_port}")
    assert (
        "another program is using it"
        in subprocess.run(command, capture_output=True).stderr.decode()
    )
    link.close()
    open_link(f"serial:{silent_port}").close()


def test_a_silent_port_times_out_and_is_released(silent_port):
    link = open_link(f"serial:{silent_port}")
    link.timeout_seconds = 0.05
    with pytest.raises(tidegate.LinkError, match="nothing answers on /dev/"):
        tidegate.open(link)
    open_link(f"serial:{silent_port}").close()


def test_an_unplugged_port_is_a_link_error():
    with pseudo_terminal(UartBoard("repeater")) as port:
        link = open_link(f"serial:{port}")
        link.timeout_seconds, link.pipe.resend_seconds = 60, 5
        link.reset()
    with pytest.raises(tidegate.LinkError, match="lost /dev/"):
        link.exchange(bytes(4), 0)
    link.close()


def test_a_missing_port_and_a_plain_file_are_named(tmp_path):
    with pytest.raises(tidegate.LinkError, match=r"cannot open .*absent: No such file"):
        tidegate.open(f"serial:{tmp_path / 'absent'}")
    (file := tmp_path / "notes").write_text("kept")
    with pytest.raises(tidegate.LinkError, match=r"cannot open .*notes"):
        tidegate.open(f"serial:{file}")
    assert file.read_text() == "kept"


@pytest.mark.parametrize(
    "spec", ["", "gpu", "serial", "serial:", "serial:x@", "serial:x@0", "serial:x@fast", "usb:12"]
)
def test_a_malformed_name_says_what_was_expected(spec):
    with pytest.raises(tidegate.ConfigError, match="expected"):
        tidegate.open(spec)
