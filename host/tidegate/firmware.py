"""A compiled network as a file, for firmware to play into a core with no Python in sight.

The file is a container of ``runtime.files``. Its payload is the commands that load the network and
zero its state; after them, the core takes RUN commands laid out as its description says.
"""

from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from tidegate_hdl import protocol
from tidegate_hdl.config import DEFAULT_CONFIG, Config, get_config
from tidegate_hdl.errors import ConfigError, InputError, UnsupportedError
from tidegate_hdl.protocol import Region

from .compiler import commands, protocol_1
from .compiler.image import Image, Place, write_mode
from .compiler.plan import Plan
from .compiler.ports import Form
from .compiler.scaling import self_contained
from .network import Network
from .runtime import files

MAGIC, VERSION = b"TGNW", 2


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

    @property
    def config(self) -> Config:
        """The sizes of the core that it needs."""
        sizes = {name: size for name, size in self.identity.items() if name in Config().sizes}
        return Config(name="custom", **sizes)


def write(
    path: str | PathLike[str],
    network: Network,
    config: Config | str = DEFAULT_CONFIG,
    streams: int = 1,
) -> Layout:
    """Compile a network that is resident on ``config``, and write it to ``path``."""
    config = get_config(config)
    plan = Plan(self_contained(network), config)
    if (image := plan.image) is None:
        raise UnsupportedError(
            f"on {config.name} this network runs {plan.placement}, which needs the Python driver; "
            "choose a configuration on which it is resident"
        )
    if not isinstance(streams, int) or not 1 <= streams <= image.stream_map.max_streams:
        raise InputError(f"streams is {streams!r}; expected 1 to {image.stream_map.max_streams}")
    frame, positions = image.frame, np.arange(image.reply_halves)
    layout = Layout(
        identity=protocol.identity(config),
        streams=streams,
        frame_words=frame.words,
        inputs={o.name.owner: [frame.halfword(at), o.length] for o, at in frame.addresses.items()},
        limits={operand.name.owner: plan.limit(operand.name) for operand in frame.addresses},
        reply_halves=image.reply_halves,
        outputs={
            name: positions[image.outputs[key, Form.RESULT][0]].tolist()
            for name, key in plan.outputs.items()
        },
    )
    files.write(Path(path), MAGIC, VERSION, asdict(layout), _load_commands(image, streams))
    return layout


def _load_commands(image: Image, streams: int) -> bytes:
    place, zeros = Place(), np.zeros(streams * image.stream_map.stride, np.int64)
    return b"".join(
        [
            *(write_mode(mode, number) for number, mode in enumerate(image.modes)),
            image.write_biases(place),
            image.write_weights(place),
            image.write_program(place, streams),
            image.write_settings(place, streams),
            *(
                commands.write_streams(region, zeros, 0)
                for region in (Region.VECTORS, Region.STATE)
            ),
        ]
    )


def read(path: str | PathLike[str]) -> tuple[Layout, bytes]:
    """The layout and the load commands in a file that ``write`` made, in this or any release."""
    description, load = files.read(Path(path), MAGIC, VERSION, "compiled network", {1: dict})
    try:
        layout = Layout(**description)
        if layout.identity["version"] == 1:
            layout = replace(layout, identity=protocol.identity(layout.config))
            load = protocol_1.translate(load, layout.config)
    except (TypeError, ValueError, LookupError, ConfigError) as error:
        raise InputError(f"{path} does not describe a compiled network") from error
    return layout, load


def migrate(source: str | PathLike[str], target: str | PathLike[str]) -> Layout:
    """Write an earlier release's file again, for firmware to play into a core of today."""
    layout, load = read(source)
    files.write(Path(target), MAGIC, VERSION, asdict(layout), load)
    return layout
