"""``.keras`` archives from Keras 2 and 3, read without Keras."""

import zipfile
import zlib
from pathlib import Path

from tidegate.readers.builder import Builder
from tidegate.readers.fusion import to_graph
from tidegate.readers.keras.archive import Archive
from tidegate.readers.keras.call import Context
from tidegate.readers.keras.model import record_model
from tidegate.readers.limits import reading
from tidegate.runtime.description import Graph


def read(path: Path) -> Graph:
    # h5py reports a damaged file as OSError or RuntimeError.
    with reading(path, "Keras", zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError):
        context = Context(Archive(path), Builder(time_axis=1))
        outputs = record_model(context)
        return to_graph(
            context.builder, outputs, stateful=context.stateful, unstreamable=context.unstreamable
        )
