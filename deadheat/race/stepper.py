"""Drives one workload against one running engine, a step at a time, and saves each step as it ends."""

import contextlib
import itertools
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from deadheat.engines.common.spec import EngineError
from deadheat.engines.launch.readiness import suited_to
from deadheat.engines.launch.replicas import Replicas
from deadheat.engines.launch.watchdog import Watchdog
from deadheat.engines.telemetry.vocabulary import Telemetry
from deadheat.loadgen.common.pauses import awake_s, tries
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.schedule.arrivals import Phase
from deadheat.loadgen.schedule.steps import Schedule
from deadheat.loadgen.transport.destination import Destination
from deadheat.loadgen.transport.dialect import StreamError
from deadheat.loadgen.transport.single import send_one
from deadheat.loadgen.workers.job import Job
from deadheat.loadgen.workers.recording import count_chunks, read_groups, read_recording
from deadheat.loadgen.workers.sizing import workers_needed
from deadheat.loadgen.workers.step import StepResult
from deadheat.loadgen.workloads.traffic import Seeds
from deadheat.prepare.entrants import PreparedEntrant
from deadheat.prepare.rules import Rules
from deadheat.prepare.sender import Sender
from deadheat.prepare.workloads import PreparedWorkload
from deadheat.race.observer import Observer
from deadheat.race.review import review_step
from deadheat.race.run_writer import RunWriter
from deadheat.reports import units
from deadheat.reports.steps.counting import why_left_out
from deadheat.reports.steps.observations import COLUMNS, RequestArray, observe
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.run import Launch, Role, StepRecord
from deadheat.reports.store.summary import Step
from deadheat.reports.store.writing import write_whole
from deadheat.reports.units import Load

_WARM_UP_STREAMS = 4
_IDLE_WITHIN_S = 60
_QUICK_TOKEN_S = 0.01  # Until a request is timed. Too slow a guess would hire too few load workers.


@dataclass(kw_only=True)
class Stepper:
    sender: Sender
    rules: Rules
    writer: RunWriter
    observer: Observer
    entrant: PreparedEntrant
    replicas: Replicas
    launch: Launch
    workload: PreparedWorkload
    title: str
    saw_next_step: bool
    """Whether the server may have seen the prompts of the next step that is run, before a resume."""
    left_work: bool = False
    """Whether the engine may still be busy with requests that were cancelled."""
    ends_at: float = math.inf
    """A step that is still running then is cut short."""

    def __post_init__(self) -> None:
        workload = self.workload
        self._destinations = self.replicas.destinations(workload.record.api)
        self.seed = f"{self.rules.seed}/{workload.name}/{self.launch.round}"
        self.warm_up_lives: dict[int, float] = {}
        """The seconds that the warm-up's conversations took, by their number."""
        self._lifetime_s = workload.passes * _QUICK_TOKEN_S
        self._workers_factor = 1

    def warm_up(self) -> RequestArray:
        """Send each replica a few unmeasured requests, the same for every entrant, and return the first one's."""
        streams = min(_WARM_UP_STREAMS, self.workload.users_within(self.workload.demand.top_concurrency))
        for destination in reversed(self._destinations):
            requests = self._warm(destination, Schedule(concurrency=streams, requests=streams))
        self.replicas.raise_if_dead()
        if len(ok := requests[requests["ok"]]):
            self._lifetime_s = ok["e2e_ms"].min() / 1e3
            last_turns = ok[ok["turn"] == ok["turn"].max()]
            self.warm_up_lives = {streams * len(self._destinations): float(last_turns["end_ns"].mean()) / 1e9}
        return requests

    def _warm(self, destination: Destination, schedule: Schedule) -> RequestArray:
        path = self.writer.folder.file(".warm-up.parquet")
        try:
            for _ in tries():
                result = self._drive("warm-up", (destination,), schedule, path, "")
                if result.interrupted:
                    raise KeyboardInterrupt
                if not result.paused:
                    break
            return observe(read_groups(path, COLUMNS), (0, 0), False, count_chunks(path)).requests
        finally:
            path.unlink(missing_ok=True)

    def measure(self, load: Load, role: Role, schedule: Schedule) -> Step:
        """A step that something else held back is run again, once."""
        record, step = self._run(load, role, schedule)
        if self.workload.as_listed or not (flag := why_left_out(step, if_disturbed=True)):
            return step
        record.status, self.saw_next_step = "superseded", True
        if "client_limited" in step.flags:
            self._workers_factor *= 2
        reason = Reason(flag, {"entrant": step.entrant, "load": units.load(load)})
        self.observer.note(f"Running that step again: {reason}.")
        return self._run(load, role, schedule)[1]

    def _run(self, load: Load, role: Role, schedule: Schedule) -> tuple[StepRecord, Step]:
        """A try that a pause spoiled never counts, even where the steps are sent as listed."""
        for _ in tries():
            record, step = self._try(load, role, schedule)
            if record.status != "superseded":
                break
            self.saw_next_step = True
            self.observer.note("Running that step again: deadheat was paused during it.")
        return record, step

    def _try(self, load: Load, role: Role, schedule: Schedule) -> tuple[StepRecord, Step]:
        fresh_text, self.saw_next_step = self.saw_next_step, False
        writer, launch, label = self.writer, self.launch, units.load(load)
        step_id = writer.new_step_id(launch, self.workload.name, units.load_id(load))
        recording, text_key = f"recordings/{step_id}.parquet", self._text_key(load, role)
        fresh_text = fresh_text or writer.has_sent(launch, self.workload.name, text_key)
        salt = f"{text_key}/{secrets.token_hex(8) if fresh_text else ''}"
        self.settle()
        with self.replicas.sampler() as sampler:
            result = self._drive(label, self._destinations, schedule, writer.folder.new_file(recording), salt)
        record = StepRecord(
            id=step_id,
            launch=launch.id,
            entrant=launch.entrant,
            workload=self.workload.name,
            round=launch.round,
            load=load,
            status="superseded" if result.paused else result.status,
            role=role,
            recording=recording,
            telemetry=self._save(step_id, sampler.since(result.origin_ns)),
            window_ns=result.window_ns,
            timed=bool(schedule.seconds),
            phases=_spans(self.workload.phases(load.level)),
            client=result.client,
            fresh_text=fresh_text,
            text_key=text_key,
            warm_users=schedule.warm_start.users if schedule.warm_start else None,
            error=result.error,
        )
        record.digests = writer.folder.digests(record.recording, record.telemetry)
        writer.run.steps.append(record)
        try:
            self._review(record, result)
        finally:
            writer.save()
            self.observer.step_ended(step := writer.analysis.step(record))
        if step.e2e_ms.p50 and not result.paused:
            self._lifetime_s = step.e2e_ms.p50 / 1e3
        return record, step

    def _text_key(self, load: Load, role: Role) -> str:
        """Each entrant's search chooses its own loads, so their first steps share one text, their second another."""
        if role == "timing":
            return f"{role}/{self.workload.content.longest_prompt}/{self.workload.content.longest_output}"
        if role == "listed":
            return f"{role}/{load.level}"
        before = (step for step in self.writer.steps_of(self.launch) if step.workload == self.workload.name)
        return f"{role}/{sum(step.role == role for step in before)}"

    def settle(self) -> None:
        """Wait until the engine has dropped the requests that the last step cancelled."""
        if not self.left_work:
            return
        self.left_work = False
        self.observer.status(f"{self.title}: waiting for the engine to be idle")
        if not self.replicas.wait_idle(self._at_most(_IDLE_WITHIN_S)):
            warning = f"It was still busy {_IDLE_WITHIN_S} s after a step, which may have slowed the next."
            self.launch.warnings = list(dict.fromkeys([*self.launch.warnings, warning]))
        if not self.rules.bare:  # Not every engine has gauges, but a request waits behind whatever is queued.
            timeout_s = self._at_most(min(self.workload.timeout_s, _IDLE_WITHIN_S))
            probe = suited_to(self.workload.record.api, Request(prompt="Hi", max_tokens=1))
            for destination in self._destinations:
                with contextlib.suppress(StreamError):
                    send_one(destination, probe, timeout_s)

    def _at_most(self, seconds: float) -> float:
        return min(seconds, max(self.ends_at - awake_s(), _QUICK_TOKEN_S))

    def _drive(
        self, label: str, destinations: tuple[Destination, ...], schedule: Schedule, recording: Path, salt: str
    ) -> StepResult:
        job = Job(
            destinations=destinations,
            balance=self.entrant.balance,
            traffic=self.workload.traffic(Seeds(self.seed, f"{self.seed}/{self.writer.run.salt}/{salt}"), schedule),
            schedule=schedule,
            fan_out=self.workload.conversation.fan_out,
            timeout_s=self.workload.timeout_s,
            silence_timeout_s=self.workload.silence_timeout_s,
            workers=self._workers(schedule),
        )

        def on_progress(phase: str, ended: int, failed: int) -> None:
            failures = f", {failed} failed" if failed else ""
            self.observer.status(f"{self.title}, {label}: {phase} ({ended} ended{failures})")

        watchdog = Watchdog(self.replicas)
        result = self.sender.send(
            job,
            recording,
            on_progress=on_progress,
            hire=self.sender.machines.hire,
            gives_up=lambda *counts: awake_s() > self.ends_at or watchdog.gives_up(*counts),
        )
        if result.status == "failed" and not result.error and awake_s() > self.ends_at:
            result = replace(result, status="partial")
        self.left_work |= set(read_recording(recording, ["status"])["status"].to_pylist()) != {"ok"}
        return result

    def _save(self, step_id: str, telemetry: Telemetry) -> str | None:
        if telemetry == Telemetry():
            return None
        name = f"telemetry/{step_id}.json"
        write_whole(self.writer.folder.new_file(name), msgspec.json.encode(telemetry))
        return name

    def _workers(self, schedule: Schedule) -> int:
        shape = self.workload.conversation
        if schedule.arrivals:
            per_second = schedule.arrivals.peak_rate * shape.requests
        else:
            per_second = (schedule.concurrency or 1) * shape.requests / shape.turns / self._lifetime_s
        cores = self.sender.machines.load_cores(self.sender.cpus)
        batch = self.workload.record.batch or 0
        needed = workers_needed(per_second * self.workload.content.mean_output, per_second, cores, batch)
        wanted = self.sender.workers or min(needed * self._workers_factor, cores)
        # Each worker has its own share of max_open, which should hold all the calls of a turn.
        shares = schedule.max_open and self.workload.users_within(schedule.max_open)
        return min(count for count in (wanted, schedule.concurrency, schedule.requests, shares) if count)

    def _review(self, record: StepRecord, result: StepResult) -> None:
        if result.interrupted:
            raise KeyboardInterrupt
        if result.error:
            raise EngineError(result.error)
        if not result.paused:
            review_step(record, self.writer.folder.file(record.recording), self.entrant, self.replicas, self.launch)


def _spans(phases: Sequence[Phase]) -> dict[str, tuple[float, float]]:
    edges = itertools.accumulate((phase.seconds for phase in phases), initial=0.0)
    return dict(zip((phase.name for phase in phases), itertools.pairwise(edges), strict=True))
