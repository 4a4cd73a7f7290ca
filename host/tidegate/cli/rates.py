"""The end of ``tidegate plan``: the rate that a model's calls get on each board."""

import json
from typing import NamedTuple

from tidegate.links.rates import CABLES
from tidegate.runtime.description import Graph
from tidegate.runtime.pace import Pace, pace
from tidegate.runtime.rehearsal import USUAL_STEPS, CallCost, Rehearsal
from tidegate_fpga.boards import BOARDS
from tidegate_hdl.config import Config

from .console import say, table


class _Target(NamedTuple):
    board: str | None
    link: str
    config: Config
    clock_mhz: float


def _targets(config: Config, every_board: bool) -> list[_Target]:
    """Where no board has this size, each link at the slowest board's clock."""
    boards = [board for board in BOARDS.values() if every_board or board.config == config]
    slowest = min(board.clock_mhz for board in BOARDS.values())
    return [
        _Target(board.name, type(board.link).__name__.lower(), board.config, board.clock_mhz)
        for board in boards
    ] or [_Target(None, link, config, slowest) for link in CABLES]


class Rates:
    """For calls of ``steps`` steps of ``streams`` streams, which each need ``rate`` a second."""

    def __init__(
        self,
        graph: Graph,
        config: Config,
        steps: int | None,
        streams: int,
        rate: float | None,
        *,
        every_board: bool,
    ) -> None:
        targets = _targets(config, every_board) if graph.device_steps else []
        configs = {config, *(target.config for target in targets)}
        rehearsals = {each: Rehearsal(graph, each) for each in configs}
        self._steps = steps or rehearsals[config].own_steps or USUAL_STEPS
        self._streams, self._rate = streams, rate or graph.sample_rate
        costs = {each: rehearsals[each].cost(self._steps, streams) for each in configs}
        self._cost, self._singly = costs[config], rehearsals[config].singly
        self._rows: list[tuple[_Target, CallCost, Pace]] = []
        for target in targets:
            cost, cable = costs[target.config], CABLES[target.link]
            taken = pace(cost, self._steps * streams, target.clock_mhz, cable)
            self._rows.append((target, cost, taken))

    def _is_real_time(self, seconds: float) -> bool | None:
        return None if self._rate is None else seconds * self._rate <= self._steps

    def as_json(self) -> str:
        boards = [
            {
                "board": target.board,
                "link": target.link,
                "steps_per_second": self._steps / seconds,
                "latency_seconds": seconds,
                "bytes_in": round(cost.bytes_in),
                "bytes_out": round(cost.bytes_out),
                "exchanges": round(cost.exchanges),
                "real_time": self._is_real_time(seconds),
            }
            for target, cost, (seconds, _) in self._rows
        ]
        return json.dumps({"boards": boards}, indent=2)

    def say(self) -> None:
        steps, cost = self._steps, self._cost
        call = f"{steps:,} steps" if steps > 1 else "one step"
        call += f" of each of {self._streams:,} streams" * (self._streams > 1)
        cycles = cost.cycles / steps / self._streams
        say(f"{cycles:,.0f} cycles a step, in calls of {call}. The host's own steps are not timed.")
        if cost.weight_bytes:
            say(
                f"Not all weights stay on the chip: {cost.weight_bytes:,.0f} bytes go in each call."
            )
        if self._singly:
            say("The model refused made-up inputs, so each network is counted once for each step.")
        header = ["Board", "Link", "Limited by", "Steps a second", "Core alone", "Latency"]
        header += ["Bytes in", "Bytes out", "Exchanges"]
        header += [f"Real time at {self._rate:,g}"] if self._rate else []
        table(header, [self._cells(*row)[: len(header)] for row in self._rows], text_columns=3)

    def _cells(self, target: _Target, cost: CallCost, taken: Pace) -> list[str]:
        core = self._steps * target.clock_mhz * 1e6 / cost.cycles
        return [
            f"{target.board or 'none has this size'}, {target.config.macs} multipliers, "
            f"{target.clock_mhz:g} MHz",
            target.link.upper(),
            taken.limit,
            *(_figure(rate) for rate in (self._steps / taken.seconds, core)),
            f"{_figure(taken.seconds * 1e3)} ms",
            *(f"{count:,.0f}" for count in (cost.bytes_in, cost.bytes_out, cost.exchanges)),
            "yes" if self._is_real_time(taken.seconds) else "no",
        ]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
