"""Where a layer stands in its network, which decides what its constants can tell."""

from collections.abc import Collection, Iterable, Sequence

from ...network import Layer, Network


def upstream(layers: Sequence[Layer], names: Iterable[str]) -> set[str]:
    """The names, and every input and layer that they depend on."""
    found = set(names)
    for layer in reversed(layers):
        if layer.name in found:
            found.update(layer.inputs)
    return found


def downstream(layers: Sequence[Layer], names: Iterable[str]) -> set[str]:
    """The names, and every layer that depends on them."""
    found = set(names)
    for layer in layers:
        if not found.isdisjoint(layer.inputs):
            found.add(layer.name)
    return found


def body(network: Network) -> Collection[str]:
    """The recurrent layers and all that feeds them. The other layers are the head.

    The body's sums must be ordinary for the cells to work. The head's may be in any units.
    """
    return upstream(network.layers, network.recurrent_layers)


def unused(name: str, taken: Collection[str]) -> str:
    """A name like this one, for a further layer."""
    while name in taken:
        name += "'"
    return name


def leading(network: Network) -> Collection[str]:
    """The inputs, and the dense layers that no recurrent layer feeds."""
    return network.widths.keys() - downstream(network.layers, network.recurrent_layers)
