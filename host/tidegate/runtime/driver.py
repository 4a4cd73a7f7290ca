"""Keep programs and streams on a device for as long as they fit together."""

import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

from tidegate_hdl.config import MODES, Config
from tidegate_hdl.errors import LinkError
from tidegate_hdl.protocol import Region

from ..compiler.image import Image, Place, capacities, write_mode
from ..compiler.operations import Mode
from ..compiler.stream_map import StreamMap
from ..links.link import Link
from .allocator import Tenant, in_order_of_eviction, make_room, ticks
from .channel import Channel
from .memory import Memory
from .seat import Seat


@dataclass(eq=False, kw_only=True)
class _Loaded(Tenant):
    image: "weakref.ref[Image]"
    place: Place = Place()  # noqa: RUF009
    cycles: list[int] | None = None
    """The schedule that its instructions have on the device."""


class Driver(Channel):
    """Knows what a device holds. An image or a ``Memory`` that is dropped frees its room."""

    def __init__(self, link: Link, config: Config | None) -> None:
        self._forget()
        super().__init__(link, config)
        self._room = capacities(self.config)

    def _forget(self) -> None:
        self._loaded = WeakKeyDictionary[Image, _Loaded]()
        self._seats = WeakKeyDictionary[Memory, dict[tuple[StreamMap, range], Seat]]()
        self._modes: dict[int, Mode] = {}
        self._selected: tuple[_Loaded, int, int, int, bool] | None = None
        self._banks = 0

    def distrust(self, error: BaseException) -> None:
        for memory, seats in self._seats.items():
            if any(seat.newer for seat in seats.values()):
                memory.lose(error)
        self._forget()
        super().distrust(error)

    def load(self, image: Image) -> None:
        """Have ``image`` on the device, ready for one stream."""
        loaded = self._loaded.get(image) or self._load(image, id(image), None)
        self._time(image, loaded, 1)

    def select(
        self, image: Image, family: int, seat: Seat, streams: range, swaps: int | None
    ) -> Place:
        """Make ``image`` the program of the next RUN, for some of a seat's streams.

        That RUN swaps the banks of the streams in the mask ``swaps``, or if None it resumes a step.
        """
        loaded = self._loaded.get(image) or self._load(image, family, seat)
        loaded.used = seat.used = next(ticks)
        first, count, stream_map = streams.start, len(streams), image.stream_map
        base = seat.base + first * stream_map.stride
        park_base = seat.park_base + first * stream_map.parking
        selected = loaded, count, base, park_base, swaps is None
        mask = (1 << count) - 1
        banks = seat.banks >> first & mask
        if selected != self._selected or banks != self._banks & mask:
            self._time(image, loaded, count)
            fields = {"stream_base": base, "park_base": park_base, "resumes": swaps is None}
            self.queue(image.write_settings(loaded.place, count, banks=banks, **fields))
            self._selected, self._banks = selected, banks
        if swaps:
            self._banks ^= swaps
            seat.banks ^= swaps << first
        seat.newer = seat.precious
        return loaded.place

    def _time(self, image: Image, loaded: _Loaded, streams: int) -> None:
        if loaded.cycles != image.cycles(streams):
            self.queue(image.write_program(loaded.place, streams))
            loaded.cycles, self._selected = image.cycles(streams), None

    def _load(self, image: Image, family: int, keep: Seat | None) -> _Loaded:
        loaded = _Loaded(family=family, image=weakref.ref(image))
        self._allot(loaded, image.needs, keep)
        regions = Region.WEIGHTS, Region.BIASES, Region.PROGRAM
        weights, biases, program = (loaded.spans.get(r, range(0)).start for r in regions)
        loaded.place = Place(weights, biases, program, self._number_modes(image, family))
        self.queue(image.write_weights(loaded.place))
        self.queue(image.write_biases(loaded.place))
        self._loaded[image] = loaded
        return loaded

    def _number_modes(self, image: Image, family: int) -> tuple[int, ...]:
        """Programs share any mode that they have in common."""
        numbers = {mode: number for number, mode in self._modes.items() if mode in image.modes}
        if len(numbers) < len(image.modes):
            self._add_modes(image, family, numbers)
        return tuple(numbers[mode] for mode in image.modes)

    def _add_modes(self, image: Image, family: int, numbers: dict[Mode, int]) -> None:
        """Load those that ``numbers`` lacks, and add them to it."""
        others = in_order_of_eviction(self._loaded.values(), family)
        taken = set(numbers.values())
        for other in reversed(others):
            if (
                len(both := taken.union(other.place.modes)) + len(image.modes) - len(numbers)
                > MODES
            ):
                self._evict(other)
            else:
                taken = both
        free = (number for number in range(MODES) if number not in taken)
        for mode in image.modes:
            if mode not in numbers:
                numbers[mode] = number = next(free)
                self._modes[number] = mode
                self.queue(write_mode(mode, number))

    def seat(
        self, stream_map: StreamMap, memory: Memory, streams: range, *, may_reset: bool = False
    ) -> tuple[Seat, bool]:
        """Where these streams are, and whether their first step must be a ``Step.RESET``.

        With ``may_reset``, that takes the place of sending a state of zeros.
        """
        if (seats := self._seats.get(memory)) is None:
            seats = self._seats[memory] = {}
        if seat := seats.get((stream_map, streams)):
            return seat, False
        seat = Seat(
            family=id(memory),
            precious=bool(stream_map.memory),
            memory=weakref.ref(memory),
            stream_map=stream_map,
            streams=streams,
            banks=self._banks & (1 << len(streams)) - 1,  # either bank will do
        )
        for other in [each for each in seats.values() if seat.precious and seat.shares_state(each)]:
            self._evict(other)
        self._allot(seat, seat.needs, None)
        seat.base = seat.spans.get(Region.VECTORS, range(0)).start
        seat.park_base = seat.spans.get(Region.BIASES, range(0)).start
        resets = seat.precious and may_reset and seat.is_zero(memory)
        if seat.precious and not resets:
            self.queue(seat.write(memory))
        if seat.spans:
            seats[stream_map, streams] = seat
        return seat, resets

    def _allot(self, tenant: Tenant, needs: Mapping[Region, int], keep: Seat | None) -> None:
        tenants: list[Tenant] = [*self._loaded.values()]
        tenants += (seat for seats in self._seats.values() for seat in seats.values())
        for region, size in needs.items():
            if size:
                room = self._room[region]
                tenant.spans[region], leaving = make_room(tenants, region, size, room, tenant, keep)
                for other in leaving:
                    tenants.remove(other)
                    self._evict(other)

    def _evict(self, tenant: Tenant) -> None:
        if isinstance(tenant, _Loaded) and (image := tenant.image()):
            del self._loaded[image]
        elif isinstance(tenant, Seat) and (memory := tenant.memory()):
            if tenant.newer:
                self.fetch(memory, [tenant])
                self.flush()
            del self._seats[memory][tenant.stream_map, tenant.streams]

    def fetch(self, memory: Memory, seats: Iterable[Seat] | None = None) -> None:
        """Have the next exchange bring ``memory`` up to date, from these of its seats or all."""
        for seat in self._seats.get(memory, {}).values() if seats is None else seats:
            if seat.newer and not memory.lost:
                self.ask(*seat.read, partial(seat.take, memory))

    def collect(self, memory: Memory, *, evict: bool = False) -> None:
        """Bring ``memory`` up to date. With ``evict``, the host's copy is then the only one."""
        self.fetch(memory)
        self.flush()
        if evict:
            self._seats.pop(memory, None)

    def close(self) -> None:
        """Release the link. A stream's state can still be read afterwards."""
        try:
            with suppress(LinkError):  # the streams concerned say so when they are next used
                for memory in list(self._seats):
                    self.collect(memory, evict=True)
        finally:
            super().close()
