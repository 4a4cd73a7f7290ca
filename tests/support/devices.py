"""Stand-ins for a device, and the comparison of two devices' results."""

import numpy as np

from support import networks
from tidegate.reference import ReferenceProgram


class Float64Device:
    """Runs whatever is loaded in float64, and remembers what that was."""

    def __init__(self):
        self.networks = []

    def compile(self, network):
        self.networks.append(network)
        return ReferenceProgram(network)


def assert_same_bits(actual, expected, name="result"):
    networks.assert_same_bits({name: np.asarray(actual)}, {name: np.asarray(expected)})
