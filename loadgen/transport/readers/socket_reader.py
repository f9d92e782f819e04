"""Reads each socket that is ready. It works everywhere, and when late it can still tell two tokens' times apart."""

import select
import selectors
import socket
import sys
from collections.abc import Hashable, Iterator
from itertools import repeat
from time import monotonic_ns
from typing import Any

from deadheat.loadgen.transport.readers.reader import Parsing, Receiver
from deadheat.loadgen.transport.readers.stamps import STAMP_SPACE, TIMESPEC, WallClock

Received = tuple[bytes, list[tuple[int, int, bytes]], int, Any]
"""What `recvmsg` gives. No data means the end, and then the last item is any error that caused it."""

_READ_BYTES = 1 << 13
_END_OF_EVENT = b"\n\r\n"  # and of the HTTP chunk that holds it
_WARY_FOR_NS = 200_000_000

if sys.platform == "linux":  # `selectors` would add a microsecond a token.
    _Selector, _READABLE = select.epoll, select.EPOLLIN
else:
    _READABLE = selectors.EVENT_READ

    class _Selector(selectors.DefaultSelector):
        def poll(self, timeout: float, most: int) -> list[tuple[int, int]]:
            return [(key.fd, events) for key, events in self.select(timeout)]


class SocketReader:
    is_ring = False
    read_bytes = _READ_BYTES
    group = 16  # reads between two timers
    late_ns: float = 4_000_000

    def __init__(self, clock: WallClock) -> None:
        self._clock, self._selector = clock, _Selector()
        self.alarms = [self._selector.fileno()]
        self._watched: dict[int, tuple[socket.socket, Receiver]] = {}
        self.emptied_ns, self._wary_until_ns = monotonic_ns(), 0

    def __len__(self) -> int:
        return len(self._watched)

    def watch(self, sock: socket.socket, server: Hashable, receiver: Receiver) -> None:
        self._selector.register(sock.fileno(), _READABLE)
        self._watched[sock.fileno()] = sock, receiver

    def forget(self, sock: socket.socket) -> None:
        self._selector.unregister(sock.fileno())
        del self._watched[sock.fileno()]

    def look(self) -> Iterator[Parsing]:
        since_ns, self.emptied_ns = self.emptied_ns, monotonic_ns()
        ready = self._selector.poll(0, len(self._watched) + 1)
        for first in range(0, len(ready), self.group):
            now_ns = monotonic_ns()
            # Reading apart costs a call more, so when we are late a sample shows whether tokens have piled up.
            apart = now_ns - since_ns > self.late_ns and (not first or now_ns < self._wary_until_ns)
            reads = self._read(ready[first : first + self.group], apart)
            yield _hand_over(reads, since_ns, monotonic_ns(), self._clock.offset_ns)

    def release(self, sock: socket.socket | None = None) -> Parsing:
        return iter(())  # It keeps nothing back.

    def close(self) -> None:
        self._selector.close()

    def _read(self, ready: list[tuple[int, int]], apart: bool) -> list[tuple[Receiver, Received]]:
        reads: list[tuple[Receiver, Received]] = []
        read_bytes = self.read_bytes
        for fd, _ in ready:
            try:
                sock, receiver = self._watched[fd]
                if not apart:
                    reads.append((receiver, sock.recvmsg(read_bytes, STAMP_SPACE)))
                    continue
                piled = read_apart(sock)
                reads += zip(repeat(receiver), piled)
                if len(piled) > 1:
                    self._wary_until_ns = monotonic_ns() + _WARY_FOR_NS
            except (BlockingIOError, KeyError):  # A timer may have closed it.
                pass
            except OSError as error:
                reads.append((receiver, (b"", [], 0, error)))
        return reads


def _hand_over(reads: list[tuple[Receiver, Received]], since_ns: int, read_ns: int, wall_offset_ns: int) -> Parsing:
    for receiver, (data, stamps, _, reason) in reads:
        if not data:
            receiver.lose(reason if isinstance(reason, OSError) else None, read_ns)
        elif stamps:
            seconds, nanoseconds = TIMESPEC.unpack(stamps[0][2])
            receiver.take(data, seconds * 1_000_000_000 + nanoseconds - wall_offset_ns, since_ns)
        else:
            receiver.take(data, read_ns, since_ns)
    yield


def read_apart(sock: socket.socket) -> list[Received]:
    """What is waiting, as one read for each stamp that the kernel still has.

    A read carries the stamp of the last segment that it touches. On loopback, Linux keeps a segment apart from the
    next until it is acknowledged, so a read that stops at the end of an event gets that event's own time.
    """
    waiting = sock.recv(_READ_BYTES, socket.MSG_PEEK)
    reads: list[Received] = []
    left = len(waiting)
    for event in waiting.split(_END_OF_EVENT):
        if not left:
            break
        read = sock.recvmsg(min(len(event) + len(_END_OF_EVENT), left), STAMP_SPACE)
        left -= len(read[0])
        if reads and reads[-1][1] == read[1]:
            read = (reads.pop()[0] + read[0], *read[1:])
        reads.append(read)
    return reads or [(b"", [], 0, None)]
