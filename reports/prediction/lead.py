"""Why one entrant is ahead: the other is given the leader's costs, one kind at a time, to see which closes the gap."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import msgspec

from deadheat.reports.metrics import Target, parse_targets
from deadheat.reports.prediction.estimates import Estimator, Traffic
from deadheat.reports.prediction.figures import PREDICTED
from deadheat.reports.prediction.forecast import TRUSTED_FACTOR
from deadheat.reports.prediction.samples import Sample, crowd
from deadheat.reports.store.run import Workload
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.timing import Cause, Costs, Lead, TimeSpent, TimingModel
from deadheat.reports.store.verdicts import COSTS, Standing, Verdict

_KINDS: dict[Cause, tuple[str, ...]] = {
    "decoding": ("iteration_ms", "sequence_ms", "context_token_ms"),
    "prefill": ("prompt_token_ms", "prompt_ms", "request_ms"),
    "scheduling": ("max_sequences", "kv_cache_tokens", "batch_tokens", "prefill_stalls"),
}
_MOST_EXPLAINED = 3
_NOISE = 0.02


@dataclass(frozen=True)
class _Runner:
    """An entrant on one workload. It is played as a closed loop, whose capacity takes the least simulating."""

    costs: TimingModel
    traffic: Traffic
    users: int
    targets: Sequence[Target]
    most_users: int = 0
    """At its rival's peak. With no targets, other costs could move its own peak that far."""

    def tokens_per_s(self, costs: Costs | None = None, longer: float = 1.0) -> float:
        """At its capacity, with other costs or with prompts so many times longer. 0 if no load meets the targets."""
        stretched = [
            [turn._replace(prompt=math.ceil(turn.prompt * longer), cached=int(turn.cached * longer)) for turn in each]
            for each in self.traffic.conversations
        ]
        estimator = Estimator(costs or self.costs, replace(self.traffic, conversations=stretched))
        if not self.targets:
            return max(estimator.at(users).output_tokens_per_s for users in {self.users, self.most_users})
        found = estimator.capacity(self.targets, (self.users + self.most_users) / 2 / math.sqrt(longer))
        return found.output_tokens_per_s if found else 0.0


def explain_leads(summary: Summary, samples: Mapping[str, Sequence[Sample]]) -> None:
    models = {model.entrant: model for model in summary.timing_models}
    hosted = {entrant.id for entrant in summary.entrants if entrant.is_hosted}  # Speed does not explain a price list.
    for workload in summary.workloads:
        standings = {s.entrant: s for s in summary.standings if s.workload == workload.name and s.entrant in samples}
        found = {name: _runner(models[name], workload, standings[name], samples[name]) for name in standings}
        runners = {name: runner for name, runner in found.items() if runner}
        summary.time_spent += [_time_spent(runner, workload) for runner in runners.values()]
        verdicts = [v for v in _of_the_leader(summary, workload) if set(v.entrants) <= set(runners) - hosted]
        for verdict in verdicts[:_MOST_EXPLAINED]:
            if (lead := _lead(summary, verdict, runners)).causes or verdict.winner:
                summary.leads.append(lead)


def _runner(model: TimingModel, workload: Workload, standing: Standing, samples: Sequence[Sample]) -> _Runner | None:
    own = [s for s in samples if s.step.workload == workload.name and s.step.role != "timing"]
    targets = parse_targets(workload.slo)
    if not (own and standing.load and all(target.latency.name in PREDICTED for target in targets)):
        return None
    level, kind = standing.load.value, standing.load_kind
    nearest = min(own, key=lambda s: (s.step.load.kind != kind, abs(math.log(s.step.load.level / level))))
    traffic = Traffic(max((sample.conversations for sample in own), key=len), requests=100, is_rough=True)
    thinking = (nearest.step.requests_per_s or 0) * traffic.mean("think_ms") / 1000  # They have no request open.
    users = level if kind == "concurrency" else (crowd(nearest.step) + thinking) * level / nearest.step.load.level
    return _Runner(model, traffic, max(round(users), 1), targets)


def _time_spent(runner: _Runner, workload: Workload) -> TimeSpent:
    costs, figures = runner.costs, Estimator(runner.costs, runner.traffic).at(runner.users).figures

    def each(work: str, ms: float) -> float:
        return round(figures.work[work] * ms / figures.requests_per_s, 4)

    return TimeSpent(
        entrant=costs.entrant,
        workload=workload.name,
        users=runner.users,
        iterations_ms=each("iterations", costs.iteration_ms),
        sequences_ms=each("sequences", costs.sequence_ms),
        context_ms=each("context", costs.context_token_ms),
        prefill_ms=each("prefill_ms", 1),
    )


def _of_the_leader(summary: Summary, workload: Workload) -> list[Verdict]:
    """The verdicts of whoever is ahead of all its rivals, the closest first."""
    judged = [v for v in summary.verdicts if v.workload == workload.name and v.outcome in ("winner", "undecided")]
    behind = {name for verdict in judged for name in verdict.entrants if verdict.leader not in (None, name)}
    own = [verdict for verdict in judged if verdict.leader and verdict.leader not in behind and verdict.ratio]
    own.sort(key=lambda verdict: abs(math.log(verdict.ratio or 1)))
    # In a large sweep each setup meets the baseline alone, so several may be ahead of all that they met.
    return [verdict for verdict in own if verdict.leader == own[-1].leader]


def _lead(summary: Summary, verdict: Verdict, runners: Mapping[str, _Runner]) -> Lead:
    names = sorted(verdict.entrants, key=lambda name: name != verdict.leader)
    most_users = max(runners[name].users for name in names)
    leader, other = (replace(runners[name], most_users=most_users) for name in names)
    outlay = [_outlay(summary, verdict, name) for name in names]
    thrift, own = outlay[1] / outlay[0], other.tokens_per_s()

    gains: dict[Cause, float] = {"price": math.log(thrift)}
    for cause, fields in _KINDS.items():
        with_leaders = msgspec.structs.replace(other.costs, **{name: getattr(leader.costs, name) for name in fields})
        gains[cause] = 0.0 if with_leaders == other.costs else _log_ratio(other.tokens_per_s(with_leaders), own)
    measured, modelled = abs(math.log(verdict.ratio or 1)), _log_ratio(leader.tokens_per_s() * thrift, own)
    is_accounted_for = modelled > 0 and measured / 2 - _NOISE < modelled < 2 * measured + _NOISE
    is_accounted_for &= sum(gain for gain in gains.values() if gain > 0) >= modelled / 2
    least = max(*gains.values(), 2 * _NOISE) / 4
    causes = sorted((cause for cause in gains if gains[cause] >= least), key=lambda cause: -gains[cause])

    sequences = min(other.users, *(runner.costs.seen_sequences for runner in (leader, other)))
    fresh = fmean(runner.traffic.mean("prompt") - runner.traffic.mean("cached") for runner in (leader, other))
    context = other.traffic.mean("prompt") + other.traffic.mean("output") / 2
    lead = Lead(
        workload=verdict.workload,
        entrants=(names[0], names[1]),
        causes=causes if is_accounted_for else [],
        gains={cause: round(math.expm1(gain), 4) for cause, gain in gains.items()},
        sequences=sequences,
        iteration_ms=(_iteration_ms(leader.costs, sequences, context), _iteration_ms(other.costs, sequences, context)),
        prompt_tokens=round(fresh),
        prefill_ms=(_prefill_ms(leader.costs, fresh), _prefill_ms(other.costs, fresh)),
    )
    if lead.causes:
        _add_other_prompts(lead, leader, other, thrift, modelled)
    return lead


def _add_other_prompts(lead: Lead, leader: _Runner, other: _Runner, thrift: float, modelled: float) -> None:
    """Halve and then double the prompts, as far as both models are trusted, or until the lead changes hands."""
    prompt = other.traffic.mean("prompt")
    shortest = max(runner.costs.prompt_tokens[0] for runner in (leader, other)) / TRUSTED_FACTOR
    longest = min(runner.costs.prompt_tokens[1] for runner in (leader, other)) * TRUSTED_FACTOR
    ends = []
    for furthest in (min(shortest / prompt, 1), max(longest / prompt, 1)):
        held, by = 1.0, modelled
        for longer in _doublings(furthest):
            ours, theirs = leader.tokens_per_s(longer=longer) * thrift, other.tokens_per_s(longer=longer)
            if not (ours or theirs):
                break
            if (now := _log_ratio(ours, theirs)) < -_NOISE:
                held *= (longer / held) ** (max(by, 0) / (max(by, 0) - now))
                lead.changes_hands_at_prompt_tokens.append(int(float(f"{prompt * held:.2g}")))
                break
            held, by = longer, now
        ends.append(round(prompt * held))
    lead.holds_for_prompt_tokens = (ends[0], ends[1])


def _doublings(furthest: float) -> Iterator[float]:
    steps = math.ceil(abs(math.log2(furthest)) - 0.1)
    return (furthest ** (step / steps) for step in range(1, steps + 1))


def _outlay(summary: Summary, verdict: Verdict, name: str) -> float:
    """What the verdict divides its throughput by."""
    entrant = next(entrant for entrant in summary.entrants if entrant.id == name)
    if verdict.metric in COSTS:
        return entrant.price_per_hour or 1
    return (entrant.gpu_count or 1) if verdict.metric == "tokens_per_gpu_hour" else 1


def _log_ratio(above: float, below: float) -> float:
    """An engine that meets the targets at no load counts as ten times worse."""
    floor = max(above, below, 1e-9) / 10
    return math.log(max(above, floor) / max(below, floor))


def _iteration_ms(costs: Costs, sequences: int, context: float) -> float:
    return round(costs.iteration_ms + sequences * (costs.sequence_ms + context * costs.context_token_ms), 4)


def _prefill_ms(costs: Costs, tokens: float) -> float:
    return round(costs.request_ms + costs.prompt_ms + tokens * costs.prompt_token_ms, 4)
