"""The three members of a ``.keras`` archive, read without trusting any of them."""

import io
import json
import re
import zipfile
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from tidegate.readers.limits import MAX_FILE_BYTES, MAX_TEXT_BYTES
from tidegate_hdl.errors import ModelFileError, UnsupportedError

_HDF5_SIGNATURE = b"\x89HDF"
_MOST_COMPRESSION = 50  # of a member too large to be harmless; trained weights reach about 1.1
_OLD_LAYERS = "_layer_checkpoint_dependencies"  # where Keras 2.13 keeps "layers"


class Archive:
    """``config`` describes the model, which Keras ``version`` wrote."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            if file.read(4) == _HDF5_SIGNATURE:
                raise UnsupportedError(
                    "this is Keras's older HDF5 format; load it in Keras 2.13 or later "
                    "and save it again as .keras"
                )
            with zipfile.ZipFile(file) as archive:
                metadata = json.loads(_member(archive, "metadata.json", MAX_TEXT_BYTES))
                self.config = json.loads(_member(archive, "config.json", MAX_TEXT_BYTES))
                weights = _member(archive, "model.weights.h5", MAX_FILE_BYTES)
        self.version = tuple(map(int, metadata["keras_version"].split(".")[:2]))
        if self.version[0] not in (2, 3):
            raise UnsupportedError(
                f"Keras {self.version[0]} wrote this file; expected Keras 2 or 3"
            )
        self._unread_bytes = len(weights)
        self._file = h5py.File(io.BytesIO(weights), "r")
        self._paths = self._index()
        self._arrays: dict[str, NDArray] = {}

    def variables(self, path: str) -> list[NDArray]:
        """The weights that the layer at ``path``, such as ``layers/lstm/cell``, has of its own."""
        arrays: list[NDArray] = []
        while (name := f"{path}/vars/{len(arrays)}") in self._paths:
            if name not in self._arrays:
                self._arrays[name] = self._load(name, self._file[self._paths[name]])
            arrays.append(self._arrays[name])
        return arrays

    def _index(self) -> dict[str, bytes]:
        """Each path as the file spells it. HDF5 would follow a link to any file, so none may."""
        links: list[tuple[bytes, int]] = []
        self._file.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
        for name, kind in links:
            if kind != h5py.h5l.TYPE_HARD:
                raise ModelFileError(
                    f"the weights hold a link, {name.decode()!r}; Keras writes none"
                )
        return {_usual_path(name.decode()): name for name, _ in links}

    def _load(self, name: str, dataset: h5py.Dataset) -> NDArray:
        layout = dataset.id.get_create_plist()
        if layout.get_layout() == h5py.h5d.VIRTUAL or layout.get_external_count():
            raise ModelFileError(f"the weight {name!r} is stored outside the file")
        if layout.get_nfilters():  # an unknown filter makes HDF5 load plugins
            raise ModelFileError(f"the weight {name!r} is compressed; Keras writes none so")
        if dataset.dtype.kind not in "fiu":
            raise UnsupportedError(f"the weight {name!r} is {dataset.dtype}; save it as float32")
        self._unread_bytes -= dataset.nbytes
        if self._unread_bytes < 0 or dataset.id.get_storage_size() < dataset.nbytes:
            raise ModelFileError(
                f"the weight {name!r} claims the shape {list(dataset.shape)}, "
                "which is more than the file holds"
            )
        with np.errstate(all="ignore"):
            array = np.asarray(dataset[()], np.float32)
        if not np.isfinite(array).all():
            raise ModelFileError(f"the weight {name!r} holds NaN or infinity")
        return array


def _usual_path(name: str) -> str:
    """Keras 2 on Windows joins paths with backslashes, and 2.13 counts each layer twice."""
    return re.sub(
        rf"{_OLD_LAYERS}/([a-z0-9_]+?)(?:_(\d+))?(?=/)",
        lambda found: f"layers/{found[1]}" + (f"_{int(found[2]) // 2}" if found[2] else ""),
        name.replace("\\", "/"),
    )


def _member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    if name not in archive.namelist():
        raise ModelFileError(f"not a Keras file: the archive has no {name}")
    info = archive.getinfo(name)
    limit = min(limit, max(MAX_TEXT_BYTES, _MOST_COMPRESSION * info.compress_size))
    if info.file_size > limit:
        raise ModelFileError(f"{name} claims {info.file_size:,} bytes; the limit is {limit:,}")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ModelFileError(f"{name} is compressed in a way that Keras does not use")
    with archive.open(info) as member:
        return member.read(info.file_size)  # so that a false size cannot unpack to more
