"""Putting the device's groups and the remaining nodes in order, as a graph's steps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from graphlib import TopologicalSorter

from numpy.typing import NDArray

from tidegate.graph.flow import Flow
from tidegate.graph.fusion import Fusion
from tidegate.graph.group import arranging
from tidegate.graph.node import MOVES, Node
from tidegate.graph.runtime import Session
from tidegate.runtime.description import DeviceStep, HostStep, Step

Item = Node | HostStep | DeviceStep
_BOOKKEEPING = MOVES | {"Shape", "Size", "ConstantOfShape", "Cast", "Not"}


def schedule(flow: Flow, state_outputs: set[str], sequences: set[str]) -> list[Step]:
    items = _needed_items(flow, Fusion(flow, sequences))
    makers = defaultdict(list)
    for item in items:
        for name in item.writes:
            makers[name].append(item)
    needs = {item: [maker for n in _reads(item) for maker in makers.get(n, ())] for item in items}
    order = list(TopologicalSorter(needs).static_order())

    # Nodes share a session where they can. Those that only serve the state going in, or only the
    # state coming out, are kept apart, so that a stream can pass them over.
    uses: dict[str, set[str]] = defaultdict(set)
    for name in flow.outputs:
        uses[name].add("final" if name in state_outputs else "data")
    kinds: dict[Item, object] = {}
    for item in reversed(order):
        use = {each for name in item.writes for each in uses[name]}
        kinds[item] = (item.when, *use) if len(use) == 1 else (item.when, "data")
        initial = item.initial.values() if isinstance(item, DeviceStep) else ()
        for name in _reads(item):
            if name in initial:
                uses[name].add("initial")
            else:
                uses[name] |= {"data"} if isinstance(item, DeviceStep) else use
    levels: dict[Item, int] = {}
    batches = defaultdict(list)
    for item in order:
        kinds[item] = kinds[item] if isinstance(item, Node) else item
        levels[item] = max((levels[m] + (kinds[m] != kinds[item]) for m in needs[item]), default=0)
        batches[levels[item], kinds[item]].append(item)

    ordered = [batches[key] for key in sorted(batches, key=lambda key: key[0])]
    shared = set(flow.outputs)
    for batch in ordered:
        written = {name for item in batch for name in item.writes}
        shared.update(name for item in batch for name in _reads(item) if name not in written)
    return [
        _session(flow, [item for item in batch if isinstance(item, Node)], shared)
        if isinstance(batch[0], Node)
        else batch[0]
        for batch in ordered
    ]


def _reads(item: Item) -> list[str]:
    initial = item.initial.values() if isinstance(item, DeviceStep) else ()
    return [*item.reads, *initial, *filter(None, [item.when])]


def _needed_items(flow: Flow, fusion: Fusion) -> list[Item]:
    """What the outputs depend on. A group is cut down to the results that are wanted of it."""
    group_of = {tensor: group for group in fusion.groups for tensor in group.results}
    items: dict[Item, None] = {}
    wanted: set[str] = set()
    pending = list(flow.outputs.values())
    for name, tensor in flow.outputs.items():
        if name != tensor:
            items[arranging([tensor], name, _same, None)] = None

    def steps_of(name_layer: Callable[[str], str]) -> list[Step]:
        groups = [group for group in fusion.groups if not wanted.isdisjoint(group.results)]
        return [step for g in groups for step in g.to_steps(wanted.__contains__, name_layer)]

    while pending:
        while pending:
            if (name := pending.pop()) not in wanted:
                wanted.add(name)
                for item in () if name in group_of else _makers(flow, fusion, name):
                    items[item] = None
                    pending += [n for n in _reads(item) if _is_passed(flow, item, n)]
        steps = steps_of(str)
        pending = [name for step in steps for name in _reads(step) if name not in wanted]

    seen: Counter[str] = Counter()

    def unique(name: str) -> str:
        title = fusion.titles[name]
        seen[title] += 1
        return title if seen[title] == 1 else f"{title} ({seen[title]})"

    return [*items, *steps_of(unique)]


def _is_passed(flow: Flow, item: Item, name: str) -> bool:
    """A session holds its own constants. Any other step is given them."""
    return not isinstance(item, Node) or flow.constant(name) is None


def _makers(flow: Flow, fusion: Fusion, name: str) -> Iterable[Item]:
    if name in fusion.makers:
        return [fusion.makers[name]]
    if name in flow.facts and (value := flow.constant(name)) is not None:
        return [arranging([], name, lambda: [value.copy()], None)]
    node = flow.producer.get(name)
    if node is not None and node.op == "Merge":
        branches = zip(node.inputs, node.captures, strict=True)
        return [arranging([tensor], name, _same, guard) for tensor, guard in branches]
    return [node] if node else []


def _same(array: NDArray) -> list[NDArray]:
    return [array]


def _session(flow: Flow, nodes: list[Node], shared: set[str]) -> HostStep:
    written = [name for node in nodes for name in node.writes]
    read = dict.fromkeys(name for node in nodes for name in (*node.inputs, *node.captures) if name)
    constants = {name: value for name in read if (value := flow.constant(name)) is not None}
    inputs = {name: flow.facts[name].type for name in read.keys() - {*constants, *written}}
    outputs = [name for name in written if name in shared]
    working = [
        node
        for node in nodes
        if (node.op not in _BOOKKEEPING and flow.facts[node.writes[0]].sizes is None)
        or (node.op == "Gather" and node.inputs[0] in constants)
    ]
    counts = Counter(node.op for node in working or nodes)
    first = (working or nodes)[0]
    return HostStep(
        first.name or first.writes[0],
        ", ".join(op if count == 1 else f"{count} × {op}" for op, count in counts.items()),
        list(inputs),
        outputs,
        Session(nodes, inputs, outputs, constants, flow.opsets),
        arranges=not working,
        when=first.when,
    )
