"""Gives a user's picture a few new pixels without encoding it again, so that no engine's cache knows it.

It is saved once as a JPEG whose blocks do not depend on each other, and cut open at its middle block. Any block that
was encoded in the same way fits the gap.
"""

import io
import itertools
import re
from base64 import b64encode
from functools import lru_cache
from hashlib import blake2b
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

_BLOCK = 16  # pixels along a side
_QUALITY = 85
_START_OF_SCAN, _COMMENT = b"\xff\xda", b"\xff\xfe"
_END_OF_BLOCK = re.compile(rb"\xff[\xd0-\xd7\xd9]")  # a restart marker, or the end of the picture
_BASE64_GROUP = 3  # Pieces of whole groups can be encoded apart, and joined as text.


def cut_open(picture: "Image") -> tuple[str, str]:
    """What comes before and after the stamp, in the data URL of an RGB picture."""
    header, scan = _encode(picture)
    ends = list(_END_OF_BLOCK.finditer(scan))
    middle = picture.height // 2 // _BLOCK * -(-picture.width // _BLOCK) + picture.width // 2 // _BLOCK
    before, after = scan[: ends[middle - 1].end()] if middle else b"", scan[ends[middle].start() :]
    filler = b" " * (-(len(header) + 4 + len(before)) % _BASE64_GROUP)
    comment = _COMMENT + (2 + len(filler)).to_bytes(2) + filler
    head = header.replace(_START_OF_SCAN, comment + _START_OF_SCAN) + before
    return "data:image/jpeg;base64," + b64encode(head).decode(), b64encode(after).decode()


@lru_cache(maxsize=8)
def stamp(seed: str) -> str:
    """One block in four colours. Those outlast an engine's scaling better than noise would."""
    from PIL import Image

    def block(attempt: int) -> bytes:
        colours = Image.frombytes("RGB", (2, 2), blake2b(f"{seed}/{attempt}".encode(), digest_size=12).digest())
        return _encode(colours.resize((_BLOCK, _BLOCK), Image.Resampling.NEAREST))[1][:-2]

    return b64encode(next(each for each in map(block, itertools.count()) if len(each) % _BASE64_GROUP == 0)).decode()


def _encode(picture: "Image") -> tuple[bytes, bytes]:
    """A JPEG's header, and its blocks."""
    picture.save(file := io.BytesIO(), "JPEG", quality=_QUALITY, subsampling="4:2:0", restart_marker_blocks=1)
    whole = file.getvalue()
    length_at = whole.index(_START_OF_SCAN) + len(_START_OF_SCAN)
    scan_at = length_at + int.from_bytes(whole[length_at : length_at + 2])
    return whole[:scan_at], whole[scan_at:]
