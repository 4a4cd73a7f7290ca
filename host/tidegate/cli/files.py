"""Users' data files: reading them as they come, and writing results whole or not at all."""

import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray

from tidegate.runtime.files import replacing
from tidegate_hdl.errors import InputError

_DAMAGE = (ValueError, EOFError, OverflowError, RuntimeError, SyntaxError, TokenError, TypeError)
_UNKNOWN_LENGTH = 0x7FFF0000  # or more: what a recorder that writes to a pipe puts in the header


def read_arrays(path: Path) -> NDArray | dict[str, NDArray]:
    """An ``.npy`` file's array, or an ``.npz`` file's arrays by name."""
    with path.open("rb") as file:
        if not file.read(6).startswith((np.lib.format.MAGIC_PREFIX, b"PK")):
            raise InputError(f"{path}: not a NumPy file; write it with numpy.save or numpy.savez")
    try:
        # Mapping a file, unlike reading it, checks the size that it claims.
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return np.asarray(loaded)
        with loaded:
            return dict(loaded)
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: truncated, or not plain arrays of numbers ({error})") from error


def read_wav(path: Path) -> NDArray:
    """``[samples, channels]``, with integers scaled to ±1."""
    import soundfile

    with path.open("rb") as file:
        try:
            with soundfile.SoundFile(file) as sound:
                cut = re.search(r"data *: (\d+) \(should be (\d+)\)", sound.extra_info)
                samples = sound.read(dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path}: not a WAV file ({error.error_string})") from error
    if cut and int(cut[2]) < int(cut[1]) < _UNKNOWN_LENGTH:
        raise InputError(f"{path}: truncated; it holds {cut[2]} of its {cut[1]} bytes of sound")
    return samples


def check_destination(path: Path, *sources: Path) -> None:
    """Refuse now what would fail, or destroy an input, after a long run."""
    folder = path.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: its folder does not exist or cannot be written")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a regular file; expected a file to write")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"{path}: this would overwrite an input; choose another name")


def write_arrays(path: Path, arrays: Mapping[str, NDArray]) -> None:
    # numpy.savez takes names as keywords, so it cannot store an output named "file".
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
