"""A heat, as it runs on its node. It keeps a run folder of its own there, and posts each change to the driver."""

import contextlib
import os
import signal
import time
import traceback
from dataclasses import dataclass
from typing import Any

import ray
from msgspec.structs import replace
from ray.util.queue import Queue

from deadheat.cluster.cleanup import scratch_folder
from deadheat.cluster.connection import check_version
from deadheat.cluster.heats import Heat
from deadheat.cluster.load_actor import node_name
from deadheat.cluster.payload import Payload
from deadheat.engines.common.interrupts import stop_signals_interrupt
from deadheat.engines.common.spec import EngineError
from deadheat.engines.gpu.cards import is_kind
from deadheat.engines.gpu.claims import claimed
from deadheat.loadgen.common.disk import naming_a_full_disk
from deadheat.loadgen.common.errors import DeadheatError, InputError
from deadheat.prepare.entrants import among
from deadheat.prepare.prepared_race import PreparedRace
from deadheat.race.host import describe_host
from deadheat.race.launcher import Launcher
from deadheat.race.observer import Relay
from deadheat.race.run_writer import RunWriter
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.store.run import Entrant, Host, Launch, Place, Run, StepRecord
from deadheat.reports.store.summary import Step

_STATUS_EVERY_S = 1


@dataclass(frozen=True, repr=False)
class Orders:
    prepared: PreparedRace
    run: Run
    """With no launches."""
    earlier: dict[str, list[list[Step]]]
    """For each entrant, the steps of the rounds that it has finished."""
    within_s: float
    """The time within which a launch's curves or timing steps must end."""
    hub_token: str | None


@dataclass(frozen=True)
class Saved:
    """A launch as it now stands."""

    host: Host
    entrant: Entrant
    launch: Launch
    steps: list[StepRecord]


@dataclass(frozen=True)
class File:
    name: str
    content: bytes


@dataclass(frozen=True)
class Said:
    """A call for the driver's observer."""

    method: str
    argument: Any


def run_heat(version: str, payload: Payload, heat: Heat, number: int, post: Queue) -> None:
    """Posts pairs of `number` and a Saved, a File or a Said."""
    check_version(version)
    scratch = scratch_folder()
    orders: Orders = payload.open(scratch, {})
    try:
        # Ray cancels a task with SIGINT, and has its own use for SIGTERM.
        with stop_signals_interrupt([signal.SIGINT]), naming_a_full_disk(scratch):
            _run(orders, heat, number, RunFolder(scratch / "run"), post)
    except DeadheatError:
        raise
    except Exception:  # Ray would log it as it is.
        raise DeadheatError(orders.prepared.redact(f"Heat {number} failed:\n{traceback.format_exc()}")) from None


def _run(orders: Orders, heat: Heat, number: int, folder: RunFolder, post: Queue) -> None:
    if orders.hub_token:
        os.environ.setdefault("HF_TOKEN", orders.hub_token)
    gpus = [str(gpu) for gpu in ray.get_gpu_ids()]
    prepared, machines = orders.prepared, orders.prepared.machines
    by_name = {entrant.spec.id: entrant for entrant in prepared.entrants}
    present = machines.gpus if gpus else []
    prepared.entrants = [by_name[name].placed_on(gpus, present, prepared.hardware) for name in heat.entrants]
    wrong_cards = [
        f"{name} asks for a {wanted}, and Ray gave it a {found.name}. Give each kind its own accelerator_type."
        for name in heat.entrants
        for found in among(present, gpus)
        if (wanted := by_name[name].record.gpu) and not is_kind(found.name, wanted)
    ]
    if problems := [*wrong_cards, *prepared.beyond_the_cards(), *prepared.beyond_this_machine()]:
        raise InputError("\n".join(f"On node {node_name()}: {problem}" for problem in problems))

    placed = {entrant.spec.id: entrant.record for entrant in prepared.entrants}
    host = describe_host(prepared.gpus)
    run = replace(orders.run, host=host, entrants=[placed.get(record.id, record) for record in orders.run.entrants])
    writer = _PostingRunWriter(folder, run, heat, number, gpus, post)
    with claimed(prepared.gpus, f"heat {number} of a run on the Ray cluster"):
        launcher = Launcher(prepared, writer, _PostingObserver(number, post))
        for entrant in prepared.entrants:
            launcher.launch(entrant, run.planned[heat.round - 1], orders.earlier[entrant.spec.id], orders.within_s)
        with contextlib.suppress(EngineError):  # Or the next heat would take what is still held for its baseline.
            launcher.wait_for_gpus()


class _PostingRunWriter(RunWriter):
    def __init__(self, folder: RunFolder, run: Run, heat: Heat, number: int, gpus: list[str], post: Queue) -> None:
        super().__init__(folder, run, id_prefix=f"h{number}.")
        self._heat, self._number, self._gpus, self._post = heat, number, gpus, post
        self._posted: dict[str, int] = {}

    def save(self) -> None:
        """Files go first, so that the driver's run.json never names one that it lacks."""
        for path in self.folder.path.glob("*/*"):
            name, size = path.relative_to(self.folder.path).as_posix(), path.stat().st_size
            if self._posted.get(name) != size:
                self._post.put((self._number, File(name, path.read_bytes())))
                self._posted[name] = size
        run, launch = self.run, self.run.launches[-1]
        entrant = next(record for record in run.entrants if record.id == launch.entrant)
        launch.place = Place(
            heat=self._number,
            node=node_name(),
            gpus=self._gpus[: entrant.gpu_count or 0],
            hardware=entrant.gpu or f"{run.host.cpu}, {run.host.cores} cores",
            control=launch.entrant == self._heat.control,
        )
        steps = [step for step in run.steps if step.launch == launch.id]
        self._post.put((self._number, Saved(run.host, entrant, launch, steps)))


class _PostingObserver(Relay):
    def __init__(self, number: int, post: Queue) -> None:
        self._number, self._post, self._status_at = number, post, 0.0

    def status(self, text: str) -> None:
        if time.monotonic() - self._status_at > _STATUS_EVERY_S:
            self._status_at = time.monotonic()
            self._tell("status", text)

    def _tell(self, method: str, news: Any) -> None:
        self._post.put((self._number, Said(method, news)))
