"""One socket, plain or TLS, whose reads carry the kernel's time of arrival."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable, Sequence
from time import monotonic_ns
from typing import Any, Literal

from deadheat.loadgen.transport.poller import Poller
from deadheat.loadgen.transport.readers.stamps import ask_for_stamps
from deadheat.loadgen.transport.response import Response

_READ_BYTES = 1 << 16
_END_OF_BODY_S = 0.1


class _Tls:
    """TLS in memory, so that the socket itself is still ours to read, stamps and all."""

    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self.ended = False

    async def shake_hands(self, sock: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                self._session.do_handshake()
            except ssl.SSLWantReadError:
                await loop.sock_sendall(sock, self._outgoing.read())
                if not (data := await loop.sock_recv(sock, _READ_BYTES)):
                    raise ssl.SSLError("the server closed the connection during the handshake") from None
                self._incoming.write(data)
            else:
                return await loop.sock_sendall(sock, self._outgoing.read())

    def encrypt(self, data: bytes) -> bytes:
        self._session.write(data)
        return self._outgoing.read()

    def decrypt(self, data: bytes) -> bytes:
        self._incoming.write(data)
        pieces = []
        with contextlib.suppress(ssl.SSLWantReadError):
            while self._incoming.pending or self._session.pending():
                if not (piece := self._session.read(_READ_BYTES)):
                    self.ended = True
                    break
                pieces.append(piece)
        return b"".join(pieces)


class Connection:
    """Carries one request at a time, and tells its pool of each change in its state."""

    __slots__ = ("_on_change", "_on_end", "_poller", "_response", "_sock", "_tls", "_unsent", "answered", "state")

    def __init__(
        self,
        sock: socket.socket,
        address: Any,
        tls: _Tls | None,
        poller: Poller,
        on_change: Callable[["Connection"], None],
    ) -> None:
        self.state: Literal["free", "busy", "ending", "closed", "lost"] = "free"
        """`ending`: the stream is over and its HTTP message is not. `lost`: closed with a request unanswered."""
        self.answered = False
        """Whether its latest request to end was a success."""
        self._sock, self._tls, self._poller, self._on_change = sock, tls, poller, on_change
        self._response: Response | None = None
        self._on_end: Callable[[int], None] | None = None
        self._unsent = memoryview(b"")
        poller.reader.watch(sock, address, self)

    @classmethod
    async def open(
        cls,
        family: int,
        address: Any,
        tls: tuple[ssl.SSLContext, str] | None,
        poller: Poller,
        on_change: Callable[["Connection"], None],
    ) -> "Connection":
        sock = socket.socket(family, socket.SOCK_STREAM)
        try:
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            ask_for_stamps(sock)
            await asyncio.get_running_loop().sock_connect(sock, address)
            session = _Tls(*tls) if tls else None
            if session:
                await session.shake_hands(sock)
        except BaseException:
            sock.close()
            raise
        return cls(sock, address, session, poller, on_change)

    def send(self, payload: bytes, response: Response, on_end: Callable[[int], None]) -> int:
        """Write a request and return when that was. `on_end` gets the time at which its response ended."""
        self.state, self._response, self._on_end = "busy", response, on_end
        self._unsent = memoryview(self._tls.encrypt(payload) if self._tls else payload)
        sent_ns = monotonic_ns()
        if not self._write():
            asyncio.get_running_loop().add_writer(self._sock.fileno(), self._write_more)
        return sent_ns

    def parse_soon(self) -> None:
        self._poller.release(self._sock)

    def once_parsed(self, arrived_ns: int, callback: Callable[[], None]) -> None:
        self._poller.once_parsed(self._sock, arrived_ns, callback)

    def close(self, state: Literal["closed", "lost"] = "closed") -> None:
        if self.state in ("closed", "lost"):
            return
        self.state = state
        self._response = self._on_end = None
        if self._unsent:
            asyncio.get_running_loop().remove_writer(self._sock.fileno())
        self._poller.reader.forget(self._sock)
        self._sock.close()
        self._on_change(self)

    def take(self, data: bytes, at_ns: int, since_ns: int) -> None:
        if self._tls:
            try:
                data = self._tls.decrypt(data)
            except ssl.SSLError as error:
                return self.lose(error, at_ns)
        if response := self._response:
            response.feed(data, at_ns, since_ns)
            if response.ended:
                self._finish(response)
        elif data:  # Nobody asked: a 408 before the server hangs up.
            self.close()
        if self._tls and self._tls.ended:
            self.lose(None, at_ns)

    def take_lone_events(self, events: Sequence[bytes], times_ns: Sequence[int]) -> None:
        if response := self._response:
            response.feed_lone_events(events, times_ns)
            if response.ended:
                self._finish(response)
        else:
            self.close()

    def lose(self, reason: OSError | None, at_ns: int) -> None:
        response, on_end = self._response, self._on_end
        self.close("lost" if on_end else "closed")
        if response and on_end:
            last_byte_ns = response.heard_ns
            response.closed(at_ns, reason)
            on_end(last_byte_ns if response.reply.results else at_ns)

    def _write(self) -> bool:
        try:
            self._unsent = self._unsent[self._sock.send(self._unsent) :]
        except BlockingIOError:
            pass
        except OSError:  # The read that follows has the better story, such as an early 413.
            self._unsent = self._unsent[:0]
        return not self._unsent

    def _write_more(self) -> None:
        if self._write():
            asyncio.get_running_loop().remove_writer(self._sock.fileno())

    def _finish(self, response: Response) -> None:
        on_end, self._on_end = self._on_end, None
        self.answered = not response.error
        if response.complete and response.keeps_alive and not self._unsent:
            self.state, self._response = "free", None
            self._on_change(self)
        elif response.complete or response.error:
            self.close()
        elif on_end:  # After [DONE], the end of the body may be one read away, or may never come.
            self.state = "ending"
            self._on_change(self)
            asyncio.get_running_loop().call_later(_END_OF_BODY_S, self._give_up_on, response)
        if on_end:
            on_end(response.heard_ns)

    def _give_up_on(self, response: Response) -> None:
        if self._response is response:
            self.close()
