"""The sizes that are fixed when gateware is built. Everything else is run-time data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from .errors import ConfigError

ROWS = 4  # one for each gate of an LSTM
MAX_STREAMS = 16
MODES = 16


class _Rule(NamedTuple):
    kind: str
    holds: Callable[[int], bool]


_EVEN = _Rule("an even number", lambda size: size % 2 == 0)
_POWER = _Rule("a power of two", lambda size: size.bit_count() == 1)
_POWER_OR_TRIPLE = _Rule(
    "a power of two, or three times one,", lambda size: size // (size & -size) in (1, 3)
)
_RANGES = {
    "columns": (_EVEN, 2, 64),
    "weight_words": (_POWER_OR_TRIPLE, 16, 8192),
    "input_words": (_POWER, 16, 8192),
    "vector_words": (_POWER, 64, 8192),
    "bias_words": (_POWER, 64, 4096),
    "program_words": (_POWER, 32, 1024),
    "lanes": (_POWER, 1, 8),
}


@dataclass(frozen=True, kw_only=True)
class Config:
    """The array's shape and the memories' depths."""

    name: str = field(default="custom", compare=False)
    columns: int = 32
    """Units computed at once, each with ``ROWS`` sums."""
    weight_words: int = 1024
    """Weights held beside each multiplier. With three times a power of two, rows share RAMs."""
    input_words: int = 1024
    """Inputs to one step of one stream."""
    vector_words: int = 2048
    """Entries in the state memory and in each bank of the vector memory, for all streams."""
    bias_words: int = 1024
    """Biases and parked sums for each row."""
    program_words: int = 512
    """Instructions."""
    lanes: int = 1
    """Products added to each sum in a cycle."""

    def __post_init__(self) -> None:
        for name, (rule, least, most) in _RANGES.items():
            size = getattr(self, name)
            if not (type(size) is int and least <= size <= most and rule.holds(size)):
                raise ConfigError(
                    f"{name} must be {rule.kind} from {least} to {most}, not {size!r}"
                )

    @property
    def macs(self) -> int:
        """Multipliers in the array."""
        return ROWS * self.columns * self.lanes

    @property
    def weight_slots(self) -> int:
        """``weight_words`` rounded up to a power of two, as weights are addressed."""
        return 1 << (self.weight_words - 1).bit_length()

    @property
    def sizes(self) -> dict[str, int]:
        """Every field but the name."""
        return {name: getattr(self, name) for name in _RANGES}

    def beats(self, length: int) -> int:
        """Cycles in which this many operands pass the array."""
        return -(-length // self.lanes)


CONFIGS = {
    config.name: config
    for config in (
        Config(
            name="tiny",
            columns=4,
            weight_words=512,
            input_words=128,
            vector_words=512,
            bias_words=256,
            program_words=256,
        ),
        Config(name="ecp5-45f", columns=12, input_words=512, vector_words=1024, bias_words=512),
        Config(name="ecp5-85f-narrow"),
        Config(name="ecp5-85f", columns=12, lanes=4, weight_words=768),
        Config(
            name="large",
            lanes=4,
            weight_words=2048,
            input_words=2048,
            vector_words=4096,
            bias_words=2048,
            program_words=1024,
        ),
    )
}
DEFAULT_CONFIG = "ecp5-85f"


def get_config(config: Config | str = DEFAULT_CONFIG) -> Config:
    """Look up a configuration by name, or pass a user's own through."""
    if isinstance(config, Config):
        return config
    if config not in CONFIGS:
        raise ConfigError(f"unknown configuration {config!r}; expected one of {', '.join(CONFIGS)}")
    return CONFIGS[config]
