"""Cut a step that a device cannot hold into programs that it runs one after another.

Vectors, state and unfinished sums stay on the device, so only weights cross the link. The programs
are small, so that the first of them can stay loaded while the rest take turns in the room left.
"""

from collections.abc import Sequence
from itertools import accumulate

from tidegate_hdl.config import Config
from tidegate_hdl.protocol import Region

from .image import Image, capacities
from .operations import Operation, gates_of
from .passes import Pass, balanced, plain_passes, slices
from .ports import Ports
from .stream_map import DoesNotFit, StreamMap

_SHARES = 8  # a program of several passes takes no more of any memory than one of these


def _cut(whole: Pass, config: Config) -> list[Pass]:
    """Passes that each take some of the terms, and park their sums for the next."""
    *first, last = slices(whole.terms, config)
    passes, parked = [], dict[int, int]()
    for terms in first:
        gates = sorted({*parked, *gates_of(terms)})
        passes.append(whole._replace(terms=terms, gates=gates, park=0, parked=parked))
        parked = dict.fromkeys(gates, 0)
    return [*passes, whole._replace(terms=last, parked=parked)]


def step_images(operations: Sequence[Operation], ports: Ports, config: Config) -> list[Image]:
    """The programs of one step, which share a ``StreamMap``. Raises ``DoesNotFit``."""
    stream_map, wholes = StreamMap(operations, config), plain_passes(operations, config.columns)

    def image(passes: Sequence[Pass], *, rotate: bool = True) -> Image:
        passes = balanced([[each] for each in passes], config) if rotate else passes
        return Image(passes, stream_map, ports, recurs=False)

    if len(wholes) <= config.program_words and (single := image(wholes)).fits:
        return [single]
    firsts = {each.operation: each for each in reversed(wholes)}
    too_long = {operation for operation, first in firsts.items() if not image([first]).fits}
    if too_long:
        stream_map = StreamMap(operations, config, parking=config.columns)

    room, images, gathered = capacities(config), list[Image](), list[Pass]()
    for whole in wholes:
        if whole.operation in too_long:
            images += [image([each], rotate=False) for each in _cut(whole, config)]
            gathered = []
            continue
        if gathered and _is_small(longer := image([*gathered, whole]), room):
            images[-1] = longer
            gathered.append(whole)
        else:
            images.append(image(gathered := [whole]))
    if not all(each.fits for each in images):
        raise DoesNotFit
    return images


def _is_small(image: Image, room: dict[Region, int]) -> bool:
    return image.fits and all(n * _SHARES <= room[region] for region, n in image.needs.items())


def staying_bytes(images: Sequence[Image]) -> int:
    """About how much of these images stays on a device while they take turns."""
    count = len(images)
    for region, room in capacities(images[0].config).items():
        needs = [image.needs.get(region, 0) for image in images]
        if sum(needs) > room:
            count = min(count, sum(total <= room - max(needs) for total in accumulate(needs)))
    return sum(image.load_bytes for image in images[:count])
