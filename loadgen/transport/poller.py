"""The inner loop: empties every ready socket, fires timers to the microsecond, and parses in the time that is left.

That order is what keeps stamps exact. A late send or a late parse is on record and loses nothing, but tokens that
wait together in one socket may come out with one stamp.

uvloop does the waiting, but never sees a measured socket, which saves a callback for each token. Its timers count
whole milliseconds, so the last stretch before a due time is waited here.
"""

import asyncio
import contextlib
import heapq
import itertools
import math
import select
import socket
import time
from collections.abc import Callable
from time import monotonic_ns

from deadheat.loadgen.transport.backlog import Backlog
from deadheat.loadgen.transport.readers.body_reader import BodyReader
from deadheat.loadgen.transport.readers.reader import Parsing, Reader
from deadheat.loadgen.transport.readers.socket_reader import SocketReader
from deadheat.loadgen.transport.readers.stamps import WallClock

_HEARTBEAT_S = 0.002  # Even when idle we look this often, so a longer silence is known to be our own.
_LAST_STRETCH_NS = 3_500_000
_PAUSE_NS = 1_500_000
_CROWD = 128
_PATIENCE_NS = 2_000_000_000  # with sockets that are never all empty
_BETWEEN_LOOKS_NS = 1_000_000
_CATCHING_UP = 200  # Reading comes first, but a backlog must not grow for ever: it gets this fraction of its age more.


class Poller:
    def __init__(self, ring: bool = False, whole_bodies: bool = False) -> None:
        """With `ring`, it reads through io_uring where the system allows that.

        A ring's small slots suit only tokens, so `whole_bodies`, which are not streamed, never go through one.
        """
        self.looked_ns = monotonic_ns()
        self.clock, self.backlog = WallClock(), Backlog()
        self.reader = BodyReader(self.clock) if whole_bodies else _open_reader(self.clock, ring)
        self._loop = asyncio.get_running_loop()
        self._timers: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._hurry: asyncio.Handle | None = None
        for fd in self.reader.alarms:
            self._loop.add_reader(fd, self._tick)
        self._heartbeat = self._loop.call_later(_HEARTBEAT_S, self._beat)

    def call_at(self, due_ns: int, callback: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (due_ns, next(self._order), callback))
        self._hurry_if_due()

    def release(self, sock: socket.socket) -> None:
        """Keep back nothing that has been read from `sock`."""
        self.backlog.add_parsing(self.reader.release(sock))
        self._hurry_if_due()

    def once_parsed(self, sock: socket.socket, arrived_ns: int, callback: Callable[[], None]) -> None:
        """Call it when all that had come to `sock` by `arrived_ns` has been read and parsed."""

        def call_back() -> Parsing:
            callback()
            yield

        def check() -> None:
            now_ns = monotonic_ns()
            if self.reader.emptied_ns < arrived_ns and now_ns < patience_ends_ns:
                self.call_at(now_ns + _PAUSE_NS, check)
            else:
                self.release(sock)
                self.backlog.add_parsing(call_back())

        patience_ends_ns = monotonic_ns() + _PATIENCE_NS
        check()

    def catch_up(self) -> None:
        """Parse all that has been read, and do every chore."""
        self.backlog.add_parsing(self.reader.release())
        self.backlog.finish()

    def close(self) -> None:
        self._heartbeat.cancel()
        if self._hurry:
            self._hurry.cancel()
        for fd in self.reader.alarms:
            self._loop.remove_reader(fd)
        self.reader.close()

    def _tick(self) -> None:
        busy, timers, step = self._look(), self._timers, self.backlog.step
        until_ns = monotonic_ns() + _BETWEEN_LOOKS_NS + self.backlog.behind_ns // _CATCHING_UP
        while (now_ns := monotonic_ns()) < until_ns:
            due_ns = timers[0][0] if timers else math.inf
            if due_ns <= now_ns:
                heapq.heappop(timers)[2]()
            elif not step(now_ns, due_ns):
                # Waking costs more than reading, and the kernel keeps the time, so let a crowd's tokens gather.
                if busy and len(self.reader) >= _CROWD and (pause_s := self._pause_s(self.looked_ns)):
                    time.sleep(pause_s)
                break
        self._hurry_if_due()

    def _look(self) -> bool:
        self.looked_ns = monotonic_ns()
        self.clock.follow(self.looked_ns)
        busy, timers = False, self._timers
        for parsing in self.reader.look():
            busy = True
            if parsing:
                self.backlog.add_parsing(parsing)
            if timers and timers[0][0] <= monotonic_ns():
                heapq.heappop(timers)[2]()
        return busy

    def _pause_s(self, since_ns: int) -> float:
        until_ns = min(since_ns + _PAUSE_NS, self._timers[0][0]) if self._timers else since_ns + _PAUSE_NS
        return 0 if self.backlog else max(0, until_ns - monotonic_ns()) / 1e9

    def _hurry_if_due(self) -> None:
        if not self._hurry and (
            self.backlog or (self._timers and self._timers[0][0] - monotonic_ns() < _LAST_STRETCH_NS)
        ):
            self._hurry = self._loop.call_soon(self._wait_briefly)

    def _wait_briefly(self) -> None:
        self._hurry = None
        if self._timers and (pause_s := self._pause_s(monotonic_ns())):
            select.select(self.reader.alarms, [], [], pause_s)
        self._tick()

    def _beat(self) -> None:
        self._heartbeat = self._loop.call_later(_HEARTBEAT_S, self._beat)
        self._tick()


def _open_reader(clock: WallClock, ring: bool) -> Reader:
    if ring:
        # Only this reader needs numpy, which is slow to import.
        from deadheat.loadgen.transport.readers.ring_reader import RingReader

        with contextlib.suppress(OSError):
            return RingReader(clock)
    return SocketReader(clock)
