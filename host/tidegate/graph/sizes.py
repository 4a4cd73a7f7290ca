"""Axis lengths that are not known until a model runs, as products such as 2·batch·time."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

_symbols = count()


@dataclass(frozen=True)
class Open:
    """``factor`` times the product of some unknown lengths."""

    symbols: tuple[int, ...]
    factor: int = 1


Size = int | Open
Shape = tuple[Size, ...]


def unknown() -> Open:
    return Open((next(_symbols),))


def symbols(size: Size) -> tuple[int, ...]:
    return size.symbols if isinstance(size, Open) else ()


def product(sizes: Iterable[Size]) -> Size:
    sizes = list(sizes)
    factor = 1
    for size in sizes:
        factor *= _factor(size)
    return _size(factor, (symbol for size in sizes for symbol in symbols(size)))


def quotient(a: Size, b: Size) -> Size | None:
    """``a / b``, if it is whole whatever the unknown lengths are."""
    top, bottom = Counter(symbols(a)), Counter(symbols(b))
    if _factor(b) == 0 or _factor(a) % _factor(b) or bottom - top:
        return None
    return _size(_factor(a) // _factor(b), (top - bottom).elements())


def _factor(size: Size) -> int:
    return size.factor if isinstance(size, Open) else int(size)


def _size(factor: int, unknowns: Iterable[int]) -> Size:
    ordered = tuple(sorted(unknowns))
    return Open(ordered, factor) if ordered and factor else factor
