"""The best setup for each model and workload, and whether one is best for them all."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from deadheat.reports import units
from deadheat.reports.fairness.rivals import primary_metric
from deadheat.reports.store.run import Entrant
from deadheat.reports.store.studies import Best, Study
from deadheat.reports.store.summary import Summary
from deadheat.reports.sweeps.accuracy import less_accurate
from deadheat.reports.sweeps.left_out import why_flattered
from deadheat.reports.verdict.launches import Launches
from deadheat.reports.verdict.side import Side
from deadheat.reports.verdict.verdict import Rule, decide, merit


def find_bests(summary: Summary, entrants: Sequence[Entrant], unequal: set[tuple[str, str]]) -> Iterator[Best]:
    launches = {workload.name: Launches(summary, workload) for workload in summary.workloads}
    by_model, apart = defaultdict(list), models_rank_apart(entrants)
    for entrant in entrants:
        by_model[entrant.swept["model"] if apart else None].append(entrant)
    for model, own in by_model.items():
        worse = less_accurate(summary, own)
        for workload in summary.workloads:
            best = Best(model=model, workload=workload.name, entrant=None)
            best.beaten = [entrant.id for entrant in own if entrant.id in worse]
            sides = [launches[workload.name].side(e) for e in own if e.id not in worse]
            never_ran = [side.name for side in sides if side.failures and not side.capacities]
            if len(never_ran) < len(sides):  # No further round would tell them from one that runs.
                best.beaten += never_ran
                sides = [side for side in sides if side.name not in never_ran]
            sides = [replace(s, capacities=[]) if (s.name, workload.name) in unequal else s for s in sides]
            if sides:
                _rank(best, sides, summary.margin)
            yield best


def models_rank_apart(entrants: Sequence[Entrant]) -> bool:
    """Whether each model has setups of its own to choose among. If not, the choice is among the models."""
    models = {entrant.swept.get("model") for entrant in entrants}
    return None not in models and len(models) < len(entrants)


def setups_of(entrants: Sequence[Entrant]) -> dict[str, dict[str, str]]:
    """Each entrant's swept values, without its model if models are ranked apart."""
    apart = models_rank_apart(entrants)
    return {e.id: {key: value for key, value in e.swept.items() if not (apart and key == "model")} for e in entrants}


def _rank(best: Best, sides: list[Side], margin: float) -> None:
    metric = primary_metric([side.entrant for side in sides], sides[0].workload)

    flattered = why_flattered(sides)

    def strength(side: Side) -> float:
        merits = [merit(capacity, metric) or 0 for capacity in side.capacities if side.name not in flattered]
        return fmean(map(math.log, merits)) if merits and all(merits) else -math.inf

    leader = max(sides, key=strength)
    if strength(leader) == -math.inf:
        best.not_told_apart = [side.entrant.id for side in sides]
        return
    best.entrant = leader.entrant.id
    pairs = math.comb(len(sides), 2)  # The leader is picked after the fact, so any pair might have been the one tested.
    for other in (side for side in sides if side is not leader):
        verdict = decide(leader, other, Rule(metric=metric, margin=margin, pairs=pairs))
        if verdict.outcome == "dead_heat":
            best.as_good.append(other.entrant.id)
        elif verdict.winner == best.entrant:
            best.beaten.append(other.entrant.id)
        else:
            best.not_told_apart.append(other.entrant.id)


def judge_everywhere(study: Study, entrants: Sequence[Entrant]) -> None:
    """Fill in `best_everywhere` and the sentence."""
    setups = {name: tuple(setup.items()) for name, setup in setups_of(entrants).items()}
    if len(every := list(dict.fromkeys(setups.values()))) < 2:
        return
    tops = [{setups[name] for name in (best.entrant, *best.as_good) if name} for best in study.bests]
    settled = not any(best.not_told_apart for best in study.bests)
    beaten = {setups[name] for best in study.bests for name in best.beaten}
    always_top = [setup for setup in every if all(setup in top for top in tops)]
    never_beaten = [describe(dict(setup)) for setup in every if setup not in beaten]
    where = "for every model and workload" if models_rank_apart(entrants) else "on every workload"
    if always_top and settled:
        study.best_everywhere = list(map(dict, always_top))
        named = units.some(map(describe, study.best_everywhere), "; ")
        study.sentence = f"Best {where}, or within the margin of the best: {named}."
    elif never_beaten:
        named = units.some(never_beaten, "; ")
        study.sentence = f"These rounds cannot tell whether one setup is best {where}. Never beaten: {named}."
    else:
        study.sentence = f"No setup is best {where}: each is beaten somewhere."


def describe(setup: dict[str, str]) -> str:
    return ", ".join(map("=".join, setup.items()))
