"""What the Keras, TFLite and Caffe readers record a model with, in the model's own axis order.

Recording is cheap and nothing unused survives :mod:`.fusion`, so a rewrite here just records the
better form beside the first.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tidegate.compiler import MAX_WIDTH
from tidegate.network import LSTM, Activation, Dense, Layer
from tidegate.readers import kernels
from tidegate.readers.limits import check_operations, check_shape
from tidegate.readers.trace import HostNode, LayerNode, Node, Part, Shape, Tensor
from tidegate.reference import activate
from tidegate_hdl.errors import InputError, ModelFileError

EVERY_AXIS = (0, 1)  # of those that can be time or batch


class Builder:
    """Sequences have time on ``time_axis``, 0 or 1, and the batch on the other of the two."""

    def __init__(self, time_axis: int) -> None:
        self.time_axis = time_axis
        self.inputs: list[Tensor] = []
        self.nodes: list[Node] = []

    def input(self, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> Tensor:
        if any(name == other.name for other in self.inputs):
            raise ModelFileError(f"two inputs are named {name!r}")
        self.inputs.append(Tensor(name, check_shape(shape, name), dtype=np.dtype(dtype)))
        return self.inputs[-1]

    def host(
        self,
        name: str,
        description: str,
        inputs: Sequence[Tensor],
        function: Callable[..., NDArray],
        shape: Shape | None = None,
        *,
        touches: Collection[int] = (),
        arranges: bool = False,
        chunkable: bool = False,
    ) -> Tensor:
        """Record a :class:`HostNode`. Its shape is that of its first input, unless given."""
        node = HostNode(
            name,
            description,
            inputs,
            function,
            touches=touches,
            arranges=arranges,
            chunkable=chunkable,
        )
        timed = any(x.timed for x in inputs) and self.time_axis not in touches
        shape = inputs[0].shape if shape is None else check_shape(shape, name)
        node.output = Tensor(name, shape, node, timed=timed)
        self._record(node)
        return node.output

    def arrange(
        self, x: Tensor, function: Callable[..., NDArray], shape: Shape, **options: Any
    ) -> Tensor:
        """Record an operation that only moves the values of ``x``."""
        return self.host(x.name, "rearranging", [x], function, shape, arranges=True, **options)

    def constant(self, name: str, value: NDArray) -> Tensor:
        return self.host(name, "constant", [], lambda: value, value.shape, arranges=True)

    def concatenate(self, name: str, inputs: Sequence[Tensor], axis: int) -> Tensor:
        axis = range(inputs[0].rank)[axis]
        sizes: list[Any] = [x.shape[axis] for x in inputs]
        shape = list(inputs[0].shape)
        shape[axis] = None if None in sizes else sum(sizes)
        joined = self.host(
            name,
            "concatenation",
            inputs,
            lambda *arrays: np.concatenate(arrays, axis),
            tuple(shape),
            touches=[axis],
            arranges=True,
        )
        if axis == joined.rank - 1 and joined.rank in (2, 3) and None not in sizes:
            joined.parts = [part for x in inputs for part in x.parts or [x]]
            check_operations(len(joined.parts))
        return joined

    def last(self, sequence: Tensor, index: int = -1) -> Tensor:
        """One end of a sequence, without the time axis."""
        axis = self.time_axis
        shape = sequence.shape[:axis] + sequence.shape[axis + 1 :]
        end = self.arrange(
            sequence, lambda x: x.take(index, axis), shape, touches=[axis], chunkable=True
        )
        end.last_of = (sequence, index)
        return end

    def activation(self, name: str, x: Tensor, activation: Activation) -> Tensor:
        """On the device if a dense layer has just made ``x``, and otherwise on the host."""
        if activation == "linear":
            return x
        if x.last_of is not None and _plain_dense(x.last_of[0]):
            return self.last(self.activation(name, x.last_of[0], activation), x.last_of[1])
        if node := _plain_dense(x):
            activated = replace(node, layer=replace(node.layer, activation=activation))
            return self._unstepped(self._layer(activated, x.timed), x)
        description = activation if isinstance(activation, str) else "hard sigmoid"
        return self.host(name, description, [x], lambda v: activate(activation, v))

    def dense(self, name: str, x: Tensor, w: NDArray, bias: NDArray | None) -> Tensor:
        """``w·x + bias`` along the last axis."""
        if w.ndim != 2 or (bias is not None and bias.shape != w.shape[:1]):
            raise ModelFileError(f"the weights of {name!r} have shapes that do not go together")
        _check_width(name, x, w)
        shape = (*x.shape[:-1], len(w))
        if max(w.shape) > MAX_WIDTH:
            description = f"Dense {w.shape[1]}→{len(w)}, too wide for the device"
            offset = 0 if bias is None else bias
            return self.host(name, description, [x], lambda v: v @ w.T + offset, shape)
        if x.last_of is not None and _worth_every_step(x.last_of[0], w):
            return self.last(self.dense(name, x.last_of[0], w, bias), x.last_of[1])
        node = LayerNode(Dense(name, [], w=w, bias=bias), self._operands(x), once=x.rank < 3)
        return self._unstepped(self._layer(node, x.timed), x)

    def recurrent(
        self,
        layer: Layer,
        x: Tensor,
        *,
        mask: Tensor | None = None,
        cont: Tensor | None = None,
        reverse: bool = False,
        initial: Mapping[Part, Tensor] | None = None,
    ) -> tuple[Tensor, dict[Part, Tensor]]:
        """The output, in input order and zero in held steps, and the final state."""
        assert not isinstance(layer, Dense)
        if x.rank != 3:
            raise ModelFileError(f"{layer.name!r} is given {x.rank} axes; expected 3")
        _check_width(layer.name, x, layer.w)
        mask, cont = (each and self._control(layer.name, each) for each in (mask, cont))
        node = LayerNode(
            layer, self._operands(x), mask=mask, cont=cont, reverse=reverse, initial=initial or {}
        )
        output = self._layer(node, timed=True)
        output.exact = mask is None
        node.final["h"] = Tensor(f"{layer.name}_h", output.shape[1:], node)
        if isinstance(layer, LSTM):
            node.final["c"] = Tensor(f"{layer.name}_c", (output.shape[1], len(layer.w) // 4), node)
        return self._unstepped(output, x), node.final

    def repeat_when_held(self, sequence: Tensor, stateful: bool) -> Tensor:
        """A masked layer's output with the last one repeated in held steps, in place of zero."""
        assert sequence.steps is not None
        node = sequence.steps.layer
        assert node is not None and node.mask is not None
        order = slice(None, None, -1 if node.reverse else 1)
        filled = self.host(
            sequence.name,
            "repeating outputs over masked steps",
            [sequence.steps, node.mask],
            lambda y, mask: kernels.repeat_last(y[order], mask[order])[order],
            touches=[self.time_axis],
            arranges=True,
            chunkable=stateful,  # there, each chunk is one call
        )
        # Before the first step that runs, the device holds the initial state and not zero.
        filled.layer, filled.exact, filled.timed = node, not (node.initial or stateful), True
        return self._unstepped(filled, sequence)

    def _record(self, node: Node) -> None:
        check_operations(len(self.nodes) // 8)  # most nodes only rearrange
        self.nodes.append(node)

    def _layer(self, node: LayerNode, timed: bool) -> Tensor:
        layer = node.layer
        width = layer.width
        shape = (*node.inputs[0].shape[:2], width)
        node.output = Tensor(layer.name, shape, node, layer=node, timed=timed)
        self._record(node)
        return node.output

    def _operands(self, x: Tensor) -> list[Tensor]:
        return [self._stepped(part) for part in x.parts or [x]]

    def _control(self, name: str, control: Tensor) -> Tensor:
        if control.rank != 2:
            raise ModelFileError(
                f"the mask or cont of {name!r} has {control.rank} axes; expected 2"
            )
        if self.time_axis == 0:
            return control
        if control.steps is None or control.steps.rank != 2:
            control.steps = self.arrange(control, np.transpose, control.shape[::-1])
        return control.steps

    def _stepped(self, x: Tensor) -> Tensor:
        if x.steps is None or x.steps.rank != 3:
            if x.rank == 3:
                axis = self.time_axis
                shape = (x.shape[axis], x.shape[1 - axis], x.shape[2])
                x.steps = self.arrange(x, lambda v: _some_steps(x, v.swapaxes(0, axis)), shape)
            else:
                x.steps = self.arrange(
                    x, lambda v: v.reshape(-1, 1, v.shape[-1]), (None, 1, x.shape[-1])
                )
        return x.steps

    def _unstepped(self, steps: Tensor, like: Tensor) -> Tensor:
        """``steps`` with the leading axes of ``like``."""
        shape = (*like.shape[:-1], steps.shape[-1])
        if like.rank == 3:
            x = self.arrange(steps, lambda v: v.swapaxes(0, self.time_axis), shape)
        elif like.rank == 2:
            x = self.arrange(steps, lambda v: v[:, 0], shape)
        else:
            x = self.host(
                steps.name,
                "rearranging",
                [steps, like],
                lambda v, other: v.reshape(*other.shape[:-1], -1),
                shape,
                arranges=True,
            )
        x.steps = steps
        return x


def product(sizes: Shape) -> int | None:
    return None if None in sizes else math.prod(size or 0 for size in sizes)


def _some_steps(tensor: Tensor, steps: NDArray) -> NDArray:
    if 0 in steps.shape[:2]:
        raise InputError(f"{tensor.name!r} is empty; expected at least one step of one sequence")
    return steps


def _check_width(name: str, x: Tensor, w: NDArray) -> None:
    if x.shape[-1] not in (None, w.shape[1]) or 0 in w.shape:
        raise ModelFileError(f"{name!r} has weights for {w.shape[1]} inputs, not {x.shape[-1]}")
    x.shape = (*x.shape[:-1], w.shape[1])


def _plain_dense(x: Tensor) -> LayerNode | None:
    node = x.steps and x.steps.layer
    return node if node and not node.recurrent and node.layer.activation == "linear" else None


def _worth_every_step(sequence: Tensor, w: NDArray) -> bool:
    """Whether a head that needs only the last step should still join the layer before it.

    It then runs at every step, which pays unless it is the larger of the two.
    """
    steps = sequence.steps
    if steps is None or steps.layer is None or not steps.exact:
        return False
    layer = steps.layer.layer
    return w.size <= layer.multiply_adds
