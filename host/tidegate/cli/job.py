"""A data file fitted to a model's inputs, for ``run`` and ``check``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tidegate.compiler.arrays import as_array
from tidegate.runtime import progress
from tidegate.runtime.description import Graph, Input
from tidegate.runtime.graph_program import GraphProgram
from tidegate_hdl.errors import InputError

from .files import read_arrays, read_wav


@dataclass
class Job:
    """The inputs that are ``stacked`` have an extra first axis, which counts calls of the model."""

    graph: Graph
    inputs: dict[str, NDArray] = field(default_factory=dict)
    stacked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """How the file was understood, for the user to read."""

    @property
    def carries_state(self) -> bool:
        return self.graph.stateful or any(spec.state for spec in self.graph.inputs)

    def run(self, program: GraphProgram) -> dict[str, NDArray]:
        if not self.stacked:
            return program.run(self.inputs)
        if self.carries_state:
            return program.stream().push_calls(self.inputs)
        results = []
        with progress.task("Calls", calls := len(self.inputs[self.stacked[0]])) as advance:
            for call in range(calls):
                own = {name: self.inputs[name][call] for name in self.stacked}
                results.append(program.run(self.inputs | own))
                advance()
        return {name: np.stack([each[name] for each in results]) for name in results[0]}


def load_job(graph: Graph, path: Path) -> Job:
    job, suffix = Job(graph), path.suffix.lower()
    if suffix not in (".npy", ".npz", ".wav"):
        raise InputError(f"{path}: expected a data file ending in .npy, .npz or .wav")
    data = read_wav(path) if suffix == ".wav" else read_arrays(path)
    try:
        if isinstance(data, dict) and list(data) != ["arr_0"]:
            arrays = _by_name(job, data)
        else:
            spec = _only_input(graph)
            array = data["arr_0"] if isinstance(data, dict) else data
            arrays = {spec.name: _from_sound(spec, array) if suffix == ".wav" else array}
        for spec in graph.inputs:
            if spec.name in arrays:
                _add(job, spec, as_array(arrays[spec.name], spec.name))
            elif spec.default is None:
                raise InputError(
                    f"no array is named {spec.name!r}, which the model takes as "
                    f"{spec.expected()}; the file has {list(data)}"
                )
            else:
                job.notes.append(f"{spec.name} is not given, and is taken as {spec.default:g}")
        if len(counts := {len(job.inputs[name]) for name in job.stacked}) > 1:
            raise InputError(f"{job.stacked} disagree on the number of calls: {sorted(counts)}")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return job


def _only_input(graph: Graph) -> Input:
    needed = [spec for spec in graph.inputs if spec.default is None]
    if len(needed) != 1:
        wanted = ", ".join(f"{spec.name!r} {spec.expected()}" for spec in needed or graph.inputs)
        raise InputError(f"one array is not enough; expected an .npz with {wanted}")
    return needed[0]


def _by_name(job: Job, data: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """The model's inputs, under their own names or as ``in.NAME``."""
    names = [spec.name for spec in job.graph.inputs]
    keys = {name: key for name in names for key in (f"in.{name}", name) if key in data}
    others = [key for key in data if key not in keys.values()]
    outputs = [output.name for output in job.graph.outputs]
    absent = [name for name in names if name not in keys]
    for key in others:
        if key.removeprefix("out.") not in outputs and (meant := get_close_matches(key, absent, 1)):
            raise InputError(f"the model has no input {key!r}; expected {meant[0]!r}")
    if others:
        job.notes.append(f"not inputs of the model, and left out: {', '.join(others)}")
    return {name: data[key] for name, key in keys.items()}


def _from_sound(spec: Input, samples: NDArray) -> NDArray:
    """One sample a step. Channels are a step's values if they fit, and otherwise streams."""
    shape, channels = spec.shape or (None,), samples.shape[1]
    if shape[-1] == channels:
        return samples
    if spec.time_axis == len(shape) - 1:
        return samples.T if len(shape) > 1 or channels > 1 else samples[:, 0]
    if shape[-1] == 1 and len(shape) == 3 and spec.batch_axis in (0, 1):
        streams = (samples.T if spec.batch_axis == 0 else samples)[..., None]
        if _fits(spec, streams.shape):
            return streams
    raise InputError(
        f"sound of {channels} channel{'s' * (channels > 1)} gives one sample a step, but input "
        f"{spec.name!r} is {spec.expected()}; make the model's frames, and save them as .npy"
    )


def _add(job: Job, spec: Input, array: NDArray) -> None:
    if array.size == 0:
        raise InputError(f"input {spec.name!r} is empty; expected {spec.expected()}")
    shape, calls = _completed(spec, array.shape), False
    if shape is None and array.ndim and not spec.state:
        # Where one call can be of any length, a short first axis is more likely a mistake.
        open_ended = spec.time_axis is not None and (spec.shape or ())[spec.time_axis] is None
        call = _completed(spec, array.shape[1:])
        if call is not None and (len(call) < array.ndim or not open_ended):
            shape, calls = (len(array), *call), True
    if shape is None:
        raise InputError(
            f"input {spec.name!r} has shape {list(array.shape)}; expected {spec.expected()}, "
            "perhaps without its batch axis, or with a first axis that counts calls"
        )
    job.inputs[spec.name] = array.reshape(shape)
    if calls:
        job.stacked.append(spec.name)
        state = "with state carried on" if job.carries_state else "each from zero state"
        meaning = f"{shape[0]:,} calls of {list(shape[1:])}, {state}"
    elif array.ndim:
        meaning = (
            f"{spec.expected()} = {list(shape)}" if None in (spec.shape or ()) else str(list(shape))
        )
    else:
        meaning = str(array)
    job.notes.append(f"{spec.name} is {meaning}")


def _fits(spec: Input, shape: tuple[int, ...]) -> bool:
    return spec.shape is None or (
        len(shape) == len(spec.shape)
        and all(want in (None, got) for want, got in zip(spec.shape, shape, strict=True))
    )


def _completed(spec: Input, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """``shape`` with the batch axis, and others that must be 1, put in, if only one way does it."""
    if spec.shape is None or len(shape) >= len(spec.shape):
        return shape if _fits(spec, shape) else None
    optional = [a for a, size in enumerate(spec.shape) if size == 1 or a == spec.batch_axis]
    ways = set()
    for missing in combinations(optional, len(spec.shape) - len(shape)):
        if spec.batch_axis is None or spec.batch_axis in missing:
            sizes = iter(shape)
            ways.add(tuple(1 if a in missing else next(sizes) for a in range(len(spec.shape))))
    fitting = [way for way in ways if _fits(spec, way)]
    return fitting[0] if len(fitting) == 1 else None
