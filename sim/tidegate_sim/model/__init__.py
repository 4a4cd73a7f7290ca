"""The "model" device: an interpreter of the protocol that answers with the gateware's bits.

``plain`` runs a program one instruction at a time and is the definition. ``quick`` reaches the same
bits with few, large NumPy calls, and leaves anything unusual to ``plain``.
"""

from .link import ModelLink
from .stopwatch import StopwatchLink

__all__ = ["ModelLink", "StopwatchLink"]
