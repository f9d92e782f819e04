"""Quantities, and how they are written everywhere. What was not measured is a dash, never 0."""

from collections.abc import Iterable
from typing import Any, Self

MISSING = "–"
_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}


class Load(dict[str, float]):
    """A level of one kind: Load(concurrency=16), Load(rate=2.5) in requests a second, or Load(speed=2) of a trace.

    It is a dict of one entry because that is how it is saved. Loads of different kinds refuse to be ordered.
    """

    @classmethod
    def of(cls, kind: str, level: float) -> Self:
        return cls({kind: level})

    @property
    def kind(self) -> str:
        (kind,) = self
        return kind

    @property
    def level(self) -> float:
        (level,) = self.values()
        return level

    @property
    def is_closed(self) -> bool:
        """Whether it is a number of users, each of whom waits for a reply before sending again."""
        return self.kind == "concurrency"

    @property
    def is_rate(self) -> bool:
        return self.kind == "rate"

    @property
    def users(self) -> float:
        """How many requests it keeps open, or 0 if it leaves that to the arrivals."""
        return self.level if self.is_closed else 0

    def __lt__(self, other: Self) -> bool:
        if self.kind != other.kind:
            raise TypeError(f"A {self.kind} is neither above nor below a {other.kind}.")
        return self.level < other.level

    def __hash__(self) -> int:  # type: ignore[override]
        return hash((self.kind, self.level))


def decode_load(_: type, saved: Any) -> Load:
    """msgspec reads a saved Load through this hook."""
    if not isinstance(saved, dict) or [type(level) for level in saved.values()] not in ([int], [float]):
        raise ValueError('A load is one kind and its level, as in {"concurrency": 16}')
    return Load(saved)


def number(value: float | None) -> str:
    """Three significant digits, or every whole one: 0.0421, 55.1, 12,345."""
    if value is None:
        return MISSING
    if value == 0:
        return "0"
    exponent = int(f"{value:.2e}".partition("e")[2])  # after rounding, so 99.96 is 100 and not 100.0
    return f"{value:,.{max(0, 2 - exponent)}f}"


def quantity(value: float | None) -> str:
    """A rate or a total, shortened once it is long: 841, 12,345, 303k, 3.03M."""
    if value is None or round(value) < 100_000:
        return number(value)
    rounded = float(f"{value:.3g}")
    size, suffix = next(scale for scale in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if rounded >= scale[0])
    return number(rounded / size) + suffix


def money(value: float | None, currency: str | None) -> str:
    """$1.25, €3,635 or CHF 12.0. The currency is only a label, and with none it is a bare number."""
    return MISSING if value is None else in_currency(number(value), currency)


def in_currency(amount: str, currency: str | None) -> str:
    sign = _SIGNS.get((currency or "").upper(), currency or "")
    return f"{sign} {amount}" if sign[-1:].isalpha() else sign + amount


def percent(share: float) -> str:
    """A lead, to two figures: 8.3%, 45%, −2.0%. Nothing that has a price is 100% cheaper."""
    if 0.995 <= share < 1:
        return f"{100 - float(f'{100 * (1 - share):.1g}'):g}%"
    return f"{100 * share:z,.{0 if abs(share) >= 0.0995 else 1}f}%".replace("-", "−")


def duration_ms(value: float | None) -> str:
    """Milliseconds, with the unit that suits them: 55.1 ms, 1.23 s."""
    if value is None:
        return MISSING
    return f"{number(value)} ms" if round(value) < 1000 else f"{number(value / 1000)} s"


def share(value: float | None) -> str:
    """A fraction as a percentage, which reads 0% or 100% only if it is exactly that."""
    if value is None:
        return MISSING
    if 0 < value < 0.01:
        return "<1%"
    if 0.99 < value < 1:
        return ">99%"
    return f"{value:.0%}"


def level(value: float) -> str:
    """A number that someone chose, so without padding: 16, 2.5."""
    return f"{value:,g}"


def load(*loads: Load) -> str:
    """16 users; or 1, 4 and 16 users, and a rate of 2.5/s."""
    said = []
    for kind in dict.fromkeys(each.kind for each in loads):
        *lower, last = dict.fromkeys(level(each.level) for each in loads if each.kind == kind)
        said.append(_load_at(kind, f"{', '.join(lower)} and {last}" if lower else last))
    return ", and ".join(said)


def load_range(kind: str, low: float, high: float) -> str:
    """16 to 24 users, or a rate of 2 to 4/s."""
    return _load_at(kind, f"{level(low)} to {level(high)}")


def _load_at(kind: str, levels: str) -> str:
    users = "1 user" if levels == "1" else f"{levels} users"
    return {"rate": f"a rate of {levels}/s", "speed": f"{levels}× speed"}.get(kind, users)


def load_id(load: Load) -> str:
    """concurrency 16, rate 2.5/s or speed 2×, as it is saved in a step's id and in the gate's JSON."""
    unit = {"rate": "/s", "speed": "×"}.get(load.kind, "")
    return f"{load.kind} {level(load.level)}{unit}"


def load_from_id(text: str) -> Load | None:
    kind, _, written = text.partition(" ")
    if kind not in ("concurrency", "rate", "speed"):
        return None
    return Load.of(kind, float(written.removesuffix("/s").removesuffix("×").replace(",", "")))


def some(names: Iterable[str], separator: str = ", ") -> str:
    """The first few of what may be a whole sweep's worth: a, b, c, d and 36 more."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= 6:
        return separator.join(distinct)
    return f"{separator.join(distinct[:4])} and {len(distinct) - 4:,} more"


def rounds(numbers: list[int]) -> str:
    """round 2, or rounds 1, 3."""
    distinct = sorted(set(numbers))
    return f"round{'s' if len(distinct) > 1 else ''} {', '.join(map(str, distinct))}"
