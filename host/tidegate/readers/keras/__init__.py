"""``.keras`` archives from Keras 2 and 3, read without Keras."""

import zipfile
import zlib
from pathlib import Path

from tidegate.graph.translation import Translation
from tidegate.readers.keras.archive import Archive
from tidegate.readers.keras.model import translate_model
from tidegate.readers.limits import reading


def translate(path: Path) -> Translation:
    # h5py reports a damaged file as OSError or RuntimeError.
    with reading(path, "Keras", zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError):
        return Translation(translate_model(Archive(path)), batch_axis=0)
