"""A compiled network as a file, for firmware to play into a core with no Python in sight.

The file is a container of ``runtime.files``. Its payload is the commands that load the network and
zero its state; after them, the core takes RUN commands laid out as its description says.
"""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from tidegate_hdl import protocol
from tidegate_hdl.config import DEFAULT_CONFIG, Config, get_config
from tidegate_hdl.errors import InputError, UnsupportedError

from .compiler import commands
from .compiler.image import Image
from .compiler.plan import Plan
from .compiler.scaling import self_contained
from .network import Network
from .runtime import files

MAGIC, VERSION = b"TGNW", 1


@dataclass(frozen=True)
class Layout:
    """How to talk to a loaded network. Positions count halfwords."""

    identity: dict[str, int]
    """What the core must report."""
    streams: int
    """Frames go to this many streams in turn."""
    frame_words: int
    inputs: dict[str, list[int]]
    """Where each input starts in a frame, and its width. One that no layer reads is left out."""
    limits: dict[str, int]
    """Each input's largest magnitude, as fp16 bits."""
    reply_halves: int
    """Emitted for each frame."""
    outputs: dict[str, list[int]]
    """Where each element of each output lies among those."""


def write(
    path: str | PathLike[str],
    network: Network,
    config: Config | str = DEFAULT_CONFIG,
    streams: int = 1,
) -> Layout:
    """Compile a network that is resident on ``config``, and write it to ``path``."""
    config = get_config(config)
    plan = Plan(self_contained(network), config)
    image = plan.stages[0]
    if len(plan.stages) > 1 or not isinstance(image, Image):
        raise UnsupportedError(
            f"on {config.name} this network runs {plan.placement}, which needs the Python driver; "
            "choose a configuration on which it is resident"
        )
    if not isinstance(streams, int) or not 1 <= streams <= image.max_streams:
        raise InputError(f"streams is {streams!r}; expected 1 to {image.max_streams}")
    positions = np.arange(image.reply_halves)
    layout = Layout(
        identity=protocol.identity(config),
        streams=streams,
        frame_words=image.frame_words,
        inputs={o.name.owner: [1 + span.address, span.width] for o, span in image.inputs.items()},
        limits={operand.name.owner: plan.limit(operand.name) for operand in image.inputs},
        reply_halves=image.reply_halves,
        outputs={
            name: positions[image.outputs[key]].tolist() for name, key in plan.outputs.items()
        },
    )
    payload = image.constants + image.program(streams) + commands.write_state(*image.blank(streams))
    files.write(Path(path), MAGIC, VERSION, asdict(layout), payload)
    return layout


def read(path: str | PathLike[str]) -> tuple[Layout, bytes]:
    """The layout and the load commands in a file that ``write`` made."""
    description, payload = files.read(Path(path), MAGIC, VERSION, "compiled network")
    try:
        return Layout(**description), payload
    except TypeError as error:
        raise InputError(f"{path} does not describe a compiled network") from error
