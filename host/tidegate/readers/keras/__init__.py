"""``.keras`` archives and whole-model ``.h5`` files from Keras 2 and 3, read without Keras."""

import zipfile
import zlib
from pathlib import Path

from tidegate.graph.translation import Translation
from tidegate.readers.keras.archive import read_archive
from tidegate.readers.keras.hdf5 import read_hdf5
from tidegate.readers.keras.model import translate_model
from tidegate.readers.limits import reading
from tidegate_hdl.errors import ModelFileError


def translate(path: Path) -> Translation:
    # h5py reports a damaged file as OSError or RuntimeError.
    with reading(path, "Keras", zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError):
        with path.open("rb") as file:  # until 2.13, Keras wrote HDF5 whatever the suffix
            read = {b"PK\3\4": read_archive, b"\x89HDF": read_hdf5}.get(file.read(4))
        if read is None:
            raise ModelFileError("not a Keras file: it is neither a zip archive nor HDF5")
        return translate_model(read(path))
