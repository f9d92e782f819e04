"""One price cannot be that of two kinds of card."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from deadheat.engines.gpu.cards import is_kind
from deadheat.reports.store.run import Entrant, Run


def unlike_cards(entrants: Iterable[Entrant]) -> list[str]:
    """The entrants' cards, if any two of them are known to differ in kind. Otherwise nothing."""
    cards = list(dict.fromkeys(entrant.gpu for entrant in entrants if entrant.gpu and not entrant.is_hosted))
    return [] if all(_are_alike(*pair) for pair in itertools.combinations(cards, 2)) else cards


def _are_alike(first: str, second: str) -> bool:
    """An entrant on several kinds of card has their names joined by a plus."""
    return all(is_kind(*pair) for pair in itertools.product(first.split(" + "), second.split(" + ")))


def priced_by_hardware_table(entrants: Iterable[Entrant], plan: Mapping[str, Any]) -> list[Entrant]:
    """Those that have no price of their own, and take the one under [hardware]."""
    if not _has_price(plan.get("hardware", {})):
        return []
    tables = plan.get("engines", {})
    return [entrant for entrant in entrants if not _has_price(tables.get(entrant.sweep or entrant.id, {}))]


def drop_price_shared_by_unlike_cards(run: Run) -> None:
    """For a run whose cards were not known, or not looked at, before it began."""
    sharing = priced_by_hardware_table(run.entrants, run.plan)
    if unlike_cards(sharing):
        for entrant in sharing:
            entrant.price_per_hour = None


def _has_price(table: Mapping[str, Any]) -> bool:
    return bool(table.get("price_per_gpu_hour") or table.get("price_per_hour"))
