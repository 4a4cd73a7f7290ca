"""From a network to the programs that run it.

``validate`` checks a network, ``scaling`` centres and scales it, ``lower`` turns each layer into
cell operations, ``plan`` places them, ``image`` lays operations out in a device's memories and
``schedule`` times the result.
"""

from .estimate import Estimate, estimate
from .scaling import adjust, host_layers
from .validate import MAX_WIDTH

__all__ = ["MAX_WIDTH", "Estimate", "adjust", "estimate", "host_layers"]
