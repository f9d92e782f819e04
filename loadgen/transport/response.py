"""One HTTP response, from stamped bytes to stamped output. Does no I/O."""

import zlib
from array import array
from collections.abc import Sequence
from typing import Any

import msgspec
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from deadheat.loadgen.common import limits
from deadheat.loadgen.transport.dialect import FAILURE, Dialect, Reply, StreamError
from deadheat.loadgen.transport.framing import FRAMERS, LONE_ENDING, LONE_OPENINGS, NamedEvent, lone_read

_KEPT_BYTES = 4096  # of a body that is not a stream, to say what it was
_UNREADABLE = (ValueError, RecursionError, LookupError, TypeError, AttributeError)  # what misshapen JSON leads to
_LONE_WRAPPING = len(lone_read(b"{}")) - len(b"{}")  # at least
_CR, _LF, _OPEN_BRACE = b"\r\n{"


def error_message(error: Any) -> str:
    """The sentence inside any of the shapes in which servers report an error."""
    if isinstance(error, bytes):
        try:
            error = msgspec.json.decode(error)
        except (ValueError, RecursionError):
            return str(error[:_KEPT_BYTES].decode(errors="replace").strip())
    while isinstance(error, dict) and (inner := error.get("error") or error.get("message") or error.get("detail")):
        error = error["message"] if isinstance(inner, str) and error.get("message") else inner
    return (error if isinstance(error, str) else msgspec.json.encode(error).decode())[:_KEPT_BYTES]


class _Message:
    """Collects httptools' callbacks. Body bytes go straight to a list, with no Python frame."""

    __slots__ = ("body", "complete", "has_head", "headers", "on_body")

    def __init__(self) -> None:
        self.body: list[bytes] = []
        self.on_body = self.body.append
        self.on_message_begin()

    def on_message_begin(self) -> None:  # Again after each 1xx.
        self.headers: dict[bytes, bytes] = {}
        self.has_head = self.complete = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.strip()

    def on_headers_complete(self) -> None:
        self.has_head = True

    def on_message_complete(self) -> None:
        self.complete = True


class Response:
    """Feed it until `ended`; then `error` is None exactly when the request succeeded."""

    __slots__ = (
        "_body",
        "_dialect",
        "_events",
        "_flowing",
        "_inflater",
        "_inputs",
        "_message",
        "_opening",
        "_parser",
        "_size",
        "_status",
        "address",
        "blind_ns",
        "chunk_ns",
        "ended",
        "error",
        "heard_ns",
        "merged_reads",
        "reply",
        "totals",
    )

    def __init__(self, dialect: Dialect, address: str = "", inputs: int = 0) -> None:
        """A request with `inputs` must get a result for each."""
        self.reply = Reply()
        self.chunk_ns = array("q")
        self.totals: list[int] = []
        self.merged_reads = 0
        self.blind_ns = 0
        self.heard_ns = 0
        """The time of the latest read that counted, and so of the one that ended it."""
        self.ended = False
        self.error: StreamError | None = None
        self.address = address
        self._dialect, self._inputs = dialect, inputs
        self._events = FRAMERS[dialect.framing]()
        self._message = _Message()
        self._body = self._message.body
        self._parser = HttpResponseParser(self._message)
        self._status = self._size = 0
        self._opening = b""
        self._inflater: Any = None
        self._flowing = False  # whether plain events are coming, and both parsers stand between two of them

    def feed(self, data: bytes, at_ns: int, since_ns: int) -> None:
        """Take one read. Its last byte arrived at `at_ns`, and none of it before `since_ns`."""
        event = data.removeprefix(LONE_OPENINGS.get(len(data), b"")).removesuffix(LONE_ENDING)
        is_lone = len(data) - len(event) >= _LONE_WRAPPING and event[0] == _OPEN_BRACE
        if not (is_lone and self._skip_parsers((event,), (at_ns,))):
            self._size += len(data)
            try:
                self._parse(data, at_ns, at_ns - since_ns)
            except StreamError as error:
                self.fail(error)

    def feed_lone_events(self, events: Sequence[bytes], times_ns: Sequence[int]) -> None:
        """Take the JSON from several reads, each of which looked like a lone event."""
        if not self._skip_parsers(events, times_ns):
            for event, at_ns in zip(events, times_ns, strict=True):
                self.feed(lone_read(event), at_ns, at_ns)

    def closed(self, at_ns: int, reason: OSError | None) -> None:
        """The server closed the connection, or `reason` broke it."""
        if self.ended:
            return
        headers = self._message.headers
        ends_by_closing = b"content-length" not in headers and b"transfer-encoding" not in headers
        if self._status >= 300 or (self._status and ends_by_closing and not reason):
            try:
                self._conclude(at_ns)
            except StreamError as error:
                self.fail(error)
        else:
            when = f"after {len(self.chunk_ns)} chunks" if self._size else "before any response"
            how = f"broke ({reason.strerror or reason})" if reason else "was closed"
            self.fail(StreamError("truncated" if self._size else "disconnected", f"the connection {how} {when}"))

    def fail(self, error: StreamError) -> None:
        self.ended, self._flowing = True, False
        self.error = error.with_traceback(None)

    @property
    def complete(self) -> bool:
        """Whether the HTTP message is over, which can be later than the stream in it."""
        return self._message.complete and self._status > 0

    @property
    def keeps_alive(self) -> bool:
        closing = b"close" in self._message.headers.get(b"connection", b"").lower()
        return not closing and self._parser.get_http_version() == "1.1"

    def _skip_parsers(self, events: Sequence[bytes], times_ns: Sequence[int]) -> bool:
        """Take lone events, if they would leave both parsers as they are."""
        joined = b"".join(events)
        size = self._size + len(joined) + _LONE_WRAPPING * len(events)
        if not self._flowing or _CR in joined or _LF in joined or size > limits.RESPONSE_BYTES:
            return False
        self._size = size
        try:
            self._take(events, times_ns)
            if self.reply.done:
                self._conclude(self.heard_ns)
        except StreamError as error:
            self.fail(error)
        return True

    def _parse(self, data: bytes, at_ns: int, unseen_ns: int) -> None:
        broken = None
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            broken = StreamError("malformed", f"not valid HTTP: {error}")
        body = b"".join(self._body)
        self._body.clear()
        if self.ended:
            return
        self.heard_ns = at_ns
        events = self._events.feed(self._unwrap(body))
        self._take_all(events, at_ns, unseen_ns)
        chunk_ended = body.endswith(b"\n\n") and data.endswith(b"\n\n\r\n")
        self._flowing = chunk_ended and bool(events) and self._events.between_events and not self._inflater
        if self.reply.done or self.complete:
            self._conclude(at_ns)
        elif broken:
            raise broken

    def _take_all(self, events: list[bytes], at_ns: int, unseen_ns: int) -> None:
        before = len(self.chunk_ns)
        self._take(events, [at_ns] * len(events))
        if len(events) > 1 and (chunks := len(self.chunk_ns) - before):  # All but the last may have lost their stamps.
            self.merged_reads += chunks > 1
            self.blind_ns = max(self.blind_ns, unseen_ns)

    def _take(self, events: Sequence[bytes], times_ns: Sequence[int]) -> None:
        """Read the events, and stop at any that ends the stream."""
        reply, read = self.reply, self._dialect.read
        for number, event in enumerate(events):
            self.heard_ns = times_ns[number]
            if type(event) is NamedEvent and FAILURE.search(event.name.decode("latin-1")):
                raise StreamError("stream_error", error_message(bytes(event)))
            try:
                text = read(event, reply)
            except _UNREADABLE as error:
                if type(event) is NamedEvent:  # A gateway's own ping, say.
                    continue
                shown = event[:_KEPT_BYTES].decode(errors="replace")
                raise StreamError("malformed", f"unreadable event ({error}): {shown}") from None
            if text:
                reply.pieces.append(text)
                self.chunk_ns.append(self.heard_ns)
                if reply.output_tokens:
                    self.totals.append(reply.output_tokens)
            if reply.done:
                return

    def _unwrap(self, body: bytes) -> bytes:
        """The stream's own bytes, once the head is read, the body is unpacked and the limits are checked."""
        if not self._status:
            self._read_head()
        if self._inflater:
            try:
                body = self._inflater.decompress(body, limits.RESPONSE_BYTES)
            except zlib.error as error:
                raise StreamError("malformed", f"the compressed body is damaged: {error}") from None
            self._size += len(body)
        if self._size > limits.RESPONSE_BYTES:
            size = limits.RESPONSE_BYTES // limits.MIB
            raise StreamError("response_too_large", f"response too large: over {size} MiB")
        self._opening += body[: _KEPT_BYTES - len(self._opening)]
        if self._status >= 300:
            if len(self._opening) == _KEPT_BYTES:
                raise self._refusal()
            return b""
        return body

    def _read_head(self) -> None:
        if not self._message.has_head or self._parser.get_status_code() < 200:
            if self._size > limits.HEADER_BYTES:
                raise StreamError("headers_too_large", f"headers too large: over {limits.HEADER_BYTES} bytes")
            return
        self._status = self._parser.get_status_code()
        encoding = self._message.headers.get(b"content-encoding", b"identity").lower()
        if encoding in (b"gzip", b"x-gzip", b"deflate"):
            self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        elif encoding != b"identity" and self._status < 300:
            raise StreamError("malformed", f"the body is compressed with {encoding.decode('latin-1')}, unasked")

    def _refusal(self) -> StreamError:
        said = error_message(self._opening)
        if location := self._message.headers.get(b"location"):
            said = f"moved to {location.decode('latin-1')}; redirects are not followed, so use that address"
        return StreamError(f"http_{self._status}", f"{said or 'no body'} ({self._status} from {self.address})")

    def _conclude(self, at_ns: int) -> None:
        if self._status >= 300:
            raise self._refusal()
        reply = self.reply
        if not reply.done:
            self._take_all(self._events.end(), at_ns, 0)
        reply.finish(reply.finish_reason)
        if not reply.finish_reason and not (reply.done and reply.pieces):
            if reply.pieces or (b"data:" in self._opening and not reply.done):
                raise StreamError("truncated", f"the body ended after {len(reply.pieces)} chunks, unfinished")
            if reply.done or not self._opening.strip():
                raise StreamError("empty", f"status {self._status}, but no output")
            raise StreamError("malformed", f"status {self._status}, but no stream: {error_message(self._opening)}")
        if self._inputs and len(reply.results) != self._inputs:
            raise StreamError("malformed", f"{len(reply.results):,} results came for {self._inputs:,} inputs")
        reply.settle()
        self.ended, self._flowing = True, False
