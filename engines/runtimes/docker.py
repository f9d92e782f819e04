"""An engine in a container. When a call to the daemon fails, its client raises some kind of OSError."""

import re
import resource
import secrets
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deadheat.engines.common.disk import Need, require_room
from deadheat.engines.common.interrupts import uninterrupted
from deadheat.engines.common.spec import IMAGE_FILES, EngineError, EngineSpec
from deadheat.engines.gpu.devices import describe, in_slurm_job
from deadheat.engines.runtimes import daemon, ownership
from deadheat.engines.runtimes.base import (
    Fetched,
    Recipe,
    Runtime,
    container_problems,
    followed_by,
    missing_cores,
    shm_size,
)
from deadheat.engines.runtimes.daemon import Daemon, NoDaemon, connect, explained
from deadheat.engines.runtimes.log import EngineLog
from deadheat.engines.runtimes.mounts import fetch_models, hub_variables, make_folders, mounts
from deadheat.engines.runtimes.ports import LOOPBACK
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.harmless import MASK

if TYPE_CHECKING:
    from docker import APIClient
    from docker.types import DeviceRequest

OWNER_LABEL = "deadheat.owner"

_MTU = "com.docker.network.driver.mtu"
_MOST_OPEN_FILES = 524_288  # What systemd allows a service, and so what a rootless daemon can pass on.


class Container(Runtime):
    listen_host = "0.0.0.0"  # Every address of its own network.
    _api: "APIClient"

    def __init__(self, spec: EngineSpec) -> None:
        super().__init__(spec)
        self._stem = "deadheat-" + re.sub(r"[^\w.-]+", "-", spec.id, flags=re.ASCII)
        self._name = f"{self._stem}-{secrets.token_hex(4)}"
        self._asked: Daemon | None = None
        self._started_at: str | None = None
        self._log: EngineLog | None = None
        self._shm_size = shm_size(spec)

    def command_line(self, recipe: Recipe) -> str:
        port = recipe.site.port
        words = [self._daemon.program, "run", "--rm", *(["--name", self._stem] if recipe.then else [])]
        words += [] if self._is_direct else ["-p", f"{LOOPBACK}:{port}:{port}"]
        if devices := self._daemon.cdi_devices(self._gpus):
            words += [f"--device={device}" for device in devices]
        elif self.spec.gpus:
            words += ["--gpus", f'"device={",".join(self._gpus)}"']
        if self.spec.cpus:
            words += ["--cpuset-cpus", self._cpuset]
        words += ["--shm-size", self._shm_size or str(self.spec.shm_size)]
        words += ["--ulimit", f"nofile={_open_files()}"]
        for mount in mounts(recipe):
            words += ["-v", str(mount)]
        variables = self._variables(recipe)
        for name, value in variables.items():
            words += ["-e", name if MASK in value else f"{name}={value}"]
        words += ["--entrypoint", recipe.program[0]] if recipe.replaces_entrypoint else []
        then = [shlex.join([self._daemon.program, "exec", self._stem, *command]) for command in recipe.then]
        return followed_by(shlex.join([*words, recipe.image or "IMAGE", *_command(recipe)]), then)

    def plan_problems(self, recipe: Recipe) -> Iterator[str]:
        yield from container_problems(self.spec, recipe)
        if recipe.image and recipe.image.endswith(IMAGE_FILES):
            yield f'Docker cannot start the file {recipe.image}. Set runtime = "apptainer", or give an image\'s name.'

    def machine_problems(self, recipe: Recipe) -> Iterator[str]:
        try:
            with closing(self._connect(recipe, timeout_s=10)) as api:
                problem = daemon.ask(api).gpu_problem(self._gpus)
        except EngineError as error:
            yield str(error)
            return
        if problem:
            yield f"{problem} {recipe.without_docker}"
        yield from missing_cores(self.spec.cpus)

    def needs(self, recipe: Recipe) -> Iterator[Need]:
        with suppress(EngineError), closing(connect(timeout_s=10)) as api, explained("Docker does not answer"):
            if not api.images(recipe.image):
                yield from self._image_needs(recipe)
        yield from super().needs(recipe)

    def prepare(self, recipe: Recipe, on_status: Callable[[str], None]) -> None:
        from docker.errors import ImageNotFound

        self._api = self._connect(recipe, timeout_s=120)
        self._asked = daemon.ask(self._api)
        image = self.image = recipe.image or ""
        with explained(f"Could not get the image {image}", "Check `image`, the network and `docker login`."):
            try:
                found = self._api.inspect_image(image)  # type: ignore[no-untyped-call]
                self.was_present = True
            except ImageNotFound:
                self.was_present = False
                require_room(self._image_needs(recipe))
                on_status(f"pulling {image}")
                for progress in pull_progress(self._api.pull(image, stream=True, decode=True)):
                    on_status(f"pulling {image}: {progress}")
                found = self._api.inspect_image(image)  # type: ignore[no-untyped-call]
        # An image that was built here has an id, and no digest by which anyone could pull it.
        self.image_digest = (found.get("RepoDigests") or [found["Id"]])[0].rpartition("@")[2]
        self.facts = {
            "network": "own" if self._is_direct else "published",
            "shm_size": str(self._shm_size),
        }
        if not self._is_direct:
            self.warnings.append(
                "Its port is published through Docker's proxy, which adds latency and CPU to every token. "
                "Only a rootful daemon on Linux can avoid that."
            )

    def download(self, recipe: Recipe, on_status: Callable[[str], None]) -> Fetched | None:
        return fetch_models(recipe, on_status, self.facts)

    def start(self, recipe: Recipe, log: EngineLog) -> None:
        from docker.types import LogConfig, Ulimit

        port, labels = recipe.site.port, {OWNER_LABEL: ownership.mark()}
        make_folders(recipe)  # Or Docker would, as root.

        def create() -> None:
            # On the default bridge, any other container could reach it.
            self._api.create_network(self._name, driver="bridge", options=self._bridge_options(), labels=labels)
            self._api.create_container(
                self.image or "",
                _command(recipe),
                entrypoint=[recipe.program[0]] if recipe.replaces_entrypoint else None,
                name=self._name,
                labels=labels,
                environment=self._variables(recipe),
                ports=None if self._is_direct else [port],
                host_config=self._api.create_host_config(
                    network_mode=self._name,
                    port_bindings=None if self._is_direct else {port: (LOOPBACK, port)},
                    device_requests=[self._gpu_request()] if self.spec.gpus else None,
                    ulimits=[Ulimit(name="nofile", soft=_open_files(), hard=_open_files())],
                    cpuset_cpus=self._cpuset or None,
                    shm_size=self._shm_size,
                    binds=[str(mount) for mount in mounts(recipe)],
                    log_config=LogConfig(type="json-file"),  # The daemon's default may not be readable.
                ),
            )
            self._api.start(self._name)
            container = self._api.inspect_container(self._name)
            self._started_at = container["State"]["StartedAt"]
            if self._is_direct:  # One that has died already has no address, and is asked nothing.
                self.host = container["NetworkSettings"]["Networks"][self._name]["IPAddress"] or LOOPBACK

        with explained("Docker could not start the container", "Try its command by hand; --dry-run prints it."):
            uninterrupted(create)
            log.follow(self._api.logs(self._name, stream=True, follow=True))
        self._log = log

    def execute(self, command: Sequence[str]) -> tuple[int, bytes]:
        with explained("Docker could not run a command in the container"):
            execution = self._api.exec_create(self._name, list(command))["Id"]
            output = self._api.exec_start(execution)
            return self._api.exec_inspect(execution)["ExitCode"], output

    def ending(self) -> str | None:
        from docker.errors import NotFound

        try:
            state = self._api.inspect_container(self._name)["State"]
        except NotFound:
            return "was removed by someone else"
        except OSError as error:
            return f"was lost with the Docker daemon ({error})"
        if self._started_at not in (None, state["StartedAt"]):
            return "was restarted by someone else"
        if state["Running"]:
            return None
        cause = ", killed because the machine ran out of memory" if state["OOMKilled"] else ""
        return f"exited with code {state['ExitCode']}{cause}"

    def is_frozen(self) -> bool:
        with suppress(OSError):
            if self._api.inspect_container(self._name)["State"]["Paused"]:
                return True
        return super().is_frozen()

    def root_pid(self) -> int | None:
        # In a VM, or if we are in a container ourselves, the daemon's number means some other process here.
        with suppress(OSError):
            container = self._api.inspect_container(self._name)
            pid: int = container["State"]["Pid"]
            if container["Id"] in Path(f"/proc/{pid}/cgroup").read_text():
                return pid
        return None

    def _terminate(self) -> None:
        with suppress(OSError):  # It is dead already.
            self._api.kill(self._name, "SIGTERM")

    def _kill(self) -> None:
        from docker.errors import NotFound

        with closing(self._api), explained(f"Could not remove the container {self._name}", "Run `deadheat clean`."):
            with suppress(OSError):  # Told only to remove it, Podman would first ask it to stop, and wait.
                self._api.kill(self._name)
            if self._log:  # Podman reads a log at intervals, and would remove its last lines unread.
                self._log.drain()
            with suppress(NotFound):
                self._api.remove_container(self._name, v=True, force=True)
            with suppress(NotFound):
                self._api.remove_network(self._name)

    @staticmethod
    def _connect(recipe: Recipe, timeout_s: int) -> "APIClient":
        try:
            return connect(timeout_s)
        except NoDaemon as error:
            raise EngineError(f"{error} {recipe.without_docker}") from None

    @property
    def _daemon(self) -> Daemon:
        return self._asked or daemon.as_last_seen()

    @property
    def _is_direct(self) -> bool:
        """Docker's port proxy costs more per token than our whole client, so it is avoided where possible."""
        return self._daemon.routes_to_containers

    @property
    def _gpus(self) -> Sequence[str]:
        """A Slurm job may count its own GPUs from 0, and the daemon would take that number for someone else's."""
        if in_slurm_job():
            with suppress(InputError):  # `check_machine` names a GPU that is not here.
                return [gpu.uuid for gpu in describe(self.spec.gpus)]
        return self.spec.gpus

    def _gpu_request(self) -> "DeviceRequest":
        from docker.types import DeviceRequest

        if devices := self._daemon.cdi_devices(self._gpus):
            return DeviceRequest(driver="cdi", device_ids=devices)
        return DeviceRequest(device_ids=list(self._gpus), capabilities=[["gpu"]])

    def _image_needs(self, recipe: Recipe) -> Iterator[Need]:
        if folder := self._daemon.image_folder:
            yield Need(f"the image {recipe.image}", recipe.least_image_bytes, folder, daemon.IMAGE_FOLDER_SETTING)

    def _bridge_options(self) -> dict[str, str]:
        """A new network does not inherit the daemon's packet size, without which an engine's downloads can hang."""
        defaults = (network["Options"] or {} for network in self._api.networks() if network["Name"] == "bridge")
        mtu = next((options.get(_MTU) for options in defaults), None)
        return {_MTU: mtu} if mtu else {}

    @property
    def _cpuset(self) -> str:
        return ",".join(map(str, self.spec.cpus))

    def _variables(self, recipe: Recipe) -> dict[str, str]:
        variables = hub_variables(recipe)
        # Where NVIDIA's runtime is the default, CUDA images get every GPU unless the older request names some.
        if not self.spec.gpus or self._daemon.cdi_devices(self._gpus):
            variables["NVIDIA_VISIBLE_DEVICES"] = "void"
        return variables | recipe.env


def remove_orphans(is_gone: Callable[[str], bool]) -> list[str]:
    removed = []
    # Podman asks the package manager for its version, which takes seconds on a busy machine.
    with suppress(EngineError, OSError), closing(connect(timeout_s=10)) as api:
        containers = api.containers(all=True, filters={"label": OWNER_LABEL})
        api.timeout = 60  # It answers, and freeing a large engine's memory takes a while.
        for container in containers:
            if is_gone(container["Labels"][OWNER_LABEL]):
                with suppress(OSError):  # Another run may be removing it too.
                    api.remove_container(container["Id"], v=True, force=True)
                    removed.append(f"container {container['Names'][0].lstrip('/')}")
        for network in api.networks(filters={"label": OWNER_LABEL}):
            if is_gone(network["Labels"][OWNER_LABEL]):
                with suppress(OSError):
                    api.remove_network(network["Id"])
                    if f"container {network['Name']}" not in removed:
                        removed.append(f"network {network['Name']}")
    return removed


def pull_progress(events: Iterable[dict[str, Any]]) -> Iterator[str]:
    """A line for each twentieth of the download. A pull that fails midway says so only in an event."""
    layers: dict[str, tuple[int, int]] = {}
    shown = 0
    for event in events:
        if "error" in event:
            raise OSError(event["error"])
        detail = event.get("progressDetail") or {}
        if event.get("status") == "Downloading" and detail.get("total"):
            layers[event["id"]] = detail.get("current", 0), detail["total"]
            done, total = map(sum, zip(*layers.values(), strict=True))
            if done - shown >= total / 20:
                shown = done
                yield f"{done / 1e6:,.0f} of at least {total / 1e6:,.0f} MB"


def _open_files() -> int:
    """Docker 29 gives a container 1,024, and each request takes one. The engine needs no more than we may open."""
    _, ours = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST_OPEN_FILES if ours == resource.RLIM_INFINITY else min(ours, _MOST_OPEN_FILES)


def _command(recipe: Recipe) -> list[str]:
    """What follows the image. `docker run --entrypoint` takes one word, so the rest of the program leads it."""
    return [*(recipe.program[1:] if recipe.replaces_entrypoint else ()), *recipe.args]
