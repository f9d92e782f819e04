"""What differs between merged runs, and what follows for a ranking."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from deadheat.loadgen.common.harmless import alike
from deadheat.reports import units
from deadheat.reports.compare.merge.members import Member
from deadheat.reports.fairness.setups import hardware_of, setup_of, traffic_of
from deadheat.reports.store.run import Workload
from deadheat.reports.store.summary import Check


def _settings(member: Member) -> Iterator[str]:
    tables = [setup_of(entrant, member.original.plan).settings_by_name() for entrant in member.original.entrants]
    return (f"{key} = {value}" for table in tables for key, value in table.items() if value is not None)


_SAME_MACHINE = "A lead across runs may be the machine's, and not the engine's."
_FACTS: list[tuple[str, Callable[[Member], Iterable[object]], str]] = [
    (
        "hardware",
        lambda member: (hardware_of(entrant, member.run.host) or "not recorded" for entrant in member.run.entrants),
        "Only cost ranks across hardware, and it ranks each engine together with its machine.",
    ),
    ("model", lambda m: (e.model for e in m.run.entrants), "Entrants of different models are not ranked across runs."),
    ("settings", _settings, "A lead across runs may be a setting's, and not the engine's."),
    ("driver", lambda member: (gpu.get("driver") for gpu in member.run.host.gpus), _SAME_MACHINE),
    ("machine", lambda m: [f"{m.run.host.cpu}, {m.run.host.cores} cores, {m.run.host.os}"], _SAME_MACHINE),
    ("deadheat", lambda member: [member.run.deadheat], "Their traffic and measurement may differ."),
]


def check_runs(workload: Workload, members: Sequence[Member], absent: Sequence[Member]) -> Iterator[Check]:
    """`members` ran the workload, and the `absent` did not."""
    for other in absent:
        message = f"{_why_absent(workload, members[0], other)}, so its entrants are not ranked here."
        yield Check(name="same_workload", workload=workload.name, passed=False, message=message)
    if len(members) < 2:
        return
    for what, read, consequence in _FACTS:
        seen = {member.label: {str(value) for value in read(member) if value is not None} for member in members}
        every = set.union(*seen.values())
        shared = {value for value in every if all(any(alike(value, x) for x in own) for own in seen.values())}
        if any(values - shared for values in seen.values()):
            shown = {label: values - shared if what == "settings" else values for label, values in seen.items()}
            listed = "; ".join(f"{label}: {units.some(sorted(values)) or 'none'}" for label, values in shown.items())
            message = f"The runs differ in {what} ({listed}). {consequence}"
            yield Check(name=f"same_{what}", workload=workload.name, passed=False, message=message)
    if len(currencies := dict.fromkeys(m.original.currency for m in members if m.original.currency)) > 1:
        message = (
            f"The runs' prices are in {' and '.join(currencies)}. Nothing is converted, so only those in "
            f"{members[0].run.currency} are kept. Give the others anew, in that currency."
        )
        yield Check(name="same_currency", workload=workload.name, passed=False, message=message)
    if unknown := [e.id for member in members for e in member.run.entrants if not hardware_of(e, member.run.host)]:
        message = f"The hardware of {units.some(unknown)} was not recorded, and may differ. Set gpu in the plan."
        yield Check(name="known_hardware", workload=workload.name, passed=False, message=message)
    if any(task.kind != "agreement" for member in members for task in member.run.tasks):
        message = "Accuracy is compared only within a run, so a verdict across runs is on speed alone."
        yield Check(name="same_questions", workload=workload.name, passed=False, message=message)
    yield Check(
        name="same_run",
        workload=workload.name,
        passed=False,
        message=f"These are separate runs: {'; '.join(map(_describe, members))}. Across them rounds are not paired, "
        "so intervals are Welch's, and leave out how much a machine drifts from one day to the next.",
    )


def _describe(member: Member) -> str:
    entrants = units.some(f"{e.id} {e.version or ''}".strip() for e in member.run.entrants)
    return f"{member.label}, started {member.run.started_at}, with {entrants}"


def _why_absent(workload: Workload, member: Member, other: Member) -> str:
    name = member.original.workloads[[own.name for own in member.run.workloads].index(workload.name)].name
    for namesake in other.original.workloads:
        if namesake.name == name:
            ours, theirs = traffic_of(workload), traffic_of(namesake)
            keys = sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key))
            return f"In {other.label}, {name} differs in {', '.join(keys)}"
    return f"{other.label} has no workload called {name}"
