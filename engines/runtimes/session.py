"""A command that runs as our child. It gets a session of its own, by which its children are found."""

import os
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from deadheat.engines.common.interrupts import uninterrupted
from deadheat.engines.common.spec import EngineError, EngineSpec
from deadheat.engines.runtimes import ownership
from deadheat.engines.runtimes.base import Recipe, Runtime, missing_cores
from deadheat.engines.runtimes.log import EngineLog
from deadheat.loadgen.common.harmless import MASK


class Session(Runtime):
    def __init__(self, spec: EngineSpec) -> None:
        super().__init__(spec)
        self._children: list[subprocess.Popen[bytes]] = []  # The engine comes first.
        self._env: dict[str, str] = {}
        self._scratch_file: Path | None = None

    def execute(self, command: Sequence[str]) -> tuple[int, bytes]:
        output = b"".join(_read(self._spawn(command)))
        return self._children[-1].wait(), output

    def ending(self) -> str | None:
        code = self._children[0].poll()
        if code is None:
            return None
        if code == -signal.SIGKILL:
            return "was killed by SIGKILL, which is how Linux ends a process when the machine's memory is full"
        return f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"

    def root_pid(self) -> int | None:
        return self._children[0].pid

    def _terminate(self) -> None:
        self._children[0].terminate()

    def _kill(self) -> None:
        _kill_sessions({child.pid for child in self._children})
        for child in self._children:
            child.wait()
        if self._scratch_file:
            self._scratch_file.unlink(missing_ok=True)

    def _open(self, argv: Sequence[str], env: dict[str, str], recipe: Recipe, log: EngineLog) -> None:
        self._scratch_file = Path(recipe.site.scratch_file)
        self._scratch_file.unlink(missing_ok=True)
        self._env = env
        log.follow(_read(self._spawn(argv)))

    def _spawn(self, argv: Sequence[str]) -> IO[bytes]:
        def spawn() -> None:
            self._children.append(
                subprocess.Popen(
                    argv,
                    env=self._env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    bufsize=0,
                    start_new_session=True,
                )
            )

        try:
            uninterrupted(spawn)
        except (OSError, ValueError) as error:
            raise EngineError(f"Could not run {argv[0]}: {error}. Check the program, `args` and `env`.") from None
        output = self._children[-1].stdout
        assert output is not None
        return output

    @property
    def _pinning(self) -> list[str]:
        return ["taskset", "-c", ",".join(map(str, self.spec.cpus))] if self.spec.cpus else []

    def _pinning_problems(self) -> Iterator[str]:
        if self.spec.cpus and not shutil.which("taskset"):
            yield "Pinning a process to `cpus` needs taskset. Install util-linux, or remove `cpus`."
        yield from missing_cores(self.spec.cpus)

    @property
    def _gpu_variables(self) -> dict[str, str]:
        order = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if self.spec.gpus else {}  # Number them as NVML does.
        return order | {"CUDA_VISIBLE_DEVICES": ",".join(self.spec.gpus)}


def assignments(variables: dict[str, str], prefix: str = "") -> list[str]:
    """For a shell, which must already hold the secret ones."""
    return [
        f'{prefix}{name}="${name}"' if MASK in value else f"{prefix}{name}={shlex.quote(value)}"
        for name, value in variables.items()
    ]


def remove_orphans(is_gone: Callable[[str], bool]) -> list[str]:
    orphans: dict[int, str] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            owner = process.environ().get(ownership.VARIABLE)
            if owner and is_gone(owner):
                orphans.setdefault(os.getsid(process.pid), f"process {process.pid} ({process.name()})")
    orphans.pop(os.getsid(0), None)
    _kill_sessions(orphans.keys())
    return list(orphans.values())


def _kill_sessions(sessions: Collection[int]) -> None:
    """Kill the sessions' members, and those of their descendants that left. Return once they are dead."""
    doomed = set()
    for process in psutil.process_iter() if sessions else ():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) in sessions:
                doomed |= {process, *process.children(recursive=True)}
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 10
    while any(map(_is_alive, doomed)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _read(pipe: IO[bytes]) -> Iterator[bytes]:
    with pipe:
        while chunk := pipe.read(65536):
            yield chunk
