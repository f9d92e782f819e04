"""A server, its dialect and its model: all that it takes to turn a request into bytes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from loadgen.dialect import Dialect
from loadgen.endpoint import Endpoint
from loadgen.request import Request


@dataclass(frozen=True)
class Destination:
    endpoint: Endpoint
    dialect: Dialect
    model: str

    @cached_property
    def address(self) -> str:
        return self.endpoint.address(self.dialect.path)

    @cached_property
    def _head(self) -> bytes:
        headers = {
            "host": self.endpoint.authority,
            "user-agent": "deadheat",
            "content-type": "application/json",
            "accept": "text/event-stream, */*",
            "accept-encoding": "identity",
        } | self.endpoint.request_headers
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST {self.endpoint.path(self.dialect.path)} HTTP/1.1\r\n{lines}".encode()

    def body(self, request: Request) -> bytes:
        return msgspec.json.encode(_overlay(self.dialect.body(request, self.model), self.endpoint.extra_body))

    def message(self, body: bytes) -> bytes:
        return b"%bcontent-length: %d\r\n\r\n%b" % (self._head, len(body), body)


def _overlay(body: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """Nested tables are merged, so that one extra option does not wipe out the dialect's."""
    merged = body | extra
    for key, value in extra.items():
        if isinstance(value, dict) and isinstance(body.get(key), dict):
            merged[key] = _overlay(body[key], value)
    return merged
