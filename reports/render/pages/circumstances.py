"""What was run: enough to judge whether the race was fair, and to run it again."""

import json
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from deadheat.engines.common.settings import SettingOutcome
from deadheat.reports import units
from deadheat.reports.metrics import parse_targets
from deadheat.reports.render.pages import plain
from deadheat.reports.render.pages.featured import featured
from deadheat.reports.render.pages.table import ENTRANT, Cell, Column, Table, Tone, entrant_cell, with_figures, words
from deadheat.reports.store.rounds import Rounds
from deadheat.reports.store.run import Entrant, Launch, Stopped, Workload
from deadheat.reports.store.summary import Check, Summary

_SETTING_STATUS: dict[str, tuple[str, Tone | None]] = {
    "confirmed": ("confirmed", "good"),
    "differs": ("not as asked", "bad"),
    "unconfirmed": ("not confirmed", "doubt"),
    "not_expressible": ("cannot be set", "bad"),
    "default": ("not in the plan", None),
}
_USERS = {"staggered": "users start one after another", "waves": "users start together, in waves"}
_STOPPED: dict[Stopped, str] = {
    "decided": "another round could not have changed the answer",
    "budget": "another round would not have fitted",
    "rounds": "the plan allows no more rounds",
}


def budget(summary: Summary) -> str | None:
    """The time that the race had and took, and why it stopped."""
    if not summary.budget_s or summary.spent_s is None or summary.runs:
        return None
    spent, allowed = _duration(summary.spent_s), _duration(summary.budget_s)
    if not summary.stopped:
        return f"The race had used {spent} of its budget of {allowed}."
    launches = [launch for launch in summary.launches if launch.status != "superseded"]
    rounds = _count_of_rounds(len({launch.round for launch in launches if not launch.for_curves}))
    share = f"{spent}, over" if summary.spent_s > summary.budget_s else f"{spent} of"
    sentence = f"The race took {share} its budget of {allowed}, and stopped after {rounds} because "
    sentence += f"{_STOPPED[summary.stopped]}."
    if any(launch.for_curves for launch in launches):
        sentence += " The time includes a last launch for the curves, which decides nothing."
    return sentence


def checks(summary: Summary) -> Table[Check]:
    """Those that failed come first."""
    workload: Column[Check] = words("Workload", lambda check: check.workload)
    columns: list[Column[Check]] = [
        words("Check", lambda check: plain.check(check.name).requires),
        *([workload] if len(summary.workloads) > 1 else []),
        words(
            "Result",
            lambda check: Cell("passed", tone="good") if check.passed else Cell("failed", tone="bad"),
        ),
        words("What was seen", lambda check: check.message),
    ]
    return Table(columns, sorted(summary.checks, key=lambda check: check.passed))


def settings(summary: Summary) -> Table[str]:
    """A row for each setting and a column for each entrant."""
    launches = _launches(summary)
    names = dict.fromkeys(outcome.name for launch in launches for outcome in launch.settings)
    columns: list[Column[str]] = [words("Setting", _setting_name)]
    for entrant in featured(summary):
        own = [launch for launch in launches if launch.entrant == entrant.id]
        columns.append(words(entrant.id, partial(_setting, own)))
    return Table(columns, list(names))


def entrants(summary: Summary) -> Table[Entrant]:
    columns: list[Column[Entrant]] = [
        words("Entrant", lambda entrant: entrant_cell(entrant.id)),
        words("Adapter", lambda entrant: entrant.adapter),
        words("Version", lambda entrant: entrant.version or "unknown"),
        words("Started as", lambda entrant: entrant.runtime),
        words("Model", lambda entrant: entrant.model or units.MISSING),
        words("Runs on", lambda entrant: Cell(_hardware(entrant), entrant.efficiency_notes)),
        Column("Price", lambda entrant: units.number(entrant.price_per_hour), "per hour"),
    ]
    return Table(columns, summary.entrants)


def launches(summary: Summary) -> Table[Launch]:
    columns: list[Column[Launch]] = [
        ENTRANT,
        Column("Round", Rounds(summary.launches).briefly),
        words("Status", lambda launch: Cell(launch.status, tone=None if launch.status == "ok" else "bad")),
        *([words("Ran in", _place)] if any(launch.place for launch in summary.launches) else []),
        Column("Start-up", lambda launch: units.number(launch.startup_s), "s"),
        words("Version", lambda launch: launch.version or "unknown"),
        words("Image", _image),
        words("Log and facts", _log_and_facts),
    ]
    return Table(columns, _launches(summary))


def commands(summary: Summary) -> list[tuple[str, str]]:
    """Each distinct command, with the launches that used it."""
    rounds, users = Rounds(summary.launches), defaultdict(list)
    for launch in _launches(summary):
        if launch.command:
            users[launch.entrant, launch.command].append(launch)
    return [(f"{entrant}, {rounds.in_words(*used)}", command) for (entrant, command), used in users.items()]


def traffic(workload: Workload) -> str:
    """An engine's figures differ between waves and staggered users, so the reader is told which it met."""
    return "; ".join(filter(None, [workload.description, _USERS.get(workload.users or "")]))


def workloads(summary: Summary) -> Table[Workload]:
    def of_text(read: Callable[[Workload], str]) -> Callable[[Workload], str]:
        return lambda workload: read(workload) if workload.yardstick.streams else units.MISSING

    sampling: list[Column[Workload]] = [
        Column("Temperature", of_text(lambda workload: units.level(workload.temperature))),
        words("Reply length forced", of_text(lambda workload: "yes" if workload.ignore_eos else "no")),
    ]
    columns: list[Column[Workload]] = [
        words("Workload", lambda workload: Cell(workload.name, [traffic(workload)])),
        words("API", lambda workload: workload.api),
        words("Prompts", _prompts),
        words("Tokenizer", lambda workload: workload.tokenizer or "none, so prompt lengths are approximate"),
        *with_figures(sampling, summary.workloads),
        words("Targets", _targets),
    ]
    return Table(columns, summary.workloads)


def host(summary: Summary) -> list[tuple[str, str]]:
    if summary.runs:
        each = {run.label: replace(summary, runs=[], host=run.host, deadheat=run.deadheat) for run in summary.runs}
        return [(term, f"{label}: {fact}") for label, own in each.items() for term, fact in host(own)]
    machine = summary.host
    gpus = [", ".join(f"{key} {value}" for key, value in gpu.items()) for gpu in machine.gpus]
    return [
        ("System", machine.os),
        ("CPU", f"{machine.cpu}, {machine.cores} cores"),
        ("Memory", f"{units.number(machine.memory_gib)} GiB"),
        *(("GPU", gpu) for gpu in gpus),
        ("Software", f"deadheat {summary.deadheat} on Python {machine.python}"),
    ]


def plan(summary: Summary) -> str:
    return json.dumps(summary.plan, indent=2, ensure_ascii=False, default=str)


def _count_of_rounds(count: int) -> str:
    return "1 round" if count == 1 else f"{count} rounds"


def _duration(seconds: float) -> str:
    """45 s, 2 min 30 s or 1 h 5 min."""
    hours, rest = divmod(round(seconds), 3600)
    parts = {"h": hours, "min": rest // 60, "s": 0 if hours else rest % 60}
    return " ".join(f"{count} {unit}" for unit, count in parts.items() if count) or "0 s"


def _launches(summary: Summary) -> list[Launch]:
    lane = {entrant.id: index for index, entrant in enumerate(featured(summary))}
    every = (*summary.launches, *summary.controls)
    current = (launch for launch in every if launch.status != "superseded" and launch.entrant in lane)
    return sorted(current, key=lambda launch: (lane[launch.entrant], launch.for_curves, launch.round))


def _setting_name(name: str) -> Cell:
    """Under it is its key in a plan."""
    return Cell(plain.SETTINGS[name], [name]) if name in plain.SETTINGS else Cell(name)


def _setting(launches: list[Launch], name: str) -> Cell:
    rounds, seen = Rounds(launches), defaultdict(list)
    for launch in launches:
        for outcome in launch.settings:
            if outcome.name == name:
                seen[_outcome(outcome)].append(launch)
    if len(seen) <= 1:
        return next(iter(seen), Cell(units.MISSING))
    # Any one launch would speak falsely for the others.
    versions = [f"{rounds.in_words(*own)}: {'; '.join([cell.text, *cell.details])}" for cell, own in seen.items()]
    return Cell("varied between launches", versions, "doubt")


def _outcome(outcome: SettingOutcome) -> Cell:
    label, tone = _SETTING_STATUS[outcome.status]
    stages = {
        "asked": outcome.asked,
        "sent": outcome.sent,
        "reported": outcome.effective,
        "note": outcome.note,
    }
    details = tuple(f"{stage}: {_literal(value)}" for stage, value in stages.items() if value is not None)
    return Cell(label, details, tone)


def _literal(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _hardware(entrant: Entrant) -> str:
    replicas = f", in {entrant.replicas} replicas" if entrant.replicas > 1 else ""
    if entrant.is_hosted:
        return "a hosted API"
    if entrant.gpu_count_assumed:
        return f"{entrant.gpu or 'a server'}, GPU count not given{replicas}"
    if entrant.on_cpu:
        return f"CPU{replicas}"
    return f"{entrant.gpu_count} × {entrant.gpu or 'GPU'}{replicas}"


def _place(launch: Launch) -> Cell:
    if not (place := launch.place):
        return Cell(units.MISSING)
    gpus = f", GPU {', '.join(place.gpus)}" if place.gpus else ""
    control = ", control" if place.control else ""
    return Cell(f"heat {place.heat}{control}", [f"node {place.node}{gpus}", place.hardware])


def _image(launch: Launch) -> Cell:
    return Cell(launch.image or units.MISSING, [launch.image_digest] if launch.image_digest else [])


def _log_and_facts(launch: Launch) -> Cell:
    facts = [f"{name}: {_literal(value)}" for name, value in launch.facts.items() if value is not None]
    return Cell(launch.log or units.MISSING, facts)


def _prompts(workload: Workload) -> str:
    source = "synthetic" if workload.synthetic else "from a file"
    return f"{source}, with shared prefixes" if workload.shares_prefixes else source


def _targets(workload: Workload) -> str:
    return ", ".join(map(str, parse_targets(workload.slo))) or "none"
