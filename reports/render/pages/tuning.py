"""What `deadheat tune` changed, and what the race says that it gained."""

from collections.abc import Iterator

from deadheat.reports import units
from deadheat.reports.render.pages.blocks import Paragraph, Section
from deadheat.reports.render.pages.table import Cell, Column, Table, words
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.tuning import TriedSettings, Tuning
from deadheat.reports.store.verdicts import Answer, Verdict
from deadheat.reports.wording.sentences import of_lead

_METHOD = (
    "Each figure is of one launch, on other traffic than the race's, and proves nothing. Each launch has a report of "
    "its own, under tuning/ in the run folder."
)
_NO_FIGURE = {"failed": "failed", "no_figure": "no figure", "less_accurate": "less accurate"}


def findings(summary: Summary) -> Iterator[Paragraph]:
    for entrant in summary.entrants:
        if not (tuning := entrant.tuning):
            continue
        if not tuning.changes:
            yield Paragraph(_nothing_better(entrant.id, tuning), "verdict")
            continue
        changed = f"Tuning changed {entrant.id}'s {' and '.join(_changes(tuning))}."
        verdicts = [verdict for verdict in summary.verdicts if {*verdict.entrants} == {entrant.id, tuning.untuned}]
        gains = [_gain(verdict, entrant.id) for verdict in verdicts]
        if not tuning.untuned:
            yield Paragraph(f"{changed} It failed with the plan's own settings, so those were not raced.", "verdict")
        elif len(gains) == 1:
            yield Paragraph(f"{changed} {gains[0]}", "verdict")
        else:
            yield Paragraph(changed, "verdict")
            yield from (Paragraph(f"{v.workload}: {gain}") for v, gain in zip(verdicts, gains, strict=True))


def headline(summary: Summary, found: Answer) -> str | None:
    """What tuning gained, if that is all that the race was about."""
    tuned = [(entrant.id, entrant.tuning.untuned) for entrant in summary.entrants if entrant.tuning]
    if len(tuned) == len(summary.workloads) == 1 and {*found.entrants} <= {*tuned[0]}:
        return next(findings(summary)).text
    return None


def searches(summary: Summary) -> Iterator[Section]:
    for entrant in summary.entrants:
        if entrant.tuning:
            title = f"What the search tried for {entrant.id}"
            yield Section(title, [_trials(entrant.tuning)], method=_METHOD, fold="closed")


def _changes(tuning: Tuning) -> Iterator[str]:
    for key, value in tuning.changes.items():
        if key == "args":
            yield f"args by adding {value}"
        else:
            before = tuning.before.get(key, "its default")
            yield f"{key} from {before} to {value}"


def _nothing_better(name: str, tuning: Tuning) -> str:
    if not tuning.searched:
        return f"Tuning tried nothing for {name} but the plan's own settings, so they stay."
    tried = f"{len(tuning.trials)} launches, which varied {', '.join(tuning.searched)}"
    if not any(trial.tokens_per_hour for trial in tuning.trials):
        return f"Tuning got no figure for {name} from any of {tried}. The plan's own settings stay."
    return f"Tuning found nothing better for {name} than the plan's own settings in {tried}."


def _gain(verdict: Verdict, tuned: str) -> str:
    if not verdict.outcome:
        return "What that gained is not known until the last round has ended."
    if verdict.outcome == "invalid" or not (leader := verdict.leader):
        return f"The race could not tell what that gained: {verdict.reason}."
    other = next(name for name in verdict.entrants if name != leader)
    lead = f"{leader} {of_lead(verdict, other)}" if verdict.ratio else f"{leader} beats {other} in every round"
    if verdict.winner == tuned:
        return f"Fresh launches confirm the gain: {lead}."
    if verdict.winner:
        return f"Fresh launches show a loss, so keep the plan's own settings: {lead}."
    if verdict.outcome == "dead_heat":
        return f"Fresh launches show no gain beyond the margin, so keep the plan's own settings: {lead}."
    return f"Fresh launches do not confirm a gain: {lead}, but {verdict.reason}."


def _trials(tuning: Tuning) -> Table[TriedSettings]:
    def settings(trial: TriedSettings) -> Cell:
        said = ", ".join(f"{key} = {value}" for key, value in trial.changes.items()) or "The plan's own"
        return Cell(f"{said} (chosen)", tone="good") if trial.changes == tuning.changes else Cell(said)

    def figure(trial: TriedSettings) -> str:
        return _NO_FIGURE.get(trial.outcome) or ("≥ " if trial.at_least else "") + units.quantity(trial.tokens_per_hour)

    return Table([words("Settings", settings), Column("Tokens", figure, "per hour")], tuning.trials)
