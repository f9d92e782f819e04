"""Finds where a record has pictures, and what it gives for each.

While a record is read, a message's content stays text, and its pictures are listed beside it under PICTURES. Each
place is counted from the end of that text, since a context or a marker may yet be put in front.
"""

from typing import Any, NamedTuple

from deadheat.loadgen.common.request import Message
from deadheat.loadgen.files.common.record import Unusable
from deadheat.loadgen.files.prompts.rows import PICTURES

FIELDS = ("image", "images", "image_url")
_BLOCKS = ("image_url", "input_image", "image")
_INSIDE = ("bytes", "data", "image_url", "url", "image", "source", "path")
_MARK = "<image>"  # LLaVA's, in the text


class Place(NamedTuple):
    before_end: int
    """How many characters of the message's text follow the picture."""
    given: object
    """None if the message only marks the place, and the picture is in a field of the record."""


def is_picture(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in _BLOCKS


def given_in(value: Any) -> object:
    """Each API wraps a picture in objects of its own, and so does the datasets library."""
    while isinstance(value, dict):
        if value.get("file_id"):
            raise Unusable("a picture that only its host holds")
        value = next((value[name] for name in _INSIDE if value.get(name)), None)
    return value


def each_given(cell: object) -> list[object]:
    return [given_in(value) for value in (cell if isinstance(cell, list) else [cell])]


def place_pictures(messages: list[Message], pictures: list[object]) -> None:
    """A record's own pictures go where its messages mark places for them, or else ahead of the first question."""
    asked = [message for message in messages if message["role"] == "user"]
    if not any(place.given is None for message in asked for place in message.get(PICTURES, ())):
        for message in asked:
            if _MARK in message["content"] and PICTURES not in message:
                texts = message["content"].split(_MARK)
                message["content"] = "".join(texts)
                message[PICTURES] = [Place(sum(map(len, texts[at:])), None) for at in range(1, len(texts))]
    lists = [message[PICTURES] for message in asked if PICTURES in message]
    marked = [(places, at) for places in lists for at, place in enumerate(places) if place.given is None]
    if not marked:
        ahead = [Place(len(asked[0]["content"]), given) for given in pictures]
        asked[0][PICTURES] = [*ahead, *asked[0].get(PICTURES, ())]
    elif len(marked) != len(pictures):
        raise Unusable("more or fewer pictures than its messages have places for")
    for (places, at), given in zip(marked, pictures, strict=False):
        places[at] = places[at]._replace(given=given)
