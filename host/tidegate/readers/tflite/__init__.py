"""``.tflite`` files, translated to ONNX operator by operator, without TensorFlow."""

from pathlib import Path

from onnx_ir.passes.common import RemoveUnusedNodesPass

from tidegate.graph.translation import Translation
from tidegate.readers.limits import read_bytes, reading
from tidegate.readers.tflite import arithmetic, arranging, control, fused, windows
from tidegate.readers.tflite.file import File
from tidegate.readers.tflite.walk import Walk

RULES = arithmetic.RULES | arranging.RULES | control.RULES | fused.RULES | windows.RULES


def translate(path: Path) -> Translation:
    with reading(path, "TFLite"):
        file = File(read_bytes(path))
        walk = Walk(file, RULES)
        inputs = [
            walk.builder.input(name, tensor.shape, tensor.dtype)
            for name, tensor in zip(file.names("Inputs"), file.main.inputs, strict=True)
        ]
        results = walk.run(file.main, inputs)
        kept = control.variables_behind(walk, results)
        outputs = dict(zip(file.names("Outputs"), results, strict=True))
        model = walk.builder.model(outputs | {f"{x.name}/next": v.value for x, v in kept.items()})
    RemoveUnusedNodesPass()(model)
    del model.graph.inputs[len(inputs) :]
    model.graph.inputs.extend(kept)
    ends = zip(kept.items(), model.graph.outputs[len(outputs) :], strict=True)
    return Translation(
        model,
        variables={str(x.name): (str(after.name), each.first) for (x, each), after in ends},
        batch_axis=1 if fused.is_time_major(file.main) else 0,
    )
