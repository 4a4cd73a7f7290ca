"""Other ways to run an LSTM."""

from collections.abc import Iterator
from functools import partial

import onnxruntime

from tidegate.network import LSTM, RNN

from .model_files import onnx_model
from .rows import Row, best_seconds
from .setting import Setting
from .workloads import Recurrent, Shape, layer, values

_QUOTED = (
    Row("The roof of an 85F, grade -6: 156 multipliers × 2 × 175 MHz", 156 * 2 * 0.175, "GFLOP/s"),
    Row("Muntaniala, a 65 nm 8/16-bit ASIC, as published", 30.5, "GOP/s"),
    Row("Guan et al. 2017, a floating-point FPGA LSTM, as published", 7.26, "GFLOP/s"),
    Row("An 85F full of cvfpu fp16 FMAs: 855 LUT4 each, 40 MHz, peak", 7.8, "GFLOP/s"),
)
_SHAPES: tuple[tuple[type[Recurrent], Shape], ...] = (
    (LSTM, Shape(256, 1, 128, 128)),
    (LSTM, Shape(1, 1, 128, 128)),
    (LSTM, Shape(256, 1, 64, 64)),
    (LSTM, Shape(256, 1, 1, 32)),
    (RNN, Shape(672, 1, 32, 32)),
    (RNN, Shape(96, 1, 64, 64)),
    (LSTM, Shape(150, 1, 256, 256)),
)


def baselines(setting: Setting) -> Iterator[Row]:
    """Quoted figures, then onnxruntime in float32 on one core of this machine."""
    yield from _QUOTED
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    rng = setting.rng()
    for kind, shape in _SHAPES:
        only = layer(rng, kind, shape.inputs, shape.units)
        session = onnxruntime.InferenceSession(onnx_model(only), options)
        seconds = best_seconds(partial(session.run, None, {"x": values(rng, *shape[:3])}))
        operations = 2 * (only.w.size + only.r.size) * shape.steps
        work = f"onnxruntime {onnxruntime.__version__}, {kind.__name__} {shape}"
        yield Row(work, operations / seconds / 1e9, "GFLOP/s")
