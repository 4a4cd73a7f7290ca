"""Model files. Each reader is a module with ``read(path) -> Graph``, imported when first used."""

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType

from tidegate.runtime.description import Graph
from tidegate_hdl.errors import ModelFileError, ToolError, UnsupportedError

READERS = {
    ".onnx": "onnx",
    ".keras": "keras",
    ".tflite": "tflite",
    ".caffemodel": "caffe",
    ".prototxt": "caffe",
}

_FROM_TORCH = (
    "load it into its torch module, then call tidegate.torch.accelerate(module, device) "
    "or export it with torch.onnx.export"
)
_FROM_KERAS = "load it in Keras and call model.save('model.keras')"
WAYS_OUT = {
    **dict.fromkeys([".pt", ".pth", ".ckpt", ".safetensors"], _FROM_TORCH),
    **dict.fromkeys([".h5", ".hdf5"], _FROM_KERAS),
    ".pb": "convert it to ONNX with tf2onnx",
}


def read(path: str | os.PathLike[str]) -> Graph:
    """The model in ``path``, whose suffix says what it is."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in WAYS_OUT:
        raise UnsupportedError(f"{path}: {suffix} files are not read; {WAYS_OUT[suffix]}")
    if suffix not in READERS:
        raise ModelFileError(f"{path}: expected a model file ending in {', '.join(READERS)}")
    try:
        if not path.is_file():
            raise ModelFileError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
        if path.stat().st_size == 0:
            raise ModelFileError(f"{path}: the file is empty")
        reader = import_module(f"{__name__}.{READERS[suffix]}")
        if hasattr(reader, "translate"):
            graph = import_module(f"{__name__}.onnx").partition(reader.translate(path), path)
        else:
            graph = reader.read(path)
    except OSError as error:
        raise ModelFileError(f"{error.filename or path}: {error.strerror or error}") from error
    if not any(step.recurrent for step in graph.device_steps):
        raise UnsupportedError(
            f"{path}: nothing in this model would run on the device: "
            "it has no LSTM, GRU or RNN layer"
        )
    return graph


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ToolError(
            f"{purpose} needs {module}, which is not installed; "
            f'in a clone of Tidegate, run: pip install ".[{extra}]"'
        ) from error
