"""A `[hosted.NAME]` table: what an API charges for a million tokens."""

from typing import Self

from pydantic import NonNegativeFloat, model_validator

from deadheat.plan.table import Table
from deadheat.reports.money.terms import checked_prices
from deadheat.reports.store.money import TokenPrices


class HostedPlan(Table):
    """If an entrant has this NAME, these are its prices."""

    input: NonNegativeFloat
    """The price of a million prompt tokens."""
    output: NonNegativeFloat
    """The price of a million output tokens."""
    cached_input: NonNegativeFloat | None = None
    """The price of a million cached prompt tokens."""

    @property
    def prices(self) -> TokenPrices:
        return checked_prices(dict(self))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        checked_prices(dict(self))
        return self
