"""What a search leaves: the winners' plan, the race that tests them, and a record for that race's report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deadheat.loadgen.common.harmless import fingerprinted, screen_args
from deadheat.plan.file import as_toml
from deadheat.plan.model import Plan
from deadheat.plan.sweep import labelled
from deadheat.reports.store.tuning import TriedSettings, Tuning
from deadheat.reports.store.writing import known_by_seal, write_output
from deadheat.tuning.space import Space
from deadheat.tuning.trial import Trial

TUNED_PLAN = known_by_seal("plan from `deadheat tune`", "# {}")


@dataclass(frozen=True)
class Tuned:
    engine: str
    space: Space
    trials: list[Trial]
    """The first has the plan's own settings."""
    winner: Trial

    @property
    def untuned(self) -> str | None:
        """The winner's rival in the race, unless that would be the winner itself or could not run."""
        return untuned_name(self.engine) if self.winner.changes and self.trials[0].outcome != "failed" else None

    def record(self) -> Tuning:
        own = {key: self.space[key].own for key in self.winner.changes}
        return Tuning(
            changes=labels(self.winner.changes),
            before=labels({key: value for key, value in own.items() if value is not None}),
            untuned=self.untuned,
            trials=[
                TriedSettings(
                    changes=labels(trial.changes),
                    outcome=trial.outcome,
                    tokens_per_hour=trial.tokens_per_hour or None,
                    at_least=trial.at_least,
                )
                for trial in self.trials
            ],
        )


def untuned_name(engine: str) -> str:
    return f"{engine}-untuned"


def write_winners(plan: Plan, tuned: Sequence[Tuned], source: Path, output: Path) -> None:
    """Only what the source gave is written, so nothing comes from the environment. Its paths are absolute by now."""
    winners = {found.engine: plan.engines[found.engine].with_values(found.winner.changes) for found in tuned}
    best = plan.model_copy(update={"engines": plan.engines | winners})
    note = "Written by `deadheat tune`, with the best settings that it found. Its report says what they gained."
    mode = source.stat().st_mode & 0o666 | 0o600  # It holds any secret that the source does.
    write_output(output, as_toml(best, [note], without={"engines": {"__all__": {"sweep", "tune"}}}), TUNED_PLAN, mode)


def with_untuned(winners: Plan, source: Plan, tuned: Sequence[Tuned]) -> Plan:
    """The best of several launches is partly the luckiest, so only fresh ones can say what it gained."""
    rivals = {}
    for found in tuned:
        if found.untuned:
            own = source.engines[found.engine]
            rivals[found.untuned] = own.model_copy(update={"adapter": own.adapter or found.engine, "tune": {}})
    return winners.model_copy(update={"engines": winners.engines | rivals})


def labels(changes: dict[str, Any]) -> dict[str, str]:
    """As they may be shown and saved."""
    shown = {key: next(iter(labelled(key, [value]))) for key, value in changes.items()}
    if changes.get("args"):  # With fingerprints, so that two hidden choices do not read the same.
        shown["args"] = " ".join(screen_args(changes["args"], fingerprinted))
    return shown


def describe(changes: dict[str, Any]) -> str:
    return ", ".join(f"{key}={label}" for key, label in labels(changes).items()) or "the plan's own settings"
