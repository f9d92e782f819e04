"""Finds a user's file and opens it, whether or not it is gzipped."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from urllib.parse import unquote

from loadgen.encoding import encoding_of
from loadgen.errors import InputError
from loadgen.limits import MIB

_HUB_ADDRESS = re.compile(
    r"hf://(?:(?P<kind>dataset|space|model)s/)?(?P<repository>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:convert|pr)/\w+|[^/]+))?/(?P<file>.+)"
)


def name_of(source: str) -> str:
    """Without the folder, which a shared report should not show."""
    return PurePath(source).name


@contextmanager
def open_bytes(source: str) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    path = _download(source) if source.startswith("hf://") else Path(source).expanduser()
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{source} is a damaged gzip file ({error}). Copy or compress it again.") from None
    except OSError as error:
        raise InputError(f"Could not read {source}: {error.strerror or error}. Check that it names a file.") from None


@contextmanager
def as_text(file: io.BufferedReader | gzip.GzipFile, name: str) -> Iterator[io.TextIOWrapper]:
    """Every kind of line end comes out as a line feed."""
    sample = bytearray(file.read(MIB))
    # Half a character would rule out the right encoding. In none of them do two low bytes end in one.
    while not sample[-2:].isascii() and (more := file.read(2)):
        sample += more
    file.seek(0)
    try:
        with io.TextIOWrapper(file, encoding_of(bytes(sample), name)) as text:
            yield text
    except UnicodeDecodeError as error:
        around = error.object[max(0, error.start - 20) : error.end + 20]
        raise InputError(f"{name} begins as {error.encoding}, but {around!r} is not. Save it as UTF-8.") from None


def _download(address: str) -> Path:
    from huggingface_hub import hf_hub_download

    parts = _HUB_ADDRESS.fullmatch(address)
    if not parts:
        raise InputError(f"{address} does not name a file. Write it as hf://datasets/OWNER/NAME/PATH.")
    revision = parts["revision"] and unquote(parts["revision"])
    try:
        return Path(hf_hub_download(parts["repository"], parts["file"], repo_type=parts["kind"], revision=revision))
    except Exception as error:  # Which HTTP library's errors these are depends on the hub client's version.
        raise InputError(
            f"The hub gave no file for {address} ({type(error).__name__}). Check the address "
            "(hf://datasets/OWNER/NAME/PATH), and set HF_TOKEN if the data set is private or gated."
        ) from None
