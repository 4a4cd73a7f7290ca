"""Which of a graph's steps a stream can pass over, worked out once for all its calls."""

from collections.abc import Iterable

from tidegate.runtime.description import Graph, HostStep


class Roles:
    def __init__(self, graph: Graph) -> None:
        self.state_inputs = [spec.name for spec in graph.inputs if spec.state]
        hosts = [step for step in graph.steps if isinstance(step, HostStep)]
        devices = graph.device_steps
        guards = {step.when for step in graph.steps if step.when is not None}
        each_call = guards | {name for step in devices for name in step.reads}

        def sources(names: set[str]) -> set[str]:
            for step in reversed(graph.steps):
                if not names.isdisjoint(step.writes):
                    names = names | set(step.reads)
            return names

        needed = sources(each_call | {output.name for output in graph.outputs})
        self.initial_only = {step for step in hosts if needed.isdisjoint(step.outputs)}
        """Steps that only prepare initial state, which a stream that carries on does not need."""

        finals = {name for step in devices for name in step.final.values()}
        self.after_final: set[HostStep] = set()
        """Steps that depend on final state, which calls that are run together have only once."""
        for step in hosts:
            if not finals.isdisjoint(step.inputs):
                self.after_final.add(step)
                finals.update(step.outputs)

        each_call |= {output.name for output in graph.outputs if not output.state}
        each_call |= {name for step in devices for name in step.initial.values()}
        self._joinable = finals.isdisjoint(each_call) and not any(s.lengths for s in devices)
        self._must_not_vary = sources(guards) | set(self.state_inputs)

    def can_join_calls(self, varying: Iterable[str]) -> bool:
        """Whether calls that differ in these inputs can be one sequence on the device."""
        return self._joinable and self._must_not_vary.isdisjoint(varying)
