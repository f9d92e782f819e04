"""One row of a user's file, whatever its format."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.limits import MIB
from deadheat.loadgen.common.pictures import without_pictures

PLAIN_TEXT = "line of text"
"""The one field of a record that is only a string."""

LARGEST_RECORD = 64 * MIB
BLOCK_ROWS = 2048  # Larger blocks are slower, as they outlive the garbage collector's quick passes.


@lru_cache(maxsize=1024)
def key(name: str) -> str:
    """`Request tokens`, `request_tokens` and `RequestTokens` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def keyed(fields: dict[str, Any]) -> dict[str, Any]:
    return {key(name): value for name, value in fields.items()}


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "none"


def shown(value: object) -> str:
    text = without_pictures(repr(value))
    return text if len(text) <= 80 else f"{text[:77]}..."


@dataclass(frozen=True)
class Wanted:
    """What the caller will look for, which tells a table's header from a title above it."""

    columns: Collection[Collection[str]]
    """The names that each column may go by."""
    advice: str
    plain_text: bool = False

    def named_in(self, cells: Iterable[str]) -> bool:
        keys = set(map(key, cells))
        return all(any(key(name) in keys for name in names) for names in self.columns)


class Record(NamedTuple):
    file: str
    place: str
    """Such as "line 31", or "row 7 of part-2.parquet" among shards."""
    fields: dict[str, Any]
    separator: str | None = None
    guessed_encoding: str | None = None

    def find(self, names: Iterable[str]) -> str | None:
        """The first of `names` that this record has, as the file spells it."""
        keys = [key(field) for field in self.fields]
        for name in names:
            if key(name) in keys:
                found = [field for field in self.fields if key(field) == key(name)]
                if len(found) > 1:
                    raise self.error(f"{listed(found)} could each be the field to read. Rename all but one.")
                return found[0]
        return None

    def require(self, names: Sequence[str], advice: str) -> str:
        """As `find`, but a record that has none of `names` is refused."""
        if (found := self.find(names)) is None:
            raise self.error(f"there is no `{names[0]}` field. The fields are {listed(self.fields)}. {advice}")
        return found

    def get(self, *names: str) -> Any:
        found = self.find(names)
        return None if found is None else self.fields[found]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.file}, {self.place}: {problem}")


class Block(NamedTuple):
    """Some thousands of consecutive records, for a reader that works a column at a time."""

    size: int
    column: Callable[[str], Sequence[Any]]
    """The cells under a field, named as the file spells it. A record without that field has None."""
    record: Callable[[int], Record]
    guessed_encoding: str | None = None


def note_on_guess(encodings: Iterable[str | None]) -> list[str]:
    return [
        f"The text is not UTF-8, and was read as {encoding}. If it was saved in another way, set `encoding`."
        for encoding in sorted(filter(None, encodings))
    ]


def too_large(file: str, place: str, advice: str = "Remove it.") -> InputError:
    return InputError(f"{file}, {place}: a record is over the limit of {LARGEST_RECORD // MIB} MiB. {advice}")


def block_of(file: str, rows: Sequence[tuple[str, dict[str, Any]]]) -> Block:
    """Each row is a record's place and its fields."""
    return Block(len(rows), lambda name: [fields.get(name) for _, fields in rows], lambda at: Record(file, *rows[at]))


class Unusable(Exception):
    """A row that is well formed but cannot be sent. It is skipped, and counted under this reason."""
