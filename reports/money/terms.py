"""A demand, a currency, hosted prices and a title. They change no measurement, so any run can be given new ones."""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypeVar

from msgspec.structs import replace

from deadheat.loadgen.common.errors import InputError
from deadheat.reports.store.money import TokenPrices
from deadheat.reports.store.run import Entrant, Run

Hosted = Mapping[str, Mapping[str, float]]
"""By name, an API's `input`, `output` and perhaps `cached_input`, for a million tokens."""

_T = TypeVar("_T")
_LEAST, _MOST = 1e-6, 1e9
_LONGEST_TITLE, _LONGEST_NAME, _LONGEST_CURRENCY = 200, 100, 12


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What is left out stays as the run has it."""

    demand: float | None = None
    currency: str | None = None
    hosted: Mapping[str, TokenPrices] = field(default_factory=dict)
    title: str | None = None

    @staticmethod
    def checked(demand: float | None, currency: str | None, hosted: Hosted | None, title: str | None) -> "Terms":
        """Raises InputError, naming what is at fault."""
        if not isinstance(hosted, Mapping | None):
            raise InputError('hosted: give each API by name, as in {"acme": {"input": 0.2, "output": 0.6}}.')
        return Terms(
            demand=None if demand is None else _named("demand", checked_demand, demand),
            currency=None if currency is None else _named("currency", checked_currency, currency),
            title=None if title is None else _named("title", checked_title, title),
            hosted={
                _named("hosted", _checked_name, name): _named(f"hosted {name}", checked_prices, prices)
                for name, prices in (hosted or {}).items()
            },
        )


def with_terms(run: Run, terms: Terms) -> Run:
    """Prices under an entrant's name are that entrant's. The rest are of APIs that were not raced."""
    names = {name for entrant in run.entrants for name in (entrant.id, entrant.sweep)}
    return replace(
        run,
        title=terms.title or run.title,
        currency=terms.currency or run.currency,
        hosted=run.hosted | {name: prices for name, prices in terms.hosted.items() if name not in names},
        entrants=[_priced_by_token(entrant, terms.hosted) for entrant in run.entrants],
        workloads=[replace(w, peak_requests_per_s=terms.demand) if terms.demand else w for w in run.workloads],
    )


def _priced_by_token(entrant: Entrant, hosted: Mapping[str, TokenPrices]) -> Entrant:
    if not (prices := hosted.get(entrant.id) or hosted.get(entrant.sweep or entrant.id)):
        return entrant
    return replace(entrant, token_prices=prices, price_per_hour=None, gpu_count=None, gpu_count_assumed=True)


def checked_demand(demand: Any) -> float:
    if not (_is_number(demand) and _LEAST <= demand <= _MOST):
        raise ValueError(f"give requests a second, above 0 and up to a billion, not {demand!r}.")
    return float(demand)


def checked_prices(given: Any) -> TokenPrices:
    if not isinstance(given, Mapping) or {*given} - {"cached_input"} != {"input", "output"}:
        raise ValueError("give input, output and perhaps cached_input, each for a million tokens.")
    prices = {key: price for key, price in given.items() if price is not None or key != "cached_input"}
    for key, price in prices.items():
        if not (_is_number(price) and (price == 0 or _LEAST <= price <= _MOST)):
            raise ValueError(f"the {key} price must be a number from 0 up to a billion, not {price!r}.")
    if not (prices["input"] or prices["output"]):
        raise ValueError("the input price and the output price cannot both be 0.")
    return TokenPrices(**{key: float(price) for key, price in prices.items()})


def checked_currency(currency: Any) -> str:
    label = _one_line(currency, _LONGEST_CURRENCY)
    if any(character.isdigit() for character in label):
        raise ValueError("give a label with no digits, such as USD or €. Nothing is converted.")
    return label


def checked_title(title: Any) -> str:
    return _one_line(title, _LONGEST_TITLE)


def _checked_name(name: Any) -> str:
    return _one_line(name, _LONGEST_NAME)


def _one_line(text: Any, longest: int) -> str:
    line = text.strip() if isinstance(text, str) else ""
    if not 0 < len(line) <= longest or any(unicodedata.category(character) in ("Cc", "Cs") for character in line):
        raise ValueError(f"give one line of text, of 1 to {longest} characters.")
    return line


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _named(name: str, check: Callable[[Any], _T], value: Any) -> _T:
    try:
        return check(value)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
