"""The inner loop: empties every ready socket, fires timers to the microsecond, and parses in the time that is left.

That order is what keeps stamps exact. A late send or a late parse is on record and loses nothing, but tokens that
wait together in one socket may come out with one stamp.

uvloop does the waiting, but sees all measured sockets as one descriptor, which saves a callback for each token.
Its timers count whole milliseconds, so the last stretch before a due time is waited here.
"""

import asyncio
import heapq
import itertools
import select
import socket
import time
from collections import deque
from collections.abc import Callable
from time import monotonic_ns

from loadgen.reads import READ_BYTES, STAMP_SPACE, Read, read_apart
from loadgen.selector import READABLE, Selector

OnRead = Callable[[Read, int], None]
"""Also gets a time before which none of the data had arrived."""

_HEARTBEAT_S = 0.002  # Even when idle we look this often, so a longer silence is known to be our own.
_LAST_STRETCH_NS = 3_500_000
_PAUSE_NS = 1_500_000
_CROWD = 128
_BETWEEN_LOOKS_NS = 1_000_000
_MORE_FOR_EACH_UNPARSED_NS = 50  # Reading comes first, but a backlog must not grow for ever.
_READS_BETWEEN_TIMERS = 16
_LATE_NS = 4_000_000
_WARY_FOR_NS = 200_000_000
_CLOCK_STEP_NS = 200_000


class Poller:
    def __init__(self) -> None:
        self.looked_ns = monotonic_ns()
        self.wall_offset_ns = _wall_offset_ns()
        """Kernel stamps are on the wall clock. Less this, they are on the monotonic one."""
        self.clock_steps = 0
        self._loop = asyncio.get_running_loop()
        self._selector = Selector()
        self._readers: dict[int, tuple[socket.socket, OnRead]] = {}
        self._wary_until_ns = 0
        self._unparsed: deque[tuple[OnRead, Read, int]] = deque()
        self._timers: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._hurry: asyncio.Handle | None = None
        self._loop.add_reader(self._selector.fileno(), self._tick)
        self._heartbeat = self._loop.call_later(_HEARTBEAT_S, self._beat)

    @property
    def is_behind(self) -> bool:
        return len(self._unparsed) > len(self._readers)

    def watch(self, sock: socket.socket, on_read: OnRead) -> None:
        self._selector.register(sock.fileno(), READABLE)
        self._readers[sock.fileno()] = sock, on_read

    def forget(self, sock: socket.socket) -> None:
        self._selector.unregister(sock.fileno())
        del self._readers[sock.fileno()]

    def call_at(self, due_ns: int, callback: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (due_ns, next(self._order), callback))
        self._hurry_if_due()

    def close(self) -> None:
        self._heartbeat.cancel()
        if self._hurry:
            self._hurry.cancel()
        self._loop.remove_reader(self._selector.fileno())
        self._selector.close()

    def catch_up(self) -> None:
        """Parse all that has been read."""
        while self._unparsed:
            self._parse_some()

    def _tick(self) -> None:
        busy, timers = self._look(), self._timers
        until_ns = monotonic_ns() + _BETWEEN_LOOKS_NS + len(self._unparsed) * _MORE_FOR_EACH_UNPARSED_NS
        while (now_ns := monotonic_ns()) < until_ns:
            if timers and timers[0][0] <= now_ns:
                heapq.heappop(timers)[2]()
            elif self._unparsed:
                self._parse_some()
            else:
                # Waking costs more than reading, and the kernel keeps the time, so let a crowd's tokens gather.
                if busy and len(self._readers) >= _CROWD and (pause_s := self._pause_s(self.looked_ns)):
                    time.sleep(pause_s)
                break
        self._hurry_if_due()

    def _look(self) -> bool:
        before_ns, self.looked_ns = self.looked_ns, monotonic_ns()
        if abs(time.time_ns() - self.looked_ns - self.wall_offset_ns) > _CLOCK_STEP_NS:
            self._follow_wall_clock()
        ready, timers = self._selector.poll(0, len(self._readers) + 1), self._timers
        for first in range(0, len(ready), _READS_BETWEEN_TIMERS):
            now_ns = monotonic_ns()
            # Reading apart costs a call more, so when we are late a sample shows whether tokens have piled up.
            apart = now_ns - before_ns > _LATE_NS and (not first or now_ns < self._wary_until_ns)
            self._read(ready[first : first + _READS_BETWEEN_TIMERS], before_ns, apart)
            if timers and timers[0][0] <= now_ns:
                heapq.heappop(timers)[2]()
        return bool(ready)

    def _read(self, ready: list[tuple[int, int]], before_ns: int, apart: bool) -> None:
        readers, keep = self._readers, self._unparsed.append
        for fd, _ in ready:
            try:
                sock, on_read = readers[fd]
                if not apart:
                    keep((on_read, sock.recvmsg(READ_BYTES, STAMP_SPACE), before_ns))
                    continue
                for read in (reads := read_apart(sock)):
                    keep((on_read, read, before_ns))
                if len(reads) > 1:
                    self._wary_until_ns = self.looked_ns + _WARY_FOR_NS
            except (BlockingIOError, KeyError):  # A timer may have closed it.
                pass
            except OSError as error:
                keep((on_read, (b"", [], 0, error), before_ns))

    def _parse_some(self) -> None:
        take = self._unparsed.popleft
        for _ in range(min(len(self._unparsed), _READS_BETWEEN_TIMERS)):
            on_read, read, before_ns = take()
            on_read(read, before_ns)

    def _pause_s(self, since_ns: int) -> float:
        until_ns = min(since_ns + _PAUSE_NS, self._timers[0][0]) if self._timers else since_ns + _PAUSE_NS
        return 0 if self._unparsed else max(0, until_ns - monotonic_ns()) / 1e9

    def _hurry_if_due(self) -> None:
        if not self._hurry and (
            self._unparsed or (self._timers and self._timers[0][0] - monotonic_ns() < _LAST_STRETCH_NS)
        ):
            self._hurry = self._loop.call_soon(self._wait_briefly)

    def _wait_briefly(self) -> None:
        self._hurry = None
        if self._timers and (pause_s := self._pause_s(monotonic_ns())):
            select.select([self._selector.fileno()], [], [], pause_s)
        self._tick()

    def _beat(self) -> None:
        self._heartbeat = self._loop.call_later(_HEARTBEAT_S, self._beat)
        self._tick()

    def _follow_wall_clock(self) -> None:
        offset_ns = _wall_offset_ns()
        if abs(offset_ns - self.wall_offset_ns) > _CLOCK_STEP_NS:  # Otherwise we were only descheduled.
            self.wall_offset_ns = offset_ns
            self.clock_steps += 1


def _wall_offset_ns() -> int:
    readings = [(monotonic_ns(), time.time_ns(), monotonic_ns()) for _ in range(5)]
    before, wall, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return wall - (before + after) // 2
