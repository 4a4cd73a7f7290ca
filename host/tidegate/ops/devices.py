"""The device that an operator is given, or the model in its absence."""

from typing import Protocol

from numpy.typing import NDArray

from tidegate.network import Layer, Network
from tidegate.reference import ReferenceProgram
from tidegate.runtime.compiled import CompiledNetwork
from tidegate.runtime.driver import Driver
from tidegate.runtime.engine import Engine, State, Values, engine_for
from tidegate.runtime.sequences import run_alone
from tidegate_hdl.config import DEFAULT_CONFIG, get_config
from tidegate_hdl.errors import InputError


class Loader(Protocol):
    """What an operator needs of a device."""

    def compile(self, network: Network, /) -> Engine | ReferenceProgram: ...


def engine_on(device: Loader | None, network: Network) -> Engine:
    if device is not None:
        return engine_for(network, check_device(device).compile)
    from tidegate_sim.model import ModelLink

    return CompiledNetwork(network, Driver(ModelLink(get_config(DEFAULT_CONFIG)), None))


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
    return run_alone(engine_on(device, network), inputs, state, cont=cont)
