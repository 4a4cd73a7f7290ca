"""Order a resident program's passes for speed, by parking sums that are not yet complete.

Parking lets the array work ahead while it waits for a vector, and lets one gate of four groups
share a pass, which fills the row that a GRU leaves idle. It costs a drain, and the array stands
still between two drains unless it has ``columns`` beats to walk. So a pass is split where that many
beats are left, and the schedule says which splits pay.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from tidegate_hdl.config import MAX_STREAMS, ROWS, Config

from .image import Image
from .operations import Operation, Term, gates_of
from .passes import Bundle, Group, Pass, balanced, in_order_of_readiness, whole_passes
from .ports import Ports
from .stream_map import StreamMap

Split = tuple[list[Term], list[Term]]
"""The terms that are summed early and parked, and those that are left."""

_MOST_AHEAD = 6


def _last_beats(terms: Sequence[Term], beats: int, config: Config) -> Split:
    """Leave the last ``beats``, and any diagonal with all that follows it."""
    early, late = list(terms), list[Term]()
    while early and (beats > 0 or any(term.diagonal for term in early)):
        term = early.pop()
        length = config.beats(config.columns if term.diagonal else term.operand.length)
        if 0 < beats < length and not any(each.diagonal for each in [*early, term]):
            first, term = term.cut((length - beats) * config.lanes)
            early.append(first)
        late.insert(0, term)
        beats -= length
    return early, late


def _ahead(passes: Sequence[Pass], split: Split, count: int, columns: int) -> list[Bundle]:
    """Do the early part of the first ``count`` passes before the late part of any."""
    (early, late), chosen = split, list(enumerate(passes[:count]))
    gates = gates_of(early)
    parks = [each._replace(terms=early, gates=gates, park=n * columns) for n, each in chosen]
    ends = [
        each._replace(terms=late, parked=dict.fromkeys(gates, n * columns)) for n, each in chosen
    ]
    return [parks + ends, *([each] for each in passes[count:])]


def _by_gate(whole: Pass, split: Split, stop: int, columns: int) -> list[Bundle]:
    """Up to unit ``stop``, give each gate's early part a pass that four groups share."""
    (early, late), operation, bundles = split, whole.operation, list[Bundle]()

    def last_needed(gate: int) -> int:
        return max(n for n, term in enumerate(early) if gate in term.weights)

    parked = {gate: n * columns for n, gate in enumerate(sorted(gates_of(early), key=last_needed))}
    for first in range(0, stop, ROWS * columns):
        starts = enumerate(range(first, stop, columns)[:ROWS])
        groups = [Group(start, min(start + columns, stop), row) for row, start in starts]
        parks = [Pass(operation, groups, early, [gate], at) for gate, at in parked.items()]
        bundles.append(
            parks + [whole._replace(groups=[each], terms=late, parked=parked) for each in groups]
        )
    return bundles + [[each] for each in whole_passes(operation, whole.terms, columns, stop)]


def _sharing_orders(whole: Pass, config: Config) -> Iterator[list[Bundle]]:
    """Orders that share passes by gate, if a whole pass leaves rows idle."""
    terms, columns, units = whole.terms, config.columns, whole.operation.units
    full = all(len(term.weights) * len(whole.groups) == ROWS for term in terms)
    if full or len(whole.gates) == 1 or units <= 2 * columns:
        return
    splits = [_last_beats(terms, columns, config)]
    if len(terms) > 1 and not any(term.diagonal for term in terms):
        if config.beats(terms[-1].operand.length) > columns:
            splits.append((list(terms[:-1]), [terms[-1]]))
        early, late = _last_beats(
            terms[1:], columns - config.beats(terms[0].operand.length), config
        )
        splits.append((early, [terms[0], *late]))
    in_fours = min(-(-units // columns) // ROWS * ROWS * columns, units)
    for stop in dict.fromkeys([in_fours, units] if len(whole.groups) > 1 else [in_fours]):
        yield from (_by_gate(whole, split, stop, columns) for split in splits if stop and split[0])


def quickest(operations: Sequence[Operation], stream_map: StreamMap, ports: Ports) -> list[Pass]:
    """Choose each operation's order in turn, timed beside the operation that it follows."""
    config = stream_map.config
    terms = in_order_of_readiness(operations)
    plain = [whole_passes(*each, config.columns) for each in zip(operations, terms, strict=True)]
    chosen: list[list[Bundle]] = [[[each] for each in passes] for passes in plain]

    def cost(index: int, order: list[Bundle]) -> tuple[int, int]:
        window = {(index - 1) % len(chosen): chosen[index - 1], index: order}
        passes = [each for n in sorted(window) for bundle in window[n] for each in bundle]
        image = Image(passes, stream_map, ports)
        return image.period(1), image.period(MAX_STREAMS)

    for index, passes in enumerate(plain):
        if passes[0].operation.units <= config.columns:
            continue
        best = cost(index, chosen[index])
        split = _last_beats(passes[0].terms, config.columns, config)
        for count in range(2, min(len(passes), _MOST_AHEAD) + 1) if split[0] else ():
            order = _ahead(passes, split, count, config.columns)
            if best[0] == best[1] or (found := cost(index, order)) >= best:
                break
            best, chosen[index] = found, order
        for order in _sharing_orders(passes[0], config):
            if (found := cost(index, order)) < best:
                best, chosen[index] = found, order
    return balanced(list(chain.from_iterable(chosen)), config)
