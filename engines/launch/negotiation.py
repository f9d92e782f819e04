"""Finds what a strict server takes, by trying. Servers word their refusals as they please, so none is read."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import msgspec

from deadheat.engines.common.spec import EngineError, RequiredLimits
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.destination import Destination
from deadheat.loadgen.transport.dialect import Reply, StreamError
from deadheat.loadgen.transport.terms import Terms

Ask = Callable[[Destination, Request], Reply]

REFUSALS = ("http_400", "http_422")
_OTHER_CAP_FIELD = "max_completion_tokens"
_RUNNING_TOTALS = "stream_options.continuous_usage_stats"
_LARGER_CAPS = (16, 64, 256)
_LARGEST_CAP = 1024
_WITHOUT = {
    "stream_options": "Token counts are estimated unless it sends them unasked.",
    _RUNNING_TOTALS: "A reply that opens with a tool call may have no TPOT.",
    "temperature": "It samples as it chooses.",
    "temperature=0": "Where the plan asks for greedy text, it samples as it chooses.",
    "ignore_eos": "Its replies may end before their cap.",
    "encoding_format": "Its vectors come as numbers, which take longer to write and send.",
}


def negotiate(destination: Destination, request: Request, demand: RequiredLimits, ask: Ask) -> Terms:
    """A server that takes `request` as it is gets only that. Raises its first refusal if it takes no form of it."""
    trial = _Trial(destination, request, demand, ask)
    try:
        terms, reply = Terms(), ask(destination, request)
    except StreamError as error:
        if error.kind not in REFUSALS or not (plainest := trial.plainest()):
            raise
        terms, reply = trial.with_fields_restored(*plainest)
    if 0 < demand.output_tokens < terms.least_cap:
        raise EngineError(
            f"It takes a cap of {terms.least_cap} output tokens, and refused the {demand.output_tokens} that the plan "
            f"asks for. Raise output_tokens (--output-tokens) to {terms.least_cap}."
        )
    return trial.with_a_cap_that_holds(terms, reply)


def describe(terms: Terms) -> list[str]:
    """What was chosen, in sentences for the user."""
    said = [
        f"It refuses `{name}`, so requests leave that out. {_WITHOUT.get(name, '')}".strip() for name in terms.refused
    ]
    if terms.cap_field != Terms.cap_field:
        said.append(f"It refuses or ignores `max_tokens`, so the cap is sent as `{terms.cap_field}`.")
    if terms.least_cap != Terms.least_cap:
        said.append(
            f"It refuses small caps and takes {terms.least_cap}, so probes and accuracy questions ask for at least "
            "that. Measured requests keep their own caps."
        )
    return said


class _Trial:
    def __init__(self, destination: Destination, request: Request, demand: RequiredLimits, ask: Ask) -> None:
        self._destination, self._request, self._demand, self._ask = destination, request, demand, ask
        self._body = destination.defaults | destination.dialect.body(request, destination.model)

    def plainest(self) -> tuple[Terms, Reply] | None:
        """With no optional field, the first spelling and size of the cap that it takes."""
        optional = ["stream_options", "temperature", "ignore_eos", "encoding_format", *self._destination.defaults]
        refused = [name for name in dict.fromkeys(optional) if name in self._body]
        if "continuous_usage_stats" in self._body.get("stream_options", ()):
            refused.append(_RUNNING_TOTALS)
        # The usual spelling comes first at every size: a server that does not know the other would just ignore it.
        for cap_field in ("max_tokens", _OTHER_CAP_FIELD) if "max_tokens" in self._body else ("max_tokens",):
            for cap in (Terms.least_cap, *self._larger_caps()):
                terms = Terms(cap_field=cap_field, least_cap=cap, refused=tuple(refused))
                if reply := self._reply(terms):
                    return terms, reply
        return None

    def with_fields_restored(self, terms: Terms, reply: Reply) -> tuple[Terms, Reply]:
        for name in terms.refused:
            fuller = replace(terms, refused=tuple(other for other in terms.refused if other != name))
            if found := self._reply(fuller):
                terms, reply = fuller, found
        if "temperature" in terms.refused and self._demand.temperature:
            names = ("temperature=0" if name == "temperature" else name for name in terms.refused)
            narrower = replace(terms, refused=tuple(names))
            if self._reply(narrower, self._demand.temperature):
                terms = narrower
        return terms, reply

    def with_a_cap_that_holds(self, terms: Terms, reply: Reply) -> Terms:
        """Some servers take `max_tokens` and pay it no heed."""
        other = replace(terms, cap_field=_OTHER_CAP_FIELD)
        users_own = {"max_tokens", _OTHER_CAP_FIELD} & self._destination.endpoint.extra_body.keys()
        if users_own or other == terms or "max_tokens" not in self._body or not self._overran(terms, reply):
            return terms
        try:
            found = self._reply(other)
        except StreamError:
            return terms
        return other if found and not self._overran(other, found) else terms

    def _overran(self, terms: Terms, reply: Reply) -> bool:
        return (reply.output_tokens or len(reply.pieces)) > max(self._request.max_tokens, terms.least_cap)

    def _larger_caps(self) -> Iterable[int]:
        asked = min(self._demand.output_tokens, _LARGEST_CAP)
        caps = {asked, _LARGER_CAPS[0], *(cap for cap in _LARGER_CAPS if cap < asked)}
        return sorted(cap for cap in caps if cap > self._request.max_tokens)

    def _reply(self, terms: Terms, temperature: float = 0.0) -> Reply | None:
        """None if it is refused."""
        request = msgspec.structs.replace(self._request, temperature=temperature)
        try:
            return self._ask(replace(self._destination, terms=terms), request)
        except StreamError as error:
            if error.kind not in REFUSALS:
                raise
            return None
