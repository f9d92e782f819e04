"""The search: the same number of launches for each engine, each a race of one in a folder of its own."""

from pathlib import Path
from typing import Any

from deadheat.engines.common.spec import EngineError
from deadheat.engines.gpu.claims import claimed
from deadheat.loadgen.common.errors import InputError
from deadheat.plan.model import Plan
from deadheat.plan.sweep import Setup
from deadheat.prepare.entrants import PreparedEntrant, prepare_entrant
from deadheat.prepare.prepared_race import prepare_race
from deadheat.prepare.skipping import obstacle
from deadheat.race.observer import Observer
from deadheat.race.runner import run_race
from deadheat.reports.analysis import Analysis
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.store.summary import Summary
from deadheat.tuning.outcome import Tuned, describe, untuned_name
from deadheat.tuning.search import Search
from deadheat.tuning.space import search_space
from deadheat.tuning.trial import Trial, judge


def check_tunable(plan: Plan) -> None:
    if swept := next((name for name, engine in plan.engines.items() if engine.sweep), None):
        raise InputError(f"engines.{swept} has a sweep, which tries every combination. To search, call it `tune`.")
    if all(engine.url for engine in plan.engines.values()):
        raise InputError("A running server's settings cannot be changed. Tune engines that deadheat starts.")
    if taken := next((name for name in map(untuned_name, plan.engines) if name in plan.engines), None):
        raise InputError(f"The race after the search needs the name {taken} for an entrant. Rename engines.{taken}.")


class Tuner:
    def __init__(self, plan: Plan, out: Path, *, launches: int, resume: bool, observer: Observer) -> None:
        check_tunable(plan)
        self._plan, self._out, self._launches, self._resume, self._observer = plan, out, launches, resume, observer
        self._prepared = prepared = prepare_race(plan, bare=False)
        if problems := [f"{name}: {said}" for name, own in prepared.machine_problems().items() for said in own]:
            raise EngineError("\n".join(problems))

    def run(self) -> list[Tuned]:
        entrants = enumerate(self._prepared.entrants, 1)
        with claimed(self._prepared.gpus, f"the tuning in {self._out.absolute()}"):
            return [self._tune(each, self._out / f"engine-{n}") for n, each in entrants if not each.spec.endpoint]

    def _tune(self, entrant: PreparedEntrant, folder: Path) -> Tuned:
        name = entrant.spec.id
        trials: list[Trial] = []
        least_accuracy: dict[str, float] = {}

        def launch(changes: dict[str, Any]) -> Summary:
            title = f"{name}, launch {len(trials) + 1}/{self._launches}"
            self._observer.note(f"{title}: {describe(changes)}")
            plan, path = self._alone(entrant, changes), folder / f"trial-{len(trials) + 1:02}"
            summary = self._race(plan, path, resume=self._resume, keeps_failure=bool(changes))
            if not changes and summary.launches[-1].status == "failed":  # Any change would beat a passing failure.
                summary = self._race(plan, path, resume=True, keeps_failure=False)
            trials.append(trial := judge(changes, summary, least_accuracy))
            if not least_accuracy:
                margins = {task.name: task.margin for task in summary.tasks}
                least_accuracy.update({task: score - margins[task] for task, score in trial.accuracy.items()})
            self._observer.note(f"{title}: {trial}")
            return summary

        def measure(changes: dict[str, Any]) -> float:
            if why := self._obstacle(name, changes):  # Known without a launch, so it costs none.
                self._observer.note(f"{name}: skipped {describe(changes)}: {self._prepared.redact(why)}")
                return 0
            launch(changes)
            return trials[-1].tokens_per_hour

        reported = {setting.name: setting.effective for setting in launch({}).launches[-1].settings}
        space = search_space(self._plan.engines[name], entrant, self._prepared, reported)
        search = Search(space, trials[0].tokens_per_hour, self._plan.margin, measure)
        best = search.run(may_go_on=lambda: len(trials) < self._launches)
        return Tuned(name, space, trials, next(trial for trial in trials if trial.changes == best))

    def _obstacle(self, name: str, changes: dict[str, Any]) -> str | None:
        setup = Setup(name, self._plan.engines[name].with_values(changes))
        entrant = prepare_entrant(setup, self._plan, self._prepared.demand, self._prepared.machines)
        return obstacle(entrant, changes) or self._prepared.ruled_out(entrant) or None

    def _alone(self, entrant: PreparedEntrant, changes: dict[str, Any]) -> Plan:
        """A race of one, with all that the whole field decides kept as it will be in the real race."""
        plan, prepared, dtype = self._plan, self._prepared, entrant.spec.settings.dtype
        keeps_dtype = dtype and "quantization" not in changes
        engine = plan.engines[entrant.spec.id].with_values(({"dtype": dtype} if keeps_dtype else {}) | changes)
        # A trial has one engine, which might honour ignore_eos where another in the race does not.
        workloads = dict(plan.workloads)
        for workload in prepared.workloads:
            if not workload.record.ignore_eos:
                workloads[workload.name] = workloads[workload.name].model_copy(update={"ignore_eos": False})
        return plan.model_copy(
            update={
                "engines": {entrant.spec.id: engine},
                "workloads": workloads,
                "accuracy": {name: task for name, task in plan.accuracy.items() if not task.reference},
                "tokenizer": prepared.tokenizer.file and str(prepared.tokenizer.file),
                "rounds": 1,
                "budget": None,
                "seed": plan.seed + 1,  # Other traffic than the race's, so that no setting is fitted to that.
            }
        )

    def _race(self, plan: Plan, path: Path, *, resume: bool, keeps_failure: bool) -> Summary:
        folder, prepared = RunFolder(path), prepare_race(plan, bare=False)
        begun = folder.read() if resume and folder.manifest.exists() else None
        has_failed = begun and begun.status == "complete" and begun.launches[-1].status == "failed"
        if begun and has_failed and keeps_failure and begun.plan == prepared.saved_plan:
            return Analysis(folder, begun).summary()  # A race would try it again, but here a failure is a result.
        summary = run_race(prepared, path, resume=bool(begun), observer=self._observer, has_gpus_claimed=True).summary()
        if summary.status == "interrupted":
            raise KeyboardInterrupt
        return summary
