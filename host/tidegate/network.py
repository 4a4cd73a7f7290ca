"""The one description of a network, which every operator and model reader produces.

A network runs forward in time. Each layer reads the concatenation of its ``inputs``, which name
the network's inputs or earlier layers, and gives one vector a step under its own name. Matrices
are ``[outputs, inputs]``, with gates stacked along the first axis. Weights are kept as given; the
compiler scales them where it must, and rounds them to fp16.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegate_hdl.errors import InputError


@dataclass(frozen=True)
class HardSigmoid:
    """``clip(alpha·x + beta, 0, 1)``."""

    alpha: float = 0.2
    beta: float = 0.5


Activation = Literal["linear", "sigmoid", "tanh", "relu", "relu6"] | HardSigmoid


class LSTMState(NamedTuple):
    """An LSTM's cell state and its output, each ``[streams, width]``."""

    c: NDArray
    m: NDArray


LayerState = LSTMState | NDArray

Part = Literal["h", "c"]
"""A part of a layer's state. ``h`` is always its last output."""

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Layer:
    """What every kind of layer has. A new kind is a subclass and its ``compiler.lower``."""

    name: str
    inputs: Sequence[str]
    _: KW_ONLY
    w: NDArray
    bias: NDArray | None = None
    activation: Activation = "linear"

    gates: ClassVar[int] = 1
    """Blocks of rows in ``w``, each with a row for every unit."""
    taps: ClassVar[tuple[str, ...]] = ()
    """Values inside the layer that a network may list among its outputs, as ``NAME.TAP``."""
    recurrent: ClassVar[bool] = False

    @property
    def input_width(self) -> int:
        return int(np.shape(self.w)[1])

    @property
    def units(self) -> int:
        return len(self.w) // self.gates

    @property
    def width(self) -> int:
        """Values that the layer gives each step."""
        return self.units

    @property
    def state_widths(self) -> dict[Part, int]:
        """What the layer carries from one step to the next, ``h`` first."""
        return {}

    @property
    def gate_activations(self) -> tuple[Activation, ...]:
        """One for each block of rows."""
        return (self.activation,)

    @property
    def biases(self) -> dict[str, NDArray]:
        """What is added to the rows' sums, by field."""
        return {} if self.bias is None else {"bias": self.bias}

    @property
    def total_bias(self) -> NDArray[np.float64]:
        return sum(self.biases.values(), np.zeros(len(self.w)))

    def shapes(self, input_width: int) -> Shapes:
        """The shape of each tensor that the layer may have, by field."""
        rows = self.gates * self.units
        return {"w": (rows, input_width), "bias": (rows,)}

    @property
    def multiply_adds(self) -> int:
        """The products that one step needs."""
        return int(np.size(self.w))

    @property
    def description(self) -> str:
        """``LSTM 40→128``, or ``Dense 128→10 sigmoid``."""
        return f"{type(self).__name__} {self.input_width}→{self.width}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Dense(Layer):
    """``y = activation(w·x + bias)``."""

    @property
    def description(self) -> str:
        activation = self.activation if isinstance(self.activation, str) else "hard sigmoid"
        return f"{super().description} {activation}".removesuffix(" linear")


@dataclass(frozen=True, eq=False, kw_only=True)
class Recurrent(Layer):
    """A layer whose gates also read its last output, through ``r``."""

    r: NDArray
    activation: Activation = "tanh"
    clip: float | None = None

    recurrent = True
    accumulated: ClassVar[Part | None] = None
    """The part of the state that each step scales and adds to, rather than replaces."""
    candidate: ClassVar[int] = 0
    """The block of rows that goes through ``activation`` and into the state."""

    @property
    def state_widths(self) -> dict[Part, int]:
        return {"h": self.width}

    def shapes(self, input_width: int) -> Shapes:
        return super().shapes(input_width) | {"r": (self.gates * self.units, self.width)}

    @property
    def multiply_adds(self) -> int:
        return super().multiply_adds + int(np.size(self.r))

    def join_state(self, parts: Mapping[Part, NDArray]) -> LayerState:
        """The layer's state as users see it."""
        return parts["h"]

    def split_state(self, state: object, label: str = "state") -> dict[Part, tuple[str, object]]:
        """The parts of a user's state, each after its name for messages."""
        return {"h": (label, state)}


@dataclass(frozen=True, eq=False, kw_only=True)
class RNN(Recurrent):
    """``h = activation(w·x + r·h + bias)``; ``clip`` bounds the activation's argument."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GRU(Recurrent):
    """``h = (1 − z)·n + z·h``, with gates stacked z, r, n.

    With ``reset_after``, ``n = activation(w·x + bias + r ⊙ (R·h + recurrent_bias))``; otherwise
    ``n = activation(w·x + bias + R·(r ⊙ h) + recurrent_bias)``. Both biases have all three gates.
    ``clip`` bounds every activation's argument.
    """

    recurrent_bias: NDArray | None = None
    reset_after: bool = True
    gate_activation: Activation = "sigmoid"

    gates = 3
    accumulated = "h"
    candidate = 2

    @property
    def gate_activations(self) -> tuple[Activation, ...]:
        return self.gate_activation, self.gate_activation, self.activation

    @property
    def biases(self) -> dict[str, NDArray]:
        more = {} if self.recurrent_bias is None else {"recurrent_bias": self.recurrent_bias}
        return super().biases | more

    def shapes(self, input_width: int) -> Shapes:
        return super().shapes(input_width) | {"recurrent_bias": (self.gates * self.units,)}


@dataclass(frozen=True, eq=False, kw_only=True)
class LSTM(Recurrent):
    """``c = f·c + i·activation(g)``, ``h = o·output_activation(c)``, gates stacked i, f, g, o.

    ``peepholes`` is ``[3, units]`` for i, f and o; o sees the new, clipped cell. ``coupled`` makes
    one gate the complement of the other, whose own weights are then unused. ``clip`` bounds the
    four gates' arguments and ``cell_clip`` the cell. With a ``projection``, the output, which also
    recurs, is ``projection·h + projection_bias``, bounded by ``projection_clip``.

    A network may also list ``NAME.i``, ``.f``, ``.g``, ``.o`` (after their activations), ``.c`` and
    ``.co`` (``output_activation(c)``) among its outputs.
    """

    peepholes: NDArray | None = None
    coupled: Literal["i=1-f", "f=1-i"] | None = None
    gate_activation: Activation = "sigmoid"
    output_activation: Activation = "tanh"
    cell_clip: float | None = None
    projection: NDArray | None = None
    projection_bias: NDArray | None = None
    projection_clip: float | None = None

    gates = 4
    taps = ("i", "f", "g", "o", "c", "co")
    accumulated = "c"
    candidate = 2

    @property
    def gate_activations(self) -> tuple[Activation, ...]:
        return self.gate_activation, self.gate_activation, self.activation, self.gate_activation

    @property
    def width(self) -> int:
        return self.units if self.projection is None else len(self.projection)

    @property
    def state_widths(self) -> dict[Part, int]:
        return super().state_widths | {"c": self.units}

    def shapes(self, input_width: int) -> Shapes:
        return super().shapes(input_width) | {
            "peepholes": (3, self.units),
            "projection": (self.width, self.units),
            "projection_bias": (self.width,),
        }

    @property
    def multiply_adds(self) -> int:
        gates = super().multiply_adds * (3 if self.coupled else 4) // 4
        return gates + (0 if self.projection is None else self.width * self.units)

    @property
    def description(self) -> str:
        projected = "" if self.projection is None else f"→{self.width}"
        return f"LSTM {self.input_width}→{self.units}{projected}"

    def join_state(self, parts: Mapping[Part, NDArray]) -> LayerState:
        return LSTMState(parts["c"], parts["h"])

    def split_state(self, state: object, label: str = "state") -> dict[Part, tuple[str, object]]:
        if not isinstance(state, tuple | list) or len(state) != 2:
            raise InputError(f"{label} must be an LSTMState(c, m)")
        return {"c": (f"{label}.c", state[0]), "h": (f"{label}.m", state[1])}


@dataclass(frozen=True, eq=False)
class Network:
    """Named inputs with their widths, layers in the order they run, and the names to return."""

    inputs: Mapping[str, int]
    layers: Sequence[Layer]
    outputs: Sequence[str]

    @property
    def widths(self) -> dict[str, int]:
        """Of every input and layer."""
        return {**self.inputs, **{layer.name: layer.width for layer in self.layers}}

    @property
    def recurrent_layers(self) -> dict[str, Recurrent]:
        return {layer.name: layer for layer in self.layers if isinstance(layer, Recurrent)}
