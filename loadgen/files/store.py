"""Rows kept on disk, so that a file of any size takes no memory and any worker can read any row."""

import os
import struct
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from loadgen.errors import InputError

Row = TypeVar("Row")

_SPAN = struct.Struct("<QI")  # where a row starts, and its size


@dataclass(frozen=True)
class RowStore(Generic[Row]):
    """Holds nothing open, so it can be pickled and needs no closing."""

    kind: type[Row]
    rows_file: Path
    spans_file: Path
    length: int
    digest: str

    @classmethod
    def write(cls, kind: type[Row], rows: Iterable[Row], scratch: Path) -> "RowStore[Row]":
        digest, length, start = blake2b(digest_size=8), 0, 0
        try:
            scratch.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix="rows-", dir=scratch.absolute()))
            with (folder / "rows").open("wb") as rows_file, (folder / "spans").open("wb") as spans_file:
                for packed in map(msgspec.msgpack.encode, rows):
                    rows_file.write(packed)
                    spans_file.write(_SPAN.pack(start, len(packed)))
                    digest.update(packed)
                    start += len(packed)
                    length += 1
        except OSError as error:
            raise InputError(f"Could not write to {scratch}: {error.strerror}. Make room, or set first_rows.") from None
        return cls(kind, folder / "rows", folder / "spans", length, digest.hexdigest())

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Row:
        start, size = _SPAN.unpack(_read(self.spans_file, index * _SPAN.size, _SPAN.size))
        return msgspec.msgpack.decode(_read(self.rows_file, start, size), type=self.kind)

    def __iter__(self) -> Iterator[Row]:
        decode = msgspec.msgpack.Decoder(self.kind).decode
        with self.rows_file.open("rb") as rows, self.spans_file.open("rb") as spans:
            while span := spans.read(_SPAN.size):
                yield decode(rows.read(_SPAN.unpack(span)[1]))


def _read(file: Path, start: int, size: int) -> bytes:
    descriptor = os.open(file, os.O_RDONLY)
    try:
        return os.pread(descriptor, size, start)
    finally:
        os.close(descriptor)
