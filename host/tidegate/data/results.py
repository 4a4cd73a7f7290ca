"""Writing a model's results, whole or not at all."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from tidegate.runtime.description import Output
from tidegate.runtime.files import replacing
from tidegate_hdl.errors import InputError

from .arrays import archive_keys, write_archive
from .job import Job

_SUFFIXES = (".npz", ".npy", ".csv", ".wav")
_BLOCK_CELLS = 1 << 16
_MOST_CHANNELS = 1024  # libsndfile's limit
_MOST_WAV_BYTES = (1 << 32) - (1 << 16)


def check_destination(path: Path, *sources: Path) -> None:
    """Refuse now what would fail, or destroy an input, after a long run."""
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: its folder does not exist or cannot be written")
    if not os.path.lexists(path) and not path.exists():
        return
    if any(path.exists() and source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"{path}: this would overwrite an input; choose another name")
    if not path.is_file() or not os.access(path, os.W_OK):
        raise InputError(f"{path}: expected a regular file that can be written")


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(
            f"{path}: expected a name ending in {', '.join(_SUFFIXES)} for the results"
        )


class Results:
    """A file for a job's outputs. What it could not hold is refused before the job runs."""

    def __init__(self, path: Path, job: Job, selected: Sequence[str] = ()) -> None:
        self._path, self._job, self._suffix = path, job, path.suffix.lower()
        offered = {output.name: output for output in job.graph.outputs if not output.hidden}
        if unknown := [name for name in selected if name not in offered]:
            raise InputError(f"the model has no output {unknown[0]!r}; it has {list(offered)}")
        self._outputs = [offered[name] for name in dict.fromkeys(selected or offered)]
        if self._suffix != ".npz":
            self._outputs = [self._only_output(may_drop_state=not selected)]
        if self._suffix == ".wav":
            self._check_sound(self._outputs[0])

    def _only_output(self, *, may_drop_state: bool) -> Output:
        outputs = [each for each in self._outputs if not (each.state and may_drop_state)]
        if len(outputs := outputs or self._outputs) > 1:
            raise InputError(
                f"{self._path} can hold one output, and not {[each.name for each in outputs]}; "
                "choose one with --select NAME, or write them all to an .npz"
            )
        return outputs[0]

    def _check_sound(self, output: Output) -> None:
        if self._job.sample_rate is None:
            raise InputError(
                f"{self._path}: a WAV takes its rate from the input, which is not audio; "
                "write .npy or .csv instead"
            )
        if output.time_axis is None and not self._job.stacked:
            raise InputError(
                f"{self._path}: {output.name!r} has no time axis, so it is not sound; "
                "write .npy or .csv instead"
            )

    def write(self, results: Mapping[str, NDArray]) -> str:
        """Returns what was written, for the user to read."""
        arrays = {output.name: results[output.name] for output in self._outputs}
        output, keys = self._outputs[0], {name: name for name in arrays}
        with replacing(self._path) as file:
            if self._suffix == ".npz":
                write_archive(file, arrays)
                keys = archive_keys(arrays)
            elif self._suffix == ".npy":
                np.save(file, arrays[output.name], allow_pickle=False)
            else:
                steps = _by_step(arrays[output.name], output, bool(self._job.stacked))
                if self._suffix == ".csv":
                    _write_csv(file, output.name, steps)
                else:
                    _write_wav(file, steps, round(self._job.sample_rate or 0))
                arrays = {output.name: steps.reshape(len(steps), -1)}
        return ", ".join(f"{keys[name]} {list(array.shape)}" for name, array in arrays.items())


def _by_step(array: NDArray, output: Output, stacked: bool) -> NDArray:
    """With calls and time, or else the batch, as the first axis, and no other axis of 1."""
    if output.time_axis is not None:
        calls = array if stacked and not output.state else array[None]
        array = np.moveaxis(calls, output.time_axis + 1, 1)
        array = array.reshape(-1, *array.shape[2:])
    elif not stacked or output.state:
        while array.ndim > 2 and len(array) == 1:
            array = array[0]
    array = np.atleast_1d(array)
    return array.reshape(len(array), *(n for n in array.shape[1:] if n != 1))


def _write_csv(file: BinaryIO, name: str, steps: NDArray) -> None:
    # A spreadsheet would run a cell that starts like a formula, even after a delimiter of its own.
    name = re.sub(r"(^|[,;\t\r\n])(?=[\s\"]*[-+=@])", r"\1'", name)
    header = [name + "".join(f"[{n}]" for n in index) for index in np.ndindex(steps.shape[1:])]
    rows = steps.reshape(len(steps), -1)
    rows = rows.astype(np.uint8) if rows.dtype == bool else rows
    text = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
    writer, length = csv.writer(text, lineterminator="\n"), _BLOCK_CELLS // len(header) + 1
    writer.writerow(header)
    for start in range(0, len(rows), length):
        writer.writerows(rows[start : start + length].astype(str).tolist())
    text.detach()


def _write_wav(file: BinaryIO, steps: NDArray, rate: int) -> None:
    import soundfile

    samples = steps.reshape(len(steps), -1).astype(np.float32)
    if samples.shape[1] > _MOST_CHANNELS:
        raise InputError(f"a WAV cannot hold {samples.shape[1]:,} channels; write .npy instead")
    container = "WAV" if samples.nbytes < _MOST_WAV_BYTES else "RF64"
    # Through memory, since soundfile's callbacks would swallow a full disk's error.
    encoded = io.BytesIO()
    soundfile.write(encoded, samples, rate, "FLOAT", format=container)
    file.write(encoded.getbuffer())
