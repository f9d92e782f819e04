"""Cuts a response body into events: bytes in, bytes out, wherever the network split them."""

from codecs import BOM_UTF8

from deadheat.loadgen.common import limits
from deadheat.loadgen.transport.dialect import Framing, StreamError

_CR, _LF = b"\r\n"

LONE_ENDING = b"\n\n\r\n"
LONE_OPENINGS = {len(b"%x\r\n\r\n" % size) + size: b"%x\r\ndata: " % size for size in range(9, 2048)}
"""Nearly every read is a lone event: an HTTP chunk of one line of JSON. This is how one of each length opens."""


def lone_read(event: bytes) -> bytes:
    return b"%x\r\ndata: %b\n\n\r\n" % (len(b"data: \n\n") + len(event), event)


class NamedEvent(bytes):
    """The data of an event that has an `event:` field, other than the default `message`."""

    name: bytes


class _Lines:
    """Splits on LF, CRLF and CR alone. It never decodes, so no Unicode separator can end a line."""

    __slots__ = ("_after_cr", "_partial")

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False

    def _lines(self, data: bytes) -> list[bytes]:
        if not data:
            return []
        ends_cr_lf = self._after_cr and data[0] == _LF
        self._after_cr = data[-1] == _CR
        lines = data.splitlines()
        rest = b"" if data[-1] in (_CR, _LF) else lines.pop()
        if ends_cr_lf:
            del lines[0]
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        _check_size(max([len(self._partial), *map(len, lines)]))
        return lines


class JsonLines(_Lines):
    """One event a line."""

    __slots__ = ()
    between_events = False

    def feed(self, data: bytes) -> list[bytes]:
        return [line for line in self._lines(data) if line.strip()]

    def end(self) -> list[bytes]:
        return self.feed(b"\n")


class EventStream(_Lines):
    """Server-sent events, as the WHATWG standard reads them."""

    __slots__ = ("_at_start", "_data", "_name", "_size", "between_events")

    def __init__(self) -> None:
        super().__init__()
        self._data: list[bytes] = []
        self._size = 0
        self._name = b""
        self._at_start = True
        self.between_events = True

    def feed(self, data: bytes) -> list[bytes]:
        if self.between_events and data.startswith(b"data: ") and data.endswith(b"\n\n") and _CR not in data:
            events = data[6:-2].split(b"\n\ndata: ")  # Nearly always, whole events of one line each.
            if data.count(b"\n") == 2 * len(events) and all(map(bytes.strip, events)):
                self._at_start = False
                _check_size(max(map(len, events)))
                return events

        events = []
        for line in self._lines(data):
            if self._at_start:
                line, self._at_start = line.removeprefix(BOM_UTF8), False
            if line:
                self._take_field(line)
            elif event := self._take_event():
                events.append(event)
        self.between_events = not (self._partial or self._after_cr or self._data or self._name)
        return events

    def end(self) -> list[bytes]:
        return []  # The standard drops an event that was never closed.

    def _take_field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        if name == b"error":  # Older llama.cpp's own field, which the standard would pass over.
            self._name, name = name, b"data"
        if name == b"data":
            self._data.append(value.removeprefix(b" "))
            self._size += len(line)
            _check_size(self._size)
        elif name == b"event":
            self._name = value.removeprefix(b" ")

    def _take_event(self) -> bytes:
        event, name = b"\n".join(self._data), self._name
        self._data, self._size, self._name = [], 0, b""
        if not event.strip():
            event = b"an error event with no data" if name == b"error" else b""
        if name in (b"", b"message"):
            return event
        named = NamedEvent(event)
        named.name = name
        return named


class WholeBody:
    """A reply that is not streamed: its whole body is one event."""

    __slots__ = ("_parts",)
    between_events = False

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def feed(self, data: bytes) -> list[bytes]:
        self._parts.append(data)
        return []

    def end(self) -> list[bytes]:
        body, self._parts = b"".join(self._parts), []
        return [body] if body.strip() else []


FRAMERS: dict[Framing, type[EventStream | JsonLines | WholeBody]] = {
    "sse": EventStream,
    "ndjson": JsonLines,
    "json": WholeBody,
}


def _check_size(size: int) -> None:
    if size > limits.EVENT_BYTES:
        raise StreamError("event_too_large", f"event too large: over {limits.EVENT_BYTES // limits.MIB} MiB")
