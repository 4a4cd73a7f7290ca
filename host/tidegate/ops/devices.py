"""The device that an operator is given, or the model in its absence."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from numpy.typing import NDArray

from tidegate import device as devices
from tidegate.network import Layer, Network
from tidegate.reference import ReferenceProgram
from tidegate.runtime.engine import Engine, State, Values, engine_for
from tidegate.runtime.sequences import run_alone
from tidegate_hdl.errors import InputError


class Loader(Protocol):
    """What an operator needs of a device."""

    def compile(self, network: Network, /) -> Engine | ReferenceProgram: ...


@contextmanager
def device_or_model(device: Loader | None) -> Iterator[Loader]:
    if device is None:
        with devices.open("model") as model:
            yield model
    else:
        yield check_device(device)


def check_device(device: Loader) -> Loader:
    # A torch module has a ``compile`` too, and is an easy thing to pass by mistake.
    if not hasattr(device, "compile") or callable(device):
        raise InputError(f"device is {device!r}; expected the result of tidegate.open()")
    return device


def network_of(layer: Layer) -> Network:
    """The network of one layer that has one input."""
    (source,) = layer.inputs
    return Network({source: layer.input_width}, [layer], [layer.name])


def run_once(
    device: Loader | None,
    network: Network,
    inputs: Values,
    state: State | None,
    cont: NDArray | None = None,
) -> tuple[Values, State]:
    """Load ``network`` and run it. Returns the outputs and the final state."""
    with device_or_model(device) as device:
        return run_alone(engine_for(network, device.compile), inputs, state, cont=cont)
