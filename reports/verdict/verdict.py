"""Which of two entrants is cheaper, by how much, and how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from deadheat.reports.fairness.rivals import primary_metric, ranks_by_cost
from deadheat.reports.intervals import CONFIDENCE, Ratio
from deadheat.reports.steps.bracket import few_errors, throughput
from deadheat.reports.steps.costs import cost_per_million
from deadheat.reports.store.prices import unlike_cards
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.run import Entrant
from deadheat.reports.store.verdicts import COSTS, Capacity, MetricName, Verdict
from deadheat.reports.verdict.accuracy import accuracy_in_doubt
from deadheat.reports.verdict.faults import obstacle
from deadheat.reports.verdict.side import Side, measured_at


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The terms on which all of a workload's pairs are judged."""

    metric: MetricName
    margin: float
    pairs: int
    """So many intervals must hold together."""
    confidence: float = CONFIDENCE


def merit(capacity: Capacity, metric: MetricName) -> float | None:
    """The metric, turned so that more is better."""
    value: float | None = getattr(capacity, metric)
    return 1 / value if value and metric in COSTS else value


def blank_verdict(first: Side, second: Side, rule: Rule) -> Verdict:
    by_load = [side for side in (first, second) if side.depends_on_capacity(rule.metric)]
    return Verdict(
        workload=first.workload.name,
        metric=rule.metric,
        at=measured_at(*by_load or (first, second)),
        entrants=(first.name, second.name),
        rounds=min(len(first.capacities), len(second.capacities)),
    )


def decide(first: Side, second: Side, rule: Rule) -> Verdict:
    """What the figures say, unless something other than the engines could have made them say it."""
    verdict = _weigh(*_on_shared_rounds(first, second), rule)
    either_way = [(first, second), (second, first)]
    favoured = [(ahead, behind) for ahead, behind in either_way if ahead.name in verdict.favoured]
    for ahead, behind in favoured or either_way:
        if reason := obstacle(ahead, behind):
            return blank_verdict(first, second, rule).ends("invalid", reason)
    if verdict.outcome != "undecided":
        for ahead, behind in favoured:
            if reason := accuracy_in_doubt(ahead, behind):
                verdict.winner = None
                return verdict.ends("undecided", reason)
    if verdict.winner and verdict.ratio:
        winner, loser = favoured[0]
        _break_even(verdict, winner.entrant, loser.entrant, min(verdict.ratio, 1 / verdict.ratio))
    return verdict


def ratio_of(above: Side, below: Side, metric: MetricName) -> Ratio:
    """Of two sides that have the metric in every round."""
    ours, theirs = ([getattr(found, metric) for found in side.capacities] for side in (above, below))
    shared_error = max(side.shared_error if side.depends_on_capacity(metric) else 0 for side in (above, below))
    return Ratio(ours, theirs, paired=_are_paired(above, below), shared_error=shared_error)


def interval_of(above: Side, below: Side, rule: Rule) -> tuple[float, float] | None:
    """It also spans what a bracket hides: below a cliff of errors, every round rounds capacity down alike."""
    if not (interval := ratio_of(above, below, rule.metric).interval(rule.pairs, rule.confidence)):
        return None
    up, down = (side.headroom if side.depends_on_capacity(rule.metric) else 1 for side in (above, below))
    if rule.metric in COSTS:
        up, down = down, up
    return interval[0] / down, interval[1] * up


def lead_between(interval: tuple[float, float]) -> tuple[float, float]:
    """The least and the most times that one side, whichever it is, may be ahead. The least is under 1 if neither is."""
    low, high = interval
    return max(low, 1 / high), max(high, 1 / low)


def _are_paired(first: Side, second: Side) -> bool:
    """Separate runs' rounds have nothing in common but their numbers."""
    return first.summary is second.summary and first.workload.interval == "paired"


def _on_shared_rounds(first: Side, second: Side) -> tuple[Side, Side]:
    if not _are_paired(first, second):
        return first, second
    shared = {found.round for found in first.capacities} & {found.round for found in second.capacities}
    ours, theirs = ([found for found in side.capacities if found.round in shared] for side in (first, second))
    return replace(first, capacities=ours), replace(second, capacities=theirs)


def _weigh(first: Side, second: Side, rule: Rule) -> Verdict:
    sides, verdict = (first, second), blank_verdict(first, second, rule)
    if not verdict.rounds:
        return verdict.ends("undecided", Reason("no_rounds"))
    if unknown := [side for side in sides if side.has("unknown")]:
        return verdict.ends("undecided", unknown[0].why("unknown"))
    if any(side.has("none") for side in sides):
        _by_default(verdict, sides)
    elif _need_prices(first, second, rule.metric):
        return verdict.ends("undecided", Reason("needs_prices"))
    elif all(
        side.workload.searched or not side.workload.slo for side in sides if side.depends_on_capacity(rule.metric)
    ):
        _by_ratio(verdict, first, second, rule)
    else:
        _by_brackets(verdict, first, second)
    if verdict.rounds == 1 and (verdict.winner or verdict.ratio):
        verdict.winner = None
        verdict.ends("undecided", Reason("one_round"))
    return verdict


def _need_prices(first: Side, second: Side, metric: MetricName) -> bool:
    """An hour of one kind of hardware is not an hour of another, unless the user's prices say so."""
    if not all(merit(found, metric) for side in (first, second) for found in side.capacities):
        return True
    ours, theirs = first.entrant, second.entrant
    priced_in = (
        ours.is_priced
        and theirs.is_priced
        and (metric in COSTS or metric == primary_metric([ours, theirs], first.workload))
    )
    return bool(unlike_cards([ours, theirs]) and not priced_in)


def _by_default(verdict: Verdict, sides: Sequence[Side]) -> None:
    """At least one side met the targets at no load in some round, so there is no ratio."""
    failing = [side for side in sides if side.has("none")]
    if wavering := [side for side in failing if any(found.bound != "none" for found in side.capacities)]:
        verdict.ends("undecided", Reason("met_in_some_rounds", {"of": wavering[0].name}))
    elif len(failing) == 1:
        passing = next(side for side in sides if not side.has("none"))
        if _may_pass_lower(failing[0], passing, verdict.metric):
            verdict.ends("undecided", Reason("brackets_overlap"))
        else:
            verdict.winner = passing.name
            verdict.ends("winner", failing[0].why("none"))
    else:
        reason = failing[0].why("none")
        alike = reason.code == failing[1].why("none").code
        verdict.ends("undecided", Reason(reason.code, {"of": "both"}) if alike else reason)


def _may_pass_lower(failing: Side, passing: Side, metric: MetricName) -> bool:
    """Whether a lighter load than any that was tried might meet the targets, and still be the cheaper."""
    lightest = [step for step in failing.deciding if step.load != {"concurrency": 1} and few_errors(step)]
    if failing.workload.searched or not lightest:
        return False
    at_most = max(map(throughput, lightest))
    if not failing.depends_on_capacity(metric):
        at_most = max(1 / (cost_per_million(failing.entrant, step) or 1e-9) for step in lightest)
    elif metric in COSTS:
        at_most /= 1e6 * (failing.entrant.price_per_hour or 1)
    elif metric == "tokens_per_gpu_hour":
        at_most /= failing.entrant.gpu_count or 1
    return any(at_most >= (merit(found, metric) or 0) for found in passing.capacities)


def _by_ratio(verdict: Verdict, first: Side, second: Side, rule: Rule) -> None:
    bounded = [side for side in (first, second) if side.has("at_least") and side.depends_on_capacity(rule.metric)]
    if len(bounded) == 2:
        verdict.ends("undecided", first.why("at_least"))
        return
    ratio = ratio_of(first, second, rule.metric)
    verdict.ratio, verdict.interval = ratio.value, interval_of(first, second, rule)
    leader = first if verdict.leader == first.name else second
    verdict.lead_is_at_least = any(side is leader for side in bounded)
    verdict.lead_is_at_most = any(side is not leader for side in bounded)
    if not verdict.interval:
        return
    least_lead, most_lead = lead_between(verdict.interval)
    if verdict.lead_is_at_most or (bounded and least_lead <= 1):
        verdict.ends("undecided", bounded[0].why("at_least"))
    elif not bounded and most_lead <= 1 + rule.margin:
        verdict.outcome = "dead_heat"
    elif least_lead <= 1:
        verdict.ends("undecided", Reason("within_noise"))
        if max(ratio.value, 1 / ratio.value) > first.headroom * second.headroom:  # No round narrows a bracket.
            verdict.rounds_needed = ratio.rounds_needed(rule.margin, rule.pairs)
    elif least_lead <= 1 + rule.margin and not (first.is_relaunched and second.is_relaunched):
        verdict.ends("undecided", Reason("within_margin"))
    else:
        verdict.outcome, verdict.winner = "winner", leader.name


def _by_brackets(verdict: Verdict, first: Side, second: Side) -> None:
    """Capacity was not searched for, so a side wins only if its worst round beats the most that the other's may be."""

    def span(side: Side) -> tuple[float, float]:
        known = [(merit(capacity, verdict.metric) or 0, capacity.headroom or math.inf) for capacity in side.capacities]
        if not side.depends_on_capacity(verdict.metric):
            known = [(least, 1.0) for least, _ in known]
        return min(least for least, _ in known), max(least * headroom for least, headroom in known)

    verdict.ends("undecided", Reason("brackets_overlap"))
    for leader, other in ((first, second), (second, first)):
        if span(leader)[0] > span(other)[1]:
            verdict.winner = leader.name
            verdict.ends("winner", Reason("brackets_apart"))


def _break_even(verdict: Verdict, winner: Entrant, loser: Entrant, share: float) -> None:
    if not (winner.is_priced and loser.price_per_hour):
        verdict.break_even_share = share
    elif verdict.metric in COSTS or not ranks_by_cost([winner, loser]):  # Else their prices are not in the ratio.
        verdict.break_even_share, verdict.break_even_price_per_hour = share, loser.price_per_hour * share
