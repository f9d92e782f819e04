"""What the run itself measured of an engine at other settings. That outranks any rule's guess."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from deadheat.reports.store.run import Entrant, Launch
from deadheat.reports.store.summary import Summary

_ALIKE = 2  # A number within this factor of another says much the same of the engine.


@dataclass(frozen=True)
class Tried:
    """The same engine and model, set up in another way."""

    settings: Mapping[str, Any]
    is_better: bool
    apart: frozenset[str] = frozenset()
    """All that the plan gave them differently."""


def settings_of(launch: Launch) -> dict[str, Any]:
    """What was in effect or, if the engine did not say, what it was told."""
    return {
        each.name: each.asked if each.effective is None and each.sent else each.effective for each in launch.settings
    }


def tried_beside(entrant: Entrant, workload: str, summary: Summary) -> Iterator[Tried]:
    scores = {
        standing.entrant: standing.tokens_per_hour.value
        for standing in summary.standings
        if standing.workload == workload and standing.tokens_per_hour
    }
    launches = {launch.entrant: launch for launch in summary.launches if launch.has_ended}
    to_beat = scores.get(entrant.id, 0) * (1 + summary.margin)
    for other in summary.entrants:
        if other.id != entrant.id and other.id in scores.keys() & launches and _engine(other) == _engine(entrant):
            ours, theirs = _setup(entrant, summary), _setup(other, summary)
            apart = frozenset(name for name in ours | theirs if ours.get(name) != theirs.get(name))
            yield Tried(other.settings | settings_of(launches[other.id]), scores[other.id] > to_beat, apart)


def found_no_better(tried: Iterable[Tried], name: str, now: Any, advised: Any) -> Any:
    """A value that stands for the advised one, and was no better in any setup that had it. None if there is none."""
    alike = [each for each in tried if each.apart <= {name} and _stands_for(each.settings.get(name), now, advised)]
    helped = {each.settings[name] for each in alike if each.is_better}
    return next((each.settings[name] for each in alike if each.settings[name] not in helped), None)


def _setup(entrant: Entrant, summary: Summary) -> dict[str, Any]:
    table = summary.plan.get("engines", {}).get(entrant.sweep or entrant.id, {})
    own = {"version": entrant.version, "args": table.get("args"), "env": table.get("env")}
    return own | entrant.settings | entrant.swept


def _engine(entrant: Entrant) -> tuple[object, ...]:
    return entrant.adapter, entrant.model, entrant.gpu, entrant.gpu_count, entrant.replicas


def _stands_for(value: Any, now: Any, advised: Any) -> bool:
    if value is None or value == now:
        return False
    if isinstance(advised, bool | str):
        return bool(value == advised)
    is_same_way = now is None or (value > now) == (advised > now)
    return bool(is_same_way and advised / _ALIKE <= value <= advised * _ALIKE)
