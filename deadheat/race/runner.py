"""A race from start to finish: for each round, a launch of each entrant."""

from pathlib import Path

from deadheat.plan.model import Plan
from deadheat.race.entrants import PreparedEntrant
from deadheat.race.estimate import Countdown
from deadheat.race.launcher import Launcher
from deadheat.race.ledger import Ledger
from deadheat.race.lineup import Lineup
from deadheat.race.observer import Observer
from deadheat.race.order import running_order, stops_for_unequal_work
from deadheat.race.remote import Remote, remote_problems
from deadheat.race.venue import Venue
from engines.interrupts import stop_signals_interrupt, uninterrupted
from loadgen.errors import InputError
from reports.analysis import Analysis
from reports.folder import RunFolder


def run_race(
    plan: Plan, out: Path, *, resume: bool, bare: bool, observer: Observer, venue: Venue | None = None
) -> Analysis:
    """Whatever ends the race, what was measured is saved and reported. An interrupt is in its status."""
    lineup = Lineup(plan, bare=bare, venue=venue)
    lineup.check_plan()
    if problems := remote_problems(lineup):
        raise InputError("\n".join(problems))
    folder = RunFolder(out)
    if resume:
        folder.read()
    with stop_signals_interrupt(), folder.held():
        ledger = Ledger.opened(folder, lineup, resume)
        try:
            _announce(lineup, observer)
            if isinstance(venue, Remote):
                venue.send_out(lineup, ledger, observer)
            if ledger.run.status == "running":
                _run_rounds(lineup, ledger, observer)
        except KeyboardInterrupt:
            observer.status("interrupted: writing the report")
        finally:
            uninterrupted(ledger.close)
    return ledger.analysis


def _announce(lineup: Lineup, observer: Observer) -> None:
    for note in (
        *(note for workload in lineup.workloads for note in workload.content.notes),
        *(f"Skipped {name}: {why}" for name, why in lineup.skipped.items()),
        *(note for task in lineup.tasks for note in task.record.notes),
    ):
        observer.note(note)


def _run_rounds(lineup: Lineup, ledger: Ledger, observer: Observer) -> None:
    launcher, unstartable = Launcher(lineup, ledger, observer), set()
    rounds = {round: _due_in(round, lineup, ledger) for round in range(1, lineup.plan.rounds + 1)}
    countdown = Countdown(lineup, [entrant for due in rounds.values() for entrant in due])
    for round, due in rounds.items():
        for entrant in due:
            observer.time_left(countdown.left_s())
            name = entrant.spec.id
            ran = name not in unstartable and launcher.launch(entrant, round).status == "ok"
            countdown.launch_ended(ran)
            if not any(launch.version for launch in ledger.run.launches if launch.entrant == name):
                unstartable.add(name)
        if any(rounds[later] for later in rounds if later > round) and (due or round == 1):
            summary = ledger.publish()
            if round == 1 and stops_for_unequal_work(lineup, summary, observer):
                ledger.run.status = "stopped"
                return
    ledger.run.status = "complete"


def _due_in(round: int, lineup: Lineup, ledger: Ledger) -> list[PreparedEntrant]:
    ours = [e for e in running_order(lineup, round) if e.spec.endpoint or not lineup.venue.is_cluster]
    launches = (ledger.launch_of(entrant.spec.id, round) for entrant in ours)
    return [entrant for entrant, done in zip(ours, launches, strict=True) if not done or done.status != "ok"]
