"""Where a race is held."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from engines import gpu
from loadgen.crew import Crew, hire_processes
from loadgen.errors import InputError
from loadgen.job import Job
from loadgen.limits import claim_open_files
from loadgen.sizing import available_cores

if TYPE_CHECKING:
    from deadheat.race.ledger import Ledger
    from deadheat.race.lineup import Lineup
    from deadheat.race.observer import Observer


class Venue:
    """This machine. A cluster is a subclass."""

    is_cluster = False

    @cached_property
    def gpus(self) -> list[gpu.Gpu]:
        """Those that a plan's `gpus` refer to."""
        return gpu.present()

    @property
    def has_gpus(self) -> bool:
        return bool(self.gpus)

    def load_cores(self, pinned: Sequence[int]) -> int:
        return len(pinned) or max(1, available_cores() - 1)

    def hire(self, jobs: Sequence[Job], folder: Path) -> AbstractContextManager[Crew]:
        return hire_processes(jobs, folder)

    def problems(self, lineup: "Lineup") -> Iterator[str]:
        """Why this plan cannot be raced here."""
        try:
            claim_open_files(lineup.most_streams)
        except InputError as error:
            yield str(error)
        hardware = lineup.plan.hardware
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
        if missing := {*hardware.client_cpus, *hardware.engine_cpus} - cores:
            yield f"Cannot pin to cores {sorted(missing)}. Choose from {sorted(cores)}, or pin nothing."

    def send_out(self, lineup: "Lineup", ledger: "Ledger", observer: "Observer") -> None:
        """Run the launches that belong on other machines, and return when they have ended."""
