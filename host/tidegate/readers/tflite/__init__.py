"""``.tflite`` files, translated to ONNX operator by operator, without TensorFlow."""

from pathlib import Path

from tidegate.graph.translation import Translation
from tidegate.readers.limits import read_bytes, reading
from tidegate.readers.tflite import arithmetic, arranging, fused, windows
from tidegate.readers.tflite.file import File
from tidegate.readers.tflite.walk import Walk

RULES = arithmetic.RULES | arranging.RULES | fused.RULES | windows.RULES


def translate(path: Path) -> Translation:
    with reading(path, "TFLite"):
        file = File(read_bytes(path))
        walk = Walk(file, RULES)
        builder, main = walk.builder, file.main
        inputs = [
            builder.input(name, tensor.shape, tensor.dtype)
            for name, tensor in zip(file.names("Inputs"), main.inputs, strict=True)
        ]
        outputs = dict(zip(file.names("Outputs"), walk.run(main, inputs), strict=True))
        return Translation(builder.model(outputs), batch_axis=1 if fused.is_time_major(main) else 0)
