"""The measuring client is our own, so once per launch it is checked against the engine's official one."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple
from unittest.mock import patch
from urllib.parse import parse_qsl

import msgspec

from deadheat.engines.adapters.base import OfficialClient
from deadheat.engines.dialects.delta import words_in
from deadheat.engines.launch.readiness import FIRST_REQUEST
from deadheat.loadgen.common.request import APIS, Api
from deadheat.loadgen.transport.destination import Destination
from deadheat.loadgen.transport.dialect import StreamError
from deadheat.loadgen.transport.single import send_one

_REQUEST = msgspec.structs.replace(FIRST_REQUEST, max_tokens=8)
_TIMEOUT_S = 60


class Disagreement(NamedTuple):
    warning: str
    quote: str
    """The replies or the error. They are kept apart, since a published report leaves them out."""


@dataclass
class _Heard:
    text: str = ""
    tokens: int | None = None

    def __str__(self) -> str:
        return repr(self.text) + ("" if self.tokens is None else f" in {self.tokens} tokens")


def second_opinion(destination: Destination, api: Api, clients: Sequence[OfficialClient]) -> Disagreement | None:
    """None if both clients hear the same answer to one greedy request."""
    client = next((name for name in clients if find_spec(name.replace("-", "_"))), None)
    is_greedy = "temperature" in destination.fitted({"temperature": 0})
    if client is None or not is_greedy:
        return None
    try:
        reply = send_one(destination, _REQUEST, _TIMEOUT_S)
    except StreamError as error:
        return Disagreement(f"No second opinion on {api}: our own request failed.", f"{error.kind}: {error.message}")
    try:
        theirs = _CLIENTS[client](destination, api)
    except Exception as error:  # Whatever another library raises, the race can go on without it.
        return Disagreement(
            f"No second opinion on {api}: the {client} client failed.", f"{type(error).__name__}: {error}"
        )
    ours = _Heard("".join(reply.pieces), reply.output_tokens)
    # The official client does not add reasoning that is counted apart.
    counts = (None, ours.tokens, (ours.tokens or 0) - (reply.reasoning_tokens or 0))
    if ours.text == theirs.text and (ours.tokens is None or theirs.tokens in counts):
        return None
    return Disagreement(
        f"For one greedy {api} request, the {client} client and deadheat read different replies. "
        "Either the engine does not repeat itself at temperature 0, or one client misreads its stream.",
        f"deadheat read {ours} and the {client} client read {theirs}.",
    )


def _ask_openai(destination: Destination, api: Api) -> _Heard:
    import openai

    endpoint = destination.endpoint
    address, _, query = endpoint.address("/v1/completions").partition("?")
    # Left alone, the client would send this server the OpenAI account that it finds in the environment.
    headers: dict[str, Any] = dict.fromkeys(("Authorization", "OpenAI-Organization", "OpenAI-Project"), openai.Omit())
    spelled = {name.lower(): name for name in headers}
    headers |= {spelled.get(name, name): value for name, value in endpoint.request_headers.items()}
    cap = max(_REQUEST.max_tokens, destination.terms.least_cap)
    fields: dict[str, Any] = {"max_tokens": cap, "stream_options": {"include_usage": True}}
    if api == "responses":
        fields = {"max_output_tokens": cap, "store": False}
    request: dict[str, Any] = {
        "model": destination.model,
        "stream": True,
        "extra_headers": headers,
        "extra_query": dict(parse_qsl(query, keep_blank_values=True)),
        "extra_body": destination.fitted(fields | {"temperature": 0}),
    }
    heard = _Heard()
    with openai.OpenAI(
        base_url=address.removesuffix("/completions"),
        api_key="unused",
        max_retries=0,
        timeout=_TIMEOUT_S,
        http_client=openai.DefaultHttpxClient(
            verify=endpoint.tls and endpoint.tls_context(), trust_env=False, follow_redirects=False
        ),
    ) as client:
        if api == "responses":
            return _hear_responses(client.responses.create(input=str(_REQUEST.prompt), **request))
        is_chat = APIS[api].carries_messages
        create: Any = client.chat.completions.create if is_chat else client.completions.create
        prompt = {"messages": _REQUEST.messages} if is_chat else {"prompt": _REQUEST.prompt}
        # OpenAI is retiring raw completions for its own models. The engines still serve them.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            chunks = create(**prompt, **request)
        for chunk in chunks:
            for choice in chunk.choices or ():
                heard.text += _delta_text(choice.delta) if is_chat else choice.text or ""
            if chunk.usage and chunk.usage.completion_tokens:
                heard.tokens = chunk.usage.completion_tokens
    return heard


def _hear_responses(events: Any) -> _Heard:
    heard = _Heard()
    for event in events:
        if event.type.endswith(".delta"):
            heard.text += event.delta
        elif usage := getattr(getattr(event, "response", None), "usage", None):
            heard.tokens = usage.output_tokens
    return heard


def _delta_text(delta: object) -> str:
    fields = ("content", "reasoning", "reasoning_content", "reasoning_text", "thinking", "reasoning_details")
    return words_in(next(filter(None, (getattr(delta, name, None) for name in fields)), ""))


def _ask_text_generation(destination: Destination, api: Api) -> _Heard:
    from text_generation import Client

    endpoint = destination.endpoint
    client = Client(endpoint.address("/"), headers=endpoint.request_headers, timeout=_TIMEOUT_S)
    heard = _Heard()
    with patch.dict(os.environ, no_proxy="*"):  # It has no other switch, and must go where the load goes.
        events = list(client.generate_stream(_REQUEST.prompt, max_new_tokens=_REQUEST.max_tokens))
    for event in events:
        heard.text += "" if event.token.special else event.token.text
        if event.details:
            heard.tokens = event.details.generated_tokens
    return heard


_CLIENTS: dict[OfficialClient, Callable[[Destination, Api], _Heard]] = {
    "openai": _ask_openai,
    "text-generation": _ask_text_generation,
}
