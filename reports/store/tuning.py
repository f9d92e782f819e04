"""What `deadheat tune` tried before a race. This is part of a released format, and its values are as they are shown."""

from typing import Literal

import msgspec

TrialOutcome = Literal["measured", "failed", "no_figure", "less_accurate"]


class TriedSettings(msgspec.Struct, kw_only=True):
    """One launch of a search."""

    changes: dict[str, str]
    """To the plan's own settings."""
    outcome: TrialOutcome
    tokens_per_hour: float | None = None
    at_least: bool = False


class Tuning(msgspec.Struct, kw_only=True):
    changes: dict[str, str]
    """Empty if nothing better than the plan's own settings was found."""
    before: dict[str, str] = {}
    """What the changed settings were, where that is known."""
    untuned: str | None = None
    """The entrant that has the plan's own settings. None if nothing changed, or if the engine failed with them."""
    trials: list[TriedSettings]
    """In the order that they ran. The first has the plan's own settings."""

    @property
    def searched(self) -> list[str]:
        return list(dict.fromkeys(key for trial in self.trials for key in trial.changes))
