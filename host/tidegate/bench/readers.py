"""Models, from their files to their results, through Python and the command line."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tidegate
from tidegate.data.arrays import write_archive
from tidegate.network import GRU, LSTM, RNN
from tidegate.runtime.description import Graph

from .rows import Row, best_seconds
from .setting import Setting
from .workloads import layer, onnx_model, small_and_large, values

_STEPS = 100


def readers(setting: Setting) -> Iterator[Row]:
    """Model files and, if it is installed, torch, on "model". Commands include starting Python."""
    rng = setting.rng()
    with tempfile.TemporaryDirectory() as name, tidegate.open("model", setting.config) as device:
        folder = Path(name)
        for path in setting.models:
            inputs = _made_up_inputs(rng, device.load(path).graph)
            shapes = ", ".join(f"{key} {list(x.shape)}" for key, x in (inputs or {}).items())
            work = f"{path.name}, {shapes or 'whose inputs cannot be made up'}"
            yield from _file(device, work, path, inputs, folder)
        for kind in (LSTM, GRU, RNN):
            for shape in small_and_large(rng):
                path, work = folder / "model.onnx", f"ONNX {kind.__name__} {shape}"
                path.write_bytes(onnx_model(layer(rng, kind, shape.inputs, shape.units)))
                yield from _file(device, work, path, {"x": values(rng, *shape[:3])}, folder)
        if find_spec("torch"):
            yield from _torch(rng, device)


def _made_up_inputs(rng: np.random.Generator, graph: Graph) -> dict[str, NDArray] | None:
    """For one stream, unless a size is open or a whole number has a meaning, such as a rate."""
    inputs = {}
    for spec in graph.inputs:
        if spec.default is not None:
            continue
        sizes = {spec.time_axis: _STEPS, spec.batch_axis: 1}
        shape = [size or sizes.get(axis, 0) for axis, size in enumerate(spec.shape or (None,))]
        is_float = np.dtype(spec.dtype).kind == "f"
        if 0 in shape or not (is_float or spec.time_axis is not None):
            return None
        inputs[spec.name] = values(rng, *shape) if is_float else np.ones(shape, spec.dtype)
    return inputs


def _file(
    device: tidegate.Device,
    work: str,
    path: Path,
    inputs: Mapping[str, NDArray] | None,
    folder: Path,
) -> Iterator[Row]:
    calls: dict[str, Callable[[], object]] = {
        "device.load": partial(device.load, path),
        "tidegate plan": partial(_command, "plan", path.absolute()),
    }
    if inputs is not None:
        data, results = folder / "input.npz", folder / "output.npz"
        with data.open("wb") as file:
            write_archive(file, inputs)
        calls["program.run"] = partial(device.load(path).run, inputs)
        calls["tidegate run"] = partial(_command, "run", path.absolute(), data, "-o", results)
    for call, act in calls.items():
        yield Row(f"{work}: {call}", 1e3 * best_seconds(act, budget=0.1), "ms")


def _command(*arguments: str | Path) -> None:
    result = subprocess.run([sys.executable, "-m", "tidegate", *arguments], capture_output=True)
    if result.returncode:
        raise tidegate.ToolError(f"tidegate {arguments[0]} failed: {result.stderr.decode()}")


def _torch(rng: np.random.Generator, device: tidegate.Device) -> Iterator[Row]:
    import torch

    from tidegate.torch import accelerate

    for kind in (torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN):
        for shape in small_and_large(rng):
            module = kind(shape.inputs, shape.units).eval().requires_grad_(False)
            x = torch.from_numpy(values(rng, *shape[:3]))
            calls = {
                "accelerate": partial(accelerate, module, device),
                "forward": partial(accelerate(module, device), x),
            }
            for call, act in calls.items():
                work = f"torch {kind.__name__} {shape}: {call}"
                yield Row(work, 1e3 * best_seconds(act, budget=0.1), "ms")
