"""ONNX files, which need no translating but for what onnxruntime's own tools have done to them."""

from pathlib import Path

from tidegate.graph.translation import Translation
from tidegate.readers.onnx.file import load


def translate(path: Path) -> Translation:
    return Translation(load(path))
