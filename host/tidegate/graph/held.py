"""What a model sees of the steps that a mask or a length held, where the device gives otherwise."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tidegate.graph.group import arranging
from tidegate.graph.node import Tensor
from tidegate.graph.recurrent import Recurrence
from tidegate.runtime.description import HostStep


def repeat_last(node: Recurrence, y: str, mask: Tensor, by_calls: bool) -> HostStep:
    """The node's output from ``y``, with the last one in place of the zeros of each held step."""
    order = slice(None, None, -1 if node.reverse else 1)

    def repeat(y: NDArray, mask: NDArray) -> list[NDArray]:
        steps = np.arange(len(y))[:, None]
        latest = np.maximum.accumulate(np.where(mask[order], steps, 0))
        return [np.take_along_axis(y[order], latest[..., None], 0)[order].astype(node.y.element)]

    step = arranging([y, mask.name], node.y.name, repeat, node.when)
    description = "repeating outputs over masked steps"
    return replace(step, name=node.name, description=description, mixes_time=not by_calls)


def zero_if_empty(node: Recurrence, state: str, lengths: Tensor, final: Tensor) -> HostStep:
    """``final`` from the device's ``state``. onnxruntime gives an empty sequence zeros."""

    def convert(state: NDArray, lengths: NDArray) -> list[NDArray]:
        return [np.where(lengths[:, None] > 0, state, 0).astype(final.element)]

    return arranging([state, lengths.name], final.name, convert, node.when)
