"""The record of a race in progress: begun afresh or resumed, and on disk after every change."""

import re
import secrets
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from deadheat.prepare.prepared_race import PreparedRace
from deadheat.race.host import describe_host
from deadheat.race.resuming import check_same_race, reopen, take_mends, take_terms
from deadheat.race.scheduler import have_started
from deadheat.reports.analysis import Analysis
from deadheat.reports.money.terms import with_terms
from deadheat.reports.render.export import write_derived
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.store.run import Launch, Round, Run, StepRecord
from deadheat.reports.store.summary import Step, Summary


class RunWriter:
    def __init__(self, folder: RunFolder, run: Run, id_prefix: str = "") -> None:
        self.folder, self.run, self._id_prefix = folder, run, id_prefix
        self.analysis = Analysis(folder, run)
        self._published: Summary | None = None

    @staticmethod
    def opened(folder: RunFolder, prepared: PreparedRace, resume: bool) -> "RunWriter":
        fresh = Run(
            deadheat=version("deadheat"),
            started_at=_now(),
            plan=prepared.saved_plan,
            salt=secrets.token_hex(8),
            rounds=prepared.rules.rounds,
            budget_s=prepared.rules.budget_s,
            margin=prepared.rules.margin,
            host=describe_host(prepared.gpus),
            on_cluster=prepared.machines.is_cluster,
            bare=prepared.rules.bare,
            entrants=[entrant.record for entrant in prepared.entrants],
            workloads=[workload.record for workload in prepared.workloads],
            tasks=[task.record for task in prepared.tasks],
            skipped=prepared.skipped,
            began_in=[str(folder.path.resolve()), str(Path.cwd())],
        )
        folder.check_can_begin(resume)
        fresh = with_terms(fresh, prepared.terms)
        begun = with_terms(folder.read(), prepared.terms) if resume else fresh
        # A race in which no engine has started begins anew, so anything in its plan may be mended.
        writer = RunWriter(folder, begun if have_started(begun) else fresh)
        if writer.run is not fresh:
            take_terms(writer.run, fresh)
            take_mends(writer.run, fresh)
            check_same_race(writer.run, fresh)
            reopen(writer.analysis)
        writer.save()
        return writer

    def save(self) -> None:
        self._published = None
        self.folder.write(self.run)

    def publish(self) -> Summary:
        self.save()
        self._published = summary = self.analysis.summary()
        write_derived(summary, self.folder)
        return summary

    def summary(self) -> Summary:
        """It is costly to build, so the published one serves until the next change is saved."""
        return self._published or self.analysis.summary()

    def close(self) -> None:
        if self.run.status == "running":
            self.run.status = "interrupted"
        for launch in self.run.launches:
            if launch.status == "running":
                launch.status = "interrupted"
        self.publish()

    def launch_of(self, entrant: str, round: int) -> Launch | None:
        standing = (launch for launch in self.run.launches if launch.status != "superseded" and not launch.is_control)
        return next((launch for launch in standing if (launch.entrant, launch.round) == (entrant, round)), None)

    def new_launch(self, entrant: str, round: Round) -> Launch:
        name = _file_name(f"{self._id_prefix}{len(self.run.launches) + 1:03}", entrant, f"r{round.number}")
        launch = Launch(id=name, entrant=entrant, round=round.number, for_curves=round.for_curves, started_at=_now())
        self.run.launches.append(launch)
        self.save()
        return self.run.launches[-1]

    def new_step_id(self, launch: Launch, workload: str, load: str) -> str:
        return _file_name(
            f"{self._id_prefix}{len(self.run.steps) + 1:04}", launch.entrant, f"r{launch.round}", workload, load
        )

    def supersede(self, launch: Launch) -> None:
        launch.status = "superseded"
        for step in self.run.steps:
            if step.launch == launch.id:
                step.status = "superseded"

    def steps_of(self, launch: Launch) -> list[StepRecord]:
        return [step for step in self.run.workload_steps if step.launch == launch.id and step.status == "complete"]

    def has_sent(self, launch: Launch, workload: str, text_key: str) -> bool:
        """Then the server may have that text in its cache, though the step's files have since been lost."""
        sent = ((step.launch, step.workload, step.text_key) for step in self.run.steps)
        return (launch.id, workload, text_key) in sent

    def earlier_steps(self, entrant: str) -> list[list[Step]]:
        """Of each round that the entrant has finished, in order."""
        own = (x for x in self.run.launches if (x.entrant, x.status) == (entrant, "ok") and not x.is_control)
        rounds = sorted((launch for launch in own if not launch.for_curves), key=lambda launch: launch.round)
        return [[self.analysis.step(record) for record in self.steps_of(launch)] for launch in rounds]


def _file_name(*parts: str) -> str:
    return "-".join(re.sub(r"[^\w.]+", "-", part, flags=re.ASCII).strip("-.")[:40] for part in parts)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
