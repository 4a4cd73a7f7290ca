"""Running a graph's steps in order, with its recurrent state kept on the device between calls."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tidegate.network import LSTMState
from tidegate.runtime import progress
from tidegate.runtime.description import DeviceStep, Graph, HostStep
from tidegate.runtime.device_stream import DeviceStream
from tidegate.runtime.inputs import as_arrays, bind
from tidegate.runtime.roles import Roles
from tidegate_hdl.errors import InputError, StateLostError

Values = dict[str, NDArray]
CALLS_AT_ONCE = 256


class GraphStream:
    """A model run in chunks. State inputs that are left out carry on, unrounded, on the device."""

    def __init__(
        self,
        graph: Graph,
        roles: Roles,
        programs: Mapping[DeviceStep, Any],
        report: Callable | None,
    ) -> None:
        self._graph, self._roles = graph, roles
        self._streams = {step: DeviceStream(step, programs[step], report) for step in programs}
        self._taken: dict[DeviceStep, bool] = {}  # whether each recurrent step ran last time
        self._lost: BaseException | None = None

    @property
    def state(self) -> dict[str, LSTMState | NDArray]:
        """Lossless state by layer name. A layer that is left out has the model's initial state."""
        self._require_state()
        return {k: v for stream in self._streams.values() for k, v in stream.state.items()}

    @state.setter
    def state(self, state: Mapping[str, LSTMState | NDArray]) -> None:
        known = [name for step in self._streams for name in step.recurrent]
        if not isinstance(state, Mapping):
            raise InputError(f"state must be a dict with keys from {known}")
        if unknown := [name for name in state if name not in known]:
            raise InputError(f"state names {unknown}; the model's recurrent layers are {known}")
        self._streams = {
            step: stream.restarted({name: state[name] for name in step.recurrent if name in state})
            for step, stream in self._streams.items()
        }
        self._taken, self._lost = {}, None

    @property
    def saturations(self) -> int:
        """State values held at the end of their range, in all chunks so far."""
        return sum(stream.saturations for stream in self._streams.values())

    def reset(self, streams: Any = None) -> None:
        """Return all streams, or those an index, a list or a mask selects, to the initial state."""
        if streams is None:
            self.state = {}
            return
        self._require_state()
        for stream in self._streams.values():
            stream.reset(streams)

    def push(self, inputs: Mapping[str, ArrayLike]) -> Values:
        """Run the next chunk."""
        (values,) = self._run([as_arrays(self._graph.inputs, inputs)])
        return {output.name: values[output.name] for output in self._graph.outputs}

    def push_calls(self, inputs: Mapping[str, ArrayLike]) -> Values:
        """Run many calls of the model, counted by an extra first axis on the inputs and outputs.

        An input without that axis is given to every call, or to the first if it is state. State
        outputs are those of the last call. The results are those of one ``push`` for each call,
        but where the model allows it the device runs many calls as one sequence.
        """
        arrays = as_arrays(self._graph.inputs, inputs)
        specs = [spec for spec in self._graph.inputs if spec.name in arrays]
        stacked = [
            s.name for s in specs if s.shape is not None and arrays[s.name].ndim == len(s.shape) + 1
        ]
        counts = {len(arrays[name]) for name in stacked}
        if len(counts) != 1 or 0 in counts:
            shapes = ", ".join(f"{s.name!r} {list(arrays[s.name].shape)}" for s in specs)
            raise InputError(f"expected an extra first axis that counts the calls; got {shapes}")
        (count,) = counts
        shared = {spec.name: arrays[spec.name] for spec in specs if not spec.state}
        block = CALLS_AT_ONCE if self._roles.can_join_calls(stacked) else 1
        results: dict[str, list[NDArray]] = {o.name: [] for o in self._graph.outputs if not o.state}
        with progress.task("Running", count) as advance:
            for start in range(0, count, block):
                calls = self._run(
                    [
                        (shared if call else arrays)
                        | {name: arrays[name][call] for name in stacked}
                        for call in range(start, min(start + block, count))
                    ]
                )
                for name, parts in results.items():
                    parts.append(np.stack([values[name] for values in calls]))
                advance(len(calls))
        return {
            o.name: calls[-1][o.name] if o.state else np.concatenate(results[o.name])
            for o in self._graph.outputs
        }

    def _run(self, given: Sequence[Values]) -> list[Values]:
        """Take all the calls through each step in turn, and return their tensors."""
        restart = self._restarts(given[0])
        if not restart:
            self._require_state()
        calls = [bind(self._graph.inputs, arrays) for arrays in given]
        first, roles = calls[0], self._roles
        put_off: list[HostStep] = []
        advanced = False
        try:
            for step in self._graph.steps:
                runs = step.when is None or bool(first.get(step.when, False))
                if isinstance(step, HostStep):
                    if runs and step in roles.initial_only:
                        put_off.append(step)
                    elif runs:
                        _call(step, calls[-1:] if step in roles.after_final else calls)
                    continue
                if step.when is not None and step.recurrent:
                    self._take(step, runs, restart)
                if runs:
                    stream = self._streams[step]
                    while put_off and stream.wants_initial(restart):
                        _call(put_off.pop(0), [first])
                    stream.push(calls, restart)
                    advanced = advanced or stream.started
        except BaseException as error:
            if advanced:
                self._lost = error
            raise
        return calls

    def _restarts(self, given: Values) -> bool:
        """Whether the caller gives the state."""
        names = self._roles.state_inputs
        missing = [name for name in names if name not in given]
        if len(missing) == len(names):
            return False
        if missing and any(stream.started for stream in self._streams.values()):
            raise InputError(f"give all of the state inputs {names}, or none to carry them on")
        if self._lost:
            self.reset()
        return True

    def _take(self, step: DeviceStep, runs: bool, restart: bool) -> None:
        if not restart and self._taken.get(step, runs) != runs:
            raise InputError(
                f"these inputs take another branch of the model, and {step.name!r} has its own "
                "state; reset the stream, or give the state as an input"
            )
        self._taken[step] = runs
        if restart and not runs:
            self._streams[step] = self._streams[step].restarted({})

    def _require_state(self) -> None:
        if self._lost is not None:
            raise StateLostError(
                f"a chunk failed after some layers had run it ({self._lost}); "
                "reset the stream or give it a state"
            )


def _call(step: HostStep, calls: Sequence[Values]) -> None:
    for values in calls:
        results = step.function(*[values[name] for name in step.inputs])
        values.update(zip(step.outputs, results, strict=True))
