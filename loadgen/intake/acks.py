"""Halves the ACKs that quick streams cost, for a server that is shown not to wait for them.

Linux acknowledges each small segment as it is read, and on loopback that is most of the cost of a token. It can
acknowledge every second one instead. But Nagle's algorithm would then hold the server's next token for 40 ms, and we
would blame the engine. So one stream tries first, and the rest follow only if it meets no such stall.
"""

import socket
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from time import monotonic_ns
from typing import NamedTuple

_STALL_NS = 25_000_000
_FEWEST_TOKENS = 5
_BETWEEN_TRIALS_NS = 250_000_000


class _Trial(NamedTuple):
    sock: socket.socket
    first_token_ns: int
    began_ns: int


class Acks:
    """Of the sockets to one server."""

    def __init__(self) -> None:
        self.sockets: set[socket.socket] = set()
        self.paired = False
        self._trial: _Trial | None = None
        self._next_trial_ns, self._between_trials_ns = 0, _BETWEEN_TRIALS_NS

    def tokens_begin(self, sock: socket.socket, at_ns: int) -> None:
        if self.paired:
            _pair(sock)
        elif at_ns >= self._next_trial_ns:
            _pair(sock)
            self._trial = _Trial(sock, at_ns, monotonic_ns())
            self._next_trial_ns = at_ns + self._between_trials_ns
            self._between_trials_ns *= 2  # Each may cost a stall, so they soon become rare.

    def tokens_came(self, sock: socket.socket, times_ns: Sequence[int]) -> None:
        """One after another, each in a read of its own."""
        if not (trial := self._trial) or sock is not trial.sock or times_ns[0] != trial.first_token_ns:
            return
        self._trial = None
        tried = len(times_ns) - bisect_right(times_ns, trial.began_ns)
        if tried >= _FEWEST_TOKENS and all(later - earlier < _STALL_NS for earlier, later in pairwise(times_ns)):
            self.paired = True
            for each in self.sockets:
                _pair(each)


def _pair(sock: socket.socket) -> None:
    """It lasts until the next silence of 40 ms, such as the wait for a first token."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
