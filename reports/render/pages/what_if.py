"""What `ranking.js` and `bills.js` do their arithmetic on, and the run's reasons to distrust any order."""

from collections.abc import Iterator
from typing import Any

from msgspec import to_builtins

from deadheat.reports import units
from deadheat.reports.metrics import PERCENTILES, LatencyMetric, parse_targets
from deadheat.reports.money.hosted import tokens_of_traffic
from deadheat.reports.money.supply import has_random_arrivals
from deadheat.reports.render.pages import answer, plain
from deadheat.reports.render.pages.curves import latencies_shown
from deadheat.reports.render.pages.featured import featured, featured_ids
from deadheat.reports.render.pages.problems import Problem
from deadheat.reports.render.pages.text import printable
from deadheat.reports.steps.bracket import curve, few_errors, keeps_up
from deadheat.reports.steps.counting import DISTURBANCES
from deadheat.reports.store.money import HOURS_A_MONTH, Supply, TokenPrices
from deadheat.reports.store.rounds import Rounds
from deadheat.reports.store.run import Entrant, Launch, Workload
from deadheat.reports.store.summary import Step, Summary
from deadheat.reports.store.verdicts import Verdict
from deadheat.reports.verdict.capacity import closed_by_us
from deadheat.reports.verdict.faults import faults_of
from deadheat.reports.verdict.launches import Launches
from deadheat.reports.verdict.side import Side
from deadheat.reports.wording import money

METHOD = (
    "This is arithmetic on the saved steps, not the verdict. At the run's own targets, the figures are the run's. At "
    "others, a range goes from the best load that met them up to what the next load allows, and it is no confidence "
    "interval. An empty target is not applied. For a verdict at other targets or prices, give them to deadheat report, "
    "or race again. The page's address keeps what you type, so a link to it shows the same."
)
_CASTING_DOUBT = (*DISTURBANCES, "cached_prompts", "still_filling")


def workloads(summary: Summary) -> list[Workload]:
    """Those that have a figure to change."""
    if summary.runs or summary.controls:  # Their steps ran on several machines, which only a verdict allows for.
        return []
    judged = {step.workload for step in summary.steps if step.thresholds and step.requests.ok}
    return [workload for workload in summary.workloads if workload.name in judged]


def fields(summary: Summary, workload: Workload) -> Iterator[tuple[LatencyMetric, list[str], str, float | None]]:
    """A latency, its percentiles, the chosen one and its limit: for each target, and each latency that has none."""
    targets = parse_targets(workload.slo)
    for latency in latencies_shown(workload, [step for step in summary.steps if step.workload == workload.name]):
        own = [target for target in targets if target.latency.name == latency.name]
        for target in own:
            yield latency, list(dict.fromkeys([*PERCENTILES, target.percentile])), target.percentile, target.limit_ms
        if not own:
            yield latency, list(PERCENTILES), "p95", None


def price_unit(entrant: Entrant) -> str:
    return "per GPU-hour" if _gpus(entrant) else "per hour"


def one_price_fits_all(summary: Summary) -> bool:
    """Whether all are known to run on one kind of card, or all on a CPU."""
    entrants = [entrant for entrant in featured(summary) if not entrant.is_hosted]
    kinds = {(entrant.gpu, price_unit(entrant)) for entrant in entrants}
    return len(kinds) == 1 and not any(entrant.gpu_count_assumed for entrant in entrants)


def hosted(summary: Summary) -> dict[str, TokenPrices | None]:
    """Those that the run priced and, if it raced them all, one for the reader to price."""
    raced = {entrant.id: entrant.token_prices for entrant in featured(summary) if entrant.is_hosted}
    unraced: dict[str, TokenPrices | None] = {**summary.hosted_prices} or {"Another API" if raced else "An API": None}
    return unraced | raced


def objections(summary: Summary, workload: Workload) -> Problem | None:
    """The run's invalid verdicts and losses of accuracy, in its own words."""
    shown = featured_ids(summary)
    lines = [verdict.sentence for verdict in _invalid(summary, workload) if shown.issuperset(verdict.entrants)]
    lines += [gap.sentence for gap in summary.accuracy_gaps if gap.worse in shown]
    return Problem("bad", "The figures below do not overrule this", lines) if lines else None


def data(summary: Summary, workload: Workload) -> dict[str, Any]:
    supplies = {supply.entrant: supply for supply in summary.supplies if supply.workload == workload.name}
    return {
        "slo": workload.slo,
        "streams": workload.yardstick.streams,
        "costUnit": workload.yardstick.cost_unit,
        "demand": workload.peak_requests_per_s,
        "hoursAMonth": HOURS_A_MONTH,
        "currencySign": printable(units.money(0, summary.currency).removesuffix("0")),
        "tokens": to_builtins(tokens_of_traffic([*supplies.values()])),
        "hosted": [{"name": printable(name), "prices": to_builtins(own)} for name, own in hosted(summary).items()],
        "alike": one_price_fits_all(summary),
        "entrants": [_entrant(summary, workload, entrant, supplies.get(entrant.id)) for entrant in featured(summary)],
    }


def _invalid(summary: Summary, workload: Workload) -> list[Verdict]:
    return [
        verdict for verdict in summary.verdicts if (verdict.workload, verdict.outcome) == (workload.name, "invalid")
    ]


def _faults(side: Side) -> Iterator[str]:
    """What the run holds against the entrant, which is shown at whatever target."""
    summary, workload, entrant = side.summary, side.workload, side.name
    pairs = (verdict.entrants for verdict in _invalid(summary, workload) if entrant in verdict.entrants)
    if rivals := [name for pair in pairs for name in pair if name != entrant]:
        yield f"the run's verdict against {units.some(rivals)} is invalid"
    yield from dict.fromkeys(str(fault.reason) for fault in faults_of(side))
    for check in summary.checks:
        if check.workload == workload.name and entrant in check.entrants and not check.passed:
            yield f'it failed the check "{plain.check(check.name).requires}"'
    if failed := [launch for launch in side.launches if launch.status == "failed"]:
        yield f"it failed in {Rounds(failed).in_words(*failed)}"
    gaps = [gap for gap in summary.accuracy_gaps if entrant in gap.entrants]
    if any(gap.worse == entrant for gap in gaps):
        yield "it lost accuracy"
    elif any(gap.may_be_worse(entrant) for gap in gaps):
        yield "it may have lost accuracy"


def _gpus(entrant: Entrant) -> int | None:
    # Older runs saved a guess beside `gpu_count_assumed`.
    return None if entrant.gpu_count_assumed else entrant.gpu_count


def _entrant(summary: Summary, workload: Workload, entrant: Entrant, supply: Supply | None) -> dict[str, Any]:
    rounds, side = Rounds(summary.launches), Launches(summary, workload).side(entrant)
    steps = [step for step in summary.steps if (step.entrant, step.workload) == (entrant.id, workload.name)]
    launches = [launch for launch in summary.launches if launch.entrant == entrant.id]
    curves = [
        [_step(step, workload, launch) for step in curve(s for s in steps if rounds.number(s) == rounds.number(launch))]
        for launch in launches
        if launch.status == "ok"
    ]
    return {
        "name": printable(entrant.id),
        "gpus": _gpus(entrant),
        "price": entrant.price_per_hour,
        "replicas": entrant.replicas,
        "isHosted": entrant.is_hosted,
        "tokens": to_builtins(supply.tokens) if supply else None,
        "supply": _supply(supply) if supply else {},
        "randomArrivals": has_random_arrivals(side),
        "faults": list(map(printable, _faults(side))),
        "own": _as_it_was_run(summary, workload, entrant),
        "curves": curves,
    }


def _supply(supply: Supply) -> dict[str, Any]:
    if not supply.requests_per_s:
        why = printable(money.why_no_bill(supply)) if supply.reason_code else None
        return {"why": why, "neverMet": supply.reason_code == "never_met"}
    return {
        "perS": supply.requests_per_s,
        "interval": supply.interval,
        "isEstimate": supply.is_estimate,
        "isAtLeast": supply.is_at_least,
        "doubt": printable(money.doubt_of(supply)) if supply.is_in_doubt else None,
    }


def _step(step: Step, workload: Workload, launch: Launch) -> dict[str, Any]:
    return {
        "level": step.load.level,
        "load": units.load(step.load),
        "perHour": step.tokens_per_hour or 0,
        "fewErrors": few_errors(step),
        "keepsUp": keeps_up(step),
        "tooShort": "short_window" in step.flags,
        "closedByUs": bool(closed_by_us(step, workload, launch)),
        "flags": [flag for flag in step.flags if flag in _CASTING_DOUBT],
        "thresholds": {key: [t.ms, t.sure, t.surely_missed_below_ms] for key, t in step.thresholds.items()},
    }


def _as_it_was_run(summary: Summary, workload: Workload, entrant: Entrant) -> dict[str, Any]:
    """The run's standing, in the shape of a range."""
    standing = next((s for s in summary.standings if (s.entrant, s.workload) == (entrant.id, workload.name)), None)
    if not standing:
        return {"load": units.MISSING, "doubts": [], "flags": []}
    found: dict[str, Any] = {"load": answer.load_cell(standing).text, "flags": []}
    if not (estimate := standing.tokens_per_hour):
        return found | {"doubts": []}
    if standing.is_hosted and (cost := standing.cost):
        found["ownCost"] = cost.value
    interval = answer.telling_interval(estimate)
    doubts = {"lowerBound": standing.is_lower_bound, "fewRounds": not interval}
    low, high = interval or (0, None)
    return found | {
        "value": estimate.value,
        "interval": interval,
        "low": low,
        "high": None if doubts["lowerBound"] else high,
        "doubts": [code for code, holds in doubts.items() if holds],
    }
