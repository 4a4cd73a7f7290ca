"""``tidegate run``."""

from pathlib import Path
from typing import Annotated

import typer

from tidegate_hdl.errors import InputError

from .console import say
from .options import DeviceConfigOption, DeviceOption, InputArgument, ModelArgument
from .plan import say_placement


def run(
    model: ModelArgument,
    data: InputArgument,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUT.npz", help="Results, keyed by output name."),
    ],
    device: DeviceOption = "model",
    config: DeviceConfigOption = None,
    trace: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --device rtl, write a waveform."),
    ] = None,
) -> None:
    """Run a model on your data."""
    import tidegate
    from tidegate import readers
    from tidegate.runtime.graph_program import GraphProgram

    from .files import check_destination, write_arrays
    from .job import load_job

    if output.suffix.lower() != ".npz":
        raise InputError(f"{output}: expected a name ending in .npz for the results")
    for destination in filter(None, (output, trace)):
        check_destination(destination, model, data)
    graph = readers.read(model)
    job = load_job(graph, data)
    with tidegate.open(device, config=config, trace=trace) as opened:
        program = GraphProgram(graph, opened.load)
        say_placement(graph)
        say()
        for note in job.notes:
            say(note)
        results = job.run(program)
        cycles = opened.cycles
    write_arrays(output, results)
    counted = "" if cycles is None else f" in {cycles:,} cycles"
    shapes = ", ".join(f"{name} {list(result.shape)}" for name, result in results.items())
    say(f"Ran on {device} ({opened.config.name}){counted}. Wrote {output}: {shapes}")
