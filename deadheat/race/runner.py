"""A race from start to finish: rounds of launches, for as long as the scheduler has more."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from deadheat.engines.common.interrupts import stop_signals_interrupt, uninterrupted
from deadheat.engines.gpu.claims import claimed
from deadheat.loadgen.common.disk import DiskFull, naming_a_full_disk
from deadheat.loadgen.common.errors import DeadheatError, InputError
from deadheat.loadgen.common.pauses import awake_s
from deadheat.prepare.estimate import Countdown
from deadheat.prepare.prepared_race import PreparedRace
from deadheat.race.launcher import Launcher
from deadheat.race.observer import Guarded, Observer
from deadheat.race.remote import Remote, remote_problems
from deadheat.race.run_writer import RunWriter
from deadheat.race.scheduler import Scheduler, did_unequal_work, too_few_can_start
from deadheat.reports import units
from deadheat.reports.analysis import Analysis
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.store.run import Launch, Round


def run_race(
    prepared: PreparedRace, out: Path, *, resume: bool, observer: Observer, has_gpus_claimed: bool = False
) -> Analysis:
    """Whatever ends the race, what was measured is saved and reported. An interrupt is in its status."""
    if problems := remote_problems(prepared):
        raise InputError("\n".join(problems))
    folder, observer = RunFolder(out), Guarded(observer)
    if resume:
        folder.read()
    unclaimed = [] if has_gpus_claimed or prepared.machines.is_cluster else prepared.gpus  # Heats claim their own.
    owner = f"the run in {out.absolute()}"
    with stop_signals_interrupt(), _advising_on_a_full_disk(folder), claimed(unclaimed, owner), folder.held():
        writer = RunWriter.opened(folder, prepared, resume)
        try:
            _announce(prepared, observer)
            _Race(prepared, writer, observer).run()
        except KeyboardInterrupt:
            observer.status("interrupted: writing the report")
        finally:
            uninterrupted(writer.close)
    return writer.analysis


@contextlib.contextmanager
def _advising_on_a_full_disk(folder: RunFolder) -> Iterator[None]:
    try:
        with naming_a_full_disk(folder.path):
            yield
    except DiskFull as full:
        how = f"with --resume --out {folder.path}" if folder.manifest.exists() else "again, without --resume"
        raise DeadheatError(f"{full} Make room, then run the same command {how}.") from None


def _announce(prepared: PreparedRace, observer: Observer) -> None:
    for note in (
        *(note for workload in prepared.workloads for note in workload.content.notes),
        *(f"Skipped {name}: {why}" for name, why in prepared.skipped.items()),
        *(note for task in prepared.tasks for note in task.record.notes),
    ):
        observer.note(note)


class _Race:
    def __init__(self, prepared: PreparedRace, writer: RunWriter, observer: Observer) -> None:
        self._prepared, self._writer, self._observer = prepared, writer, observer
        rules = prepared.rules
        self._scheduler = Scheduler(writer.run, writer.summary, most_rounds=rules.most_rounds, seed=rules.seed)
        self._remote = prepared.machines if isinstance(prepared.machines, Remote) else None
        self._here = {e.spec.id: e for e in prepared.entrants if e.spec.endpoint or not self._remote}
        self._countdown = Countdown(prepared)
        self._published: set[int] = set()

    def run(self) -> None:
        run, prepared, room = self._writer.run, self._prepared, 1
        if self._remote:
            room = self._remote.rounds_at_once(prepared.entrants, prepared.hardware, budgeted=bool(run.budget_s))
        for wave in self._scheduler.waves(room):
            if run.stopped:
                for answer in self._writer.publish().answers:
                    self._observer.note(
                        f"{answer.sentence}\nThere is time left, so more loads are measured for the charts."
                    )
            began, launches = awake_s(), len(run.launches)
            try:
                self._run_wave(wave)
            finally:
                downloads_s = _on_the_clock(run.launches[launches:], _downloads_s)
                timing_s = _on_the_clock(run.launches[launches:], lambda launch: launch.timing_s)
                self._scheduler.spend(wave, max(awake_s() - began - downloads_s, 0), timing_s)

    def _run_wave(self, wave: Sequence[Round]) -> None:
        writer, ends_at = self._writer, awake_s() + self._scheduler.left_s()
        if writer.run.budget_s:
            self._observer.time_left(self._scheduler.left_s())
        if self._remote:
            share_s = self._scheduler.left_s() / max(len(wave[0].entrants), 1)
            self._remote.send_out(wave, share_s, self._prepared, writer, self._observer, self._round_ended)
        for round in wave:
            if writer.run.status != "running":
                return
            due = self._due_in(round)
            # One that this machine cannot start fails at once, so it goes before any rival is paid for.
            due.sort(key=lambda name: not self._launcher.machine_problems[name])
            for done, name in enumerate(due):
                self._launch(name, round, (ends_at - awake_s()) / (len(due) - done))
                if self._stop_if_too_few_can_start():
                    return
            if due or (round.number == 1 and round.number not in self._published):
                self._round_ended(round.number)

    def _launch(self, name: str, round: Round, within_s: float) -> None:
        run, began = self._writer.run, awake_s()
        if not run.budget_s:
            to_go = (name for later in run.planned[round.number - 1 :] for name in self._due_in(later))
            self._observer.time_left(self._countdown.left_s(to_go))
        launch = self._launcher.launch(self._here[name], round, self._writer.earlier_steps(name), within_s)
        self._countdown.launch_ended(name, awake_s() - began, ran=launch.status == "ok")

    def _due_in(self, round: Round) -> list[str]:
        launches = {name: self._writer.launch_of(name, round.number) for name in round.entrants if name in self._here}
        return [name for name, launch in launches.items() if not launch or launch.status != "ok"]

    def _round_ended(self, number: int) -> None:
        """Write the report so far, if more may follow."""
        run, rules = self._writer.run, self._prepared.rules
        if self._stop_if_too_few_can_start() or run.stopped or number == rules.most_rounds:
            return
        self._published.add(number)
        summary = self._writer.publish()
        if number == 1 and not rules.allow_unequal_work and did_unequal_work(summary):
            run.status = "stopped"
            self._observer.warning(
                "Stopped after round 1: the entrants did unequal work, so more rounds could not rank them. "
                "Mend that, or set allow_unequal_work = true (--allow-unequal-work)."
            )

    def _stop_if_too_few_can_start(self) -> bool:
        run = self._writer.run
        if (failed := too_few_can_start(run)) and run.status == "running":
            run.status = "stopped"
            self._observer.warning(
                f"Stopped, as the race needs {units.some(failed)}. Mend the cause, in the plan if need be, "
                f"and go on with --resume --out {self._writer.folder.path}. What was measured is kept."
            )
        return bool(failed)

    @cached_property
    def _launcher(self) -> Launcher:
        return Launcher(self._prepared, self._writer, self._observer)


def _on_the_clock(launches: Sequence[Launch], seconds: Callable[[Launch], float]) -> float:
    """On a cluster, heats run side by side, so only the slowest one's time counts."""
    by_heat: dict[int | None, float] = {}
    for launch in launches:
        heat = launch.place.heat if launch.place else None
        by_heat[heat] = by_heat.get(heat, 0) + seconds(launch)
    return max(by_heat.values(), default=0)


def _downloads_s(launch: Launch) -> float:
    if not (start := launch.cold_start):
        return 0.0
    weights_s = start.download_s if start.warm.get("weights") is False else None
    return (start.pull_s or 0) + (weights_s or 0)
