import io

import numpy as np
import pytest
import soundfile

from tidegate import InputError
from tidegate.data.audio import read_audio

TONE = (np.sin(np.arange(12001) / 5) * np.random.default_rng(0).uniform(0.45, 0.5, 12001))[:, None]
FORMATS = [
    *(
        (name, None)
        for name in [
            "WAV",
            "WAVEX",
            "RF64",
            "W64",
            "AIFF",
            "AU",
            "CAF",
            "FLAC",
            "NIST",
            "VOC",
            "SVX",
            "AVR",
            "MAT5",
        ]
    ),
    *(("WAV", subtype) for subtype in ("PCM_24", "FLOAT", "ULAW", "GSM610", "IMA_ADPCM")),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
    ("MP3", None),
]


def encoded(container="WAV", subtype=None):
    soundfile.write(file := io.BytesIO(), TONE, 8000, subtype, format=container)
    return file.getvalue()


def with_sizes(wav, riff, data):
    return wav[:4] + riff.to_bytes(4, "little") + wav[8:40] + data.to_bytes(4, "little") + wav[44:]


@pytest.mark.parametrize(("container", "subtype"), FORMATS)
def test_a_whole_file_is_read_and_a_cut_one_is_refused(container, subtype):
    content = encoded(container, subtype)
    samples, rate = read_audio(content)
    assert rate == 8000
    assert np.std(samples[: len(TONE)] - TONE) < 0.1  # GSM is the roughest
    for length in (len(content) * 2 // 3, len(content) - 9):
        with pytest.raises(InputError, match="truncated"):
            read_audio(content[:length])


def test_an_ogg_cut_between_pages_is_refused():
    content = encoded("OGG", "OPUS")
    with pytest.raises(InputError, match="truncated"):
        read_audio(content[: content.rindex(b"OggS")])


def test_a_cut_is_seen_behind_more_chunks_than_the_log_holds():
    wav, chunks = encoded(), b"JUNK\4\0\0\0none" * 400
    content = (
        b"RIFF" + (len(wav + chunks) - 8).to_bytes(4, "little") + wav[8:36] + chunks + wav[36:]
    )
    assert len(read_audio(content).samples) == len(TONE)
    with pytest.raises(InputError, match="truncated"):
        read_audio(content[:-100])


@pytest.mark.parametrize(
    ("riff", "data"),
    [(0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (0x7FFFF024, 0x7FFFF000), (2**31 + 36, 2**31)],
)
def test_a_streamed_wav_is_ordinary(riff, data):
    streamed = read_audio(with_sizes(encoded(), riff, data))
    np.testing.assert_array_equal(streamed.samples, read_audio(encoded()).samples)


def test_a_streamed_rf64_is_ordinary():
    content = encoded("RF64")
    assert len(read_audio(content[:20] + bytes(24) + content[44:]).samples) == len(TONE)


@pytest.mark.parametrize("container", ["OGG", "MP3"])
def test_joined_files_are_not_read_in_part(container):
    with pytest.raises(InputError, match="convert it to WAV"):
        read_audio(encoded(container) * 2)


def test_a_streamed_flac_is_ordinary():
    content = bytearray(encoded("FLAC"))
    content[22:26] = bytes(4)  # the count of samples
    assert len(read_audio(bytes(content)).samples) == len(TONE)


def test_a_long_recording_that_is_cut_is_not_taken_for_a_stream():
    with pytest.raises(InputError, match="truncated"):
        read_audio(with_sizes(encoded(), 3_000_000_036, 3_000_000_000))


def test_a_wrong_outer_length_does_not_matter():
    wav = encoded()
    assert len(read_audio(with_sizes(wav, len(wav), 2 * len(TONE))).samples) == len(TONE)


def test_anything_else_is_not_audio():
    assert read_audio(b"") is None and read_audio(b"hello, world" * 9) is None
