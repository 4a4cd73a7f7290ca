"""ONNX files, which need no translating but for what onnxruntime's own tools have done to them."""

from pathlib import Path

from tidegate.graph.translation import Translation
from tidegate.readers.onnx.file import load
from tidegate.readers.onnx.optimised import undo_optimisations


def translate(path: Path) -> Translation:
    model = load(path)
    undo_optimisations(model)
    return Translation(model)
