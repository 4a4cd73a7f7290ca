"""Reading users' data files."""

import io
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from tidegate.data.audio import read_audio
from tidegate.data.table import read_table

from .rows import Row, best_seconds
from .setting import Setting
from .workloads import values

_COLUMNS = 8
_RATE, _SECONDS = 48_000, 60


def data(setting: Setting) -> Iterator[Row]:
    """Tables and audio, from the file to an array."""
    rng = setting.rng()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for rows in (1_000, 1_000_000):
            np.savetxt(path, values(rng, rows, _COLUMNS), "%.4f", ",")
            seconds = best_seconds(partial(read_table, path, _COLUMNS))
            yield Row(f"CSV, {rows:,} rows of {_COLUMNS} columns", 1e3 * seconds, "ms")
    for container in ("WAV", "FLAC"):
        file = io.BytesIO()
        soundfile.write(file, values(rng, _SECONDS * _RATE), _RATE, format=container)
        seconds = best_seconds(partial(read_audio, file.getvalue()))
        yield Row(f"{container}, {_SECONDS} s at {_RATE:,} Hz", 1e3 * seconds, "ms")
