"""The flags that change what a race is priced at and never what it measured."""

from typing import Annotated

from typer import Option

Demand = Annotated[
    float | None, Option(metavar="N", help="Your peak requests a second, for the GPUs needed and the monthly bill.")
]
Currency = Annotated[str | None, Option(metavar="USD", help="A label for prices. Nothing is converted.")]
Hosted = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=IN/OUT[/CACHED]",
        help="A hosted API's prices per million input, output and cached tokens. Repeatable.",
    ),
]
Title = Annotated[str | None, Option(metavar="TEXT", help="The run's name in its report.")]
NewGpuPrice = Annotated[
    list[str] | None,
    Option(metavar="[NAME=]PRICE", help="One GPU's hourly price, for all engines or for NAME. Repeatable."),
]
NewPrice = Annotated[
    list[str] | None,
    Option(metavar="[NAME=]PRICE", help="A whole machine's hourly price, for all engines or for NAME. Repeatable."),
]
