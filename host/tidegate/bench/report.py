"""Run sections, and print them as tables or as JSON."""

import json
import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from tidegate.cli.console import say, table
from tidegate.runtime import progress
from tidegate_hdl.errors import InputError

from . import baselines, core, host, operators, readers
from .plot import Plot
from .rows import Row
from .setting import Setting

JSON_VERSION = 1
Section = Callable[[Setting], Iterator[Row]]
SECTIONS: dict[str, Section] = {
    "core": core.targets,
    "deepbench": core.deepbench,
    "baselines": baselines.baselines,
    "driver": host.driver,
    "simulators": host.simulators,
    "build": host.build,
    "operators": operators.operators,
    "readers": readers.readers,
}


def report(
    names: Sequence[str], *, seed: int, reports: Sequence[Path], plot: Path | None, as_json: bool
) -> None:
    """Run the named sections; with neither names nor a ``plot``, all of them."""
    if unknown := [name for name in names if name not in SECTIONS]:
        raise InputError(f"unknown section {unknown[0]!r}; expected {', '.join(SECTIONS)}")
    sections = {name: SECTIONS[name] for name in names or (() if plot else SECTIONS)}
    if plot:
        sections["sizes"] = Plot(plot).sizes

    with Setting(seed, reports) as setting:
        machine = f"{platform.machine()} {platform.system()}, Python {platform.python_version()}"
        if not as_json:
            say(f"{setting.config.name}, seed {seed}. Times are wall clock on {machine}.")
            say("Cycles come from the simulated RTL, not from a board.")
            for clock in setting.clocks:
                say(f"{clock} is {clock.source}.")
        results = []
        for name, section in sections.items():
            with progress.task(f"Measuring {name}"):
                rows = list(section(setting))
            results += [{"section": name, **asdict(row), "met": row.met} for row in rows]
            if not as_json:
                _print(f"{name}: {section.__doc__}", rows)
    if as_json:
        clocks = [clock._asdict() for clock in setting.clocks]
        heading = {"version": JSON_VERSION, "config": setting.config.name, "seed": seed}
        print(
            json.dumps(heading | {"machine": machine, "clocks": clocks, "rows": results}, indent=1)
        )


def _print(title: str, rows: Sequence[Row]) -> None:
    say()
    say(title)
    cells = [row.cells for row in rows]
    width = max(len(figure) for _, figure, _, _ in cells)
    lines = [(work, f"{figure:>{width}} {unit}", target) for work, figure, unit, target in cells]
    table(("Work", "Result", "Target" * any(line[2] for line in lines)), lines, text_columns=3)
