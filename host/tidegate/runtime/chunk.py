"""Check one chunk of a user's input, all of it before any is sent."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.errors import InputError
from tidegate_hdl.formats import WIDE_MAX, WIDE_ONE
from tidegate_hdl.isa import Step

from ..compiler.arrays import Halves, as_array, bounded, refuse, shaped, to_halves
from ..compiler.operations import CONT, Name
from ..compiler.plan import Plan


class Chunk(NamedTuple):
    """Some steps of some streams, ready to be framed."""

    vectors: dict[Name, Halves]
    """Each ``[T, N, width]``. ``CONT`` is there only if a factor is neither 0 nor 1."""
    steps: Halves
    """``[T, N]``, each a ``Step``."""


def check_chunk(
    widths: Mapping[str, int], plan: Plan, inputs: Any, cont: Any, mask: Any, streams: int | None
) -> Chunk:
    """The chunk, or an error that names the tensor, the position and what was expected."""
    arrays = _arrays(widths, inputs, streams)
    shape = next(iter(arrays.values())).shape[:2]
    steps, vectors = np.zeros(shape, np.uint16), {}
    live = None if mask is None else _live(mask, shape)
    if cont is not None:
        factor = shaped(cont, "cont", shape)
        factor = factor if live is None else np.where(live, factor, 1)
        resets = factor == 0
        steps[resets] = Step.RESET.value
        if not (resets | (factor == 1)).all():
            vectors[CONT] = _split(bounded(factor, "cont", WIDE_MAX // WIDE_ONE))
    if live is not None:
        steps[~live] = Step.HOLD.value
    for name, array in arrays.items():
        key = Name(name)
        if live is not None and key not in plan.read_when_held:
            array = np.where(live[..., None], array, 0)  # padding may hold anything
        vectors[key] = to_halves(array, name, plan.limit(key))
    return Chunk(vectors, steps)


def _arrays(widths: Mapping[str, int], inputs: Any, streams: int | None) -> dict[str, NDArray]:
    if not isinstance(inputs, Mapping):
        raise InputError(f"inputs must be a dictionary with the keys {list(widths)}")
    if inputs.keys() != widths.keys():
        for name in widths.keys() - inputs.keys():
            raise InputError(f"input {name!r} is missing; expected {list(widths)}")
        unknown = next(name for name in inputs if name not in widths)
        raise InputError(f"there is no input {unknown!r}; expected {list(widths)}")
    arrays, steps = {}, None
    for name, width in widths.items():
        array = arrays[name] = as_array(inputs[name], name)
        if array.ndim == 3:
            steps = len(array) if steps is None else steps
            streams = array.shape[1] if streams is None else streams
        if array.shape != (steps, streams, width):
            expected = ["T" if steps is None else steps, "N" if streams is None else streams, width]
            raise InputError(
                f"{name} has shape {list(array.shape)}; expected "
                f"[{', '.join(map(str, expected))}] (steps, streams, width)"
            )
    return arrays


def _live(mask: Any, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    mask = shaped(mask, "mask", shape)
    live = mask == 1
    if (bad := ~live & (mask != 0)).any():
        raise refuse(mask, bad, "mask", "True or False")
    return live


def _split(factor: NDArray[np.float64]) -> Halves:
    """Two fp16 values for each factor, whose sum keeps 22 of its bits."""
    high = factor.astype(np.float16)
    return np.stack([high, (factor - high).astype(np.float16)], axis=-1).view(np.uint16)
