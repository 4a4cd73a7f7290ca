"""`tidegate demo`, and the Morse code under it."""

import numpy as np
import pytest
import soundfile

from tidegate.cli import main
from tidegate.demo import morse
from tidegate_sim.rtl import RtlLink


def demo(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["demo", *map(str, arguments)])
    return exit.value.code, *capsys.readouterr()


@pytest.mark.slow
def test_the_rtl_reads_a_users_text(capsys):
    code, out, _ = demo(capsys, "sos 73")
    assert code == 0
    assert "Read    SOS 73\n" in out
    assert "outputs equal the NumPy model's" in out
    assert "cycles a step" in out


@pytest.mark.slow
def test_one_wrong_bit_from_the_device_fails_the_demo(capsys, monkeypatch):
    exchange = RtlLink.exchange

    def flip(link, request, reply_size):
        reply = exchange(link, request, reply_size)
        return bytes([reply[0] ^ 1]) + reply[1:] if reply_size > 1000 else reply

    monkeypatch.setattr(RtlLink, "exchange", flip)
    code, _, err = demo(capsys, "e")
    assert code == 1
    assert "error: 1 of " in err


@pytest.mark.parametrize("seed", range(3))
def test_every_symbol_is_read_at_any_pitch_and_speed(capsys, seed):
    text = "THE QUICK BROWN FOX JUMPS OVER A LAZY DOG, 0123456789 ?/."
    code, out, _ = demo(capsys, text, "--device", "model", "--seed", seed, "--snr", 0)
    assert code == 0
    assert f"Read    {text}\n" in out


def test_noise_alone_does_not_give_the_text_away(capsys):
    code, out, _ = demo(capsys, "HELLO", "--device", "model", "--snr", -40)
    assert code == 0
    assert "Sent    HELLO\nRead" in out
    assert "Read    HELLO" not in out


def test_the_saved_audio_is_what_was_read(capsys, tmp_path):
    assert demo(capsys, "E", "--device", "model", "--wav", tmp_path / "e.wav")[0] == 0
    audio, rate = soundfile.read(tmp_path / "e.wav")
    assert rate == 8000
    assert np.allclose(audio, morse.transmit("E", -3, np.random.default_rng(0)).audio, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["a@b"], "cannot send '@'"), ([" "], "empty"), (["--snr", "nan"], "SNR")],
)
def test_what_cannot_be_sent_is_named(capsys, arguments, message):
    code, _, err = demo(capsys, *arguments)
    assert code == 1
    assert message in err


def test_the_code_is_international_morse():
    assert " ".join(morse.CODE[c] for c in "SOS7?") == "... --- ... --... ..--.."
    assert len(set(morse.CODE.values())) == 40
