"""What a cell means as a count or a time. Where it could mean two things, a ValueError says how to settle it."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

from dateutil import parser

TimeUnit = Literal["s", "ms", "us", "ns"]

_MICROSECONDS: dict[TimeUnit, float] = {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3}
_LATEST_SECOND = 1e11  # The year 5138. Milliseconds since 1970 have been more than this since 1973.
_NUMBER = re.compile(
    r"(?P<whole>-?(?:\d+|[1-9]\d{0,2}(?P<group>[,.'\s])\d{3}(?:(?P=group)\d{3})*))"
    r"(?:(?!(?P=group))(?P<mark>[.,])(?P<fraction>\d+))?(?P<exponent>[eE][+-]?\d{1,2})?"
)
_DECIMAL_OR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")
_PART_OF_A_SECOND = re.compile(r"(?<=\d:\d\d:\d\d)[.,](\d+)")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)(?!\d)")
_NO_DATE = datetime(1, 1, 1)


def count(cell: object) -> int:
    text = str(cell).strip()
    if text.isdecimal() and len(text) < 10:
        return int(text)
    # A count has no fraction, so 1,234 is thousands. Only 1,000 reads both ways.
    if _DECIMAL_OR_THOUSANDS.fullmatch(text):
        if text.endswith("000"):
            raise ValueError(_two_readings(text))
        text = re.sub("[.,]", "", text)
    number = _NUMBER.fullmatch(text)
    if not number or not 0 <= (value := _value(number)) < 2**53 or not value.is_integer():
        raise ValueError("is not a count of tokens. Write a whole number, or remove the row.")
    return int(value)


class TimeColumn:
    """Reads one column of times, as microseconds. Earlier cells settle what later ones leave open."""

    def __init__(self, unit: TimeUnit | None, day_first: bool | None, decimal_mark: str | None) -> None:
        self.unit = unit
        self.kind: str | None = None
        self._day_first = day_first
        self._decimal_mark = decimal_mark

    def read(self, cell: object) -> int:
        text = str(cell).strip()
        number = _NUMBER.fullmatch(text)
        kind, time = ("a number", self._from_number(number)) if number else self._from_date(text)
        self.kind = self.kind or kind
        if kind != self.kind:
            raise ValueError(f"is {kind}, but the first time is {self.kind}. Write them all alike.")
        return time

    def _from_number(self, number: re.Match[str]) -> int:
        if unclear := _DECIMAL_OR_THOUSANDS.fullmatch(number[0]):
            if unclear[1] != self._decimal_mark:
                raise ValueError(_two_readings(number[0]))
        elif number["mark"]:
            self._decimal_mark = number["mark"]
        time = _value(number) * _MICROSECONDS[self.unit or "s"]
        if abs(time) > _LATEST_SECOND * 1e6:
            raise ValueError(f'is too large for a time in {self.unit or "s"}. Set time_unit to "ms", "us" or "ns".')
        return round(time)

    def _from_date(self, text: str) -> tuple[str, int]:
        # Rows of the same second share one call of the parser, which takes far longer than the rest of a row.
        part = _PART_OF_A_SECOND.search(text)
        kind, second = _whole_second(text[: part.start()] + text[part.end() :] if part else text, self._day_first)
        return kind, second * 1_000_000 + (round(float(f"0.{part[1]}") * 1e6) if part else 0)


def _value(number: re.Match[str]) -> float:
    whole = number["whole"].replace(number["group"], "") if number["group"] else number["whole"]
    return float(f"{whole}.{number['fraction'] or 0}{number['exponent'] or ''}")


def _two_readings(text: str) -> str:
    return (
        f"could be {float(text.replace(',', '.')):g} or {re.sub('[.,]', '', text)}. "
        "Save the file with commas between cells, decimal points and no thousands separators."
    )


@lru_cache(maxsize=4096)
def _whole_second(text: str, day_first: bool | None) -> tuple[str, int]:
    order = _DAY_AND_MONTH.search(text)
    try:
        date = parser.parse(text, default=_NO_DATE, dayfirst=bool(order and day_first), tzinfos=_offset)
        second = round(date.replace(tzinfo=date.tzinfo or UTC).timestamp()) if date.year > _NO_DATE.year else None
    except (ValueError, OverflowError):
        second = None
    if second is None:
        raise ValueError("is not a number or a full date. Write it like 12.5 or 2024-01-31 18:15:46.68+01:00.")
    if order:
        _check_order(order, date, day_first)
    return "a date with a time zone" if date.tzinfo else "a date without a time zone", second


def _offset(zone: str | None, seconds: int | None) -> int | None:
    if zone and seconds is None:
        raise ValueError(zone)  # CST and IST each name several zones.
    return seconds


def _check_order(order: re.Match[str], date: datetime, day_first: bool | None) -> None:
    first, second = int(order[1]), int(order[2])
    if day_first is None:
        if len(order[3]) == 2 or (first != second and max(first, second) <= 12):
            raise ValueError("could begin with the day or the month. Set day_first to true or false.")
    elif (date.day, date.month) != ((first, second) if day_first else (second, first)):
        raise ValueError(f"does not fit day_first = {str(day_first).lower()}. Change the setting or the date.")
