"""Recognises a trace's columns, and reads a record's time and lengths from them."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from loadgen.errors import InputError
from loadgen.files import cells
from loadgen.files.cells import TimeColumn, TimeUnit
from loadgen.files.formats import Wanted
from loadgen.files.record import Record, key, listed, shown
from loadgen.files.rows import BLOCK_TOKENS

_TIMES = ("timestamp", "arrival_time", "arrived_at", "arrival", "start_time", "created_at", "datetime", "time", "ts")
_UNITS: dict[str, TimeUnit] = {"s": "s", "sec": "s", "seconds": "s", "ms": "ms", "us": "us", "ns": "ns"}
_UNIT_IN_NAME = {key(f"{time}_{word}"): unit for time in _TIMES for word, unit in _UNITS.items()}
_SIZES = ("tokens", "length", "len")
_NAMES = {
    "time": [*_TIMES, *_UNIT_IN_NAME],
    "prompt": [
        *(f"{what}_{size}" for what in ("prompt", "input", "context", "request", "num_prefill") for size in _SIZES),
        *("input", "prompt"),
    ],
    "output": [
        *(
            f"{what}_{size}"
            for what in ("output", "completion", "generated", "response", "num_decode")
            for size in _SIZES
        ),
        "output",
    ],
}
_PUBLISHED: dict[tuple[str, ...], str] = {
    ("timestamp", "contexttokens", "generatedtokens"): "an Azure trace",
    ("timestamp", "requesttokens", "responsetokens"): "a BurstGPT trace",
}
_ADVICE = 'Name them with columns = { time = "...", prompt = "...", output = "..." }.'


class Entry(NamedTuple):
    """A row's sizes as the file has them. An empty cell is None."""

    place: str
    prompt_tokens: int | None
    output_tokens: int | None
    blocks: list[int]


def wanted_columns(chosen: dict[str, str]) -> Wanted:
    if unknown := sorted(chosen.keys() - _NAMES.keys()):
        raise InputError(f"`columns` takes {listed(_NAMES)}, not {listed(unknown)}.")
    return Wanted([[chosen[role]] if role in chosen else names for role, names in _NAMES.items()], _ADVICE)


class Columns:
    """Settled by the first record, so that every row is read alike."""

    def __init__(self, first: Record, wanted: Wanted, unit: TimeUnit | None, day_first: bool | None) -> None:
        self._time, self._prompt, self._output = (_find(first, list(names)) for names in wanted.columns)
        self.has_blocks = first.find(["hash_ids"]) is not None
        unit = unit or _UNIT_IN_NAME.get(key(self._time)) or ("ms" if self.has_blocks else None)
        # Spreadsheets put semicolons between cells where the comma is the decimal mark and the point may group.
        self.times = TimeColumn(unit, day_first, decimal_mark=None if first.separator == ";" else ".")

    @property
    def layout(self) -> str:
        names = (self._time, self._prompt, self._output)
        published = "a Mooncake trace" if self.has_blocks else _PUBLISHED.get(tuple(map(key, names)))
        layout = published or f"a trace of {listed(names)}"
        return f"{layout} with times in {self.times.unit or 's'}" if self.times.kind == "a number" else layout

    def read(self, record: Record) -> tuple[int | None, Entry]:
        """Its time in microseconds, and the rest."""
        time = _cell(record, self._time, self.times.read)
        prompt, output = _cell(record, self._prompt, cells.count), _cell(record, self._output, cells.count)
        return time, Entry(record.place, prompt, output, _blocks(record, prompt) if self.has_blocks and prompt else [])


def _find(record: Record, names: list[str]) -> str:
    if (found := record.find(names)) is None:
        raise record.error(f"there is no `{names[0]}` field. The fields are {listed(record.fields)}. {_ADVICE}")
    return found


def _cell(record: Record, column: str, meaning: Callable[[object], int]) -> int | None:
    cell = record.fields[column if column in record.fields else _find(record, [column])]
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return None
    try:
        return meaning(cell)
    except ValueError as error:
        raise record.error(f"{shown(cell)} in `{column}` {error}") from None


def _blocks(record: Record, prompt_tokens: int) -> list[int]:
    cell = record.get("hash_ids") or []
    try:
        blocks = msgspec.convert(msgspec.json.decode(cell) if isinstance(cell, str) else cell, list[int], strict=False)
        msgspec.msgpack.encode(blocks)  # It must fit the row store.
    except (msgspec.DecodeError, OverflowError):
        raise record.error(
            f"{shown(cell)} in `hash_ids` is not a list of 64-bit whole numbers. Mend it there."
        ) from None
    if (len(blocks) - 1) * BLOCK_TOKENS >= prompt_tokens:
        raise record.error(
            f"{len(blocks)} hash_ids are too many for {prompt_tokens:,} tokens, as each stands for {BLOCK_TOKENS}. "
            "Convert the trace to blocks of that size, or remove `hash_ids`."
        )
    return blocks
