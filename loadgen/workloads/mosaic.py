"""Made-up pictures: mosaics in which every pixel is new each time, and which are quick to make at any size.

A PNG is its rows, deflated. So rows of coloured tiles are deflated once, each so that it can follow any other. A
picture is then a draw of those rows, each followed by "the same as above" down to the next, and two checksums.
"""

import struct
import zlib
from base64 import b64encode
from dataclasses import dataclass
from hashlib import blake2b
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from deadheat.loadgen.common.pictures import Pictures, picture_part, text_part
from deadheat.loadgen.common.request import Message, Request
from deadheat.loadgen.workloads.traffic import Traffic

_TILES = 16  # along each side
_DECK = 256  # A byte of a hash draws one.
_AS_IT_IS, _AS_ABOVE = b"\0", b"\2"  # PNG's filters, one of which leads each row
_SIGNATURE, _EIGHT_BIT_RGB = b"\x89PNG\r\n\x1a\n", b"\x08\x02\0\0\0"
_ZLIB_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\0"
_ADLER_MODULUS = 65521


class _Rows(NamedTuple):
    deflated: bytes
    size: int
    adler: int


class Mosaic:
    def __init__(self, width: int, height: int) -> None:
        self._head = _SIGNATURE + _chunk(b"IHDR", struct.pack(">II", width, height) + _EIGHT_BIT_RGB)
        random, heights = Random(0), _shares(height)
        self._deck = [
            _deflate(_AS_IT_IS + b"".join(random.randbytes(3) * pixels for pixels in _shares(width)))
            for _ in range(_DECK)
        ]
        repeats = {rows: _deflate((_AS_ABOVE + bytes(3 * width)) * (rows - 1)) for rows in set(heights)}
        self._repeats = [repeats[rows] for rows in heights]

    def url(self, seed: str) -> str:
        draws = blake2b(seed.encode(), digest_size=len(self._repeats)).digest()
        pieces = [rows for draw, rest in zip(draws, self._repeats, strict=True) for rows in (self._deck[draw], rest)]
        data = b"".join([_ZLIB_HEADER, *(rows.deflated for rows in pieces), _LAST_BLOCK, _adler(pieces)])
        return "data:image/png;base64," + b64encode(self._head + _chunk(b"IDAT", data) + _chunk(b"IEND", b"")).decode()


@dataclass(frozen=True)
class WithMosaics:
    """Puts pictures in each user message. They follow its text, so that a shared prefix stays one."""

    traffic: Traffic
    pictures: Pictures
    mosaic: Mosaic
    seed: str

    def conversation(self, index: int) -> list[Request]:
        requests: list[Request] = []
        history: list[Message] = []
        names: list[str] = []
        for number, request in enumerate(self.traffic.conversation(index)):
            if not request.call_number:  # A further call has the history of its turn's first, and adds nothing to it.
                before, named_before = [*history, *request.messages[len(history) : -1]], names
            asked = request.messages[-1]
            own = [f"{self.seed}/picture/{index}/{number}/{place}" for place in range(self.pictures.number)]
            parts = [text_part(asked["content"]), *(picture_part(self.mosaic.url(name)) for name in own)]
            messages = [*before, asked | {"content": parts}]
            named = [*named_before, *(f"{self.pictures}/{name}" for name in own)]
            if not request.call_number:
                history, names = messages, named
            # Each engine makes its own number of tokens of a picture, so we have no count.
            requests.append(replace(request, prompt=messages, prompt_tokens=None, pictures=tuple(named)))
        return requests


def _shares(pixels: int) -> list[int]:
    """The sizes of the tiles along one side."""
    return [size for tile in range(_TILES) if (size := len(range(tile, pixels, _TILES)))]


def _deflate(rows: bytes) -> _Rows:
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    return _Rows(packer.compress(rows) + packer.flush(zlib.Z_FULL_FLUSH), len(rows), zlib.adler32(rows))


def _adler(pieces: list[_Rows]) -> bytes:
    """The checksum of all the rows from those of the pieces. Python's zlib has no `adler32_combine`."""
    low, high = 1, 0
    for rows in pieces:
        high += (rows.adler >> 16) + rows.size * (low - 1)
        low += (rows.adler & 0xFFFF) - 1
    return struct.pack(">HH", high % _ADLER_MODULUS, low % _ADLER_MODULUS)


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(data, zlib.crc32(kind)))
