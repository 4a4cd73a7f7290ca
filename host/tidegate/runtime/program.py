"""A network that has been compiled for a device."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiler.image import Image
from ..compiler.plan import Placement, Plan
from ..compiler.validate import validate
from ..network import Network
from . import progress
from .driver import Driver
from .stream import Stream


class NetworkProgram:
    """Runs one network. Any number of programs and streams can share a device."""

    def __init__(self, network: Network, driver: Driver) -> None:
        self.network, self.driver = validate(network), driver
        self.plan = Plan(self.network, driver.config)
        self.saturations = 0
        """State values held at the end of their range, in all runs and streams so far."""
        if isinstance(stage := self.plan.stages[0], Image):
            with driver.lock, progress.task("Loading weights"):
                driver.load(stage)
                driver.status()

    @property
    def placement(self) -> Placement:
        return self.plan.placement

    @cached_property
    def scaled_plan(self) -> Plan:
        """The slower plan, for chunks with a ``cont`` that is neither 0 nor 1."""
        return Plan(self.network, self.driver.config, scaled=True)

    def run(
        self, inputs: Mapping[str, Any], cont: Any = None, mask: Any = None, state: Any = None
    ) -> dict[str, NDArray[np.float32]]:
        """One whole sequence, from zero state or the one given. See ``Stream.push``."""
        stream = self.stream()
        if state is not None:
            stream.state = state
        return stream.push(inputs, cont, mask)

    def stream(self, streams: int | None = None) -> Stream:
        """Start from zero state. Without ``streams``, the first chunk or state decides."""
        return Stream(self, streams)
