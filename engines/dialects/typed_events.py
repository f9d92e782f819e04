"""What the Responses and Messages dialects share. Both are told in chat's terms, and both name every event."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from deadheat.loadgen.transport.dialect import StreamError

Event = TypeVar("Event")

ALWAYS_SENT = ("tools", "tool_choice")


def decoded(decode: Callable[[bytes], Event], event: bytes, telling: tuple[bytes, ...]) -> Event:
    """The transport passes over a named event that cannot be read. One with a `telling` name must not be lost so."""
    try:
        return decode(event)
    except msgspec.DecodeError as error:
        if (name := getattr(event, "name", b"")) in telling:
            raise StreamError("malformed", f"unreadable {name.decode()} event ({error})") from None
        raise


def schema_format(response_format: dict[str, Any]) -> dict[str, Any]:
    """Chat's `response_format`, flattened. Any JSON object is asked for by a schema, which every engine reads."""
    match response_format:
        case {"type": "json_schema", "json_schema": dict(described)}:
            return {"type": "json_schema", "name": "answer"} | described
        case {"type": "json_object"}:
            return {"type": "json_schema", "name": "answer", "schema": {"type": "object"}}
    return response_format
