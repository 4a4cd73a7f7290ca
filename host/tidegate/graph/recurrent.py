"""An LSTM, GRU or RNN node: its layers, and how its tensors are arranged."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tidegate.graph.flow import Flow
from tidegate.graph.node import Node
from tidegate.graph.sizes import unknown
from tidegate.ops.onnx_layers import onnx_layers
from tidegate_hdl.errors import InputError, ModelFileError, UnsupportedError

Part = Literal["h", "c"]
WEIGHTS = {1: "W", 2: "R", 3: "B", 7: "P"}
LENGTHS = 4
INITIAL: dict[int, Part] = {5: "h", 6: "c"}


class Recurrence:
    def __init__(self, flow: Flow, node: Node) -> None:
        self.op, self.when, self.x = node.op, node.when, node.inputs[0]
        self._node, self._dtype = node, flow.facts[self.x].dtype
        attributes = dict(node.attributes)
        self._batch_first = bool(attributes.pop("layout", 0))
        weights = {key: node.input(index) for index, key in WEIGHTS.items() if node.input(index)}
        for key, name in weights.items():
            attributes[key] = flow.constant(name)
            if attributes[key] is None:
                raise UnsupportedError(
                    f"{node} takes its {key} from the model's inputs; export it with its weights"
                )
        try:
            self.directions = onnx_layers(node.op, node.name or node.op, ["x"], **attributes)
        except InputError as error:
            raise ModelFileError(f"{node}: {error}") from error
        except UnsupportedError as error:
            raise UnsupportedError(f"{node}: {error}") from error
        layer = self.directions[0][0]
        self.inputs, self.width = layer.w.shape[1], layer.r.shape[1]

        self.x_axes = ("N", "T", "W") if self._batch_first else ("T", "N", "W")
        shape = flow.shape(self.x) or (unknown(), unknown(), unknown())
        self._expect(flow, "X", self.x, (None, None, self.inputs))
        self.steps, self.streams = (shape[self.x_axes.index(letter)] for letter in "TN")
        self.lengths = lengths_of(flow, node)
        self.is_one_step = self.steps == 1 and self.lengths is None

        self.initial: dict[Part, str] = {}
        for index, part in INITIAL.items():
            if name := node.input(index):
                self._expect(flow, f"initial_{part}", name, self._state_shape())
                if flow.facts[name].fill != 0:
                    self.initial[part] = name
        parts: tuple[Part | None, ...] = (None, "h", "c")
        self.results = {name: part for name, part in zip(node.outputs, parts, strict=False) if name}

    def axes_of(self, part: Part | None) -> tuple[str, ...]:
        """The axes of Y, or of a final state, when there is one direction."""
        if part is None:
            return ("N", "T", "", "W") if self._batch_first else ("T", "", "N", "W")
        return ("N", "", "W") if self._batch_first else ("", "N", "W")

    def pick(self, part: Part, direction: int) -> Callable:
        """A function from an initial state to one direction's ``[N, width]`` of it."""
        axis, expected = int(self._batch_first), self._state_shape()

        def pick(state: NDArray) -> list[NDArray]:
            if not _agrees(state.shape, expected):
                raise InputError(self._mismatch(f"initial_{part}", state.shape, expected))
            return [state.take(direction, axis)]

        return pick

    def stack(self, part: Part | None) -> Callable:
        """A function that joins the directions' outputs, or their states given any lengths."""
        count, batch_first, dtype = len(self.directions), self._batch_first, self._dtype

        def stack(*arrays: NDArray) -> list[NDArray]:
            if part is None and batch_first:
                return [np.stack([y.swapaxes(0, 1) for y in arrays], 2).astype(dtype, copy=False)]
            states = arrays[:count]
            if len(arrays) > count:  # onnxruntime gives an empty sequence a final state of zero
                states = tuple(np.where(arrays[count][:, None] > 0, each, 0) for each in states)
            if part is None or batch_first:
                return [np.stack(states, 1).astype(dtype, copy=False)]
            return [np.array(states, dtype)]  # quicker than stack, which one-step models notice

        return stack

    def _state_shape(self) -> tuple[int | None, ...]:
        count = len(self.directions)
        return (None, count, self.width) if self._batch_first else (count, None, self.width)

    def _expect(self, flow: Flow, role: str, name: str, expected: tuple) -> None:
        shape = flow.shape(name)
        if shape is not None and self.when is None and not _agrees(shape, expected):
            raise ModelFileError(self._mismatch(role, shape, expected))

    def _mismatch(self, role: str, shape: tuple, expected: tuple) -> str:
        got, want = (
            ", ".join(str(n) if isinstance(n, int) else "?" for n in s) for s in (shape, expected)
        )
        return f"{self._node}: {role} has shape [{got}]; expected [{want}]"


def _agrees(shape: tuple, expected: tuple) -> bool:
    return len(shape) == len(expected) and all(
        want in (None, got) or not isinstance(got, int)
        for got, want in zip(shape, expected, strict=True)
    )


def time_axis(node: Node) -> int:
    return int(bool(node.attributes.get("layout")))


def lengths_of(flow: Flow, node: Node) -> str | None:
    """The node's ``sequence_lens``, unless they only repeat the length of its input."""
    name, shape = node.input(LENGTHS), flow.shape(node.inputs[0])
    if not name or (shape and flow.facts[name].fill == shape[time_axis(node)]):
        return None
    return name
