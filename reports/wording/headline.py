"""A workload's answer in one short sentence, and the few things that must be read with it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from deadheat.reports import units
from deadheat.reports.intervals import is_too_wide
from deadheat.reports.metrics import Target
from deadheat.reports.steps.counting import DISTURBANCES
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.verdicts import COSTS, At, Standing, Verdict
from deadheat.reports.verdict.faults import faults_of
from deadheat.reports.verdict.side import Side
from deadheat.reports.wording.sentences import of_differences, of_size

_WHERE: dict[At, str] = {
    "capacity": "at your latency target",
    "peak": "at full load",
    "highest_load": "at the highest load tried",
}


class Margin(NamedTuple):
    """How far the leader is ahead: the share by which it is cheaper or, with no prices, by which it serves more."""

    share: float
    interval: tuple[float, float] | None
    is_saving: bool


def margin_of(verdict: Verdict, standings: Mapping[str, Standing]) -> Margin | None:
    if not (verdict.ratio and verdict.leader) or verdict.outcome in (None, "invalid"):
        return None
    is_saving = verdict.metric in COSTS or _pay_the_same(verdict, standings)
    first_gains_by_more = (verdict.metric not in COSTS) == (verdict.leader == verdict.entrants[0])

    def share(ratio: float) -> float:
        times_better = ratio if first_gains_by_more else 1 / ratio
        return 1 - 1 / times_better if is_saving else times_better - 1

    if not verdict.interval or is_too_wide(verdict.interval):
        return Margin(share(verdict.ratio), None, is_saving)
    low, high = sorted(map(share, verdict.interval))
    return Margin(share(verdict.ratio), (low, high), is_saving)


def _pay_the_same(verdict: Verdict, standings: Mapping[str, Standing]) -> bool:
    """Whether an hour costs both the same. Only then is a lead in tokens a saving, and of a size that follows."""
    hourly = []
    for standing in (standings[name] for name in verdict.entrants):
        cost, served = standing.cost, getattr(standing, verdict.metric)
        if not (cost and served):
            return False
        hourly.append(cost.value * served.value)
    return math.isclose(min(hourly), max(hourly), rel_tol=1e-3)


def more_tokens(verdict: Verdict) -> str:
    return "more tokens per GPU" if verdict.metric == "tokens_per_gpu_hour" else "more tokens"


def of_verdict(verdict: Verdict, standings: Mapping[str, Standing], margin: float, roles: Mapping[str, str]) -> str:
    """`roles` say what a rival is among several, such as "the next best"."""
    (first, second), where = verdict.entrants, _WHERE[verdict.at]
    if verdict.outcome is None:
        return "This race has not ended, so it has no answer yet."
    if verdict.outcome == "invalid":
        return f"This race cannot say whether {first} or {second} is better."
    if verdict.outcome == "dead_heat":
        return f"{first} and {second} are in a dead heat {where}: they differ by under {100 * margin:g}%."
    if not (leader := verdict.leader):
        return _of_no_leader(verdict)
    other = second if leader == first else first
    rival = f"{roles[other]}, {other}," if other in roles else other
    if not (ahead := margin_of(verdict, standings)):
        if verdict.reason_code == "brackets_apart":
            return f"{leader} beats {rival} {where}, by an amount that was not measured."
        return f"{leader} beats {rival.rstrip(',')}, which passed at no load that was tried."
    size = of_size(verdict, ahead.share)
    if verdict.winner:
        claim = f"is {size} cheaper" if ahead.is_saving else f"serves {size} {more_tokens(verdict)}"
        return f"{leader} {claim} than {rival} {where}."
    claim = f"looks {size} cheaper" if ahead.is_saving else f"seems to serve {size} {more_tokens(verdict)}"
    doubt = "that could be chance" if verdict.reason_code == "within_noise" else "the race is undecided"
    return f"{leader} {claim} than {rival.rstrip(',')}, but {doubt}."


def _of_no_leader(verdict: Verdict) -> str:
    first, second = verdict.entrants
    if verdict.reason_code == "never_met":
        return f"Neither {first} nor {second} met your latency target at any load."
    if verdict.reason_code == "needs_prices":
        return f"{first} and {second} ran on different hardware, so each needs a price before they can be ranked."
    return f"This race has no answer for {first} against {second} {_WHERE[verdict.at]}."


def of_standing(standing: Standing, *, is_final: bool) -> str:
    """For a race of one, which asks how much that one can take."""
    name, where = standing.entrant, _WHERE[standing.at]
    if standing.bound == "none" and standing.at == "capacity":
        return f"{name} missed your latency target at every load."
    if not (standing.requests_per_s and standing.users):
        return f"This race has no figure for {name} {where}."
    most = "at least" if standing.is_lower_bound else "up to"
    served = f"{users(standing.users)} at once and {units.number(standing.requests_per_s.value)} requests a second"
    return f"{'' if is_final else 'So far, '}{name} serves {most} {served} {where}."


def cautions(verdict: Verdict, sides: tuple[Side, Side]) -> Iterator[str]:
    if verdict.outcome in ("undecided", "invalid") and verdict.reason_code not in (None, "within_noise"):
        reason = Reason(verdict.reason_code or "", verdict.reason_figures)
        yield f"There is no winner, because {reason}."
        if reason.next_step:
            yield reason.next_step
    yield from of_differences(sides)


def of_disturbances(sides: Iterable[Side]) -> Iterator[str]:
    """They spoil no verdict if both had them alike, or if there is no rival. The figures are still not the engine's."""
    for side in sides:
        reasons = (fault.reason for fault in faults_of(side) if fault.reason.code in (*DISTURBANCES, "still_filling"))
        yield from (f"The figures may be off, because {reason}." for reason in itertools.islice(reasons, 1))


def of_range(interval: tuple[float, float], write: Callable[[float], str], bound: str = "") -> str:
    """Of a figure that is only a bound (≥ or ≤), just one end of the interval says anything."""
    low, high = map(write, interval)
    return {"≥": f"over {low}", "≤": f"under {high}"}.get(bound, f"{low} to {high}")


def of_targets(targets: Sequence[Target]) -> str:
    """As a promise to users: "for 95% of requests, the time to first token is within 500 ms"."""
    promises = defaultdict(list)
    for target in targets:
        share = "half" if target.q == 0.5 else f"{100 * target.q:g}%"
        limit = f"{target.limit_ms:,g} ms" if target.limit_ms < 1000 else f"{target.limit_ms / 1000:,g} s"
        whom = f"for {share} of {target.latency.counted_in}"
        promises[whom].append(f"the {target.latency.in_words} is within {limit}")
    return "; ".join(f"{whom}, {' and '.join(each)}" for whom, each in promises.items())


def users(count: float) -> str:
    """Rounded down, since a capacity lies between a load that passed and one that did not."""
    shown = math.floor(count + 1e-6) if count >= 10 else math.floor(10 * count + 1e-6) / 10
    return f"{shown:,g} user{'' if shown == 1 else 's'}"
