"""The integers in a loop's body: which count its trips, how many it makes, and what they index."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tidegate.graph.node import Node, Tensor
from tidegate.graph.shapes import TO_THE_END, sizes_in
from tidegate.graph.sizes import Size


@dataclass(frozen=True)
class Trip:
    """The number of the trip, which starts at zero, plus ``offset``."""

    offset: int = 0


Number = Trip | Size | float | None


def plus(a: Number, b: Number) -> Number:
    for trip, other in ((a, b), (b, a)):
        if isinstance(trip, Trip) and isinstance(other, int):
            return Trip(trip.offset + other)
    return a + b if isinstance(a, int) and isinstance(b, int) else None


def _equal(a: Number, b: Number) -> bool | None:
    if isinstance(a, Trip) and isinstance(b, int) and b < a.offset:
        return False
    return a == b if isinstance(a, int) and isinstance(b, int) else None


_ELEMENTWISE: dict[str, Callable[..., Number]] = {
    "Add": plus,
    "Equal": _equal,
    "Where": lambda condition, a, b: {True: a, False: b}.get(condition),
}
_EXACT_FOR_COUNTS = ("int32", "int64", "float32", "float64")  # exporters compare them as floats


class Trips:
    """``controls`` are a Loop body's first two inputs and ``going`` its first output. ``carried``
    gives the first and the next value of each of its other inputs."""

    def __init__(
        self,
        loop: Node,
        controls: Sequence[Tensor],
        going: Tensor,
        carried: Mapping[Tensor, tuple[Tensor, Tensor]],
    ) -> None:
        self._loop, self._controls, self._going = loop, controls, going
        counters = dict.fromkeys(controls[:1], Trip())
        for tensor, (first, after) in carried.items():
            if tensor.dims in ((), (1,)) and type(first.fill) is int:
                self._counters = {tensor: Trip(first.fill)}
                if self.number(after) == Trip(first.fill + 1):
                    counters |= self._counters
        self._counters = counters

    def number(self, tensor: Tensor) -> Number:
        numbers = self.numbers(tensor)
        return numbers[0] if len(numbers) == 1 else None

    def numbers(self, tensor: Tensor) -> list[Number]:
        """A short tensor's elements, with None for each that is not known."""
        return self._array(tensor, 12).ravel().tolist()

    def _array(self, tensor: Tensor, depth: int) -> NDArray:
        node, dims = tensor.maker, tensor.dims
        if dims is None or len(dims) > 2 or not all(n in range(9) for n in dims):
            return np.array([], object)
        shape = [size for size in dims if isinstance(size, int)]
        if (known := self._counters.get(tensor, tensor.fill)) is not None:
            return np.full(shape, known, object)
        if (sizes := sizes_in(tensor)) is not None:
            return sizes
        unknown = np.full(shape, None, object)
        if node is None or not depth:
            return unknown
        arrays = [self._array(each, depth - 1) for each in node.operands]
        if not all(array.size for array in arrays):
            return unknown
        if node.reshapes or (node.op_type == "Cast" and tensor.element in _EXACT_FOR_COUNTS):
            return arrays[0].reshape(shape)
        if node.op_type == "Concat":
            return np.concatenate(arrays, node.get("axis"))
        if node.op_type == "Gather" and (index := node.operand(1).constant) is not None:
            return np.asarray(arrays[0].take(index, node.get("axis", 0)), object)
        if function := _ELEMENTWISE.get(node.op_type):
            return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)
        return unknown

    def count(self) -> Size | None:
        """How many trips a Loop makes."""
        limit, start = self._loop.input(0), self._loop.input(1)
        limits = [(self.number(limit), True)] if limit else []
        # Runtimes differ on whether the body's condition counts when there is no first one.
        limits += self._limits(self._going, Trip(1), binding=start is not None)
        limits += self._limits(start, 0, binding=False) if start else []
        limits = [(n, binds) for n, binds in limits if not _is_endless(n)]
        if len({n for n, _ in limits}) != 1 or not any(binds for _, binds in limits):
            return None
        steps = limits[0][0]
        if isinstance(steps, float):
            return math.ceil(steps)
        return None if isinstance(steps, Trip) else steps

    def _limits(self, condition: Tensor, made: Number, binding: bool) -> list[tuple[Number, bool]]:
        """Each count that a condition lets the loop reach, and whether it stops the loop there.

        The condition is tested when the loop has ``made`` so many trips.
        """
        if condition.fill is True or condition in self._controls:
            return []
        node = condition.maker
        if node and (node.op_type == "And" or node.reshapes):
            parts = node.operands if node.op_type == "And" else [node.x]
            return [each for part in parts for each in self._limits(part, made, binding)]
        if node and node.op_type == "Less":
            count, limit = map(self.number, node.operands)
            if count is not None and made in (count, plus(count, 1)):
                return [(limit, binding and count == made)]
        return [(None, True)]


def _is_endless(limit: Number) -> bool:
    return isinstance(limit, int | float) and limit >= TO_THE_END
