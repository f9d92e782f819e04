"""Hands heats to Ray, and writes what they post into the one run folder."""

import contextlib
from collections import Counter, deque
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from deadheat.cluster.connection import explained
from deadheat.cluster.heat_task import File, Said, Saved, run_heat
from deadheat.cluster.heats import Heat, Needs
from deadheat.cluster.payload import Payload
from deadheat.engines.common.interrupts import uninterrupted
from deadheat.loadgen.common.errors import DeadheatError
from deadheat.loadgen.common.pauses import awake_s
from deadheat.race.launcher import version_changed
from deadheat.race.observer import Observer
from deadheat.race.run_writer import RunWriter
from deadheat.reports.store.prices import drop_price_shared_by_unlike_cards
from deadheat.reports.store.run import Launch
from deadheat.reports.store.writing import write_whole

_MOST_LOSSES = 3
_POLL_S = 0.2
_QUIET_S = 10
_STOP_WITHIN_S = 60

# Ray's own retry would not tell us which results to drop. A process serves one heat, so that its end cleans up.
# The variable keeps Ray from setting OMP_NUM_THREADS, which an engine would inherit.
_task: Any = ray.remote(max_retries=0, max_calls=1, runtime_env={"env_vars": {"RAY_NUM_THREADS_ENV_VARS": ""}})(
    run_heat
)


class _Sent(NamedTuple):
    heat: Heat
    task: Any
    reserved: PlacementGroup


class Dispatch:
    def __init__(
        self,
        orders: Payload,
        writer: RunWriter,
        observer: Observer,
        resources: Callable[[Needs], dict[str, float]],
        on_round_ended: Callable[[int], None],
    ) -> None:
        self._payload, self._writer, self._observer = orders, writer, observer
        self._resources, self._on_round_ended = resources, on_round_ended
        beside_us = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._post = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": beside_us})
        self._running: dict[int, _Sent] = {}
        self._unread: deque[tuple[int, Saved | File | Said]] = deque()
        self._last_number = max((x.place.heat for x in writer.run.launches if x.place), default=0)
        self._losses: Counter[Heat] = Counter()
        self._warned: set[str] = set()
        self._heard_at = awake_s()

    def run(self, heats: Sequence[Heat]) -> None:
        try:
            for heat in heats:
                self._submit(heat)
            while self._running and self._writer.run.status == "running":
                for number in self._wait():
                    self._ended(number)
        finally:
            self._cancel()

    def _submit(self, heat: Heat) -> None:
        """A placement group holds its resources throughout. A task alone lends out its CPUs whenever it posts."""
        self._last_number = number = self._last_number + 1
        wanted = self._resources(heat.needs)
        reserved = placement_group([wanted])
        task = _task.options(
            name=f"heat {number}",
            num_cpus=wanted["CPU"],
            num_gpus=heat.needs.gpus,
            scheduling_strategy=PlacementGroupSchedulingStrategy(reserved),
        ).remote(version("deadheat"), self._payload, heat, number, self._post)
        self._running[number] = _Sent(heat, task, reserved)

    def _wait(self) -> list[int]:
        """The heats that have ended. All that they posted has been taken."""
        tasks = {sent.task: number for number, sent in self._running.items()}
        ended, _ = ray.wait(list(tasks), timeout=_POLL_S)
        uninterrupted(lambda: self._unread.extend(self._post.get_nowait_batch(self._post.size())))
        while self._unread:  # An interrupt must lose no file that a later message names.
            number, message = self._unread[0]
            if number in self._running:  # One that was cut off from us may go on for a while.
                self._take(message)
            self._unread.popleft()
        if awake_s() - self._heard_at > _QUIET_S and not any(map(self._launches_of, self._running)):
            self._observer.status("waiting for a node with room; `ray status` shows what is wanted")
        return [tasks[task] for task in ended]

    def _take(self, message: Saved | File | Said) -> None:
        self._heard_at = awake_s()
        if isinstance(message, File):
            write_whole(self._writer.folder.new_file(message.name), message.content)
        elif isinstance(message, Saved):
            self._record(message)
        elif message.method == "warning":
            self._warn(message.argument)
        else:
            getattr(self._observer, message.method)(message.argument)

    def _record(self, saved: Saved) -> None:
        run, launch, entrant = self._writer.run, saved.launch, saved.entrant
        if not any(earlier.place for earlier in run.launches):
            run.host = saved.host
        assert launch.place
        if not self._launches_of(launch.place.heat):
            self._replace_earlier(self._running[launch.place.heat].heat)
        at = [record.id for record in run.entrants].index(entrant.id)
        if not (known := run.entrants[at].version):
            run.entrants[at] = entrant
            drop_price_shared_by_unlike_cards(run)  # Only now is its card known.
        elif launch.version not in (None, known):
            launch.warnings.append(version_changed(known, launch.version))
            self._warn(f"{entrant.id}: {launch.warnings[-1]}")
        run.launches[:] = ({old.id: old for old in run.launches} | {launch.id: launch}).values()
        run.steps[:] = {step.id: step for step in (*run.steps, *saved.steps)}.values()
        self._writer.save()

    def _replace_earlier(self, heat: Heat) -> None:
        """Launches from before a resume, whose rivals did not finish beside them."""
        again = set(heat.entrants) - {heat.control}
        for launch in self._writer.run.launches:
            if launch.round == heat.round and launch.entrant in again and not launch.is_control:
                self._writer.supersede(launch)

    def _ended(self, number: int) -> None:
        heat, task, reserved = self._running.pop(number)
        remove_placement_group(reserved)
        try:
            ray.get(task)
        except RayError as error:
            if fault := explained(error):
                raise fault from None
            return self._run_again(number, heat)
        if all(sent.heat.round != heat.round for sent in self._running.values()):
            self._on_round_ended(heat.round)
        return None

    def _run_again(self, number: int, heat: Heat) -> None:
        """Whole, since what is left of it would not be on the same GPU as what was done."""
        for launch in self._launches_of(number):
            self._writer.supersede(launch)
            launch.error = "Its node or its process was lost, so it was run again."
        self._writer.save()
        self._losses[heat] += 1
        if self._losses[heat] == _MOST_LOSSES:
            raise DeadheatError(
                f"Round {heat.round} was lost {_MOST_LOSSES} times. See whether the nodes run out of memory, "
                "then --resume."
            )
        self._observer.warning(
            f"A node was lost in round {heat.round}. Its launches (heat {number}) are all run again."
        )
        self._submit(heat)

    def _cancel(self) -> None:
        """Each is interrupted as by Ctrl-C, so it stops its engine and posts what it had measured."""
        deadline, left = awake_s() + _STOP_WITHIN_S, list(self._running.values())
        with contextlib.suppress(RayError):
            for sent in left:
                ray.cancel(sent.task)
            while self._running and awake_s() < deadline:
                for number in self._wait():
                    del self._running[number]
            for sent in left:
                remove_placement_group(sent.reserved)  # This kills what would not stop.
            self._post.shutdown(force=True)

    def _launches_of(self, number: int) -> list[Launch]:
        return [launch for launch in self._writer.run.launches if launch.place and launch.place.heat == number]

    def _warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self._observer.warning(warning)
