"""Where a race is held."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from deadheat.engines.gpu import devices as gpu
from deadheat.engines.runtimes import has_orphans
from deadheat.loadgen.workers.job import Job
from deadheat.loadgen.workers.sizing import available_cores
from deadheat.loadgen.workers.worker_group import WorkerGroup, hire_processes


def may_hold_orphans(gpus: Sequence[gpu.Gpu]) -> bool:
    return any(each.used_mib for each in gpus) and has_orphans()


class Machines:
    """This machine. A cluster is a subclass."""

    is_cluster = False

    @cached_property
    def gpus(self) -> list[gpu.Gpu]:
        """Those that a plan's `gpus` refer to. No engine is sized by a use that will have ended, or be refused."""
        found = gpu.present()
        is_passing = may_hold_orphans(found)
        return [replace(each, used_mib=None) if is_passing or each.is_busy else each for each in found]

    @property
    def has_gpus(self) -> bool:
        return bool(self.gpus) or gpu.any_installed()

    def load_cores(self, pinned: Sequence[int]) -> int:
        return len(pinned) or max(1, available_cores() - 1)

    def hire(self, jobs: Sequence[Job], folder: Path) -> AbstractContextManager[WorkerGroup]:
        return hire_processes(jobs, folder)


class KubernetesNodes(Machines):
    """As a plan is read, nothing is known of them. They are taken to have GPUs, which are none of this machine's."""

    @cached_property
    def gpus(self) -> list[gpu.Gpu]:
        return []

    @property
    def has_gpus(self) -> bool:
        return True
