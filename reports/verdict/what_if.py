"""A run as it would be judged at other targets or prices. The folder is not changed."""

import math
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from deadheat.loadgen.common.errors import InputError
from deadheat.reports.metrics import parse_targets
from deadheat.reports.store.prices import unlike_cards
from deadheat.reports.store.run import Entrant, Run, Workload

Prices = float | Mapping[str, float] | None
"""One for all entrants, or one for each that is named."""


def with_targets(run: Run, slo: Mapping[str, float]) -> Run:
    """A workload takes those that are on latencies it has. If none is, it keeps its own."""
    try:
        targets = parse_targets(slo)
    except ValueError as error:
        raise InputError(str(error)) from None
    for target in targets:
        refuse_absent_latency(target.latency.name, run.workloads, f"{target.percentile}_ms")

    def judged(workload: Workload) -> Workload:
        own = {target.key: target.limit_ms for target in targets if workload.yardstick.has(target.latency.name)}
        if targets and not own:
            return workload
        return replace(workload, slo=own, searched=workload.searched and workload.slo == own)

    return replace(run, workloads=list(map(judged, run.workloads)))


def refuse_absent_latency(latency: str, workloads: Sequence[Workload], ending: str) -> None:
    """`ending` is the rest of the key that named it."""
    if workloads and not any(workload.yardstick.has(latency) for workload in workloads):
        first = workloads[0]
        raise InputError(
            f"The workload {first.name} has no {latency}, as the replies of the {first.api} API come whole. "
            f"Use {first.yardstick.wait.name}_{ending} instead."
        )


def with_prices(run: Run, per_gpu_hour: Prices, per_hour: Prices) -> Run:
    if any(isinstance(prices, int | float) for prices in (per_gpu_hour, per_hour)):
        refuse_unlike_cards(run.entrants)
    names = [entrant.id for entrant in run.entrants if not entrant.is_hosted]
    for entrant in (entrant for entrant in run.entrants if entrant.is_hosted):
        if any(isinstance(prices, Mapping) and entrant.id in prices for prices in (per_gpu_hour, per_hour)):
            raise InputError(f"{entrant.id} is a hosted API, so it has no price by the hour. Price it with --hosted.")
    by_gpu, whole = _by_entrant(per_gpu_hour, names), _by_entrant(per_hour, names)
    if both := by_gpu.keys() & whole.keys():
        raise InputError(f"{min(both)} has both a price per GPU-hour and a price per hour. Give one.")
    whole |= {entrant.id: by_gpu[entrant.id] * _gpus(entrant) for entrant in run.entrants if entrant.id in by_gpu}
    entrants = [replace(e, price_per_hour=whole.get(e.id, e.price_per_hour)) for e in run.entrants]
    return replace(run, entrants=entrants)


def refuse_unlike_cards(sharing_a_price: Sequence[Entrant]) -> None:
    if cards := unlike_cards(sharing_a_price):
        raise InputError(
            f"One price cannot be that of unlike cards ({', '.join(cards)}). Give a price as NAME=PRICE (in Python, "
            f"in a dict) for each of {', '.join(entrant.id for entrant in sharing_a_price)}."
        )


def _by_entrant(prices: Prices, names: list[str]) -> dict[str, float]:
    if prices is None:
        return {}
    given = dict(prices) if isinstance(prices, Mapping) else dict.fromkeys(names, prices)
    for name, price in given.items():
        if name not in names:
            raise InputError(f"The run has no entrant {name!r} to price. It has {', '.join(names)}.")
        if not 0 < price < math.inf:
            raise InputError(f"A price must be above 0, not {price}.")
    return given


def _gpus(entrant: Entrant) -> int:
    if not entrant.gpu_count:
        raise InputError(f"{entrant.id} has no known GPU count. Give its price per hour (--price-per-hour).")
    return entrant.gpu_count
