"""Reads from a socket, each with the kernel's time of arrival."""

import socket
import struct
from typing import Any

TIMESPEC = struct.Struct("ll")
Read = tuple[bytes, list[tuple[int, int, bytes]], int, Any]
"""What `recvmsg` gives. No data means the end, and then the last item is any error that caused it."""

READ_BYTES = 1 << 13
STAMP_SPACE = socket.CMSG_SPACE(TIMESPEC.size)
_END_OF_EVENT = b"\n\r\n"  # and of the HTTP chunk that holds it


def read_apart(sock: socket.socket) -> list[Read]:
    """What is waiting, as one read for each stamp that the kernel still has.

    A read carries the stamp of the last segment that it touches. On loopback, Linux keeps a segment apart from the
    next until it is acknowledged, so a read that stops at the end of an event gets that event's own time.
    """
    waiting = sock.recv(READ_BYTES, socket.MSG_PEEK)
    reads: list[Read] = []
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
