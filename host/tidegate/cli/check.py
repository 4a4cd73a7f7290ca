"""``tidegate check``."""

from pathlib import Path
from typing import Annotated

import typer

from tidegate.data.reading import Reading

from .console import printable, say, table
from .options import DeviceConfigOption, DeviceOption, InputArgument, ModelArgument, with_reading


@with_reading
def check(
    model: ModelArgument,
    data: InputArgument,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write one self-contained page, with plots."),
    ] = None,
    device: DeviceOption = "model",
    config: DeviceConfigOption = None,
    *,
    reading: Reading,
) -> None:
    """Measure the error against the float model, on your data."""
    import tidegate
    from tidegate import readers
    from tidegate.check import compare
    from tidegate.check.tables import summary, tables
    from tidegate.data.load import load_job
    from tidegate.data.results import check_destination
    from tidegate.runtime.files import replacing

    if html is not None:
        check_destination(html, model, data)
        readers.require("matplotlib", "html", "--html")
    job = load_job(model, data, reading)
    with tidegate.open(device, config=config) as opened:
        report = compare(job.graph, opened.compile, job.run, calls=bool(job.stacked))
    notes = [f"{data.name} on {device} ({opened.config.name}), against float64", *job.notes]

    for note in notes:
        say(note)
    for each in tables(report):
        say()
        say(each.title)
        table(each.header, each.rows, each.text_columns)
    say()
    for line in summary(report):
        say(line)
    if html is not None:
        from tidegate.check.page import page

        text = page(report, f"Check of {printable(model.name)}", list(map(printable, notes)))
        with replacing(html) as file:
            file.write(text.encode(errors="backslashreplace"))
        say(f"Wrote {html}")
