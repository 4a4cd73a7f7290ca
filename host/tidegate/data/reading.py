"""The options that say how to read a model and its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

FirstAxis = Literal["calls", "batch"]


@dataclass(frozen=True, kw_only=True)
class Reading:
    state: Mapping[str, str] | None = None
    on_host: Sequence[str] = ()
    columns: Sequence[str] = ()
    lines: str | None = None
    decimal: str | None = None
    settings: Sequence[str] = ()
    first_axis: FirstAxis | None = None
