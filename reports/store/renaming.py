"""A run under other names. Findings are made afterwards, so their sentences use the new ones."""

from collections.abc import Callable, Container, Mapping
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from deadheat.reports.store.run import Entrant, Run
from deadheat.reports.units import Load

_T = TypeVar("_T")


def with_text(value: _T, change: Callable[[str], str], but_for: Container[str] = ()) -> _T:
    """A copy of any nest of structs and collections, with every string changed that is not in a field `but_for`."""

    def changed(inner: Any) -> Any:
        if isinstance(inner, str):
            return change(inner)
        if isinstance(inner, Struct):
            return replace(inner, **{name: changed(own) for name, own in asdict(inner).items() if name not in but_for})
        if isinstance(inner, dict) and not isinstance(inner, Load):
            return type(inner)({changed(key): changed(own) for key, own in inner.items()})
        return type(inner)(map(changed, inner)) if isinstance(inner, list | tuple) else inner

    return changed(value)  # type: ignore[no-any-return]


def with_names(run: Run, entrants: Mapping[str, str], workloads: Mapping[str, str], tasks: Mapping[str, str]) -> Run:
    """Each mapping is from the old name to the new, and holds every name."""
    return replace(
        run,
        entrants=[_renamed(entrant, entrants) for entrant in run.entrants],
        workloads=[replace(workload, name=workloads[workload.name]) for workload in run.workloads],
        tasks=[
            replace(
                task,
                name=tasks[task.name],
                reference=entrants.get(task.reference or ""),
                workload=workloads.get(task.workload or ""),
            )
            for task in run.tasks
        ],
        launches=[
            replace(
                launch,
                entrant=entrants[launch.entrant],
                answer_sheets={tasks[name]: sheet for name, sheet in launch.answer_sheets.items()},
            )
            for launch in run.launches
        ],
        steps=[replace(step, entrant=entrants[step.entrant], workload=workloads[step.workload]) for step in run.steps],
    )


def _renamed(entrant: Entrant, names: Mapping[str, str]) -> Entrant:
    tuning = entrant.tuning and replace(entrant.tuning, untuned=names.get(entrant.tuning.untuned or ""))
    return replace(entrant, id=names[entrant.id], tuning=tuning)


def with_ids(run: Run, new_id: Callable[[str], str]) -> Run:
    """Of its launches and steps."""
    return replace(
        run,
        launches=[replace(launch, id=new_id(launch.id)) for launch in run.launches],
        steps=[replace(step, id=new_id(step.id), launch=new_id(step.launch)) for step in run.steps],
    )
