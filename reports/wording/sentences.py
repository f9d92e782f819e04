"""Findings in plain words: who, by how much, how sure, at which load and target."""

import math
from collections.abc import Iterator, Mapping, Sequence

from deadheat.reports import units
from deadheat.reports.intervals import is_too_wide
from deadheat.reports.metrics import parse_targets
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.run import Workload
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.verdicts import COSTS, Capacity, Standing, Verdict
from deadheat.reports.units import Load
from deadheat.reports.verdict.differences import differences
from deadheat.reports.verdict.side import Side
from deadheat.reports.yardsticks import YARDSTICKS

_METRICS = {"tokens_per_gpu_hour": "tokens per GPU-hour", "tokens_per_hour": "tokens per hour"}
_PRICED: dict[str, str] = {yardstick.cost: yardstick.token for yardstick in YARDSTICKS.values()}


def of_verdict(verdict: Verdict, sides: tuple[Side, Side], standings: Mapping[str, Standing], margin: float) -> str:
    """The outcome, then all that a reader must know along with it, then what to do if there is no answer yet."""
    first, second = verdict.entrants
    if verdict.outcome is None:
        return f"Provisional: {first} and {second} get no verdict until the last round has ended."
    said = [_outcome(verdict, sides, standings, margin)]
    if verdict.outcome in ("winner", "dead_heat"):
        said += _prices(sides, standings)
    said += [_failures(side.name, side.failures, len(side.launches)) for side in sides if side.failures]
    said += of_differences(sides)
    if verdict.outcome in ("undecided", "invalid"):
        said.append(next_step(verdict, sides[0].summary))
    return " ".join(said)


def of_differences(sides: tuple[Side, Side]) -> Iterator[str]:
    first, second = (side.name for side in sides)
    for what, ours, theirs in differences(*sides):
        yield f"Their {what} differ: {first} has {ours}, and {second} has {theirs}."


def _outcome(verdict: Verdict, sides: tuple[Side, Side], standings: Mapping[str, Standing], margin: float) -> str:
    first, second = verdict.entrants
    condition = _condition(sides[0].workload, verdict.at)
    if verdict.outcome == "invalid":
        return f"No verdict between {first} and {second}: {verdict.reason}."
    if not (leader := verdict.leader):
        return f"Undecided between {first} and {second} {condition}: {verdict.reason}."
    other = second if leader == first else first
    where = condition + _loads([standings[leader], standings[other]])
    subject = leader if all(side.is_relaunched for side in sides if side.name == leader) else f"The server {leader}"
    if not verdict.ratio:
        return f"{subject} beats {other} in all {verdict.rounds} rounds {where}: {verdict.reason}."

    lead = of_lead(verdict, other)
    if verdict.outcome == "winner":
        claim = "is cheaper" if _is_cheaper(standings[leader], standings[other]) else "wins"
        if verdict.at == "highest_load":
            claim = "leads"
        return f"{subject} {claim} {where}: it {lead}."
    if verdict.outcome == "dead_heat":
        return f"A dead heat {where}: {leader} {lead}, which is within the {100 * margin:g}% margin."
    if verdict.reason_code != "within_noise" or not verdict.interval:
        return f"Undecided {where}: {leader} {lead}, but {verdict.reason}."
    low, high = verdict.interval
    if is_too_wide(verdict.interval):
        return f"Undecided {where}: there were too few rounds to tell. So far {leader} {lead}."
    most_lead = math.ceil(100 * (max(high, 1 / low) - 1))
    return f"Undecided {where}, but any lead is under {most_lead}%: {leader} {lead}."


def next_step(verdict: Verdict, summary: Summary) -> str:
    assert verdict.reason_code
    if verdict.reason_code != "within_noise":
        return Reason(verdict.reason_code, verdict.reason_figures).next_step
    if not (rounds := verdict.rounds_needed):
        return "More rounds are unlikely to separate them, so choose between them on other grounds."
    if summary.stopped != "budget" or not summary.spent_s:
        return f"To settle it, race again with about {rounds} rounds."
    minutes = math.ceil(summary.spent_s / summary.rounds * rounds / 60)
    return f"To settle it, race again with about {rounds} rounds, which is --budget {minutes}m."


def _prices(sides: Sequence[Side], standings: Mapping[str, Standing]) -> Iterator[str]:
    yardstick = sides[0].workload.yardstick
    for thing, field in ((yardstick.token, yardstick.cost), (yardstick.input, "cost_per_million_inputs")):
        each = []
        for side in sides:
            standing = standings[side.name]
            if cost := getattr(standing, field):
                at_most = "at most " if _is_bounded(standing) and not standing.is_hosted else ""
                prompts = " with their prompts" if standing.is_hosted and yardstick.streams else ""
                each.append(f"{at_most}{units.money(cost.value, side.summary.currency)} on {side.name}{prompts}")
        if each:
            yield f"A million {thing}s cost {' and '.join(each)}."


def _failures(name: str, failures: int, launches: int) -> str:
    return f"{name} failed in {failures} of {launches} launches."


def _is_bounded(standing: Standing) -> bool:
    return standing.bound == "at_least" or bool(standing.bracket)


def _is_cheaper(leader: Standing, other: Standing) -> bool:
    """More tokens an hour need not be cheaper ones, so it takes both prices to say."""
    ours, theirs = leader.cost, other.cost
    return bool(ours and theirs and ours.value < theirs.value)


def of_standing(standing: Standing, workload: Workload, summary: Summary) -> str:
    """For a race of one."""
    name, condition = standing.entrant, _condition(workload, standing.at)
    own = [launch for launch in summary.launches if launch.entrant == name and launch.has_ended]
    failures = sum(launch.has_failed for launch in own)
    failed = f" {_failures(name, failures, len(own))}" if failures else ""
    throughput = standing.tokens_per_gpu_hour or standing.tokens_per_hour
    if not throughput:
        return f"{name} has no figure {condition}: {'; '.join(standing.notes) or 'it finished no round'}.{failed}"
    bounded = _is_bounded(standing)
    unit = _METRICS["tokens_per_gpu_hour" if standing.tokens_per_gpu_hour else "tokens_per_hour"]
    if not (interval := throughput.interval):
        sure = "one round, so no interval"
    elif is_too_wide(interval):
        sure = f"{standing.rounds} rounds, too few for an interval"
    else:
        sure = f"95% interval {' to '.join(map(units.quantity, interval))}, {standing.rounds} rounds"
    cost, yardstick = standing.cost, workload.yardstick
    at = "at most" if bounded and not standing.is_hosted else "at"
    price = f", {at} {units.money(cost.value, summary.currency)} per million {yardstick.token}s" if cost else ""
    if of_inputs := standing.cost_per_million_inputs:
        price += f" and {units.money(of_inputs.value, summary.currency)} per million {yardstick.input}s"
    amount = f"{'at least ' if bounded else ''}{units.quantity(throughput.value)} {unit}"
    return f"{name} serves {amount} ({sure}){price}, {condition}{_loads([standing])}.{failed}"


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


def of_break_even(verdict: Verdict, standings: Mapping[str, Standing], currency: str | None) -> str | None:
    if not verdict.break_even_share:
        return None
    loser = next(name for name in verdict.entrants if name != verdict.winner)
    price = verdict.break_even_price_per_hour
    share, at_most = units.share(verdict.break_even_share), "no more than " if verdict.lead_is_at_least else ""
    if price:
        return f"{loser} would break even at {at_most}{units.money(price, currency)} an hour, {share} of its price."
    if standings[loser].is_hosted:
        return f"{loser} would break even at {at_most}{share} of its token prices."
    hour = "a GPU-hour" if verdict.metric == "tokens_per_gpu_hour" else "an hour"
    return f"{loser} would break even at {at_most}{share} of what {hour} costs for {verdict.winner}."


def of_cheaper_load(standing: Standing, capacities: Sequence[Capacity]) -> str | None:
    own = (c for c in capacities if (c.entrant, c.workload) == (standing.entrant, standing.workload))
    lower = [c.priced_at for c in own if c.priced_at and c.priced_at != c.load]
    if not lower or not standing.load:
        return None
    return (
        f"In {len(lower)} of {standing.rounds} rounds {standing.entrant} was cheaper below its capacity, so its "
        f"figures are from there ({units.load(*sorted(lower))})."
    )


def _condition(workload: Workload, at: str) -> str:
    if at == "capacity":
        return f"at {' and '.join(map(str, parse_targets(workload.slo)))}"
    if at == "highest_load":
        return "at the highest load tried, where throughput was still rising"
    return "at peak throughput, with no latency target"


def _loads(standings: Sequence[Standing]) -> str:
    said = [f"{standing.entrant} at {load}" for standing in standings if (load := load_of(standing))]
    return f" ({', '.join(said)})" if said else ""


def load_of(standing: Standing) -> str | None:
    if not standing.load or not standing.load_kind:
        return None
    low, high = standing.bracket or standing.peaks_between or (float(f"{standing.load.value:.3g}"), None)
    open_ended = standing.bound == "at_least" and standing.at != "highest_load"
    if high:
        return units.load_range(standing.load_kind, low or 0, high)
    return units.load(Load.of(standing.load_kind, low or 0)) + (" or more" if open_ended else "")


def of_size(verdict: Verdict, lead: float) -> str:
    return {"≥": "at least ", "≤": "at most "}.get(verdict.lead_bound, "") + units.percent(lead)


def of_lead(verdict: Verdict, other: str) -> str:
    """What the leader does better than the other, as a percentage."""
    direction = 1 if other == verdict.entrants[1] else -1

    def percent(ratio: float) -> float:
        change: float = ratio**direction - 1
        return -change if verdict.metric in COSTS else change

    written = units.percent
    size = of_size(verdict, percent(verdict.ratio or 1))
    if verdict.metric in COSTS:
        claim = f"costs {size} less per {_PRICED[verdict.metric]} than {other}"
    else:
        claim = f"serves {size} more {_METRICS[verdict.metric]} than {other}"
    if not verdict.interval:
        return claim
    low, high = sorted(map(percent, verdict.interval))
    if not (is_too_wide(verdict.interval) or verdict.lead_is_at_least):
        if verdict.lead_is_at_most:
            return f"{claim} (95% sure that it is under {written(high)}, {verdict.rounds} rounds)"
        return f"{claim} (95% interval {written(low)} to {written(high)}, {verdict.rounds} rounds)"
    if low > 0 and not verdict.lead_is_at_most:
        return f"{claim} (95% sure that it is over {written(low)}, {verdict.rounds} rounds)"
    return f"{claim} ({verdict.rounds} rounds)"
