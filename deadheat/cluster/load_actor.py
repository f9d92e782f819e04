"""A load worker on a node. The actor only passes messages, so that none of Ray's threads can delay a read."""

import contextlib
import time
from pathlib import Path

import ray

from deadheat.cluster.cleanup import scratch_folder
from deadheat.cluster.connection import check_version
from deadheat.cluster.payload import Name, Payload
from deadheat.loadgen.common.disk import Nameless, naming_a_full_disk
from deadheat.loadgen.common.limits import MIB, claim_open_files
from deadheat.loadgen.workers.job import Job, Progress
from deadheat.loadgen.workers.worker_group import hire_processes


class LoadActor:
    """Its times are on its own node's clock. It serves one step after another."""

    def __init__(self) -> None:
        self._folder = scratch_folder()
        self._held: dict[Name, Path | Nameless] = {}
        self._step = contextlib.ExitStack()

    def node(self, version: str) -> str:
        check_version(version)
        return node_name()

    def now_ns(self) -> int:
        return time.monotonic_ns()

    def unpack(self, payload: Payload) -> None:
        self._job: Job = payload.open(self._folder, self._held)

    def prepare(self) -> None:
        claim_open_files(self._job.share(self._job.schedule.concurrency or 0) * self._job.fan_out)
        self._worker_group = self._step.enter_context(hire_processes([self._job], self._folder))

    def start(self, origin_ns: int) -> None:
        self._worker_group.start(origin_ns)

    def listen(self) -> Progress:
        with naming_a_full_disk(self._folder):
            self._worker_group.listen()
        return self._worker_group.progress[0]

    def stop(self) -> Progress:
        with naming_a_full_disk(self._folder):
            self._worker_group.stop()
        self._worker_group.spools[0].seek(0)
        return self._worker_group.progress[0]

    def next_of_spool(self) -> bytes:
        return self._worker_group.spools[0].read(8 * MIB)

    def dismiss(self) -> None:
        self._step.close()


def node_name() -> str:
    """Not the host's name, as reports are forwarded. `ray list nodes` has the whole id."""
    return str(ray.get_runtime_context().get_node_id())[:8]
