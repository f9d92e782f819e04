"""What the gate finds, as `compare -o FILE.json` writes it. This is a released format."""

from typing import Any, Literal, Self

import msgspec

from deadheat.reports.store.reasons import Reason

Outcome = Literal["regression", "worse", "better", "no_change", "unknown"]


def direction(least_gain: float, most_gain: float) -> Outcome:
    """Which way a figure moved, given the interval of what it gained."""
    if most_gain < 0:
        return "worse"
    return "better" if least_gain > 0 else "no_change"


class Change(msgspec.Struct):
    what: str
    old: str
    new: str


class Shift(msgspec.Struct, kw_only=True):
    """How one figure of one entrant moved from the old run to the new."""

    workload: str
    """Or the accuracy task."""
    entrant: str
    metric: str
    where: str
    outcome: Outcome = "unknown"
    """`worse` is a loss beyond noise that is too small to fail the gate."""
    old: float | None = None
    new: float | None = None
    ratio: float | None = None
    """New over old. An accuracy score has `difference` in its place."""
    difference: float | None = None
    """New less old."""
    interval: tuple[float, float] | None = None
    """Of the ratio or the difference."""
    reason: str | None = None
    reason_code: str | None = None
    reason_figures: dict[str, Any] = {}
    next_step: str | None = None

    def ends(self, outcome: Outcome, reason: Reason) -> Self:
        self.outcome, self.reason, self.next_step = outcome, str(reason), reason.next_step
        self.reason_code, self.reason_figures = reason.code, reason.figures
        return self


class Comparison(msgspec.Struct, kw_only=True):
    """Two runs of a plan. A docstring also covers the bare fields just above it."""

    outcome: Literal["pass", "regression", "unknown"] = "unknown"
    """`pass`, `regression` or `unknown`. Gate on this, as `regressed` is false for `unknown`."""
    margin: float
    tolerance: float = 0.1
    fail_on: dict[str, float] = {}
    """The limits that were used."""
    changes: list[Change]
    """What differs between the setups."""
    primary: list[Shift]
    latency: list[Shift] = []
    accuracy: list[Shift] = []
    """The figures that decide, which `gated` joins. Each has `old`, `new`, `interval` and `outcome`.

    `primary` is throughput or cost, for each entrant on each workload of the old run.
    """
    not_gated: list[Shift] = []
    """Those that could not be judged, and decide nothing."""
    described: list[Shift]
    """Figures at listed loads that moved beyond noise."""

    @property
    def gated(self) -> list[Shift]:
        """All that the outcome rests on."""
        return [*self.primary, *self.latency, *self.accuracy]

    @property
    def regressed(self) -> bool:
        return self.outcome == "regression"
