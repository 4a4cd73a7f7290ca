"""Where each stream keeps its vectors and state on the device."""

from collections.abc import Iterable, Sequence

from tidegate_hdl.config import MAX_STREAMS, Config

from .operations import Name, Operation, memory_of


class DoesNotFit(Exception):
    """Some memory of the device is too small."""


class StreamMap:
    """Addresses within a stream's part of each memory, which several programs may share.

    If ``hosted``, the host keeps all vectors, and brings the state with each frame. ``parking`` is
    how many sums each row hands from one program to the next.
    """

    def __init__(
        self,
        operations: Sequence[Operation],
        config: Config,
        *,
        hosted: bool = False,
        parking: int = 0,
    ) -> None:
        self.config, self.parking = config, parking
        self.memory = {} if hosted else memory_of(operations)
        """The width of everything that is carried from one step to the next."""
        read = {term.operand.name for operation in operations for term in operation.terms}
        kept = set() if hosted else read | self.memory.keys()
        made = {d.result: op.units for op in operations for d in op.drains if d.result in kept}
        self.vectors = self._allot((name, width) for name, width in made.items() if name)
        self.states = self._allot((op.state, op.units) for op in operations if op.uses_state)
        used = max((s.stop for s in [*self.vectors.values(), *self.states.values()]), default=0)
        self.stride = config.beats(used) * config.lanes
        self.max_streams = min(
            MAX_STREAMS,
            config.vector_words // max(self.stride, 1),
            config.bias_words // max(2 * parking, 1),
        )
        if not self.max_streams:
            raise DoesNotFit

    def _allot(self, widths: Iterable[tuple[Name, int]]) -> dict[Name, slice]:
        spans, start = {}, 0
        for name, width in dict(widths).items():
            spans[name] = slice(start, start + width)
            start += self.config.beats(width) * self.config.lanes
        return spans

    def groups(self, streams: int) -> list[range]:
        """Split streams evenly into the fewest groups that the device can hold."""
        if streams <= self.max_streams:
            return [range(streams)]
        count = -(-streams // self.max_streams)
        return [range(streams * n // count, streams * (n + 1) // count) for n in range(count)]
