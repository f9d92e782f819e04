"""What every runtime does, and how each makes sure that nothing is left running."""

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from deadheat.engines.common.disk import Need
from deadheat.engines.common.interrupts import uninterrupted
from deadheat.engines.common.spec import EngineSpec, Site
from deadheat.engines.model import hub
from deadheat.engines.runtimes.log import EngineLog
from deadheat.engines.runtimes.ports import LOOPBACK

_SHM_SIZE = "8g"  # A ceiling, not a reservation. Docker's own 64 MB is too little for sharded engines.
_SIZE = re.compile(r"([1-9]\d*) ?([kmg])(?:i?b)?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that a runtime needs to start an engine, in terms that no engine owns."""

    site: Site
    program: tuple[str, ...]
    replaces_entrypoint: bool
    args: tuple[str, ...]
    env: dict[str, str]
    then: tuple[tuple[str, ...], ...]
    image: str | None
    least_image_bytes: int
    conda: tuple[str, ...] | None
    pip: tuple[str, ...] | None
    without_docker: str
    """Advice on how to get this engine where no container can be started."""
    local_paths: tuple[Path, ...]
    """Models and adapters on this machine's disk."""
    model_download: hub.Download | None
    other_downloads: tuple[hub.Download, ...]
    """A LoRA adapter, a draft model or a tokenizer that is on the hub."""
    withheld: tuple[str, ...]
    """The engine's own variables that are set in our environment, and must not reach it from there."""

    @property
    def downloads(self) -> list[hub.Download]:
        return [download for download in (self.model_download, *self.other_downloads) if download]


class Fetched(NamedTuple):
    was_present: bool
    model_file: str | None
    """Where the engine finds its model, if that is one file of a repository and so has no hub id."""
    projector: str | None = None

    @classmethod
    def of_model(cls, model: hub.Download, folder: str, files: Sequence[str], *, was_present: bool) -> "Fetched":
        """`folder` is where the engine will find those files."""
        if model.format != "gguf":
            return cls(was_present, None)
        projector = f"{folder}/{files[-1]}" if "mmproj" in files[-1].lower() else None
        return cls(was_present, f"{folder}/{files[0]}", projector)


class Placed(NamedTuple):
    """What a cluster's node had to fetch for a launch. None where that was not seen."""

    had_image: bool | None
    pull_s: float
    had_weights: bool | None
    download_s: float


class Runtime(ABC):
    """One launch. Making it touches nothing."""

    listen_host = LOOPBACK

    def __init__(self, spec: EngineSpec) -> None:
        self.spec = spec
        self.image: str | None = None
        self.image_digest: str | None = None
        self.was_present: bool | None = None
        """Whether `prepare` found the image or the environment already here. None if it fetches neither."""
        self.host = LOOPBACK
        """Where the engine is reached, once it has started."""
        self.tunnel_port: int | None = None
        """The port there, if that is a tunnel's and not the engine's own."""
        self.node: str | None = None
        self.gpu_names: tuple[str, ...] = ()
        """The node and the kinds of GPU that a cluster gave it, as far as they are known."""
        self.facts: dict[str, str | int | float] = {}
        self.warnings: list[str] = []

    @abstractmethod
    def command_line(self, recipe: Recipe) -> str:
        """The same launch for a shell. Secret variables appear by name only."""

    @abstractmethod
    def plan_problems(self, recipe: Recipe) -> Iterator[str]: ...

    @abstractmethod
    def machine_problems(self, recipe: Recipe) -> Iterator[str]: ...

    def machine_warnings(self) -> Iterator[str]:
        """What is worth knowing before the race, and stops no launch."""
        return iter(())

    def needs(self, recipe: Recipe) -> Iterator[Need]:
        """The room on disk that the launch has yet to take, as far as that can be known."""
        return map(hub.need, recipe.downloads)

    @abstractmethod
    def prepare(self, recipe: Recipe, on_status: Callable[[str], None]) -> None:
        """Pull or install, before the start-up clock runs."""

    def download(self, recipe: Recipe, on_status: Callable[[str], None]) -> Fetched | None:
        """Fetch the models, also before the clock runs. None if there are none, or that is left to the engine."""
        return None

    def place(self, recipe: Recipe, on_status: Callable[[str], None]) -> Placed | None:
        """Wait for a cluster to find it a node and fetch there, also before the clock runs. `stop` must follow."""
        return None

    @abstractmethod
    def start(self, recipe: Recipe, log: EngineLog) -> None: ...

    @abstractmethod
    def execute(self, command: Sequence[str]) -> tuple[int, bytes]:
        """Run a command beside the engine. Its exit code and output."""

    @abstractmethod
    def ending(self) -> str | None:
        """How the engine ended, as in "exited with code 2". None while it runs."""

    @abstractmethod
    def root_pid(self) -> int | None:
        """The process from which all of the engine's descend. None if we cannot see it."""

    @abstractmethod
    def _terminate(self) -> None: ...

    @abstractmethod
    def _kill(self) -> None:
        """Remove all that `start` made, however far it got."""

    def is_frozen(self) -> bool:
        """Whether any of its processes is stopped just now. One stopped worker holds up all the others."""
        with suppress(psutil.Error):
            if pid := self.root_pid():
                root = psutil.Process(pid)
                return any(p.status() == psutil.STATUS_STOPPED for p in (root, *root.children(recursive=True)))
        return False

    def wait(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not self.ending() and time.monotonic() < deadline:
            time.sleep(0.05)

    def ask_to_stop(self, grace_s: float) -> str | None:
        self._terminate()
        self.wait(grace_s)
        return self.ending()

    def stop(self, grace_s: float) -> None:
        """Ask, wait, then kill. An interrupt cuts the waiting short, never the killing."""
        try:
            if grace_s and not self.is_frozen():  # A frozen engine cannot heed the request.
                self.ask_to_stop(grace_s)
        finally:
            uninterrupted(self._kill)


def followed_by(start: str, commands: Sequence[str]) -> str:
    return f"{start} & sleep 5; {' && '.join(commands)}; wait" if commands else start


def shm_size(spec: EngineSpec) -> str | None:
    """A container's shared memory, in the form "8g". None if the plan's is not a size."""
    size = _SIZE.fullmatch(spec.shm_size or _SHM_SIZE)
    return f"{size[1]}{size[2].lower()}" if size else None


def container_problems(spec: EngineSpec, recipe: Recipe) -> Iterator[str]:
    if not recipe.image:
        yield "This adapter has no image of its own. Name one with `image`."
    if not shm_size(spec):
        yield f'shm_size {spec.shm_size!r} is not a size. Write it like "16g".'


def missing_cores(cpus: Sequence[int]) -> Iterator[str]:
    count = os.cpu_count() or 1
    if absent := [cpu for cpu in cpus if not 0 <= cpu < count]:
        yield f"There is no core {absent[0]}: this machine has 0 to {count - 1}. Change `cpus`."
