"""What went wrong, and every other reason not to take the figures as they stand."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from deadheat.reports import units
from deadheat.reports.render.pages import plain
from deadheat.reports.render.pages.curves import Curves, step_flags
from deadheat.reports.render.pages.table import Tone
from deadheat.reports.store.rounds import Rounds
from deadheat.reports.store.summary import FLAGS, Step, Summary
from deadheat.reports.verdict.faults import SPOILING_CHECKS


@dataclass(frozen=True)
class Problem:
    tone: Tone
    title: str
    """It makes sense alone, since it also stands in lists."""
    lines: Sequence[str] = ()
    quotes: Sequence[str] = ()
    """An engine's own words, with their line breaks."""
    advice: Sequence[str] = ()


def unfinished(summary: Summary) -> Problem | None:
    """Why this is not the report of a finished race, if it is not."""
    match summary.status:
        case "interrupted":
            title = "This run was interrupted"
        case "stopped":
            title = "This run was stopped early"
        case "running":
            title = "This run had not finished when the report was written"
        case "complete" if summary.provisional:
            title = "This run's last round has not ended"
        case "complete":
            return None
    return Problem("doubt", title, ["Its figures are provisional: they cover only what had been measured."])


def of_run(summary: Summary) -> list[Problem]:
    """Failed launches, failed checks and warnings, the worst first."""
    return [*_failed_launches(summary), *_failed_checks(summary), *_warnings(summary)]


def of_workload(curves: Curves) -> list[Problem]:
    """Errors, flags and the steps that were left out, the worst first."""
    return [*_errors(curves), *_caveats(curves), *_advice(curves)]


def _standing(curves: Curves) -> list[Step]:
    """What went wrong in a step that was run again casts no doubt on any figure."""
    return [step for step in curves.every_step if step.status != "superseded"]


def _errors(curves: Curves) -> list[Problem]:
    """For each entrant that had any: how many, of what kinds, at which loads, and what to do."""
    steps = defaultdict(list)
    for step in _standing(curves):
        steps[step.entrant].append(step)
    return [_errors_of(entrant, own) for entrant, own in steps.items() if any(map(_went_wrong, own))]


def _caveats(curves: Curves) -> list[Problem]:
    """Each flag explained, and the steps that were left out, with where that happened."""
    found = []
    for flag in step_flags(*_standing(curves)):
        steps = [step for step in _standing(curves) if flag in step.flags]
        title = f"{plain.flag(flag)} {_whose((step.entrant for step in steps), curves.workload.name)}"
        found.append(Problem("doubt", title, [FLAGS.get(flag, "A newer deadheat noted this."), *_where(steps)]))
    if points := [point for point in curves.points if point.left_out]:
        title = f"Some measurements were left out {_whose((point.entrant for point in points), curves.workload.name)}"
        lines = [f"{point.entrant} at {units.load(point.load)}: {', '.join(point.left_out)}" for point in points]
        found.append(Problem("doubt", title, lines))
    return found


def _advice(curves: Curves) -> list[Problem]:
    """What was advised for entrants that had no error to go with it."""
    steps = _standing(curves)
    troubled = {step.entrant for step in steps if _went_wrong(step)}
    advised = [step for step in steps if step.advice and step.entrant not in troubled]
    lines = _distinct(f"{step.entrant}: {line}" for step in advised for line in step.advice)
    title = f"A change to the setup is advised {_whose((step.entrant for step in advised), curves.workload.name)}"
    return [Problem("doubt", title, advice=lines)] if lines else []


def _failed_launches(summary: Summary) -> Iterator[Problem]:
    alike = defaultdict(list)
    for launch in (*summary.launches, *summary.controls):
        if launch.status == "failed" or (launch.error and launch.status != "superseded"):
            alike[launch.entrant, launch.error].append(launch)
    for (entrant, error), launches in alike.items():
        yield Problem(
            "bad",
            f"{entrant} failed in {Rounds(launches).in_words(*launches)}",
            quotes=[error] if error else [],
            advice=[f"Its log is {launch.log} in the run folder." for launch in launches[:1] if launch.log],
        )


def _failed_checks(summary: Summary) -> Iterator[Problem]:
    for check in summary.checks:
        if not check.passed:
            yield Problem(
                "bad" if check.name in SPOILING_CHECKS else "doubt",
                f"{plain.check(check.name).failure} {_whose(check.entrants, check.workload)}",
                [check.message],
            )


def _warnings(summary: Summary) -> Iterator[Problem]:
    warnings: dict[str, list[str]] = defaultdict(list)
    quotes: dict[str, list[str]] = defaultdict(list)
    for launch in summary.launches:
        if launch.status != "superseded" and launch.warnings:
            warnings[launch.entrant] += launch.warnings
            quotes[launch.entrant] += launch.quotes
    alike = defaultdict(list)
    for entrant, lines in warnings.items():
        alike[tuple(_distinct(lines))].append(entrant)
    for shared, entrants in alike.items():
        quoted = _distinct(quote for entrant in entrants for quote in quotes[entrant])
        count = "a warning" if len(shared) == 1 else f"{len(shared)} warnings"
        yield Problem("doubt", f"{units.some(entrants)} ran with {count}", shared, quotes=quoted)


def _went_wrong(step: Step) -> bool:
    return bool(step.requests.failed or step.error_messages or step.status == "failed")


def _errors_of(entrant: str, steps: list[Step]) -> Problem:
    failed = sum(step.requests.failed for step in steps)
    sent = sum(step.requests.sent for step in steps)
    kinds = sum((Counter(step.errors) for step in steps), Counter[str]())
    counts = ", ".join(f"{count:,} {plain.error(kind)}" for kind, count in kinds.most_common())
    what = f"{failed:,} of {sent:,} requests failed" if failed else "a measurement ended in an error"
    return Problem(
        "bad",
        f"{entrant}: {what} on {steps[0].workload}",
        [f"{counts} at {_loads(filter(_went_wrong, steps))}".strip()],
        quotes=_distinct(message for step in steps for message in step.error_messages),
        advice=_distinct(line for step in steps for line in step.advice),
    )


def _where(steps: list[Step]) -> list[str]:
    alike = defaultdict(list)
    for name in _distinct(step.entrant for step in steps):
        alike[_loads(step for step in steps if step.entrant == name)].append(name)
    return [f"At {loads}: {', '.join(names)}" for loads, names in alike.items()]


def _loads(steps: Iterable[Step]) -> str:
    return units.load(*(step.load for step in steps))


def _whose(entrants: Iterable[str], workload: str) -> str:
    """A title has room for a few short names."""
    distinct = _distinct(entrants)
    names = ", ".join(distinct)
    if len(distinct) > 1 and len(names) > 40:
        names = f"{len(distinct)} entrants"
    return f"({names}, on {workload})" if names else f"(on {workload})"


def _distinct(lines: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(lines))
