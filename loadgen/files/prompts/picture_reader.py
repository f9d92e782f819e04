"""Reads the pictures that a prompt file holds or names, so that a request carries each one whole.

No address is ever fetched or passed on, and a name reaches only pictures in the prompt file's own folder.
"""

import io
import os
import re
import warnings
from base64 import b64decode, b64encode
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING

from deadheat.loadgen.common import limits
from deadheat.loadgen.files.common.record import Unusable
from deadheat.loadgen.files.formats.source import shards_of
from deadheat.loadgen.files.prompts.rows import Picture
from deadheat.loadgen.files.prompts.stamping import cut_open

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF")
_BARE_BASE64 = ("/9j/", "iVBORw0KGgo", "UklGR", "R0lGOD")  # how each of those begins
_ADDRESS = re.compile(r"\s*([a-z][a-z0-9+.-]*:)?//", re.IGNORECASE)
_LARGEST_FILE = 32 * limits.MIB
_DAMAGED = "a picture that is not a whole JPEG, PNG, WebP or GIF"
_TOO_LARGE = f"a picture of over {limits.PICTURE_SIDE:,} pixels a side or {_LARGEST_FILE // limits.MIB} MiB"


class PictureReader:
    def __init__(self, source: str, *, untouched: bool) -> None:
        self._source, self._untouched = source, untouched
        self._folder: Path | None = None

    def read(self, given: object, before_end: int) -> Picture:
        """`given` is a picture's bytes, a data URL, base64 or a file's name. Raises Unusable."""
        content = self._content(given)
        image, kind = _decode(content)
        head, tail = (f"data:{kind};base64,{b64encode(content).decode()}", "") if self._untouched else cut_open(image)
        name = blake2b(content, digest_size=8).hexdigest()
        return Picture(before_end=before_end, name=name, width=image.width, height=image.height, head=head, tail=tail)

    def _content(self, given: object) -> bytes:
        if isinstance(given, bytes):
            return given
        if not isinstance(given, str) or not given:
            raise Unusable("a picture that the row does not hold")
        if given.startswith(("data:", *_BARE_BASE64)):
            try:
                return b64decode(given.rpartition(",")[2])
            except ValueError:
                raise Unusable(_DAMAGED) from None
        if _ADDRESS.match(given):
            raise Unusable("a picture's address, which is never fetched: save it beside the prompt file, and name that")
        return self._from_folder(given)

    def _from_folder(self, name: str) -> bytes:
        folder = self._folder = self._folder or _folder_of(self._source)
        try:
            path = Path(os.path.realpath(folder / name))  # A link is judged by where it leads.
            if not path.is_relative_to(folder) or any(part[0] == "." for part in path.relative_to(folder).parts):
                raise Unusable("a picture that is hidden or lies outside the prompt file's folder")
            if path.is_file():
                with path.open("rb") as file:
                    return file.read(_LARGEST_FILE + 1)
        except (OSError, ValueError):
            pass
        raise Unusable("a picture's file that is missing from the prompt file's folder, or cannot be read")


def _folder_of(source: str) -> Path:
    if "://" not in source:
        whole, shards = Path(source).expanduser(), [Path(shard.address) for shard in shards_of(source)]
        folders = {whole} if whole.is_dir() else {shard.parent for shard in shards}
        folder = folders.pop().resolve()
        if not folders and all(shard.is_file() for shard in shards) and not folder.is_relative_to("/dev"):
            return folder
    raise Unusable("a picture's file name, in prompts that do not come from one folder on this machine")


def _decode(content: bytes) -> tuple["Image", str]:
    """Its pixels, upright and on white, and its media type. Some engines crash on a broken picture."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(content), formats=_FORMATS) as opened:
            if max(opened.size) > limits.PICTURE_SIDE or len(content) > _LARGEST_FILE:
                raise Unusable(_TOO_LARGE)
            kind = Image.MIME["JPEG" if opened.format == "MPO" else str(opened.format)]
            upright = ImageOps.exif_transpose(opened).convert("RGBA")
    except Unusable:
        raise
    except Image.DecompressionBombError:
        raise Unusable(_TOO_LARGE) from None
    except Exception:  # Each of Pillow's decoders has errors of its own.
        raise Unusable(_DAMAGED) from None
    plain = Image.new("RGB", upright.size, "white")
    plain.paste(upright, mask=upright)
    return plain, kind
