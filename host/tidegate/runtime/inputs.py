"""Checking what a caller gives against a model's own inputs."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tidegate.compiler.arrays import as_array
from tidegate.runtime.description import Input
from tidegate_hdl.errors import InputError


def as_arrays(specs: Sequence[Input], given: Mapping[str, ArrayLike]) -> dict[str, NDArray]:
    """``given`` as arrays, once every name is known and none is missing."""
    names = [spec.name for spec in specs]
    if not isinstance(given, Mapping):
        raise InputError(f"inputs must be a dict with the keys {names}; got {type(given).__name__}")
    for name in given:
        if name not in names:
            raise InputError(f"the model has no input {name!r}; its inputs are {names}")
    for spec in specs:
        if spec.name not in given and spec.default is None:
            raise InputError(f"input {spec.name!r} is missing; expected {spec.expected()}")
    return {name: as_array(value, name) for name, value in given.items()}


def bind(specs: Sequence[Input], arrays: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """Every input in the model's own type and shape, with defaults for those left out."""
    values = {s.name: _checked(s, arrays[s.name]) for s in specs if s.name in arrays}
    if len(values) < len(specs):
        present = [(spec, values[spec.name].shape) for spec in specs if spec.name in values]
        steps = next((shape[s.time_axis] for s, shape in present if s.time_axis is not None), 1)
        batch = next((shape[s.batch_axis] for s, shape in present if s.batch_axis is not None), 1)
        for spec in specs:
            if spec.name not in values:
                sizes = {spec.time_axis: steps, spec.batch_axis: batch}
                shape = [n or sizes.get(axis, 1) for axis, n in enumerate(spec.shape or ())]
                values[spec.name] = np.full(shape, spec.default, spec.dtype)
    return values


def _checked(spec: Input, array: NDArray) -> NDArray:
    if spec.shape is not None and not (
        array.ndim == len(spec.shape)
        and all(want in (None, got) for want, got in zip(spec.shape, array.shape, strict=True))
    ):
        raise InputError(
            f"input {spec.name!r} has shape {list(array.shape)}; expected {spec.expected()}"
        )
    converted = array
    if array.dtype != spec.dtype:
        with np.errstate(all="ignore"):
            converted = array.astype(spec.dtype)
    good = np.isfinite(converted) if converted.dtype.kind == "f" else converted == array
    if not good.all():
        index = tuple(np.argwhere(~good)[0].tolist())
        raise InputError(
            f"input {spec.name!r} holds {array[index]} at {list(index)}; "
            f"expected finite {converted.dtype} values"
        )
    return converted
