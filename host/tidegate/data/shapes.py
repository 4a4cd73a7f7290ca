"""Fitting an array, or a file's rows, to the axes of a model's input."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate.runtime.description import Input
from tidegate_hdl.errors import InputError

from .reading import FirstAxis

Shape = tuple[int, ...]


class Fitted(NamedTuple):
    array: NDArray
    stacked: bool = False
    """Whether it has an extra first axis, which counts calls of the model."""


def fit(spec: Input, array: NDArray, first_axis: FirstAxis | None, *, ask: bool) -> Fitted:
    """With ``ask``, an array that could be calls or a batch needs ``first_axis`` to say which."""
    if array.size == 0:
        raise InputError(f"input {spec.name!r} is empty; expected {spec.expected()}")
    whole = _completed(spec, array.shape)
    call = _completed(spec, array.shape[1:]) if array.ndim and not spec.state else None
    if call is None and whole is not None and not spec.state and (spec.shape or (0,))[0] is None:
        call = (1, *whole[1:]) if whole == array.shape else None  # an open axis that has no name
    if first_axis == "batch":
        whole, call = whole or _as_batch(spec, array.shape), None
    elif first_axis == "calls":
        whole = None if call is not None and len(array) > 1 else whole
    elif call is not None and whole is None:
        # Where one call can be of any length, a short first axis is more likely a mistake.
        call = None if len(call) >= array.ndim and _is_open_ended(spec) else call
    elif call is not None and whole is not None and ask and _is_batch_of_frames(spec, array.shape):
        raise InputError(
            f"input {spec.name!r} has shape {list(array.shape)}, which could be {len(array):,} "
            f"calls of {list(call)} with state carried on, or one call on a batch of "
            f"{len(array):,}; give --calls or --batch"
        )
    if whole is not None:
        return Fitted(array.reshape(whole))
    if call is not None:
        return Fitted(array.reshape(len(array), *call), stacked=True)
    raise InputError(
        f"input {spec.name!r} has shape {list(array.shape)}; expected {spec.expected()}, perhaps "
        "without its batch axis"
        + ", or with a first axis that counts calls"
        * (first_axis != "batch")
    )


def with_time(spec: Input, *, carries_state: bool) -> Input:
    """Where no axis is known to be time, the only open one beside the batch is, unless a frame."""
    shape = spec.shape or ()
    open_axes = [axis for axis, n in enumerate(shape) if n is None and axis != spec.batch_axis]
    has_batch = spec.batch_axis is not None or (len(shape) > 1 and shape[0] == 1)
    is_frame = carries_state and len(shape) == 2
    if spec.time_axis is None and len(open_axes) == 1 and has_batch and not is_frame:
        return replace(spec, time_axis=open_axes[0])
    return spec


def step_width(spec: Input) -> int | None:
    """How many values the input takes for one step or frame of one stream, if that is fixed."""
    sizes = _step_sizes(spec)
    if spec.time_axis is None and not _is_framed(spec):
        return sizes[-1]
    return None if None in sizes else prod(filter(None, sizes))


def from_rows(spec: Input, rows: NDArray, *, carries_state: bool) -> NDArray:
    """``[streams, rows, step_width]`` in the input's own axes, after any that counts calls."""
    sizes = list(filter(None, _step_sizes(spec)))
    if spec.shape is None or spec.time_axis is None or step_width(spec) is None:
        return rows[0].reshape(-1, *sizes) if _is_framed(spec) else rows[0]
    streams, count, _ = rows.shape
    steps = spec.shape[spec.time_axis] or count
    if count % steps or (count > steps > 1 and not carries_state):
        raise InputError(
            f"it has {count:,} steps, but input {spec.name!r} is {spec.expected()}, with {steps}"
            + " in each call" * carries_state
        )
    own = [axis for axis in (spec.batch_axis, spec.time_axis) if axis is not None]
    calls = rows.reshape(streams, -1, steps, *sizes).swapaxes(0, 1)
    if spec.batch_axis is None:
        calls = calls[:, 0]
    calls = np.moveaxis(calls, range(1, len(own) + 1), [axis + 1 for axis in own])
    return calls if len(calls) > 1 else calls[0]


def _step_sizes(spec: Input) -> list[int | None]:
    """Of the axes other than time and the batch."""
    if spec.shape is None:
        return [None]
    return [n for axis, n in enumerate(spec.shape) if axis not in (spec.time_axis, spec.batch_axis)]


def _is_framed(spec: Input) -> bool:
    """Whether a call takes one vector a stream, and has no time axis."""
    sizes = _step_sizes(spec)
    return spec.time_axis is None and None not in sizes and sum(n != 1 for n in sizes) <= 1


def _is_open_ended(spec: Input) -> bool:
    return spec.time_axis is not None and (spec.shape or ())[spec.time_axis] is None


def _is_batch_of_frames(spec: Input, shape: Shape) -> bool:
    """Whether the first axis would be a batch of single frames, and not steps or sequences."""
    if len(shape) != len(spec.shape or ()) or shape[0] == 1 or spec.time_axis == 0:
        return False
    return not _is_open_ended(spec) or shape[spec.time_axis or 0] == 1


def _fits(spec: Input, shape: Shape) -> bool:
    return spec.shape is None or (
        len(shape) == len(spec.shape)
        and all(want in (None, got) for want, got in zip(spec.shape, shape, strict=True))
    )


def _completed(spec: Input, shape: Shape) -> Shape | None:
    """``shape`` with the batch axis, and others that must be 1, put in, if only one way does it."""
    if spec.shape is None or len(shape) >= len(spec.shape):
        return shape if _fits(spec, shape) else None
    ways = {way for way, put in _ways(spec, shape) if spec.batch_axis in (None, *put)}
    return ways.pop() if len(ways) == 1 else None


def _as_batch(spec: Input, shape: Shape) -> Shape | None:
    ways = {way for way, _ in _ways(spec, shape) if way[spec.batch_axis or 0 :][:1] == shape[:1]}
    return ways.pop() if len(ways) == 1 else None


def _ways(spec: Input, shape: Shape) -> Iterator[tuple[Shape, Shape]]:
    """Each fitting shape that comes of putting in axes of 1, and the axes that were put in."""
    sizes = spec.shape or ()
    optional = [axis for axis, size in enumerate(sizes) if size == 1 or axis == spec.batch_axis]
    for put in combinations(optional, max(0, len(sizes) - len(shape))):
        given = iter(shape)
        way = tuple(1 if axis in put else next(given) for axis in range(len(sizes)))
        if len(way) >= len(shape) and _fits(spec, way):
            yield way, put
