"""Counting what crosses a link."""

from typing import NamedTuple

from .link import Link


class Traffic(NamedTuple):
    bytes_sent: int
    bytes_received: int
    exchanges: int


class CountingLink:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._sent = self._received = self._exchanges = 0

    @property
    def traffic(self) -> Traffic:
        return Traffic(self._sent, self._received, self._exchanges)

    def exchange(self, request: bytes, reply_size: int) -> bytes:
        self._exchanges += 1
        self._sent += len(request)
        reply = self._link.exchange(request, reply_size)
        self._received += len(reply)
        return reply

    def reset(self) -> None:
        self._link.reset()

    def close(self) -> None:
        self._link.close()
