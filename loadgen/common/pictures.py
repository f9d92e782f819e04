"""Pictures as a request carries them: data URLs, in OpenAI's `image_url` parts."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from deadheat.loadgen.common.request import Message

LEFT_OUT = "[picture]"
_DATA_URL = re.compile(r"data:image\\*/[\w.+-]+;base64,[\w+/=\\]*")
_BASE64 = re.compile(r"[A-Za-z0-9+/\\]{16,}=*")
_PROBE = 12
# The hungriest of the common models scale any picture up to thirteen tiles of 256 tokens, or take one token for
# each square of 16 pixels, up to a limit of their own.
_TILED_TOKENS, _PATCH_PIXELS, _MOST_TOKENS = 3500, 16, 17_000


class Pictures(NamedTuple):
    """So many pictures of one size in a request."""

    number: int
    width: int
    height: int

    @property
    def room(self) -> int:
        """Tokens of context to leave for them. Only the engine knows how many they will take, so this is generous."""
        patches = (math.ceil(self.width / _PATCH_PIXELS) + 1) * math.ceil(self.height / _PATCH_PIXELS)
        return self.number * min(max(patches, _TILED_TOKENS), _MOST_TOKENS)

    def __str__(self) -> str:
        return f"{self.number} picture{'' if self.number == 1 else 's'} of {self.width} × {self.height}"


def picture_part(url: str) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": url}}


def text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def picture_urls(messages: Sequence[Message]) -> list[str]:
    parts = (part for message in messages if isinstance(message["content"], list) for part in message["content"])
    return [part["image_url"]["url"] for part in parts if "image_url" in part]


def without_pictures(text: str, sent: Sequence[str] = ()) -> str:
    """Data URLs go by their form. A quote that lacks its beginning goes if it is from one of the URLs `sent`."""

    def unless_sent(found: re.Match[str]) -> str:
        run = found[0].replace("\\", "")
        return LEFT_OUT if any(run[-_PROBE:] in url for url in sent) else found[0]

    text = _DATA_URL.sub(LEFT_OUT, text)
    return _BASE64.sub(unless_sent, text) if sent else text
