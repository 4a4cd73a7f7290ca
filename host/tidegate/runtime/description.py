"""A model as ordered steps, each of which reads named tensors and writes others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tidegate.network import LSTM, Dense, Layer, Network
from tidegate_hdl.errors import UnsupportedError

StatePart = tuple[str, Literal["h", "c"]]  # a recurrent layer's name, and which of its states


@dataclass(frozen=True)
class Input:
    """One of a model's own inputs. In ``shape``, ``None`` is an axis of any length.

    ``default`` fills an input that is left out; its open axes are then as long as the other
    inputs' time and batch axes. A ``state`` input holds initial state: a stream that is given one
    starts again from it, and otherwise carries on.
    """

    name: str
    shape: tuple[int | None, ...] | None
    _: KW_ONLY
    dtype: DTypeLike = np.float32
    time_axis: int | None = None
    batch_axis: int | None = None
    default: float | None = None
    state: bool = False

    def expected(self) -> str:
        """The shape as people read it: ``[N, T, 40]``."""
        if self.shape is None:
            return "any shape"
        letters = {self.batch_axis: "N", self.time_axis: "T"}
        sizes = (letters.get(axis, "?") if n is None else n for axis, n in enumerate(self.shape))
        return f"[{', '.join(map(str, sizes))}]"


@dataclass(frozen=True)
class Output:
    """One of a model's own outputs. A ``state`` output only hands back final state."""

    name: str
    _: KW_ONLY
    time_axis: int | None = None
    state: bool = False


@dataclass(frozen=True, eq=False)
class HostStep:
    """``function(*inputs)``, which returns a list with one array for each of ``outputs``.

    ``mixes_time`` marks a step whose result depends on where a sequence is cut into chunks.
    ``arranges`` marks one that only moves data, and so is not worth listing in a plan. A step
    with ``when`` runs only if that tensor exists and is true.
    """

    name: str
    description: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    function: Callable[..., Sequence[NDArray]]
    _: KW_ONLY
    mixes_time: bool = False
    arranges: bool = False
    when: str | None = None

    @property
    def reads(self) -> list[str]:
        return list(self.inputs)

    @property
    def writes(self) -> list[str]:
        return list(self.outputs)


@dataclass(frozen=True, eq=False)
class DeviceStep:
    """A network, and the tensors bound to it. Layer names are unique in the whole graph.

    ``inputs`` and ``outputs`` map the network's names to ``[T, N, width]`` tensors. ``cont`` and
    ``mask`` are ``[T, N]``, and ``lengths`` is ``[N]``. ``initial`` and ``final`` map
    ``(layer, "h" | "c")`` to ``[N, width]`` tensors; unbound state starts at zero. With
    ``reverse``, each sequence is read from its own end, and the outputs are in input order.
    """

    name: str
    network: Network
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    _: KW_ONLY
    cont: str | None = None
    mask: str | None = None
    lengths: str | None = None
    reverse: bool = False
    initial: Mapping[StatePart, str] = field(default_factory=dict)
    final: Mapping[StatePart, str] = field(default_factory=dict)
    once: bool = False  # dense layers that run once for a sequence, and not at each of its steps
    when: str | None = None

    @property
    def recurrent(self) -> list[str]:
        return [layer.name for layer in self.network.layers if not isinstance(layer, Dense)]

    @property
    def description(self) -> str:
        layers = ", ".join(map(describe_layer, self.network.layers))
        return f"{layers} (backward)" if self.reverse else layers

    @property
    def reads(self) -> list[str]:
        """Everything that the step reads but its initial state."""
        controls = (self.cont, self.mask, self.lengths)
        return [*self.inputs.values(), *(name for name in controls if name is not None)]

    @property
    def writes(self) -> list[str]:
        return [*self.outputs.values(), *self.final.values()]


Step = HostStep | DeviceStep


@dataclass(frozen=True, eq=False)
class Graph:
    """A whole model. ``unstreamable`` is the reader's reason, if any, not to run it in chunks."""

    inputs: Sequence[Input]
    outputs: Sequence[Output]
    steps: Sequence[Step]
    _: KW_ONLY
    unstreamable: str | None = None
    stateful: bool = False  # its own framework keeps its state from one call to the next

    def __post_init__(self) -> None:
        if not any(step.recurrent for step in self.device_steps):
            raise UnsupportedError(
                "nothing in this model would run on the device: it has no LSTM, GRU or RNN layer"
            )

    @property
    def device_steps(self) -> list[DeviceStep]:
        return [step for step in self.steps if isinstance(step, DeviceStep)]

    def placement(self) -> list[tuple[Literal["host", "device"], Step]]:
        """What runs where, in order, leaving out steps that only move data."""
        return [
            ("device" if isinstance(step, DeviceStep) else "host", step)
            for step in self.steps
            if isinstance(step, DeviceStep) or not step.arranges
        ]

    def why_not_streamable(self) -> str | None:
        for step in self.steps:
            if isinstance(step, DeviceStep) and step.reverse:
                return f"{step.name!r} runs backward in time"
            if isinstance(step, HostStep) and step.mixes_time:
                return f"{step.name!r} ({step.description}) mixes time steps"
        return self.unstreamable


def describe_layer(layer: Layer) -> str:
    """``LSTM 40→128``, or ``Dense 128→10 sigmoid``."""
    inputs = np.shape(layer.w)[1]
    if isinstance(layer, Dense):
        activation = layer.activation if isinstance(layer.activation, str) else "hard sigmoid"
        return f"Dense {inputs}→{len(layer.w)} {activation}".removesuffix(" linear")
    rows, width = np.shape(layer.r)
    if isinstance(layer, LSTM) and layer.projection is not None:
        return f"LSTM {inputs}→{rows // 4}→{width}"
    return f"{type(layer).__name__} {inputs}→{width}"
