"""A network's layers as host steps. Each gives its output, then that as later layers read it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tidegate.compiler.arrays import FLOAT32_MAX, bounded, shaped
from tidegate.network import Layer, Recurrent
from tidegate.reference import activate

from .description import CONT, MASK, HostState, HostStep, Input
from .engine import Values

Runner = Callable[[Recurrent], Callable[[Values], Values]]
"""``readers.layer.in_onnxruntime``, which only those who need it should have to import."""

CONTROLS = [
    Input(name, (None, None), dtype=dtype, time_axis=0, batch_axis=1, default=1)
    for name, dtype in ((CONT, np.float64), (MASK, np.bool_))
]


def dense_step(layer: Layer, sources: Sequence[str], results: Sequence[str], why: str) -> HostStep:
    function = partial(_dense, layer, layer.w.astype(np.float64))
    return HostStep(layer.name, layer.description, sources, results, function, reason=why)


def recurrent_step(
    layer: Recurrent, sources: Sequence[str], results: Sequence[str], why: str, runner: Runner
) -> HostStep:
    state = state_inputs(layer)
    inputs = [CONT, MASK, *sources, *(spec.name for spec in state)]
    outputs = [*results, *(str(spec.fed_by) for spec in state)]
    function = partial(_recurrent, layer, runner(layer))
    return HostStep(layer.name, layer.description, inputs, outputs, function, reason=why)


def state_inputs(layer: Recurrent) -> list[Input]:
    return [
        Input(
            f"<{part} of {layer.name}>",
            (None, width),
            batch_axis=0,
            default=0,
            state=True,
            fed_by=f"<next {part} of {layer.name}>",
            holds=HostState(layer.name, type(layer).__name__, part),
        )
        for part, width in layer.state_widths.items()
    ]


def _joined(layer: Layer, sources: Sequence[NDArray], shape: tuple[int, ...]) -> NDArray:
    checked = [
        bounded(shaped(source, name, (*shape, source.shape[-1])), name, FLOAT32_MAX)
        for source, name in zip(sources, layer.inputs, strict=True)
    ]
    return np.concatenate(checked, axis=-1)


def _dense(layer: Layer, w: NDArray[np.float64], *sources: NDArray) -> list[NDArray]:
    # One product for each step, since a matrix product's rounding depends on the chunk's length.
    sums = (w @ _joined(layer, sources, sources[0].shape[:2])[..., None])[..., 0]
    result = activate(layer.activation, sums + layer.total_bias)
    with np.errstate(over="ignore"):  # an output that is not finite is refused later
        return [result.astype(np.float32), result]


def _recurrent(
    layer: Recurrent, run: Callable[[Values], Values], cont: NDArray, mask: NDArray, *rest: NDArray
) -> list[NDArray]:
    sources, state = rest[: len(layer.inputs)], rest[len(layer.inputs) :]
    length, streams = shape = sources[0].shape[:2]
    mask = shaped(mask, "mask", shape)
    cont = bounded(np.where(mask, shaped(cont, "cont", shape), 1), "cont", FLOAT32_MAX)
    read = [np.where(mask[..., None], x, 0) if x.shape[:2] == shape else x for x in sources]
    x = _joined(layer, read, shape)
    if not mask.size:
        return [*np.zeros((2, *shape, layer.width), np.float32), *state]
    parts = dict(zip(map(str, layer.state_widths), state, strict=True))
    results = run({"x": x, "cont": cont, "mask": mask, **parts})
    latest = np.maximum.accumulate(mask * np.arange(1, length + 1)[:, None])
    held = np.concatenate([parts["h"][None], results["y"]])[latest, np.arange(streams)]
    return [results["y"], held, *(results[f"next_{part}"] for part in parts)]
