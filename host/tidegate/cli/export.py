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
    lut_lanes: Annotated[
        int, typer.Option(help="Lanes to build from LUTs, for a chip with too few multipliers.")
    ] = 0,
) -> None:
    """Write Verilog with AXI ports, a C header and a FuseSoC core file."""
    import tidegate_fpga.export

    with progress.task("Generating Verilog"):
        paths = tidegate_fpga.export.export(config, out, lut_lanes=lut_lanes)
    for path in paths:
        say(str(path))
