"""One call of one Keras layer: its options, its weights and its arguments."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from tidegate.network import Activation, HardSigmoid
from tidegate.readers import idioms
from tidegate.readers.keras.archive import Archive
from tidegate.readers.onnx_builder import Builder, rank_of
from tidegate_hdl.errors import ModelFileError, UnsupportedError

VIA_ONNX = "export the model to ONNX, whose other operators run on the host"

# These steer training, or how Keras itself computes the same result.
_WITHOUT_EFFECT = re.compile(
    r".*(initializer|regularizer|constraint|dropout|momentum)|name|trainable|seed|unroll|autocast"
    r"|implementation|unit_forget_bias|use_cudnn|batch_input_shape|input_length|synchronized"
    r"|lora_rank|lora_alpha"
)


class Masked(NamedTuple):
    """A tensor, and the mask that Keras passes along with it."""

    tensor: ir.Value
    mask: ir.Value | None = None


@dataclass
class Context:
    """What all calls in one file share."""

    archive: Archive
    builder: Builder
    calls: int = 0


class Call:
    """``spec`` is the layer's entry in the configuration, and ``path`` is where its weights are."""

    def __init__(
        self,
        context: Context,
        spec: dict,
        path: str,
        arguments: list[Any],
        keywords: dict[str, Any] | None = None,
    ) -> None:
        self.context = context
        self.builder, self.op = context.builder, context.builder.op
        self.version = context.archive.version
        self.path = path
        self.arguments = arguments
        self.keywords = dict(keywords or {})
        self.kind = str(spec["class_name"])
        self.module = str(spec.get("module", "keras"))
        self._options = dict(spec["config"])
        self.name = str(self._options.get("name") or spec.get("name") or self.kind)

    @property
    def x(self) -> ir.Value:
        """The only input, in floats."""
        (value,) = self.arguments
        return idioms.cast(self.builder, value.tensor, ir.DataType.FLOAT)

    @property
    def mask(self) -> ir.Value | None:
        """The mask of the first input, unless another was passed by name."""
        given = self.keywords.get("mask")
        given = given[0] if isinstance(given, list) else given
        if given is None:
            return self.arguments[0].mask
        return idioms.cast(self.builder, given.tensor, ir.DataType.BOOL)

    @property
    def mask_after_steps(self) -> ir.Value | None:
        """What recurrent layers and TimeDistributed pass on: from Keras 3.16, no mask."""
        return self.mask if self.version < (3, 16) else None

    def option(self, key: str, default: Any = None) -> Any:
        """Take an option out of those that :meth:`finish` would refuse."""
        return self._options.pop(key, default)

    def require(self, key: str, *allowed: Any) -> Any:
        """Take an option whose default is the first of ``allowed``."""
        if (value := self.option(key, allowed[0])) not in allowed:
            raise self.unsupported(f"{key}={value!r}")
        return value

    def axes(self) -> list[int]:
        """The option ``axis``, as a list that counts from the first axis."""
        axis, axes = self.option("axis", -1), range(rank_of(self.arguments[0].tensor))
        return [axes[each] for each in np.ravel([] if axis is None else axis)]

    def weights(self, *present: Any) -> list[Any]:
        """One array for each true entry of ``present``, and ``None`` for each false one."""
        arrays: list[NDArray] = self.context.archive.variables(self.path)
        if len(arrays) != (expected := sum(map(bool, present))):
            raise ModelFileError(
                f"{self.name!r} has {len(arrays)} weights in the file; expected {expected}"
            )
        return [arrays.pop(0) if each else None for each in present]

    def inner(self, spec: dict, attribute: str, arguments: list[Any], **keywords: Any) -> "Call":
        """A call of a layer that this one wraps."""
        return Call(self.context, spec, f"{self.path}/{attribute}", arguments, keywords)

    def unsupported(self, what: str, way_out: str = VIA_ONNX) -> UnsupportedError:
        return UnsupportedError(f"{what} in layer {self.name!r} is not supported; {way_out}")

    def start(self) -> None:
        """Refuse what only looks like one of Keras's own float layers."""
        self.builder.layer = self.name
        if self.module.partition(".")[0] not in ("keras", "tf_keras"):
            raise self.unsupported(f"the custom class {self.kind}")
        policy = self.option("dtype")
        policy = policy["config"].get("name", "") if isinstance(policy, dict) else policy
        if "_from_" in str(policy) or self.option("quantization_config"):
            raise self.unsupported("quantisation", "save the float model, which needs none")

    def finish(self) -> None:
        """Refuse every option and argument that is switched on and that nothing has taken."""
        self.keywords.pop("mask", None)
        for key, value in (self._options | self.keywords).items():
            if value and not _WITHOUT_EFFECT.fullmatch(key):
                shown = f"={value!r}" if isinstance(value, bool | int | float | str) else ""
                raise self.unsupported(f"{key}{shown}")

    def device_activation(self, name: Any) -> Activation | None:
        """The device's form of a Keras activation, if it has one."""
        if name == "hard_sigmoid":
            return HardSigmoid(0.2 if self.version < (3,) else 1 / 6, 0.5)
        name = name or "linear"
        return name if name in ("linear", "sigmoid", "tanh", "relu", "relu6") else None

    def activation(self, key: str, default: str | None = None) -> Any:
        """An activation's name, or the configuration of a layer that serves as one."""
        value = self.option(key, default)
        if isinstance(value, dict) and value["class_name"] == "function":
            own = str(value.get("module")).startswith(("keras", "tf_keras", "tensorflow"))
            return str(value["config"]) if own else f"the custom function {value['config']}"
        return value


Handler = Callable[[Call], Masked | list[Masked]]


def weight_folders(specs: Iterable[dict]) -> list[str]:
    """Keras files a list of layers by class and count: ``lstm``, ``dense``, ``lstm_1``."""
    seen: Counter[str] = Counter()
    folders = []
    for spec in specs:
        kind = "Functional" if spec["class_name"] == "Model" else spec["class_name"]
        name = re.sub("(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", kind).lower()
        folders.append(f"{name}_{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return folders
