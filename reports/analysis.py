"""From a run folder to its summary."""

import msgspec
import pyarrow as pa
from numpy.lib.recfunctions import repack_fields

from engines.telemetry.vocabulary import Telemetry
from loadgen.errors import InputError
from loadgen.recording import count_chunks, read_groups
from reports.accuracy.assess import assess
from reports.accuracy.sheets import SheetReader
from reports.checks import run_checks
from reports.diagnosis.diagnose import diagnose
from reports.findings.conclude import conclude
from reports.folder import RunFolder
from reports.observations import COLUMNS, Observations, RequestArray, observe
from reports.pairing import WORK_COLUMNS, same_steps, traffic_hashes
from reports.run import Run, StepRecord
from reports.setup_checks import check_setup
from reports.step_flags import flag_readings
from reports.steps import summarize_step
from reports.summary import Step, Summary
from reports.sweeps.study import find_studies
from reports.telemetry import add_readings


class Analysis:
    """Reads each recording once, however often a race in progress asks for its summary."""

    def __init__(self, folder: RunFolder, run: Run) -> None:
        self.folder, self.run = folder, run
        self._measured: dict[str, tuple[Step, RequestArray]] = {}
        self._sheets = SheetReader(folder)

    def observations(self, record: StepRecord) -> Observations:
        path = self.folder.file(record.recording)
        try:
            window_ns = record.window_ns or (0, 0)
            return observe(read_groups(path, COLUMNS), window_ns, record.timed, count_chunks(path))
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"The recording {path} is missing or damaged ({error}). Restore it.") from None

    def telemetry(self, record: StepRecord) -> Telemetry:
        if not record.telemetry:
            return Telemetry()
        path = self.folder.file(record.telemetry)
        try:
            return msgspec.json.decode(path.read_bytes(), type=Telemetry)
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(f"The telemetry {path} is missing or damaged ({error}). Restore it.") from None

    def step(self, record: StepRecord) -> Step:
        if record.id not in self._measured:
            seen = self.observations(record)
            workload = next(w for w in self.run.workloads if w.name == record.workload)
            entrant = next(e for e in self.run.entrants if e.id == record.entrant)
            step = summarize_step(record, seen, workload, entrant)
            if record.window_ns:
                add_readings(step, self.telemetry(record), seen.requests, record.window_ns)
                flag_readings(step)
            self._measured[record.id] = step, repack_fields(seen.requests[WORK_COLUMNS])
        return msgspec.structs.replace(self._measured[record.id][0], status=record.status)

    def summary(self) -> Summary:
        whole, controls = self.run, {launch.id: launch for launch in self.run.launches if launch.is_control}
        run = msgspec.structs.replace(
            whole,
            launches=[launch for launch in whole.launches if launch.id not in controls],
            steps=[record for record in whole.steps if record.launch not in controls],
        )
        steps = {record.id: self.step(record) for record in run.steps}
        checks = []
        for workload in run.workloads:
            records = [r for r in run.steps if r.workload == workload.name and r.status == "complete"]
            groups = same_steps((record, self._measured[record.id][1]) for record in records)
            for group in groups:
                for step_id, traffic_hash in traffic_hashes(group).items():
                    steps[step_id].traffic_hash = traffic_hash
            if any(steps[record.id].requests.ok for record in records):
                own = [steps[record.id] for record in records]
                checks += [*run_checks(workload, run.entrants, own, groups), *check_setup(run, workload, own)]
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
            plan=run.plan,
            host=run.host,
            entrants=run.entrants,
            workloads=run.workloads,
            launches=run.launches,
            steps=list(steps.values()),
            controls=list(controls.values()),
            control_steps=[self.step(record) for record in whole.steps if record.launch in controls],
            checks=checks,
            tasks=run.tasks,
        )
        assess(summary, self._sheets)
        conclude(summary)
        summary.diagnosis = diagnose(summary)
        summary.studies, summary.skipped = find_studies(summary), run.skipped
        return summary
