"""The losses that the gate allows, read from what the user wrote."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from deadheat.loadgen.common.errors import InputError
from deadheat.reports.metrics import LATENCIES, PERCENTILES
from deadheat.reports.yardsticks import Yardstick

Share = float | str
"""0.1, or "10%"."""

TOLERANCE = 0.1
_RISE = 0.25
_KEY = re.compile(f"({'|'.join(LATENCIES)})_({'|'.join(PERCENTILES)})")


@dataclass(frozen=True)
class LatencyLimit:
    latency: str
    percentile: str
    rise: float
    asked: bool
    """Whether the user named it. Then a pass needs it to have been judged."""

    @property
    def key(self) -> str:
        return f"{self.latency}_{self.percentile}"

    @property
    def metric(self) -> str:
        """Its path in a step."""
        return f"{self.latency}_ms.{self.percentile}"


def read_tolerance(given: Share) -> float:
    if (tolerance := _share(given, "The tolerance")) >= 1:
        raise InputError(f"A tolerance of {given} would allow any loss. Give one below 100%.")
    return tolerance


def read_fail_on(given: Mapping[str, Share], yardstick: Yardstick) -> list[LatencyLimit]:
    """The default limits, with the given ones over them. Those on a latency that the work lacks are left out."""
    usual = {f"{latency.name}_{percentile}": _RISE for latency in yardstick.latencies for percentile in latency.gated}
    limits = []
    for key, rise in (usual | dict(given)).items():
        if not (match := _KEY.fullmatch(key)):
            raise InputError(
                f"The gate cannot fail on {key!r}. Join a latency ({', '.join(LATENCIES)}) and a percentile "
                f"({', '.join(PERCENTILES)}), as in ttft_p95=10%."
            )
        limits.append(LatencyLimit(match[1], match[2], _share(rise, f"The limit on {key}"), asked=key in given))
    return [limit for limit in limits if yardstick.has(limit.latency)]


def _share(given: Share, what: str) -> float:
    text = str(given).strip()
    is_percentage = text.endswith("%")
    try:
        share = float(text.removesuffix("%")) / (100 if is_percentage else 1)
    except ValueError:
        share = math.nan
    # A bare 25 was surely meant as 25%, and to read it as 2,500% would open the gate.
    if not 0 < share < (math.inf if is_percentage else 1):
        raise InputError(f"{what} is {given!r}. Give a percentage above 0, as in 10%, or a share below 1, as in 0.1.")
    return share
