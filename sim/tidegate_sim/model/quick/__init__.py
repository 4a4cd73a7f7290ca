"""``plain``'s bits from few, large NumPy calls.

``trace`` follows a program's sums to the drains that use them, ``digest`` regroups those drains by
what depends on what, and ``batched`` runs them with ``products`` and ``cells``.
"""

from ..machine import Code, Halfwords, Machine
from .batched import Batched
from .digest import digest
from .trace import Unusual

__all__ = ["Quick", "Unusual"]

_MOST_PREPARED = 64


class Quick:
    """Runs frames on a machine, and keeps the latest programs prepared."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._prepared: dict[Code, Batched] = {}

    def run(self, code: Code, frames: Halfwords) -> bytes:
        """What ``plain.run`` gives. On ``Unusual``, the machine is as it was."""
        batched = self._prepared.get(code)
        if batched is None or not batched.has_current_weights():
            if (digested := digest(code, self._machine.config)) is None:
                raise Unusual
            if len(self._prepared) == _MOST_PREPARED:
                del self._prepared[next(iter(self._prepared))]
            batched = self._prepared[code] = Batched(self._machine, digested)
        return batched.run(frames)
