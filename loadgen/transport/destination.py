"""A server, its dialect and its model: all that it takes to turn a request into bytes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from deadheat.loadgen.common.endpoint import Endpoint
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.dialect import Dialect
from deadheat.loadgen.transport.terms import Terms, merge_patch


@dataclass(frozen=True)
class Destination:
    endpoint: Endpoint
    dialect: Dialect
    model: str
    defaults: dict[str, Any] = field(default_factory=dict)
    """Fields that a request gets unless it sets them itself."""
    terms: Terms = field(default_factory=Terms)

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
        } | self.endpoint.headers_for(self.dialect.path)
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST {self.endpoint.path(self.dialect.path)} HTTP/1.1\r\n{lines}".encode()

    def body(self, request: Request) -> bytes:
        return msgspec.json.encode(self.fitted(self.dialect.body(request, self.model)))

    def fitted(self, body: dict[str, Any]) -> dict[str, Any]:
        """The body as this server takes it. The user's `extra_body` has the last word."""
        return merge_patch(self.terms.applied_to(self.defaults | body), self.endpoint.extra_body)

    def message(self, body: bytes) -> bytes:
        return b"%bcontent-length: %d\r\n\r\n%b" % (self._head, len(body), body)
