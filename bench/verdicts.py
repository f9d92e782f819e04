"""How often the verdicts are right, in seeded races between simulated engines. docs/method.md sums up its table."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import repeat
from statistics import fmean, median
from typing import Any

from tests.doubles.model_race import CLOSED, RATE, Track
from tests.doubles.model_step import ADMITS, PREEMPTS, QUEUES, Engine

LEADS = (0.05, 0.10, 0.20)
_VARIED = {
    "prompt_tokens": {"mean": 512, "stdev": 384, "distribution": "lognormal", "min": 16},
    "output_tokens": {"mean": 256, "stdev": 160, "distribution": "lognormal", "min": 16},
}
_KINDS = {ADMITS: "copies", QUEUES: "one queues", PREEMPTS: "one preempts"}
_HEAD = (
    "Traffic",
    "Engines",
    "Budget",
    "False winner",
    "Coverage",
    "Capacity error",
    "Finds a lead of 5 / 10 / 20%",
    "Minutes at 20%",
)


@dataclass(frozen=True)
class Case:
    """The first engine is sped up to give each lead. The others are level with one another."""

    traffic: str
    workload: dict[str, Any]
    minutes: int
    engines: tuple[Engine, ...]


def _both_kinds(traffic: str, workload: dict[str, Any], *minutes: int) -> list[Case]:
    return [Case(traffic, workload, each, (engine, ADMITS)) for each in minutes for engine in (ADMITS, QUEUES)]


CASES = [
    *_both_kinds("Closed loop", CLOSED, 15, 30),
    *_both_kinds("Rate", RATE, 30, 45),
    *_both_kinds("Rate, 1,024-token replies", RATE | {"output_tokens": 1024}, 45),
    Case("Closed loop", CLOSED, 45, (QUEUES, ADMITS, QUEUES)),
    Case("Rate", RATE, 60, (QUEUES, ADMITS, QUEUES)),
    Case("Closed loop", CLOSED, 30, (PREEMPTS, ADMITS)),
    Case("Rate", RATE, 45, (PREEMPTS, ADMITS)),
    Case("Closed loop, varied lengths", CLOSED | _VARIED, 30, (QUEUES, ADMITS)),
    Case("Rate, varied lengths", RATE | _VARIED, 45, (QUEUES, ADMITS)),
]


@dataclass
class Tally:
    """Of some races at one true lead. Each list has an entry for each race."""

    found: list[bool] = field(default_factory=list)
    """The first entrant beat every other."""
    wrong: list[bool] = field(default_factory=list)
    """Some verdict named a winner that is not truly ahead."""
    covered: list[bool] = field(default_factory=list)
    """Every verdict had an interval that held the true ratio."""
    minutes: list[float] = field(default_factory=list)
    errors: dict[str, list[float]] = field(default_factory=dict)
    """Of each entrant's capacity, as a share of the true one."""


def tally(case: Case, lead: float, races: int) -> Tally:
    track, counted = Track(case.workload, len(case.engines), budget=f"{case.minutes}m"), Tally()
    leads = [lead, *[0.0] * (len(case.engines) - 1)]
    engines = [track.with_lead(engine, ADMITS, own) for engine, own in zip(case.engines, leads, strict=True)]
    truth = dict(zip("abc", map(track.truth, engines), strict=False))
    for number in range(races):
        summary = track.race(engines, f"{lead}/{number}")
        verdicts = summary.verdicts
        counted.found.append(all(verdict.winner == "a" for verdict in verdicts if "a" in verdict.entrants))
        counted.wrong.append(any(verdict.winner not in (None, "a" if lead else None) for verdict in verdicts))
        ends = [(verdict.interval or (0, 0), *verdict.entrants) for verdict in verdicts]
        counted.covered.append(all(low <= truth[a] / truth[b] <= high for (low, high), a, b in ends))
        counted.minutes.append((summary.spent_s or 0) / 60)
        for standing in summary.standings:
            read = standing.tokens_per_hour.value / 3600 if standing.tokens_per_hour else 0
            counted.errors.setdefault(standing.entrant, []).append(read / truth[standing.entrant] - 1)
    return counted


def _row(case: Case, races: int) -> list[str]:
    level, ahead = tally(case, 0, 2 * races), [tally(case, lead, races) for lead in LEADS]
    every = [level, *ahead]
    errors = ([abs(error) for each in every for error in each.errors[name]] for name in level.errors)
    return [
        case.traffic,
        "three, two queue" if len(case.engines) > 2 else _KINDS[case.engines[0]],
        f"{case.minutes} min",
        f"{fmean(level.wrong):.1%}",
        f"{fmean(held for each in every for held in each.covered):.1%}",
        f"{max(map(median, errors)):.1%}",
        " / ".join(f"{fmean(each.found):.0%}" for each in ahead),
        f"{fmean(ahead[-1].minutes):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--races", type=int, default=200, help="At each lead, and twice as many at none.")
    races = parser.parse_args().races
    print(f"| {' | '.join(_HEAD)} |\n|{'---|' * len(_HEAD)}")
    with ProcessPoolExecutor() as pool:
        for row in pool.map(_row, CASES, repeat(races)):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
