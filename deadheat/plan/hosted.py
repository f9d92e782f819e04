"""A `[hosted.NAME]` table: what an API charges for a million tokens."""

from typing import Self

from pydantic import NonNegativeFloat, model_validator

from deadheat.plan.table import Table
from deadheat.reports.money.terms import checked_prices
from deadheat.reports.store.money import TokenPrices


class HostedPlan(Table):
    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None

    @property
    def prices(self) -> TokenPrices:
        return checked_prices(dict(self))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        checked_prices(dict(self))
        return self
