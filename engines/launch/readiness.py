"""Waiting for an engine. It is ready when it has given a token or a result, whatever its health route says."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import msgspec

from deadheat.engines.common.client import Client
from deadheat.engines.common.spec import EngineError, RequiredLimits
from deadheat.engines.launch.negotiation import negotiate
from deadheat.loadgen.common.pauses import Since
from deadheat.loadgen.common.request import APIS, Api, Request
from deadheat.loadgen.transport.destination import Destination
from deadheat.loadgen.transport.dialect import Dialect, Reply, StreamError
from deadheat.loadgen.transport.single import send_one
from deadheat.loadgen.transport.terms import Terms

# Any model goes on with this, as chat or raw text. More than one token, since a first one may print nothing.
FIRST_REQUEST = Request(prompt="Count from one to twenty: one, two, three,", max_tokens=4)

T = TypeVar("T")

_POLL_S = 0.1
_SERVER_BUSY = frozenset({"http_429", "http_502", "http_503", "http_504", "overloaded", "timeout"})
_NOT_LISTENING = frozenset({"connect", "truncated"})  # Docker's port proxy accepts, then hangs up.
_KEY_ADVICE = "Authentication failed. Check the key that `api_key_env` (--api-key-env) names, and `headers`."
_ADVICE = {
    "http_401": _KEY_ADVICE,
    "http_403": _KEY_ADVICE,
    "http_404": "Check the url, the model's name, and that the server offers this `api`.",
    "connect": "Nothing can be reached there. Check the url, and that the server is running.",
    "tls": "For a certificate from a private authority set `ca_file`; `insecure = true` skips the check. "
    "If the server does not speak TLS, use http://.",
}


def suited_to(api: Api, request: Request, batch: int = 1) -> Request:
    """A probe as it is, or with its prompt as each of the inputs if the API takes those."""
    if APIS[api].work == "generate":
        return request
    return msgspec.structs.replace(request, inputs=(str(request.prompt),) * batch)


class Refusal(EngineError):
    """The server gave an answer that waiting will not change."""

    def __init__(self, error: StreamError) -> None:
        advice = _ADVICE.get(error.kind, "Check `model`, `api` and `extra_body` against what it accepts.")
        if "ca_file" in error.message:  # The transport has given this advice already.
            advice = ""
        super().__init__(f"A first request failed ({error.kind}): {error.message}\n{advice}".rstrip())


class _Stopwatch:
    """A dialect that notes when it first read output."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self.path, self.framing = dialect, dialect.path, dialect.framing
        self.first_output: float | None = None

    def body(self, request: Request, model: str) -> dict[str, Any]:
        return self._dialect.body(request, model)

    def read(self, event: bytes, reply: Reply) -> str:
        output = self._dialect.read(event, reply)
        if output and self.first_output is None:
            self.first_output = time.monotonic()
        return output


@dataclass(frozen=True, kw_only=True)
class Wait:
    since: float
    timeout_s: float
    on_status: Callable[[str], None]
    raise_if_dead: Callable[[], None] = lambda: None
    pauses: Since = field(default_factory=Since)

    def until_listening(self, client: Client, health_route: str) -> None:
        def ask() -> None:
            try:
                client.get(health_route, timeout_s=2)
            except StreamError as error:
                if error.kind != "http_404":  # Something answers, though it has no such route.
                    raise

        try:
            self._retry(ask, _SERVER_BUSY | _NOT_LISTENING)
        except StreamError as error:
            raise Refusal(error) from None

    def until_generating(self, destination: Destination, api: Api, demand: RequiredLimits) -> tuple[Terms, float]:
        """What the server takes, and the seconds until its first token came, or its first results."""
        self.on_status(f"waiting for a first {'token' if APIS[api].work == 'generate' else 'reply'}")
        arrivals: list[float] = []

        def ask(destination: Destination, request: Request) -> Reply:
            watch = _Stopwatch(destination.dialect)
            watched = replace(destination, dialect=watch)
            reply = self._retry(lambda: send_one(watched, request, max(self._left_s, 1)), _SERVER_BUSY)
            # A reply may be all hidden reasoning, and then only its count, if any, shows that there were tokens.
            if reply.pieces or reply.results or reply.output_tokens or "stream_options" in destination.terms.refused:
                arrivals.append(watch.first_output or time.monotonic())
            return reply

        request = suited_to(api, msgspec.structs.replace(FIRST_REQUEST, ignore_eos=demand.ignore_eos), demand.batch)
        try:
            terms = negotiate(destination, request, demand, ask)
        except StreamError as error:
            raise Refusal(error) from None
        if not arrivals:
            raise Refusal(StreamError("empty", f"{destination.address} ended its stream without a token"))
        return terms, arrivals[0] - self.since

    @property
    def _left_s(self) -> float:
        return self.since + self.timeout_s + self.pauses.paused_s - time.monotonic()

    def _retry(self, attempt: Callable[[], T], passing: frozenset[str]) -> T:
        pause_s = _POLL_S
        while True:
            self.raise_if_dead()
            try:
                return attempt()
            except StreamError as error:
                if error.kind not in passing:
                    raise
                if self._left_s <= 0:
                    raise EngineError(
                        f"It was not ready after {self.timeout_s:g} s ({error.kind}: {error.message}).\n"
                        "If it only needs longer, raise `startup_timeout_s`."
                    ) from None
                if error.kind == "http_429":
                    pause_s = min(pause_s * 2, 5)
            time.sleep(pause_s)
