"""Float ``.tflite`` files with the fused LSTM, read without TensorFlow."""

from pathlib import Path

from tidegate.readers import require
from tidegate.readers.limits import read_bytes, reading
from tidegate.runtime.description import Graph


def read(path: Path) -> Graph:
    require("tflite", "tflite", "reading a .tflite file")
    from tidegate.readers.tflite.operators import record_file

    with reading(path, "TFLite"):
        return record_file(read_bytes(path))
