"""Whether a race is the one that a folder holds, and what in that folder must be run again."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec

from deadheat.loadgen.common.errors import InputError
from deadheat.reports.analysis import Analysis
from deadheat.reports.fairness.setups import hardware_of
from deadheat.reports.money.terms import Terms, with_terms
from deadheat.reports.store.run import Run

_DIGESTED = ("file", "trace")
"""A workload's or a task's record has a digest of what these hold, so where they lie does not matter."""


def take_terms(run: Run, fresh: Run) -> None:
    """A title, a currency, hosted prices and a demand change no measurement. Both get the new one, or else the old."""

    def agree(old: dict[str, Any], new: dict[str, Any], key: str) -> None:
        if key == "hosted" and key in old:
            new[key] = old[key] | new.get(key, {})
        if value := new.get(key) or old.get(key):
            old[key] = new[key] = value

    for key in ("title", "currency", "hosted"):
        agree(run.plan, fresh.plan, key)
    for before, now in zip(run.workloads, fresh.workloads, strict=False):
        if before.name == now.name:
            agree(run.plan["workloads"][now.name], fresh.plan["workloads"][now.name], "peak_requests_per_s")
            now.peak_requests_per_s = now.peak_requests_per_s or before.peak_requests_per_s
            before.peak_requests_per_s = now.peak_requests_per_s
    hosted = {entrant.id: entrant.token_prices for entrant in run.entrants if entrant.token_prices}
    fresh.entrants = with_terms(fresh, Terms(hosted=hosted)).entrants


def take_mends(run: Run, fresh: Run) -> None:
    """An entrant that has no measurements may be changed, since no figure rests on what it was."""
    run.plan["allow_unequal_work"] = fresh.plan["allow_unequal_work"]  # It is how a stopped run goes on.
    if _names(run) != _names(fresh):
        return
    measured = {step.entrant for step in run.steps if step.status == "complete"}
    measured |= {launch.entrant for launch in run.launches if launch.answer_sheets}
    now = {entrant.id: entrant for entrant in fresh.entrants}
    kept = [entrant for entrant in run.entrants if entrant.id in measured]
    kept_tables = {entrant.sweep or entrant.id for entrant in kept}
    if all(entrant.settings == now[entrant.id].settings for entrant in kept):
        run.plan["settings"] = fresh.plan["settings"]

    tables_before = dict(run.plan["engines"])
    for at, entrant in enumerate(run.entrants):
        table = entrant.sweep or entrant.id
        if table in kept_tables:
            continue
        run.entrants[at], run.plan["engines"][table] = now[entrant.id], fresh.plan["engines"][table]
        run.listed_models.pop(entrant.id, None)
        if tables_before[table] != fresh.plan["engines"][table] or entrant.settings != now[entrant.id].settings:
            for launch in (launch for launch in run.launches if launch.entrant == entrant.id):
                launch.died = False  # It was another setup that died.


def check_same_race(run: Run, fresh: Run) -> None:
    def has_moved(old: Any, new: Any) -> bool:
        """Whether a path is gone, and lies as it did from the run folder or the working folder."""
        if not all(isinstance(path, str) and path.startswith("/") for path in (old, new)) or os.path.lexists(old):
            return False
        places = zip(run.began_in, fresh.began_in, strict=False)
        return any(os.path.relpath(old, then) == os.path.relpath(new, now) for then, now in places)

    def changes(old: Any, new: Any) -> list[list[str]]:
        return [keys for keys, before, after in _differences(old, new, []) if not has_moved(before, after)]

    changed = [".".join(keys) for keys in changes(run.plan, fresh.plan) if not _is_digested(keys)]
    if changed := changed or [keys[0] for keys in changes(_circumstances(run), _circumstances(fresh))]:
        raise InputError(
            f"This is not the race that was begun: {', '.join(dict.fromkeys(changed))} changed. Put that back to "
            "resume, or start afresh with another --out."
        )


def reopen(analysis: Analysis) -> None:
    """A launch that did not finish, or lost a file, is run again whole. A running server keeps what is sound."""
    run = analysis.run
    endpoints = {entrant.id for entrant in run.entrants if not entrant.relaunched}
    for launch in run.launches:
        if launch.status == "superseded":
            continue
        steps = [step for step in run.steps if step.launch == launch.id]
        lost_steps = [step for step in steps if step.role != "timing" and analysis.step(step).status == "damaged"]
        lost_sheets = analysis.damaged_sheets(launch)
        if launch.status == "ok" and not (lost_steps or lost_sheets):
            continue
        goes_on = launch.entrant in endpoints
        launch.status = "interrupted" if goes_on else "superseded"
        for task in lost_sheets:
            del launch.answer_sheets[task]
        for step in steps:
            if not goes_on or step.status != "complete" or step in lost_steps:
                step.status = "superseded"
    run.status = "running"


def check_same_model(run: Run, entrant: str, model: str, listed: list[str]) -> None:
    """Some servers answer to any name, so only their list shows that the model behind it was changed."""
    if not (serving := [model] if model in listed else listed):
        return
    before = run.listed_models.setdefault(entrant, serving)
    if set(before).isdisjoint(serving):
        raise InputError(
            f"{entrant} listed {', '.join(before[:3])} when the race began, and now lists {', '.join(serving[:3])}. "
            "Serve the first model again and go on with --resume, or start afresh with another --out."
        )


def _circumstances(run: Run) -> dict[str, Any]:
    here = [] if run.on_cluster else run.entrants  # There, each launch says what it ran on.
    return {
        "deadheat's version": run.deadheat,
        "the entrants' names": _names(run),
        "whether it has --bare": run.bare,
        "whether it has --ray": run.on_cluster,
        "the kind of GPU": [entrant.gpu for entrant in here],
        "the kind of CPU or its number of cores": [
            hardware_of(entrant, run.host) for entrant in here if entrant.on_cpu
        ],
        # The plan decides `users`, which an older folder may not state.
        "a workload's content": [msgspec.to_builtins(workload) | {"users": None} for workload in run.workloads],
        "an accuracy task's questions": msgspec.to_builtins(run.tasks),
    }


def _names(run: Run) -> list[str]:
    return sorted(entrant.id for entrant in run.entrants)


def _is_digested(keys: list[str]) -> bool:
    return keys[0] in ("workloads", "accuracy") and len(keys) > 2 and keys[-1] in _DIGESTED


def _differences(old: Any, new: Any, keys: list[str]) -> Iterator[tuple[list[str], Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), [*keys, key])
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for before, after in zip(old, new, strict=True):
            yield from _differences(before, after, keys)
    elif old != new:
        yield keys, old, new
