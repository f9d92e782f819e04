"""Two runs of one plan, before and after an upgrade: what changed, and what got better or worse beyond noise."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from statistics import geometric_mean
from typing import Any, Literal

import msgspec

from loadgen.errors import InputError
from reports import units
from reports.findings.bracket import few_errors
from reports.findings.faults import obstacle
from reports.findings.intervals import Ratio
from reports.findings.launches import Launches
from reports.findings.values import COST, Estimate
from reports.findings.verdict import primary_metric
from reports.run import Entrant, Workload
from reports.summary import Summary

_SAME_TRAFFIC = ("api", "traffic", "digest", "temperature", "ignore_eos", "slo")
_DESCRIBED = ("ttft_ms.p50", "ttft_ms.p95", "tpot_ms.p50", "tpot_ms.p95", "output_tokens_per_s")


class Change(msgspec.Struct):
    what: str
    old: str
    new: str


class Shift(msgspec.Struct, kw_only=True):
    workload: str
    entrant: str
    metric: str
    where: str
    outcome: Literal["regression", "worse", "better", "no_change", "unknown"] = "unknown"
    old: float | None = None
    new: float | None = None
    ratio: float | None = None
    """New over old."""
    interval: tuple[float, float] | None = None
    reason: str | None = None


class Comparison(msgspec.Struct, kw_only=True):
    margin: float
    changes: list[Change]
    primary: list[Shift]
    """One for each entrant on each workload. Only these can be regressions."""
    described: list[Shift]
    """Figures at listed loads that moved beyond noise."""

    @property
    def regressed(self) -> bool:
        return any(shift.outcome == "regression" for shift in self.primary)


def compare(old: Summary, new: Summary) -> Comparison:
    _refuse_other_traffic(old, new)
    pairs = _same_entrants(old, new)
    sides = [(workload, before, after) for workload in new.workloads for before, after in pairs]
    return Comparison(
        margin=new.margin,
        changes=list(_changes(old, new, pairs)),
        primary=[_primary(old, new, *side) for side in sides],
        described=[shift for side in sides for shift in _described(old, new, *side)],
    )


def _refuse_other_traffic(old: Summary, new: Summary) -> None:
    before, after = ({workload.name: workload for workload in run.workloads} for run in (old, new))
    differences = [f"only one run has {name}" for name in before.keys() ^ after.keys()]
    for name in before.keys() & after.keys():
        keys = [key for key in _SAME_TRAFFIC if getattr(before[name], key) != getattr(after[name], key)]
        differences += [f"{name} differs in {key}: {_differing(before[name], after[name], key)}" for key in keys]
    if differences:
        raise InputError(
            f"These runs had different workloads, so they cannot be compared: {'; '.join(sorted(differences))}. "
            "Race the same plan before and after."
        )


def _differing(before: Workload, after: Workload, key: str) -> str:
    first, second = getattr(before, key), getattr(after, key)
    if isinstance(first, dict):
        return ", ".join(sorted(name for name in first | second if first.get(name) != second.get(name)))
    return f"{first} and {second}"


def _same_entrants(old: Summary, new: Summary) -> list[tuple[Entrant, Entrant]]:
    if len(old.entrants) == len(new.entrants) == 1:
        return [(old.entrants[0], new.entrants[0])]
    if pairs := [(before, after) for before in old.entrants for after in new.entrants if before.id == after.id]:
        return pairs
    raise InputError("These runs have no entrant of the same name. Keep an engine's name across an upgrade.")


def _changes(old: Summary, new: Summary, pairs: list[tuple[Entrant, Entrant]]) -> Iterator[Change]:
    before, after = _facts(old, [pair[0] for pair in pairs], pairs), _facts(new, [pair[1] for pair in pairs], pairs)
    for what in before | after:
        if before.get(what) != after.get(what):
            yield Change(
                what, *(units.MISSING if facts.get(what) is None else str(facts[what]) for facts in (before, after))
            )


def _facts(summary: Summary, entrants: list[Entrant], pairs: list[tuple[Entrant, Entrant]]) -> dict[str, Any]:
    host = summary.host
    facts: dict[str, Any] = {"deadheat": summary.deadheat, "system": host.os, "CPU": f"{host.cpu}, {host.cores} cores"}
    facts["driver"] = ", ".join(sorted({str(gpu.get("driver")) for gpu in host.gpus})) or None
    facts["entrants"] = ", ".join(entrant.id for entrant in summary.entrants)
    for entrant, (_, named) in zip(entrants, pairs, strict=True):
        own = {key: getattr(entrant, key) for key in ("version", "model", "gpu", "gpu_count", "price_per_hour")}
        planned = summary.plan.get("engines", {}).get(entrant.id, {})
        own |= {key: planned.get(key) for key in ("args", "env", "extra_body")} | entrant.settings
        for launch in summary.launches:
            if launch.entrant == entrant.id and launch.status == "ok":
                own |= {"image": launch.image, "image digest": launch.image_digest}
                own |= {o.name: o.effective for o in launch.settings if o.effective is not None}
        facts |= {f"{named.id}: {key}": value for key, value in own.items()}
    return facts


def _primary(old: Summary, new: Summary, workload: Workload, before: Entrant, after: Entrant) -> Shift:
    metric = primary_metric([before, after])
    shift = Shift(workload=workload.name, entrant=after.id, metric=metric, where="capacity" if workload.slo else "peak")
    sides = Launches(old, workload).side(before), Launches(new, workload).side(after)
    was, now = (side.capacities for side in sides)
    bounds_were, bounds_are = ({capacity.bound for capacity in side} for side in (was, now))
    old_values, new_values = ([getattr(capacity, metric) for capacity in side] for side in (was, now))
    failed = _ever_failed(new, after) and not _ever_failed(old, before)

    if was and all(old_values) and (failed or (bounds_are == {"none"} and len(now) > 1)):
        shift.outcome, shift.reason = "regression", "it now fails" if failed else f"now {now[0].reason}"
    elif old.provisional or new.provisional:
        shift.reason = "a run is unfinished"
    elif not (was and now and all(old_values) and all(new_values)):
        shift.reason = next(
            (c.reason for c in [*now, *was] if not getattr(c, metric) and c.reason), "there is no figure"
        )
    elif doubt := obstacle(*sides) or obstacle(*sides[::-1]):
        shift.reason = str(doubt)
    else:
        _weigh(shift, old_values, new_values, more_is_better=metric != COST, comparisons=1)
        bounded = {"worse": bounds_are, "better": bounds_were}.get(shift.outcome, bounds_are | bounds_were)
        if "at_least" in bounded or (workload.slo and not _searched(old, new, workload)):
            shift.outcome, shift.reason = "unknown", "a capacity is only a lower bound"
        elif shift.outcome == "worse" and _loss(shift) > new.margin:
            shift.outcome = "regression"
    return shift


def _ever_failed(summary: Summary, entrant: Entrant) -> bool:
    return any(launch.entrant == entrant.id and launch.status == "failed" for launch in summary.launches)


def _searched(old: Summary, new: Summary, workload: Workload) -> bool:
    return all(own.searched for run in (old, new) for own in run.workloads if own.name == workload.name)


def _loss(shift: Shift) -> float:
    return abs((shift.ratio or 1) - 1)


def _weigh(shift: Shift, old: list[float], new: list[float], *, more_is_better: bool, comparisons: int) -> None:
    ratio = Ratio(new, old, paired=False)
    estimate = Estimate(ratio.value, ratio.interval(comparisons))
    shift.old, shift.new = geometric_mean(old), geometric_mean(new)
    shift.ratio, shift.interval = estimate.value, estimate.interval
    if not estimate.interval:
        shift.reason = "each run needs at least two rounds"
    elif estimate.interval[0] <= 1 <= estimate.interval[1]:
        shift.outcome = "no_change"
    else:
        shift.outcome = "better" if (estimate.value > 1) == more_is_better else "worse"


def _described(old: Summary, new: Summary, workload: Workload, before: Entrant, after: Entrant) -> Iterator[Shift]:
    was, now = _listed_figures(old, workload, before), _listed_figures(new, workload, after)
    shared = [key for key in now if key in was]
    for where, metric in shared:
        shift = Shift(workload=workload.name, entrant=after.id, metric=metric, where=where)
        _weigh(
            shift, was[where, metric], now[where, metric], more_is_better="_ms" not in metric, comparisons=len(shared)
        )
        if shift.outcome in ("better", "worse") and _loss(shift) > new.margin:
            yield shift


def _listed_figures(summary: Summary, workload: Workload, entrant: Entrant) -> dict[tuple[str, str], list[float]]:
    figures = defaultdict(list)
    for step in summary.steps:
        own = (step.workload, step.entrant, step.role, step.status) == (workload.name, entrant.id, "listed", "complete")
        if own and few_errors(step) and "client_limited" not in step.flags:
            for metric in _DESCRIBED:
                if (value := attrgetter(metric)(step)) and metric.partition(".")[2] not in step.unsure_percentiles:
                    figures[units.load(step.load), metric].append(value)
    return figures
