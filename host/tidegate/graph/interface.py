"""What a model's inputs and outputs are for, and whether it can be run in chunks."""

from collections.abc import Callable

from tidegate.graph.axes import Trace
from tidegate.graph.flow import Flow
from tidegate.graph.node import RECURRENT, Node
from tidegate.graph.recurrent import INITIAL, time_axis
from tidegate.runtime.description import Input, Output


class Interface:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._layers = list(flow.of_type(RECURRENT))
        self._traces = {
            (name, axis): Trace(flow, {name: axis})
            for name in flow.inputs
            for axis, size in enumerate(flow.shape(name) or ())
            if size != 1
        }
        self._time = self._find_axes(time_axis)
        self._batch = self._find_axes(lambda node: 1 - time_axis(node))
        self._trace = Trace(flow, self._time)
        self.sequences = set(self._trace.places)  # the tensors that are known to have a time axis
        initial = [node.input(i) for node in self._layers for i in INITIAL if node.input(i)]
        self._initial = [name for name in initial if flow.facts[name].fill is None]
        self._states = flow.origins(*self._initial) if not flow.doubts else set()

    def inputs(self) -> list[Input]:
        flow = self._flow
        # An input that anything but an initial state depends on cannot be left out.
        used = flow.upstream(flow.outputs.values(), _values_but_initial_state)
        # Nor can a single step's state, unless the next step's is handed back just as it is.
        returned = flow.origins(*flow.outputs.values())
        for node in self._layers:
            for index, finals in ((5, node.outputs[:2]), (6, node.outputs[2:])):
                one_step = self._size(node, time_axis(node)) == 1
                if one_step and node.input(index) and returned.isdisjoint(finals):
                    used |= flow.origins(node.input(index))
        return [
            Input(
                name,
                None if shape is None else tuple(n if isinstance(n, int) else None for n in shape),
                dtype=flow.facts[name].dtype,
                time_axis=self._time.get(name),
                batch_axis=self._batch.get(name),
                default=0 if name in self._states and name not in used and shape else None,
                state=name in self._states,
            )
            for name in flow.inputs
            for shape in [flow.shape(name)]
        ]

    def outputs(self) -> list[Output]:
        flow = self._flow
        finals = {name for node in self._layers for name in node.outputs[1:]}
        states = {name for name, tensor in flow.outputs.items() if flow.origins(tensor) <= finals}
        if len(states) == len(flow.outputs):  # then they are the results, as of an encoder
            states = set()
        return [
            Output(name, time_axis=self._trace.axis_of(tensor), state=name in states)
            for name, tensor in flow.outputs.items()
        ]

    def unstreamable(self) -> str | None:
        flow = self._flow
        if flow.doubts:
            return flow.doubts[0]
        computed = flow.origins(*self._initial) - set(flow.inputs)
        if given := sorted(flow.upstream(computed, _values) & set(flow.inputs)):
            return f"its initial state is computed from the input {given[0]!r}"
        if all(self._size(node, time_axis(node)) == 1 for node in self._layers):
            return None
        if mixer := self._trace.mixer:
            if mixer.op in RECURRENT:
                return f"the steps of {mixer} are not those of an input"
            return f"{mixer} mixes time steps"
        if any(self._trace.counts(tensor) for tensor in flow.outputs.values()):
            return "an output depends on the number of time steps"
        return None

    def _size(self, node: Node, axis: int) -> object:
        shape = self._flow.shape(node.inputs[0])
        return shape[axis] if shape and len(shape) == 3 else None

    def _find_axes(self, axis_of: Callable[[Node], int]) -> dict[str, int]:
        """The inputs' axes that become this axis of a recurrent node, or meet one that does."""
        anchors = {(node.inputs[0], axis_of(node)) for node in self._layers}
        for node in self._layers:
            if axis_of(node) != time_axis(node):
                anchors |= {(node.input(index), axis_of(node)) for index in INITIAL}
                anchors.add((node.input(4), 0))
        found: dict[str, int] = {}
        for _ in range(2):
            for (name, axis), trace in self._traces.items():
                reached = {(tensor, trace.axis_of(tensor)) for tensor in trace.places}
                if name not in found and reached & anchors:
                    found[name] = axis
                    anchors |= {(tensor, at) for tensor, at in reached if at is not None}
        return found


def _values(node: Node) -> list[str]:
    """The inputs whose values, and not only their shapes, reach the outputs."""
    return [] if node.op in ("Shape", "Size") else node.reads


def _values_but_initial_state(node: Node) -> list[str]:
    return [name for name in node.inputs[:5] if name] if node.op in RECURRENT else _values(node)
