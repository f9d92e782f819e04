"""A length in tokens, as the plan gives it: a number, a range or a distribution."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from deadheat.loadgen.common import limits
from deadheat.loadgen.common.lengths import Lengths
from deadheat.plan.table import Shorthand, Table

TEMPLATE_TOKENS = 64
"""The room that a prompt must leave for the tokens that a server's chat template puts around it."""
Tokens = Annotated[int, Field(ge=1, le=limits.PROMPT_TOKENS)]


class LengthsPlan(Table):
    """A length is a number, a range with `min` and `max`, or a distribution."""

    mean: Annotated[float, Field(ge=1, le=limits.PROMPT_TOKENS)] | None = None
    """The average."""
    stdev: Annotated[float, Field(ge=0, le=limits.PROMPT_TOKENS)] | None = None
    """The standard deviation."""
    min: Tokens | None = None
    """The shortest."""
    max: Tokens | None = None
    """The longest. Default: four standard deviations out."""
    distribution: Literal["normal", "lognormal"] = "normal"
    """`normal` or `lognormal`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mean is None and (self.min is None or self.max is None or self.stdev is not None):
            raise ValueError("give a number, { min, max } or { mean, stdev }.")
        given = [bound for bound in (self.min, self.mean, self.max) if bound is not None]
        if given != sorted(given):
            raise ValueError("min, mean and max must rise in that order.")
        if self.lengths().high > limits.PROMPT_TOKENS:
            raise ValueError(f"lengths would pass the limit of {limits.PROMPT_TOKENS:,} tokens. Set max.")
        return self

    def lengths(self) -> Lengths:
        if self.mean is None:
            return Lengths.between(self.min or 1, self.max or 1)
        if not self.stdev:
            return Lengths.between(round(self.mean), round(self.mean))
        return Lengths.around(self.distribution, self.mean, self.stdev, self.min, self.max)


def _number_as_table(given: Any) -> Any:
    if isinstance(given, dict | LengthsPlan):
        return given
    if type(given) is not int or not 1 <= given <= limits.PROMPT_TOKENS:
        raise ValueError(
            f"give a whole number from 1 to {limits.PROMPT_TOKENS:,}, {{ min, max }} or {{ mean, stdev }}, "
            f"not {given!r}."
        )
    return {"min": given, "max": given}


TokenLengths = Annotated[LengthsPlan, Shorthand(_number_as_table, lambda _: {"type": "integer", "minimum": 1})]
