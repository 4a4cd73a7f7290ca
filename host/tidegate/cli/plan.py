"""``tidegate plan``."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from tidegate_hdl.config import DEFAULT_CONFIG, Config, get_config

from .console import say, table
from .options import ConfigOption, ModelArgument, OnHostOption, StateOption, state_pairs

if TYPE_CHECKING:
    from tidegate.runtime.description import DeviceStep, Graph
    from tidegate.runtime.estimate import Estimate


def plan(
    model: ModelArgument,
    config: ConfigOption = DEFAULT_CONFIG,
    streams: Annotated[
        int, typer.Option(min=1, max=1 << 16, metavar="N", help="Sequences run side by side.")
    ] = 1,
    state: StateOption = None,
    on_host: OnHostOption = None,
) -> None:
    """Say what runs where, whether it fits, and how fast it goes."""
    from tidegate import readers
    from tidegate.runtime.estimate import estimate

    sizes = get_config(config)
    graph = readers.read(model, on_host=on_host or (), state=state_pairs(state))
    costs = {step: estimate(step.network, sizes, streams) for step in graph.device_steps}

    say(f"{model} on {sizes.name} ({sizes.macs} multipliers)")
    _say_interface(graph)
    say()
    say_placement(graph)
    if costs:
        say()
        _say_costs(costs, sizes)
    if in_every_step := _in_every_step(costs):
        say()
        _say_rates(in_every_step, sizes, streams)


def _say_interface(graph: "Graph") -> None:
    outputs = [output.name for output in graph.outputs if not output.hidden]
    inputs = [spec for spec in graph.inputs if spec.fed_by in (None, *outputs)]
    reason = graph.why_not_streamable()
    facts = {
        "Inputs": [f"{spec.name} {spec.expected()}" for spec in inputs],
        "Outputs": outputs,
        "Sample rate": [f"{graph.sample_rate:,g} Hz"] if graph.sample_rate else [],
        "Streaming": [f"no, because {reason}" if reason else "yes"],
        "State that stays on the device": [s.name for s in inputs if s.state and not s.fed_by],
        "State that the host feeds back": [
            f"{spec.fed_by} to {spec.name}" if spec in inputs else spec.name
            for spec in graph.inputs
            if spec.fed_by
        ],
    }
    for title, items in facts.items():
        if items:
            say(f"{title}: {', '.join(items)}")


def say_placement(graph: "Graph") -> None:
    """What runs where, and why any layer is on the host, or is centred or scaled there."""
    rows = []
    for where, step in graph.placement():
        does = step.description + ("" if step.when is None else ", in one branch")
        rows.append((where, step.name, does, getattr(step, "reason", None) or ""))
    table(("Runs on", "Step", "Does", "Why" * any(row[-1] for row in rows)), rows, text_columns=4)
    if notes := [note for step in graph.device_steps for note in step.adjusted.notes]:
        say()
        for name, note in notes:
            say(f"{name}: {note}")


def _say_costs(costs: Mapping["DeviceStep", "Estimate"], config: Config) -> None:
    rows = [
        (
            step.name,
            cost.placement,
            f"{cost.weight_words / config.weight_words:.0%}",
            f"{cost.cycles_per_step:,.0f}" + " once" * step.once,
            f"{cost.macs_per_step / cost.cycles_per_step / config.macs:.0%}",
            f"{cost.bytes_in_per_step:,.0f}",
            f"{cost.bytes_out_per_step:,.0f}",
        )
        for step, cost in costs.items()
    ]
    header = ("Network", "Fits", "Weight memory", "Cycles a step", "Busy", "Bytes in", "Bytes out")
    table(header, rows, text_columns=2)
    running = _largest_branch(costs)
    if len(running) > 1 or any(cost.placement != "resident" for cost in running.values()):
        reloaded = sum(cost.load_bytes for cost in running.values())
        say(f"Not all weights stay on the chip: each call sends {reloaded:,} bytes more.")


def _largest_branch(costs: Mapping["DeviceStep", "Estimate"]) -> dict["DeviceStep", "Estimate"]:
    """The steps that always run, and those of the slowest of the branches."""
    cycles: dict[str, float] = defaultdict(float)
    for step, cost in costs.items():
        if step.when is not None:
            cycles[step.when] += cost.cycles_per_step
    slowest = max(cycles, key=cycles.__getitem__, default=None)
    return {step: cost for step, cost in costs.items() if step.when in (None, slowest)}


def _in_every_step(costs: Mapping["DeviceStep", "Estimate"]) -> list["Estimate"]:
    return [cost for step, cost in _largest_branch(costs).items() if not step.once]


def _say_rates(costs: list["Estimate"], config: Config, streams: int) -> None:
    from tidegate.links.rates import UART_BYTES_PER_SECOND, USB_BYTES_PER_SECOND
    from tidegate_fpga.boards import BOARDS
    from tidegate_hdl.link.packet import DEFAULT_BAUD

    cycles = sum(cost.cycles_per_step for cost in costs)
    macs = sum(cost.macs_per_step for cost in costs)
    sent = sum(cost.bytes_in_per_step for cost in costs)
    received = sum(cost.bytes_out_per_step for cost in costs)

    clocks = {name: board.clock_mhz for name, board in BOARDS.items() if board.config == config}
    clocks = clocks or {"no board has this size": min(b.clock_mhz for b in BOARDS.values())}
    rates = [
        (
            f"core at {mhz:g} MHz ({', '.join(n for n in clocks if clocks[n] == mhz)})",
            "core",
            mhz * 1e6 / cycles,
        )
        for mhz in sorted(set(clocks.values()), reverse=True)
    ]
    core = rates[-1][2]
    links = {
        f"over USB at {USB_BYTES_PER_SECOND / 1e6:g} MB/s": USB_BYTES_PER_SECOND
        / (sent + received),
        f"over UART at {DEFAULT_BAUD / 1e6:g} Mbaud": UART_BYTES_PER_SECOND / max(sent, received),
    }
    rates += [(name, "link" if r < core else "core", min(r, core)) for name, r in links.items()]

    shared = f", for each of {streams} streams" if streams > 1 else ""
    say(f"{cycles:,.0f} cycles a step{shared}. Rates are for long runs, without the host's steps.")
    table(
        ("Rate", "Limited by", "Steps a second", "GFLOP/s"),
        [(name, limit, f"{r:,.0f}", f"{2 * macs * r / 1e9:.3g}") for name, limit, r in rates],
        text_columns=2,
    )
