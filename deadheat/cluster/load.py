"""A step's workers as Ray actors, with their clocks brought onto ours.

A latency is two readings of one worker's clock. The offset serves only to start the workers together and to place the
window. Their rows are merged into one recording before any percentile is read.
"""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from time import monotonic_ns
from typing import IO, Any

import numpy as np
import ray
from ray.exceptions import GetTimeoutError, RayError

from deadheat.cluster.connection import explained
from deadheat.cluster.load_actor import LoadActor
from deadheat.cluster.payload import Packer
from deadheat.loadgen.common.errors import DeadheatError
from deadheat.loadgen.common.pauses import Since
from deadheat.loadgen.workers.job import Job, Progress
from deadheat.loadgen.workers.recording import Clock
from deadheat.loadgen.workers.spool import Row, read_rows
from deadheat.loadgen.workers.worker_group import SILENT_FOR_S, WorkerLost

Actor = Any
_ROUND_TRIPS = 9
_ActorClass: Any = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(LoadActor)


class Actors:
    """Kept from step to step, since one takes seconds to start."""

    def __init__(self, packer: Packer) -> None:
        self._packer, self._actors = packer, list[Actor]()

    @contextlib.contextmanager
    def hire(self, jobs: Sequence[Job], folder: Path) -> Iterator["ActorWorkerGroup"]:
        actors = self._living(len(jobs))
        with contextlib.ExitStack() as stack:
            for actor in actors:
                stack.callback(actor.dismiss.remote)
            nodes = _answers([actor.node.remote(version("deadheat")) for actor in actors])
            _answers([a.unpack.remote(self._packer.pack(job)) for a, job in zip(actors, jobs, strict=True)], None)
            clocks = list(map(_read_clock, actors, nodes))
            _answers([actor.prepare.remote() for actor in actors], None)  # Last, or its connections would go stale.
            spools = [stack.enter_context(tempfile.TemporaryFile(dir=folder)) for _ in actors]
            yield ActorWorkerGroup(actors, clocks, spools)

    def close(self) -> None:
        while self._actors:
            ray.kill(self._actors.pop())

    def _living(self, count: int) -> list[Actor]:
        """One that was lost between two steps has cost no request, and is replaced."""
        for actor in self._actors.copy():
            try:
                ray.get(actor.now_ns.remote(), timeout=SILENT_FOR_S)
            except RayError:
                ray.kill(actor)
                self._actors.remove(actor)
        self._actors += [_ActorClass.remote() for _ in range(count - len(self._actors))]
        return self._actors[:count]


class ActorWorkerGroup:
    head_start_ns = 250_000_000

    def __init__(self, actors: list[Actor], clocks: list[Clock], spools: Sequence[IO[bytes]]) -> None:
        self._actors, self._spools, self.clocks = actors, spools, clocks
        self.progress = [Progress() for _ in actors]

    def start(self, origin_ns: int) -> None:
        _answers([a.start.remote(origin_ns + c.offset_ns) for a, c in zip(self._actors, self.clocks, strict=True)])

    def listen(self) -> None:
        busy = [number for number, report in enumerate(self.progress) if not report.finished]
        for number, report in zip(busy, _answers([self._actors[n].listen.remote() for n in busy]), strict=True):
            self.progress[number] = _on_our_clock(report, self.clocks[number])

    def stop(self) -> None:
        stopping = [actor.stop.remote() for actor in self._actors]
        for number, (actor, clock) in enumerate(zip(self._actors, self.clocks, strict=True)):
            self.progress[number] = dataclasses.replace(self.progress[number], finished=False)
            with contextlib.suppress(DeadheatError):  # It has finished only once all its rows are here.
                (report,) = _answers([stopping[number]])
                while piece := _answers([actor.next_of_spool.remote()])[0]:
                    self._spools[number].write(piece)
                self.progress[number] = _on_our_clock(report, clock)
                clock.drift_ns = _read_clock(actor, clock.node).offset_ns - clock.offset_ns

    def rows(self) -> Iterator[Row]:
        for spool, clock in zip(self._spools, self.clocks, strict=True):
            for row in read_rows(spool):
                row.start_ns, row.end_ns = row.start_ns - clock.offset_ns, row.end_ns - clock.offset_ns
                row.sent_ns = row.sent_ns and row.sent_ns - clock.offset_ns
                row.chunk_ns = (np.frombuffer(row.chunk_ns, np.int64) - clock.offset_ns).tobytes()
                yield row


def _read_clock(actor: Actor, node: str) -> Clock:
    """As NTP does: its reading fell between our two, and the quickest round trip says most exactly where."""
    trips = [(monotonic_ns(), _answers([actor.now_ns.remote()])[0], monotonic_ns()) for _ in range(_ROUND_TRIPS)]
    sent, theirs, back = min(trips, key=lambda trip: trip[2] - trip[0])
    return Clock(node=node, offset_ns=theirs - (sent + back) // 2, error_ns=(back - sent) // 2)


def _on_our_clock(report: Progress, clock: Clock) -> Progress:
    names = ("ramped_ns", "settled_ns", "conversations_settled_ns", "last_end_ns")
    times = {name: getattr(report, name) for name in names}
    return dataclasses.replace(report, **{name: at_ns - clock.offset_ns for name, at_ns in times.items() if at_ns})


def _answers(calls: list[Any], timeout_s: float | None = SILENT_FOR_S) -> list[Any]:
    since = Since()
    try:
        return list(ray.get(calls, timeout=timeout_s))
    except GetTimeoutError:
        if since.suspended:
            return _answers(calls, timeout_s)
        raise WorkerLost(
            f"A load worker on the cluster said nothing for {timeout_s} s. Each needs a free CPU: see `ray status`, "
            "then --resume."
        ) from None
    except RayError as error:
        raise explained(error) or WorkerLost(
            "A load worker was lost with its node or its actor, so the load was not what it should be. "
            "See `ray status`, then --resume."
        ) from None
