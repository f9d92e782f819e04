"""An engine's Prometheus metrics, in our vocabulary.

The figures include the server's other users. Behind a load balancer, they are those of whichever replica answers.
"""

import math
import time
from collections.abc import Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import TYPE_CHECKING, get_args

from deadheat.engines.common.client import Client
from deadheat.engines.common.evidence import samples
from deadheat.engines.telemetry.sampler import Source
from deadheat.engines.telemetry.vocabulary import Quantity, ServerSample
from deadheat.loadgen.transport.dialect import StreamError

if TYPE_CHECKING:
    from prometheus_client.samples import Sample

Metrics = Mapping[Quantity, tuple[str, ...]]
"""The names that an engine has had for each quantity. The first that it exports is read."""

Signs = Mapping[Quantity, str]
"""For a counter that is absent until it first counts: a metric that shows the release to have that counter."""

_NO_SIGNS: Signs = {}
_NOT_OFFERED = frozenset({"http_401", "http_403", "http_404", "http_405"})
_SHARD_LABELS = frozenset({"tp_rank", "pp_rank", "moe_ep_rank"})


def scrapes(
    client: Client,
    route: str,
    metrics: Metrics,
    model: str,
    *,
    gauge_route: str | None = None,
    zero_beside: Signs = _NO_SIGNS,
) -> Source[ServerSample]:
    while metrics:
        if (exposition := _offered(client, route)) is None:
            return
        if exposition and gauge_route:  # Alone, the gauges would pass for a server that has yet to count anything.
            if (gauges := _offered(client, gauge_route)) is None:
                gauge_route = None
            exposition += f"\n{gauges or ''}"
        at_ns = time.monotonic_ns()
        values = read_metrics(exposition, metrics, model, zero_beside)
        yield ServerSample(at_ns=at_ns, **values) if values else None


def _offered(client: Client, route: str) -> str | None:
    """Empty if it failed this once. None if asking again is no use."""
    try:
        return client.get(route)
    except StreamError as error:
        return None if error.kind in _NOT_OFFERED or error.kind.startswith("http_3") else ""


def added_up(replicas: Sequence[Source[ServerSample]]) -> Source[ServerSample]:
    """A quantity is given only when every replica gave it: a part of the sum would pass for a lighter load."""
    for each in zip(*replicas, strict=False):
        if len(answered := [sample for sample in each if sample]) < len(each):
            yield None
            continue
        series = {quantity: [getattr(sample, quantity) for sample in answered] for quantity in get_args(Quantity)}
        values = {quantity: _total(quantity, own) for quantity, own in series.items() if None not in own}
        yield ServerSample(at_ns=(answered[0].at_ns + answered[-1].at_ns) // 2, **values)


def read_metrics(exposition: str, metrics: Metrics, model: str, zero_beside: Signs = _NO_SIGNS) -> dict[str, float]:
    """One value for each quantity that is exported, over all of a server's data-parallel engines."""
    found = _of_model(samples(exposition, *chain(*metrics.values(), zero_beside.values())), model)
    values: dict[str, float] = {}
    for quantity, names in metrics.items():
        series = next(filter(None, (_series(found, name) for name in names)), None)
        if series and all(map(math.isfinite, series)):
            values[quantity] = _total(quantity, series)
        elif not series and quantity in zero_beside and _series(found, zero_beside[quantity]):
            values[quantity] = 0.0
    return values


def _total(quantity: Quantity, parts: Sequence[float]) -> float:
    if quantity == "tokens_per_pass":  # A part that has checked no draft yet says zero.
        return fmean([part for part in parts if part] or [0])
    return fmean(parts) if quantity == "kv_cache" else sum(parts)


def _series(found: list["Sample"], name: str) -> list[float]:
    """The shards of one engine each count the same requests, so they make one series."""
    series: dict[frozenset[tuple[str, str]], float] = {}
    for sample in found:
        if sample.name == name:
            key = frozenset(label for label in sample.labels.items() if label[0] not in _SHARD_LABELS)
            series[key] = max(sample.value, series.get(key, sample.value))
    return list(series.values())


def _of_model(found: list["Sample"], model: str) -> list["Sample"]:
    """A lone model is ours under any name, as requests may name its LoRA adapter or an alias."""
    several = len({sample.labels.get("model_name") for sample in found} - {None}) > 1
    return [sample for sample in found if not several or sample.labels.get("model_name") == model]
