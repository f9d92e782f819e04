"""Findings in plain words: who, by how much, how sure, at which load and target."""

from collections.abc import Mapping, Sequence

from reports import units
from reports.findings.values import Capacity, Standing, Verdict
from reports.findings.verdict import COST
from reports.load import Load
from reports.run import Workload
from reports.targets import parse_targets

_METRICS = {"tokens_per_gpu_hour": "tokens per GPU-hour", "tokens_per_hour": "tokens per hour"}


def of_verdict(verdict: Verdict, workload: Workload, standings: Mapping[str, Standing], margin: float) -> str:
    first, second = verdict.entrants
    condition = _condition(workload)
    if verdict.outcome == "invalid":
        return f"No verdict between {first} and {second}: {verdict.reason}."
    if verdict.outcome is None:
        return f"Provisional: {first} and {second} get no verdict until the last round has ended."
    if verdict.winner and not verdict.ratio:
        loser = second if verdict.winner == first else first
        loads = _loads([standings[verdict.winner], standings[loser]])
        return f"{verdict.winner} beats {loser} in all {verdict.rounds} rounds {condition}{loads}: {verdict.reason}."
    if not verdict.ratio:
        return f"Undecided between {first} and {second} {condition}: {verdict.reason}."

    first_leads = (verdict.ratio > 1) != (verdict.metric == COST)
    leader, other = (first, second) if first_leads else (second, first)
    lead = _lead(verdict, leader, other, 1 if first_leads else -1)
    where = condition + _loads([standings[leader], standings[other]])
    if verdict.outcome == "winner":
        claim = "is cheaper" if _is_cheaper(standings[leader], standings[other]) else "wins"
        return f"{leader} {claim} {where}: {lead.replace(leader, 'it', 1)}."
    if verdict.outcome == "dead_heat":
        return f"A dead heat {where}: {lead}, which is within the {100 * margin:g}% margin."
    more = f" A fresh run would need about {verdict.rounds_needed} rounds." if verdict.rounds_needed else ""
    return f"Undecided {where}: {lead}, but {verdict.reason}.{more}"


def _is_cheaper(leader: Standing, other: Standing) -> bool:
    """More tokens an hour need not be cheaper ones, so it takes both prices to say."""
    ours, theirs = leader.cost_per_million_output_tokens, other.cost_per_million_output_tokens
    return bool(ours and theirs and ours.value < theirs.value)


def of_standing(standing: Standing, workload: Workload) -> str:
    """For a race of one."""
    name, condition = standing.entrant, _condition(workload)
    throughput = standing.tokens_per_gpu_hour or standing.tokens_per_hour
    if not throughput:
        return f"{name} has no figure {condition}: {'; '.join(standing.notes) or 'it finished no round'}."
    bounded = standing.bound == "at_least" or standing.bracket
    unit = _METRICS["tokens_per_gpu_hour" if standing.tokens_per_gpu_hour else "tokens_per_hour"]
    sure = "one round, so no interval"
    if throughput.interval:
        sure = f"95% interval {' to '.join(map(units.quantity, throughput.interval))}, {standing.rounds} rounds"
    cost = standing.cost_per_million_output_tokens
    price = f", at {'most ' if bounded else ''}{units.number(cost.value)} per million output tokens" if cost else ""
    amount = f"{'at least ' if bounded else ''}{units.quantity(throughput.value)} {unit}"
    return f"{name} serves {amount} ({sure}){price}, {condition}{_loads([standing])}."


def of_baseline(baseline: str, verdicts: Sequence[Verdict]) -> str | None:
    if not any(verdict.outcome for verdict in verdicts):
        return None
    wins = sum(verdict.winner not in (None, baseline) for verdict in verdicts)
    losses = sum(verdict.winner == baseline for verdict in verdicts)
    level = sum(verdict.outcome == "dead_heat" for verdict in verdicts)
    return (
        f"Each entrant is compared with the baseline alone, {baseline}. Ahead of it: {wins}; behind: {losses}; in a "
        f"dead heat: {level}; undecided or invalid: {len(verdicts) - wins - losses - level}."
    )


def of_break_even(verdict: Verdict) -> str | None:
    if not verdict.break_even_share:
        return None
    loser = next(name for name in verdict.entrants if name != verdict.winner)
    price = verdict.break_even_price_per_hour
    share, at_most = units.share(verdict.break_even_share), "no more than " if verdict.lead_is_at_least else ""
    if price:
        return f"{loser} would break even at {at_most}{units.number(price)} an hour, {share} of its price."
    hour = "a GPU-hour" if verdict.metric == "tokens_per_gpu_hour" else "an hour"
    return f"{loser} would break even at {at_most}{share} of what {hour} costs for {verdict.winner}."


def of_cheaper_load(standing: Standing, capacities: Sequence[Capacity]) -> str | None:
    own = (c for c in capacities if (c.entrant, c.workload) == (standing.entrant, standing.workload))
    lower = [units.load(c.priced_at) for c in own if c.priced_at and c.priced_at != c.load]
    if not lower or not standing.load:
        return None
    return (
        f"In {len(lower)} of {standing.rounds} rounds {standing.entrant} was cheaper below its capacity, so its "
        f"figures are from there ({', '.join(dict.fromkeys(lower))})."
    )


def of_bill(standing: Standing, workload: Workload) -> str | None:
    if not standing.replicas_needed:
        return None
    count, thing = (standing.gpus_needed, "GPU") if standing.gpus_needed else (standing.replicas_needed, "replica")
    at_most = "at most " if standing.bound == "at_least" or standing.bracket else ""
    bill = f", for {units.number(standing.monthly_bill)} a month" if standing.monthly_bill else ""
    peak = f"{workload.peak_requests_per_s:,g} requests a second"
    return f"For a peak of {peak}, {standing.entrant} needs {at_most}{count:,} {thing}{'s' * (count > 1)}{bill}."


def _condition(workload: Workload) -> str:
    targets = " and ".join(map(str, parse_targets(workload.slo)))
    return f"at {targets}" if targets else "at peak throughput, with no latency target"


def _loads(standings: Sequence[Standing]) -> str:
    said = [f"{standing.entrant} at {load}" for standing in standings if (load := load_of(standing))]
    return f" ({', '.join(said)})" if said else ""


def load_of(standing: Standing) -> str | None:
    if not standing.load or not standing.load_kind:
        return None
    low, high = standing.bracket or standing.peaks_between or (float(f"{standing.load.value:.3g}"), None)
    if high:
        return units.load(Load.of(standing.load_kind, high)).replace(" ", f" {units.level(low or 0)} to ", 1)
    return units.load(Load.of(standing.load_kind, low or 0)) + (" or more" if standing.bound == "at_least" else "")


def _lead(verdict: Verdict, leader: str, other: str, direction: int) -> str:
    """The ratio turned to the leader's side, as a percentage."""

    def percent(ratio: float) -> float:
        change = 100 * (ratio**direction - 1)
        return -change if verdict.metric == COST else change

    def written(value: float) -> str:
        return f"{value:z,.{0 if abs(value) >= 9.95 else 1}f}%".replace("-", "−")

    size = ("at least " if verdict.lead_is_at_least else "") + written(percent(verdict.ratio or 1))
    claim = (
        f"costs {size} less per output token"
        if verdict.metric == COST
        else f"serves {size} more {_METRICS[verdict.metric]}"
    )
    if not verdict.interval:
        return f"{leader} {claim} than {other}"
    low, high = sorted(map(percent, verdict.interval))
    return f"{leader} {claim} than {other} (95% interval {written(low)} to {written(high)}, {verdict.rounds} rounds)"
