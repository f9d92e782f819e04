"""Dates with no zone, on the nights when clocks change. Times are in microseconds since 1970, as a wall clock reads.

A file is refused if its rows look like such a change in some zone: they jump against its order within an hour that came
twice, or leave a short gap over an hour that was skipped. A long gap, or a shuffled file's repeated hour, is missed.
"""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.files.common.cells import BadCell
from deadheat.loadgen.files.traces.column import Integers, refuse_any

_MINUTE = 60_000_000
_QUARTER, _HOUR, _DAY = 15 * _MINUTE, 60 * _MINUTE, 24 * 60 * _MINUTE
_SHORTEST_CHANGE = 30 * _MINUTE
_LONGEST_SUSPECT_GAP = 6 * _HOUR  # A trace with longer gaps is too sparse for an empty hour to mean anything.
_STEPS_KEPT = 8
_ADVICE = "Set timezone (--timezone) to the zone of the clock that wrote the file, or to UTC if it never changes."


class _Step(NamedTuple):
    """The move in time from one row to the next."""

    size: int
    row: int
    """The later row, counted among the rows that have a time."""
    before: int
    after: int


class _Change(NamedTuple):
    """The times from `start` up to `end` were skipped in this zone, or came twice."""

    zone: str
    start: int
    end: int
    skipped: bool

    def repeats(self, step: _Step) -> bool:
        return not self.skipped and all(self.start <= time < self.end for time in (step.before, step.after))


class Order:
    """Follows times in the order of the file, and keeps the largest steps each way."""

    def __init__(self) -> None:
        self._rows = 0
        self._last: Integers = np.empty(0, np.int64)
        self._counts = {1: 0, -1: 0}
        self._largest: dict[int, list[_Step]] = {1: [], -1: []}

    def follow(self, times: Integers) -> None:
        joined, first_row = np.concatenate([self._last, times]), self._rows - len(self._last)
        for way, largest in self._largest.items():
            sizes = way * np.diff(joined)
            self._counts[way] += int((sizes > 0).sum())
            # Logs are often a few seconds out of order, which says nothing about their clock.
            large = np.flatnonzero(sizes > (largest[-1].size if len(largest) == _STEPS_KEPT else _MINUTE))
            for at in large[np.argsort(sizes[large])[-_STEPS_KEPT:]].tolist():
                largest.append(_Step(int(sizes[at]), first_row + at + 1, int(joined[at]), int(joined[at + 1])))
            largest[:] = sorted(largest, reverse=True)[:_STEPS_KEPT]
        self._rows, self._last = self._rows + len(times), joined[-1:]

    @property
    def newest_first(self) -> bool:
        return self._counts[-1] > self._counts[1] + 1

    @property
    def jumps(self) -> list[_Step]:
        """The largest steps against the order of the file."""
        return self._largest[1 if self.newest_first else -1]


class Zone:
    """Turns the times of one column into UTC. It must be given all of them, in the order of the file."""

    def __init__(self, zone: ZoneInfo, from_the_top: Callable[[], Iterator[Integers]]) -> None:
        self._zone, self._from_the_top = zone, from_the_top
        self._rows = 0
        self._offsets = lru_cache(maxsize=2**16)(lambda quarter: _offsets(zone, quarter * _QUARTER))
        self._second_pass = cache(self._find_second_pass)

    def to_utc(self, times: Integers) -> Integers:
        quarters, each = np.unique(times // _QUARTER, return_inverse=True)
        before, after = np.array([self._offsets(quarter) for quarter in quarters.tolist()])[each].T
        refuse_any(before < after, f"never came in {self._zone}, whose clocks skipped it. {_ADVICE}")
        offsets: Integers = before.copy()
        for index in np.flatnonzero(before > after).tolist():
            if (rows := self._second_pass(int(times[index] // _DAY))) is None:
                raise BadCell(
                    index,
                    f"came twice in {self._zone}, whose clocks went back, and the order of the rows does not show "
                    "which is meant. Write the times with their offsets, or remove the rows of that hour.",
                )
            if self._rows + index in rows:
                offsets[index] = after[index]
        self._rows += len(times)
        return times - offsets

    def _find_second_pass(self, day: int) -> range | None:
        """The rows in which a time of that day's repeated hour means its second pass, if the file shows them."""
        change = next(_changes_in(self._zone, day))
        order, rows, has_earlier, has_later = Order(), 0, False, False
        for times in self._from_the_top():
            order.follow(times)
            rows += len(times)
            has_earlier |= bool((times < change.start).any())
            has_later |= bool((times >= change.end).any())
        jumps = order.jumps
        if not jumps:
            if has_earlier and has_later:
                return None
            return range(rows if has_later else 0)  # A file that begins in that hour begins in its second pass.
        # Only a jump that stands out is the clock's. Other years have their own.
        large = [jump for jump in jumps if jump.size > jumps[0].size / 2 and abs(jump.after - change.start) < 99 * _DAY]
        if len(large) != 1 or not change.repeats(large[0]):
            return None
        return range(large[0].row) if order.newest_first else range(large[0].row, rows)


def zone_named(name: str) -> ZoneInfo:
    spelled = {zone.casefold(): zone for zone in available_timezones()}.get(name.strip().casefold())
    if spelled is None:
        raise InputError(f"{name!r} is not a time zone. Set timezone (--timezone) to a name like Europe/Paris, or UTC.")
    return ZoneInfo(spelled)


def refuse_a_jump_back(file: str, order: Order) -> None:
    for jump in order.jumps:
        jumped = f"{file} has times with no zone that jump from {_date(jump.before)} to {_date(jump.after)}"
        if _date(jump.after).year == 1900 and jump.size > _DAY / 2:  # The year of a time_format that has none.
            raise InputError(f"{jumped}, as at the end of a day or a year. Write them with their full dates.")
        if zones := [change.zone for change in _changes(jump.after // _DAY) if change.repeats(jump)]:
            raise InputError(f"{jumped}, in the hour that came twice when clocks went back in {_one(zones)}. {_ADVICE}")


def refuse_a_skipped_hour(file: str, times: Integers) -> None:
    """`times` must be sorted."""
    gaps = np.diff(times)
    for at in np.flatnonzero((gaps >= _SHORTEST_CHANGE) & (gaps <= _LONGEST_SUSPECT_GAP)).tolist():
        before, after = int(times[at]), int(times[at + 1])
        changes = _changes(before // _DAY) + _changes(after // _DAY)
        if zones := [each.zone for each in changes if each.skipped and before < each.start and each.end <= after]:
            raise InputError(
                f"{file} has times with no zone, and no row between {_date(before)} and {_date(after)}, "
                f"when clocks went forward in {_one(zones)}. The gap may be an hour shorter than it reads. {_ADVICE}"
            )


def _one(zones: list[str]) -> str:
    """Dozens of zones change together, so name a well-known one."""
    known = ("Europe/Paris", "Europe/London", "America/New_York", "Australia/Sydney")
    return f"zones such as {next((zone for zone in known if zone in zones), zones[0])}"


@lru_cache(maxsize=4096)
def _changes(day: int) -> list[_Change]:
    return [change for zone in _all_zones() for change in _changes_in(zone, day)]


@cache
def _all_zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in sorted(available_timezones())]


def _changes_in(zone: ZoneInfo, day: int) -> Iterator[_Change]:
    start, end = day * _DAY, (day + 1) * _DAY
    before, after = _offsets(zone, start)[0], _offsets(zone, end - 1)[1]
    if before != after and (odd := [at for at in range(start, end, _QUARTER) if len(set(_offsets(zone, at))) > 1]):
        yield _Change(zone.key, odd[0], odd[-1] + _QUARTER, skipped=before < after)


def _offsets(zone: ZoneInfo, time: int) -> tuple[int, int]:
    """The offsets from UTC before and after the change that this time falls in. At any other time they are equal."""
    before, after = (zone.utcoffset(_date(time).replace(fold=fold)) or timedelta() for fold in (0, 1))
    return before // timedelta(microseconds=1), after // timedelta(microseconds=1)


def _date(time: int) -> datetime:
    return datetime(1970, 1, 1) + timedelta(microseconds=time)
