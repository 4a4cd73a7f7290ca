"""``tidegate export``."""

from pathlib import Path
from typing import Annotated

import typer

from tidegate_hdl.config import DEFAULT_CONFIG

from ..runtime import progress
from .console import say
from .options import ConfigOption


def export(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The folder to fill.")],
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Write Verilog with AXI ports, a C header and a FuseSoC core file."""
    import tidegate_fpga.export

    with progress.task("Generating Verilog"):
        paths = tidegate_fpga.export.export(config, out)
    for path in paths:
        say(str(path))
