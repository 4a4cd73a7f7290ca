"""What the driver needs of whatever lies between it and a core."""

from typing import Protocol


class Link(Protocol):
    """A pipe for whole commands and their replies."""

    def exchange(self, request: bytes, reply_size: int) -> bytes:
        """Send ``request`` and return exactly ``reply_size`` bytes, or raise ``LinkError``.

        Both are whole words and of any length, so a link must receive while it sends.
        """

    def reset(self) -> None:
        """Abandon all that is in flight and reset the core. Its memories may then hold anything."""

    def close(self) -> None:
        """Release the device."""
