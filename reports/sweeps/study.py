"""From a concluded summary to a study of each sweep in it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from deadheat.reports import units
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.run import Entrant
from deadheat.reports.store.studies import STUDIED_LATENCIES, Study
from deadheat.reports.store.summary import Summary
from deadheat.reports.sweeps import accuracy
from deadheat.reports.sweeps.best import describe, find_bests, judge_everywhere
from deadheat.reports.sweeps.effects import Design, Effects
from deadheat.reports.sweeps.frontier import find_positions
from deadheat.reports.sweeps.left_out import why_bounded, why_unsound
from deadheat.reports.sweeps.samples import Samples
from deadheat.reports.verdict.side import Side

_MOST_DETAILS = 3


def find_studies(summary: Summary) -> list[Study]:
    sweeps = defaultdict(list)
    for entrant in summary.entrants:
        if entrant.sweep:
            sweeps[entrant.sweep].append(entrant)
    return [_study(summary, name, entrants) for name, entrants in sweeps.items() if len(entrants) > 1]


def _study(summary: Summary, name: str, entrants: Sequence[Entrant]) -> Study:
    factors = {key: list(dict.fromkeys(entrant.swept[key] for entrant in entrants)) for key in entrants[0].swept}
    samples = Samples(summary, entrants)
    study = Study(sweep=name, factors=factors, loads=samples.loads)
    swept = {entrant.id: entrant.swept for entrant in entrants}
    for measure, by_round in samples.by_round.items():
        workloads = [w.name for w in summary.workloads if measure not in STUDIED_LATENCIES or w.yardstick.has(measure)]
        design = Design(factors=factors, swept=swept, places=workloads, margin=summary.margin)
        if measure == "throughput":
            design = replace(design, shared_error=samples.throughput_error)
        elif measure == "accuracy":
            design = accuracy.design(summary, entrants, design)
        if by_round:
            study.effects += Effects(measure, by_round, design)
    for sides in samples.sides.values():
        study.positions += find_positions(summary, sides, samples)
        study.notes += _left_out_of_effects(sides, samples)
    study.changed_replies = list(accuracy.changed_replies(summary, entrants))
    study.details = list(_of_changed_replies(summary, study))
    study.notes += _notes(summary, study, entrants)
    if summary.provisional:
        study.sentence = "Provisional: no effect is judged, and no setup named, until the last round has ended."
        for effect in study.effects:
            effect.outcome = None
    else:
        study.bests = list(find_bests(summary, entrants, samples.unequal))
        judge_everywhere(study, entrants)
    return study


def _left_out_of_effects(sides: Sequence[Side], samples: Samples) -> Iterator[str]:
    exact, unsound = samples.by_round.get("throughput", {}), why_unsound(sides, samples.unequal)
    lacking = [side for side in sides if (side.name, side.workload.name) not in exact]
    by_reason = defaultdict(list)
    for side in lacking:
        reason = unsound.get(side.name) or why_bounded(side) or Reason("other_rounds")
        by_reason[str(reason).replace(side.name, "it")].append(describe(side.entrant.swept))
    if lacking and samples.rounds:
        said = (f"{units.some(names, ' and ')} ({reason})" for reason, names in by_reason.items())
        yield f"On {sides[0].workload.name}, the effects on throughput leave out {units.some(said, '; ')}."
        if unfair := [describe(s.entrant.swept) for s in lacking if (s.name, s.workload.name) in samples.unfair]:
            yield f"On {sides[0].workload.name}, those on latency also leave out {units.some(unfair, '; ')}."


def _of_changed_replies(summary: Summary, study: Study) -> Iterator[str]:
    """For each task, the setups that changed the most replies, and how many change with no change of setup."""
    names = {entrant.id: describe(entrant.swept) for entrant in summary.entrants}
    repeatable = {(score.entrant, score.task): score.repeatable for score in summary.accuracy}
    groups = defaultdict(list)
    for found in sorted(study.changed_replies, key=lambda found: -found.share):
        if found.share:
            groups[found.task, found.against].append(found)
    for (task, against), own in list(groups.items())[:_MOST_DETAILS]:
        shares = units.some((f"{units.share(found.share)} with {names[found.entrant]}" for found in own), "; ")
        said = f"The share of replies to {task} that differ from those of {names[against]} is {shares}."
        if (same := repeatable.get((against, task))) is not None and same < 1:
            said += f" From round to round, {units.share(1 - same)} of its own change too."
        yield said


def _notes(summary: Summary, study: Study, entrants: Sequence[Entrant]) -> Iterator[str]:
    names = {entrant.id for entrant in entrants}
    for factor in study.factors:
        outcomes = ((x.entrant, o) for x in summary.launches if x.entrant in names for o in x.settings)
        if ignored := [
            entrant for entrant, outcome in outcomes if (outcome.name, outcome.status) == (factor, "differs")
        ]:
            yield (
                f"The engine reported another {factor} than was asked for, so these setups do not show what that "
                f"value does: {units.some(ignored, '; ')}."
            )
    has_models = len(study.factors.get("model", [])) > 1
    if has_models and not all(yardstick.streams for yardstick in summary.yardsticks):
        yield "The models got the same inputs, and one count of their tokens stands for all."
    if has_models and summary.streams:
        yield "The models got the same text, and each counted it, and its own output, in its own tokens."
        failed = (check for check in summary.checks if check.name == "same_work" and not check.passed)
        if uneven := [check.workload for check in failed if names.issuperset(check.entrants)]:
            yield f"Outputs differ in length on {units.some(uneven)}, so the model's effect is not one of speed alone."
