"""One device step of a running graph: from named tensors to a network's stream, and back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegate.compiler.arrays import as_array
from tidegate.network import LSTMState
from tidegate.runtime.description import DeviceStep
from tidegate_hdl.errors import InputError


class DeviceStream:
    """Starts from the step's initial state at the first push, and again after a reset."""

    def __init__(self, step: DeviceStep, program: Any, report: Callable | None) -> None:
        self._step, self._program, self._report = step, program, report
        self._has_state = bool(step.recurrent)
        self._stream: Any = None
        self._fresh: dict[str, NDArray] = {}  # for each layer, the streams that are yet to start
        self.saturations = 0

    @property
    def started(self) -> bool:
        return self._stream is not None

    @property
    def state(self) -> dict[str, LSTMState | NDArray]:
        return self._stream.state if self.started else {}

    def restarted(self, state: Mapping[str, LSTMState | NDArray]) -> "DeviceStream":
        """A new stream that starts from ``state``."""
        new = DeviceStream(self._step, self._program, self._report)
        new.saturations = self.saturations
        if state:
            new._stream = self._program.stream()
            new._stream.state = state
            new._refresh([name for name in self._step.recurrent if name not in state], slice(None))
        return new

    def reset(self, streams: Any) -> None:
        if self.started:
            self._stream.reset(streams)
            index = as_array(streams, "streams")
            self._refresh(self._step.recurrent, index if index.size else [])

    def wants_initial(self, restart: bool) -> bool:
        return bool(self._step.initial) and (restart or not self.started or bool(self._fresh))

    def push(self, calls: Sequence[dict[str, NDArray]], restart: bool) -> None:
        """Run the calls as one sequence, and add the step's results to their tensors.

        Only the last call gets the final state. ``restart`` loads the initial state in any case.
        """
        step = self._step
        order = slice(None, None, -1 if step.reverse else 1)

        def joined(tensor: str) -> NDArray:
            parts = [values[tensor] for values in calls]
            return (parts[0] if len(parts) == 1 else np.concatenate(parts))[order]

        inputs = {name: joined(tensor) for name, tensor in step.inputs.items()}
        steps, streams = next(iter(inputs.values())).shape[:2]
        cont = None if step.cont is None else joined(step.cont)
        mask = None if step.mask is None else joined(step.mask).astype(bool)
        if step.lengths is not None:
            within = self._within(calls[0][step.lengths], steps, streams)[order]
            mask = within if mask is None else mask & within
            inputs = {name: np.where(within[..., None], x, 0) for name, x in inputs.items()}

        stream = self._stream or self._program.stream(streams=streams)
        before = stream.saturations
        initial = self.wants_initial(restart)
        kept = stream.state if initial and self.started else None
        try:
            if initial:
                stream.state = self._initial(stream.state, calls[0], restart or not self.started)
            results = stream.push(inputs, cont, mask)
        except InputError:
            if kept is not None:
                stream.state = kept
            raise
        results = {name: result[order] for name, result in results.items()}
        if self._has_state:
            self._stream, self._fresh = stream, {}
        self.saturations += stream.saturations - before
        if self._report is not None:
            inputs = {name: x[order] for name, x in inputs.items()}
            self._report(step, inputs, results, stream.saturations - before)

        length = steps // len(calls)
        for name, tensor in step.outputs.items():
            result = results[name].astype(np.float32, copy=False)
            for index, values in enumerate(calls):
                values[tensor] = result[index * length : (index + 1) * length]
        state = stream.state if step.final else {}
        for (layer, part), tensor in step.final.items():
            calls[-1][tensor] = _part(state[layer], part).astype(np.float32)

    def _within(self, lengths: NDArray, steps: int, streams: int) -> NDArray:
        if lengths.shape != (streams,) or not ((lengths >= 0) & (lengths <= steps)).all():
            shown = " ".join(np.array2string(lengths, threshold=8).split())
            raise InputError(
                f"the sequence lengths of {self._step.name!r} are {shown}; "
                f"expected {streams} of them, from 0 to {steps}"
            )
        return np.arange(steps)[:, None] < lengths

    def _refresh(self, layers: Sequence[str], streams: Any) -> None:
        state = self.state
        for layer in {layer for layer, _ in self._step.initial} & set(layers):
            count = len(_part(state[layer], "h"))
            self._fresh.setdefault(layer, np.zeros(count, bool))[streams] = True

    def _initial(self, state: dict, values: Mapping[str, NDArray], everywhere: bool) -> dict:
        """``state``, with the initial values in the streams that are to start."""
        for (layer, part), tensor in self._step.initial.items():
            array, initial = _part(state[layer], part), values[tensor]
            if initial.shape not in (array.shape, (1, array.shape[1])):
                raise InputError(
                    f"the initial {part} of {layer!r} has shape {list(initial.shape)}; "
                    f"expected {list(array.shape)}, one row for each stream"
                )
            streams = everywhere or self._fresh.get(layer, False)
            np.copyto(array, initial, where=np.reshape(streams, (-1, 1)))
        return state


def _part(state: LSTMState | NDArray, part: str) -> NDArray:
    if isinstance(state, LSTMState):
        return state.c if part == "c" else state.m
    return state
