"""Reads replies that are not streamed. They can run to megabytes, and only the time of the last byte counts."""

import contextlib
import math
import socket
from collections.abc import Hashable

from deadheat.loadgen.common.limits import MIB
from deadheat.loadgen.transport.readers.reader import Receiver
from deadheat.loadgen.transport.readers.socket_reader import SocketReader

_ROOM_BYTES = 4 * MIB


class BodyReader(SocketReader):
    read_bytes = MIB // 2
    group = 1  # A large body takes long to parse, so a send that is due may come between any two.
    late_ns = math.inf  # There are no tokens to tell apart.

    def watch(self, sock: socket.socket, server: Hashable, receiver: Receiver) -> None:
        # If a body did not fit the socket's buffer, its end would wait for us to read, and we would blame the engine.
        # Linux grows the buffer to suit this option. SO_RCVBUF has a far lower limit, and stops it growing later.
        with contextlib.suppress(OSError):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, _ROOM_BYTES)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
        super().watch(sock, server, receiver)
