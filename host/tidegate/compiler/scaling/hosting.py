"""The dense layers that no centring can serve, because the constants leave their units in doubt."""

from collections.abc import Collection, Iterable, Mapping

from tidegate_hdl.errors import UnsupportedError

from ...network import Layer, Network
from ..validate import check_range
from . import roles
from .adjust import adjust, with_ordinary_body
from .coding import Coding, largest
from .inputs import HUGE_WEIGHT, TINY_WEIGHT, column_sizes, input_codings, is_large, is_tiny

_PASSES_ON = "its results are in their own units, which a later layer takes out"
_IN_DOUBT = "it reads or gives values in their own units, and its constants do not show which"


def host_layers(network: Network) -> dict[str, str]:
    """The dense layers to run on the host, in their order, each with the reason.

    Each comes before every layer that stays on the device, or after every one.
    """
    network = with_ordinary_body(network).network
    body = roles.body(network)
    readers = [layer for layer in network.layers if layer.name in body]
    codings = input_codings(readers, roles.leading(network), network.widths)

    first = roles.upstream(readers, [each.name for each in readers if _passes_on(each, codings)])
    known = {source for each in readers if each.name not in first for source in each.inputs}
    known -= {name for name, coding in codings.items() if coding.split}
    last = _in_doubt(network, {*network.inputs, *first} - known, codings)
    reasons = dict.fromkeys(first, _PASSES_ON) | dict.fromkeys(last, _IN_DOUBT)
    return {layer.name: reasons[layer.name] for layer in network.layers if layer.name in reasons}


def self_contained(network: Network) -> Network:
    """The network for a device that has no host to help it, or an error if it needs one."""
    if reasons := host_layers(network):
        raise _needs_a_host(f"{name!r} belongs on it: {why}" for name, why in reasons.items())
    adjusted = adjust(network)
    edges = adjusted.inputs.keys() | adjusted.outputs.keys()
    if edges and adjusted.essential:
        raise _needs_a_host(f"for {name!r}, {note}" for name, note in adjusted.notes)
    if not edges:
        return adjusted.network
    check_range(adjusted.original)
    return adjusted.original


def _needs_a_host(reasons: Iterable[str]) -> UnsupportedError:
    return UnsupportedError(
        f"this network's values are in their own units, which takes a host ({'; '.join(reasons)}). "
        "Normalise its inputs and outputs, and convert them in firmware"
    )


def _passes_on(layer: Layer, codings: Mapping[str, Coding]) -> bool:
    """Whether a leading layer's results need more digits or range than the device hands on."""
    if (coding := codings.get(layer.name)) is None:
        return False
    # A row that is barely read gives huge results, unless it is barely fed too, and so is dead.
    barely_read, fed = coding.scale >= 1 / TINY_WEIGHT, largest(layer.w, 1) >= TINY_WEIGHT
    return coding.essential or bool(barely_read.all() or (barely_read & fed).any())


def _in_doubt(network: Network, unknown: set[str], coded: Collection[str]) -> set[str]:
    """The part of the head that depends on vectors which the device does not get centred.

    A large bias there may cancel an offset in such a vector, or be one in the output.
    """
    body = roles.body(network)
    head = [layer for layer in network.layers if layer.name not in body]
    doubtful = roles.downstream(head, unknown)
    head = [layer for layer in head if layer.name in doubtful]
    sizes = column_sizes(head, network.widths)
    if (
        any(is_large(layer.total_bias) for layer in head)
        or any(size.max() > HUGE_WEIGHT for size in sizes.values())
        or any(name in coded or is_tiny(sizes[name]).any() for name in unknown & sizes.keys())
    ):
        return {layer.name for layer in head}
    return set()
