"""Takes a request's own text out of an error that quotes it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from deadheat.loadgen.common.pictures import picture_urls, without_pictures
from deadheat.loadgen.common.request import Request

LEFT_OUT = "[prompt]"
_PROBE = 8
_SHORTEST_QUOTE = 16  # A shorter stretch can be in both by chance.
_FIELDS = "content|prompt|inputs?|input_value|documents|texts?|query|system|instructions"
_TEXT_FIELD = re.compile(rf"""(?:(\\?["'])(?:{_FIELDS})\1\s*:\s*|\b(?:{_FIELDS})=)(?=\[|\\?["'])""")
# A string may be cut short. Its quotes have backslashes where the body that holds it was itself put into a string.
_STRING_OR_BRACKET = re.compile(
    r"""(?P<opens>(?P<slash>\\)?(?P<quote>["']))
    (?P<text>(?(slash) (?:\\\\\\?. | (?!\\(?P=quote)).)* | (?:\\. | (?!(?P=quote)).)* ))
    (?P=opens)? | [\[\]]""",
    re.DOTALL | re.VERBOSE,
)


def without_request(message: str, request: Request) -> str:
    if request.pictures:
        message, request = without_pictures(message, picture_urls(request.messages)), request.text_only()
    texts = _texts([request.prompt, request.inputs])
    forms = {form for text in texts for form in (text, repr(text)[1:-1], *_in_json(text))}
    message = _without_stretches(without_text_fields(message), "\0".join(forms))
    for form in forms:
        if _PROBE <= len(form) < _SHORTEST_QUOTE + _PROBE:  # Too short to be sure of finding as a stretch.
            message = message.replace(form, LEFT_OUT)
        elif 0 < len(form) < _PROBE:  # It may be part of any word, so only quotes around it give it away.
            for quote in ('"', '\\"', "'", "`"):
                message = message.replace(quote + form + quote, quote + LEFT_OUT + quote)
    return message


def without_text_fields(message: str) -> str:
    """Where it quotes a body as JSON or Python writes it. This needs no request, so it serves old recordings too."""
    kept, done = [], 0
    while field := _TEXT_FIELD.search(message, done):
        start, end = _value_at(message, field.end())
        kept += [message[done:start], LEFT_OUT if end > start else ""]
        done = end
    return "".join(kept) + message[done:]


def _value_at(message: str, start: int) -> tuple[int, int]:
    """The span of a string's text, or of a whole list."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(message, start):
        if token["opens"] and not depth:
            return token.span("text")
        depth += {"[": 1, "]": -1}.get(token[0], 0)
        if not depth:
            return start, token.end()
    return start, len(message)


def _in_json(text: str) -> Iterator[str]:
    """Once, and twice for a server that puts the body into a string."""
    for ascii_only in (True, False):
        once = json.dumps(text, ensure_ascii=ascii_only)[1:-1]
        yield from (once, json.dumps(once, ensure_ascii=ascii_only)[1:-1])


def _without_stretches(message: str, sent: str) -> str:
    """A quote may be cut at either end, so any long stretch that is in both goes."""
    kept, done, at = [], 0, 0
    while at + _PROBE <= len(message):
        start, end = at, at + _PROBE
        if message[start:end] in sent:
            for step in (512, 64, 8, 1):
                while end + step <= len(message) and message[start : end + step] in sent:
                    end += step
            while start > done and message[start - 1 : end] in sent:
                start -= 1
        is_quote = end - start >= _SHORTEST_QUOTE
        if is_quote:
            kept += [message[done:start], LEFT_OUT]
            done = end
        at = end if is_quote else at + _PROBE
    return "".join(kept) + message[done:]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([inner for key, inner in value.items() if key not in ("role", "type")])
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _texts(inner)
