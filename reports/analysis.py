"""From a run folder to its summary."""

import contextlib
from collections.abc import Iterator

import msgspec
from numpy.lib.recfunctions import repack_fields

from deadheat.engines.telemetry.vocabulary import Telemetry
from deadheat.loadgen.common.quoting import without_text_fields
from deadheat.loadgen.workers.recording import count_chunks, read_groups
from deadheat.reports import units
from deadheat.reports.accuracy.assess import assess
from deadheat.reports.accuracy.sheets import SheetReader
from deadheat.reports.diagnosis.diagnose import diagnose
from deadheat.reports.fairness.checks import run_checks
from deadheat.reports.fairness.pairing import WORK_COLUMNS, same_steps, traffic_hashes
from deadheat.reports.fairness.setup_checks import check_setup
from deadheat.reports.prediction import samples
from deadheat.reports.prediction.lead import explain_leads
from deadheat.reports.prediction.models import add_timing_models
from deadheat.reports.prediction.samples import Sample, take_sample
from deadheat.reports.steps.figures import blank_step, summarize_step
from deadheat.reports.steps.flags import flag_readings
from deadheat.reports.steps.observations import COLUMNS, Observations, RequestArray, observe
from deadheat.reports.steps.telemetry import add_readings
from deadheat.reports.store.folder import DamageError, RunFolder
from deadheat.reports.store.rounds import Rounds
from deadheat.reports.store.run import Launch, Run, StepRecord
from deadheat.reports.store.summary import INTACT_FILES, Check, Step, Summary
from deadheat.reports.store.timing import Doubt
from deadheat.reports.sweeps.study import find_studies
from deadheat.reports.wording.conclude import conclude
from deadheat.reports.wording.timing import word_timing

_KEPT = list(dict.fromkeys([*WORK_COLUMNS, *samples.FIELDS]))


class Analysis:
    """Reads each recording once, however often a race in progress asks for its summary."""

    def __init__(self, folder: RunFolder, run: Run) -> None:
        self.folder, self.run = folder, run
        self._measured: dict[str, tuple[Step, RequestArray]] = {}
        self._damage: dict[str, str] = {}
        self.sheets = SheetReader(folder)

    def observations(self, record: StepRecord) -> Observations:
        with self.folder.reading(record.recording, record.digests) as path:
            return observe(read_groups(path, COLUMNS), record.window_ns or (0, 0), record.timed, count_chunks(path))

    def telemetry(self, record: StepRecord) -> Telemetry:
        if not record.telemetry:
            return Telemetry()
        with self.folder.reading(record.telemetry, record.digests) as path:
            return msgspec.json.decode(path.read_bytes(), type=Telemetry)

    def step(self, record: StepRecord) -> Step:
        if record.id not in self._measured and record.id not in self._damage:
            try:
                self._measured[record.id] = self._measure(record)
            except DamageError as damage:
                self._damage[record.id] = str(damage)
        if record.id in self._measured:
            return msgspec.structs.replace(self._measured[record.id][0], status=record.status)
        return blank_step(record, "superseded" if record.status == "superseded" else "damaged")

    def sample(self, step: Step) -> Sample:
        """What a step that has been measured can teach a timing model."""
        record = next(record for record in self.run.steps if record.id == step.id)
        groups = read_groups(self.folder.file(record.recording), samples.COLUMNS)
        return take_sample(step, record, self._measured[step.id][1], groups)

    def damaged_sheets(self, launch: Launch) -> dict[str, str]:
        """For each task whose answers cannot be read, what is wrong with them."""
        found = {}
        for task, sheet in launch.answer_sheets.items():
            try:
                self.sheets(sheet)
            except DamageError as damage:
                found[task] = str(damage)
        return found

    def damage(self) -> Iterator[Check]:
        """A failed check for each file that a figure would have come from."""
        rounds = Rounds(self.run.launches)

        def failed(workload: str, event: Launch | StepRecord, damage: str, lost: str) -> Check:
            message = (
                f"{damage}. So {event.entrant}'s {lost} in {rounds.in_words(event)} is left out. Restore the file, "
                "or measure that again with --resume."
            )
            return Check(name=INTACT_FILES, workload=workload, passed=False, message=message, entrants=[event.entrant])

        for record in self.run.workload_steps:
            if self.step(record).status == "damaged":
                yield failed(record.workload, record, self._damage[record.id], f"step at {units.load(record.load)}")
        for launch in (launch for launch in self.run.launches if launch.status != "superseded"):
            for task, damage in self.damaged_sheets(launch).items():
                yield from (failed(w.name, launch, damage, f"pass through {task}") for w in self.run.workloads)

    def _measure(self, record: StepRecord) -> tuple[Step, RequestArray]:
        seen = self.observations(record)
        workload = next(w for w in self.run.workloads if w.name == record.workload)
        entrant = next(e for e in self.run.entrants if e.id == record.entrant)
        step = summarize_step(record, seen, workload, entrant)
        step.error_messages = list(map(self._quotable, step.error_messages))
        if record.window_ns:
            add_readings(step, self.telemetry(record), seen.requests, record.window_ns)
            flag_readings(step)
        return step, repack_fields(seen.requests[_KEPT])

    def _with_sound_sheets(self, launch: Launch) -> Launch:
        lost = self.damaged_sheets(launch)
        sound = {task: sheet for task, sheet in launch.answer_sheets.items() if task not in lost}
        return msgspec.structs.replace(launch, answer_sheets=sound) if lost else launch

    def _quotable(self, message: str) -> str:
        """An earlier release saved a server's errors with less masked."""
        return without_text_fields(self.folder.redact(message))

    def summary(self) -> Summary:
        whole, controls = self.run, {launch.id: launch for launch in self.run.launches if launch.is_control}
        run = msgspec.structs.replace(
            whole,
            launches=[self._with_sound_sheets(launch) for launch in whole.launches if launch.id not in controls],
            steps=[record for record in whole.workload_steps if record.launch not in controls],
        )
        steps = {record.id: self.step(record) for record in run.steps}
        checks = list(self.damage())
        for workload in run.workloads:
            records = [r for r in run.steps if r.workload == workload.name and steps[r.id].status == "complete"]
            groups = same_steps((record, self._measured[record.id][1]) for record in records)
            for group in groups:
                for step_id, traffic_hash in traffic_hashes(group).items():
                    steps[step_id].traffic_hash = traffic_hash
            if any(steps[record.id].requests.ok for record in records):
                own = [steps[record.id] for record in records]
                checks += [
                    *run_checks(workload, run.entrants, own, groups, run.launches),
                    *check_setup(run, workload, own),
                ]
        summary = Summary(
            deadheat=run.deadheat,
            started_at=run.started_at,
            status=run.status,
            provisional=run.status != "complete" and not run.stopped,
            rounds=run.rounds,
            budget_s=run.budget_s,
            spent_s=run.spent_s or None,
            stopped=run.stopped,
            margin=run.margin,
            title=run.title,
            currency=run.currency,
            hosted_prices=run.hosted,
            plan=run.plan,
            host=run.host,
            entrants=run.entrants,
            workloads=run.workloads,
            launches=run.launches,
            steps=list(steps.values()),
            controls=list(controls.values()),
            control_steps=[self.step(record) for record in whole.workload_steps if record.launch in controls],
            checks=checks,
            tasks=run.tasks,
        )
        assess(summary, self.sheets)
        for score in summary.accuracy:
            score.first_error = score.first_error and self._quotable(score.first_error)
        for fidelity in summary.fidelity:
            fidelity.first_error = fidelity.first_error and self._quotable(fidelity.first_error)
        for rung in (rung for found in summary.truncation for rung in found.rungs):
            rung.error = rung.error and self._quotable(rung.error)
        modelled: dict[str, list[Sample]] = {}
        if summary.streams and not summary.provisional:
            timing_steps = [self.step(record) for record in whole.steps if record.role == "timing"]
            with _as_a_doubt(summary):
                modelled = add_timing_models(summary, timing_steps, self.sample)
        conclude(summary, modelled)
        summary.diagnosis = diagnose(summary)
        with _as_a_doubt(summary):
            explain_leads(summary, modelled)
        word_timing(summary)
        summary.studies, summary.skipped = find_studies(summary), run.skipped
        return summary


@contextlib.contextmanager
def _as_a_doubt(summary: Summary) -> Iterator[None]:
    """A fault in an estimate is never worth the report of a race that someone has paid for."""
    try:
        yield
    except (ArithmeticError, LookupError, ValueError, RuntimeError) as error:
        summary.timing_models, summary.time_spent, summary.leads = [], [], []
        figures: dict[str, float | str] = {"error": type(error).__name__}
        summary.timing_doubts = [Doubt(entrant=e.id, code="unfitted", figures=figures) for e in summary.entrants]
