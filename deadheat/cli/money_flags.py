"""The flags that `run` and `report` share, which change what a race is priced at and never what it measured."""

from typing import Annotated

from typer import Option

Demand = Annotated[float | None, Option(metavar="N", help="Requests a second at your peak, to size and price.")]
Currency = Annotated[str | None, Option(metavar="USD", help="A label for prices. Nothing is converted.")]
Hosted = Annotated[
    list[str] | None,
    Option(metavar="NAME=IN/OUT[/CACHED]", help="A hosted API's prices for a million tokens. Repeatable."),
]
Title = Annotated[str | None, Option(metavar="TEXT", help="The run's name on its page and on a site.")]
