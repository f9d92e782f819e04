"""One runtime, with the double in vLLM's place."""

import json
import re
import secrets
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.common.spec import EngineSpec
from tests.doubles.command import until
from tests.doubles.containers import containers_of, networks_of

VLLM = BUILT_IN["vllm"]()
_HOLDER = Path(__file__).with_name("holder.py")


class Stage:
    """`fields` are those of an EngineSpec. They must be plain JSON."""

    listen_host = "127.0.0.1"

    def __init__(self, log_path, **fields):
        self.log_path = log_path
        self.fields = {"id": f"t{secrets.token_hex(4)}", "model": str(log_path.parent.parent), **fields}

    def remains(self):
        """What there is of this stage's launches, running or not. Empty once all is cleaned up."""
        raise NotImplementedError

    def spec(self, **fields):
        return EngineSpec(**self.fields | fields)

    def log(self):
        return self.log_path.read_text() if self.log_path.exists() else ""

    @contextmanager
    def held(self, **fields):
        """In a run of its own, from the moment the engine listens."""
        command = [sys.executable, _HOLDER, json.dumps(self.fields | fields), self.log_path]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
            try:
                until(lambda: "listening" in self.log())
                yield run
            finally:
                run.terminate()


class ProcessStage(Stage):
    def remains(self):
        pids = re.findall(r"^(?:pid|child) (\d+)", self.log(), re.MULTILINE)
        return [pid for pid in map(int, pids) if _is_alive(pid)]


class DockerStage(Stage):
    listen_host = "0.0.0.0"

    def __init__(self, log_path, docker, image):
        super().__init__(log_path, runtime="docker", image=image)
        self.docker = docker

    def remains(self):
        return containers_of(self.docker, self.fields["id"]) or networks_of(self.docker, self.fields["id"])

    def inspect(self):
        (container,) = self.remains()
        return self.docker.api.inspect_container(container["Id"])


def _is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
