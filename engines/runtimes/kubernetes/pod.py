"""One launch in a pod, from its checks to its removal."""

import re
import secrets
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from deadheat.engines.common.disk import Need
from deadheat.engines.common.interrupts import uninterrupted
from deadheat.engines.common.spec import EngineError, EngineSpec
from deadheat.engines.model import hub
from deadheat.engines.runtimes.base import Fetched, Placed, Recipe, Runtime, container_problems
from deadheat.engines.runtimes.kubernetes import download, manifest, output, status
from deadheat.engines.runtimes.kubernetes.arrival import Arrival
from deadheat.engines.runtimes.kubernetes.cluster import (
    PERMISSIONS,
    TO_FORWARD,
    Cluster,
    ClusterError,
    Permission,
    current_context,
)
from deadheat.engines.runtimes.kubernetes.job import LEASE_S, Job, as_job
from deadheat.engines.runtimes.kubernetes.manifest import CACHE, ENGINE, named
from deadheat.engines.runtimes.kubernetes.tunnel import Tunnel
from deadheat.engines.runtimes.log import EngineLog, plain_text
from deadheat.engines.runtimes.mounts import hub_folder
from deadheat.loadgen.common.harmless import masked

_LOOK_EVERY_S = 0.25
_REPORTED_WITHIN_S = 5  # A node takes a moment to tell the cluster that a container has ended.
_GRACE_S = 17  # Just longer than we wait, so that the node's SIGKILL is not taken for the engine's own exit.
_TUNNEL_WARNING = (
    "deadheat is outside the cluster, so it reaches the pod through a port-forward. Such timing is the tunnel's as "
    "much as the engine's, and decides no verdict. For one, run deadheat as a Job in the cluster."
)


class Pod(Runtime):
    listen_host = "0.0.0.0"  # Every address of its own network.
    _job: Job
    _pod_name: str

    def __init__(self, spec: EngineSpec) -> None:
        super().__init__(spec)
        self._stem = "-".join(["deadheat", *re.findall(r"[a-z0-9]+", spec.id.lower())])[:48].rstrip("-")
        self._snapshots: dict[hub.Download, hub.Snapshot] = {}
        self._undo = ExitStack()
        self._ending: str | None = None
        self._is_stopping = False
        self._looked_at = 0.0
        self._silent_since: float | None = None
        self._status_is_current = threading.Event()
        self._status_is_current.set()

    def command_line(self, recipe: Recipe) -> str:
        import yaml

        repos = ", ".join(each.repo for each in recipe.downloads)
        script = download.script(self._snapshots) if self._snapshots else f"echo A race downloads {repos} here."
        script = download.without_logins(script)
        shown = replace(self.spec, pod=manifest.screened(self.spec.pod, masked))
        pod = {"apiVersion": "v1", "kind": "Pod"} | manifest.manifest(shown, recipe, self._stem, script).pod
        then = (shlex.join(["kubectl", "exec", self._stem, "-c", ENGINE, "--", *command]) for command in recipe.then)
        text = yaml.safe_dump(pod, sort_keys=False, default_flow_style=None, width=120)
        return "\n".join([f"kubectl create -f - <<'EOF'\n{text}EOF", *then])

    def plan_problems(self, recipe: Recipe) -> Iterator[str]:
        yield from container_problems(self.spec, recipe)
        if self.spec.cpus:
            yield "A pod cannot be pinned to cores. Remove `engine_cpus`, and give its container a cpu limit in `pod`."
        added = named(self.spec.pod.get("spec", {}).get("containers") or [], ENGINE)
        limit = ((added.get("resources") or {}).get("limits") or {}).get(manifest.GPU)
        if limit is not None and str(limit) != str(len(self.spec.gpus)):
            yield (
                f"`pod` sets {manifest.GPU} to {limit}, and the plan's figures would be for {len(self.spec.gpus)}. "
                "Remove that limit, and list as many in `gpus`."
            )
        mounts = added.get("volumeMounts") or []
        for path in recipe.local_paths:
            if not any(path.is_relative_to(Path(mount["mountPath"])) for mount in mounts):
                yield (
                    f"A pod cannot see this machine's {path}. Name a model on the hub, or give `pod` a volume that "
                    f"holds it, mounted at that path in the container {ENGINE}."
                )

    def machine_problems(self, recipe: Recipe) -> Iterator[str]:
        try:
            with closing(Cluster(current_context())) as cluster:
                yield from self._cluster_problems(cluster, recipe)
        except ClusterError as error:
            yield str(error)

    def machine_warnings(self) -> Iterator[str]:
        with suppress(ClusterError):
            if current_context().kubeconfig:
                yield _TUNNEL_WARNING

    def needs(self, recipe: Recipe) -> Iterator[Need]:
        return iter(())

    def prepare(self, recipe: Recipe, on_status: Callable[[str], None]) -> None:
        self._job = Job(Cluster(current_context()), f"{self._stem}-{secrets.token_hex(4)}")
        self.image = recipe.image

    def download(self, recipe: Recipe, on_status: Callable[[str], None]) -> Fetched | None:
        """Only settles which files the pod is to fetch."""
        self._snapshots = {each: hub.choose(each) for each in recipe.downloads}
        if not (model := recipe.model_download):
            return None
        snapshot = self._snapshots[model]
        self.facts["model_commit"] = snapshot.commit
        folder = f"{hub_folder(model)}/snapshots/{snapshot.commit}"
        return Fetched.of_model(model, folder, snapshot.files, was_present=False)

    def place(self, recipe: Recipe, on_status: Callable[[str], None]) -> Placed:
        pod, private = manifest.manifest(self.spec, recipe, self._job.name, download.script(self._snapshots))
        if self.spec.node:
            manifest.pin(pod, self.spec.node)
        if recipe.downloads and (token := hub.token()):
            private[manifest.TOKEN_KEY] = token
        self._undo.callback(self._job.cluster.close)
        self._undo.callback(self._job.remove)
        uninterrupted(lambda: self._job.create(pod, private))
        pod, placed = Arrival(self._job, self.spec, on_status).wait()
        self._pod_name = pod["metadata"]["name"]
        self.node, self.host = pod["spec"]["nodeName"], pod["status"].get("podIP") or self.host
        self.image_digest = status.containers(pod)[ENGINE].get("imageID", "").rpartition("@")[2] or None
        return placed

    def start(self, recipe: Recipe, log: EngineLog) -> None:
        """The engine has just been started by its node, so what is left is to listen to it and reach it."""
        cluster = self._job.cluster
        log.follow(output.followed_log(cluster, self._pod_name, self._has_ended_with_its_log))
        if not cluster.is_inside:
            self._open_tunnel(recipe.site.port)
        elif ":" in self.host:
            self.host = f"[{self.host}]"
        self.facts |= {"node": str(self.node), "network": "pod" if cluster.is_inside else "port-forward"}
        self.facts["shm_size"] = str(manifest.shm_quantity(self.spec))
        self.warnings += [] if cluster.is_inside else [_TUNNEL_WARNING]
        if self.spec.gpus:
            self._name_gpus()

    def execute(self, command: Sequence[str]) -> tuple[int, bytes]:
        return output.execute(self._job.cluster, self._pod_name, command, self.spec.startup_timeout_s)

    def ending(self) -> str | None:
        self._status_is_current.wait(_REPORTED_WITHIN_S)
        return self._look() if time.monotonic() - self._looked_at >= _LOOK_EVERY_S else self._ending

    def root_pid(self) -> int | None:
        return None

    def _terminate(self) -> None:
        if not self._look():
            self._is_stopping = True
            with suppress(ClusterError):  # `_kill` says so.
                self._job.delete_pod(_GRACE_S)

    def _kill(self) -> None:
        self._ending = self._ending or "was stopped"
        try:
            self._undo.close()
        except ClusterError as error:
            raise EngineError(f"{error}\nThe cluster ends the pod by itself within {LEASE_S} s.") from None

    def _cluster_problems(self, cluster: Cluster, recipe: Recipe) -> Iterator[str]:
        needed = [*PERMISSIONS, *(() if cluster.is_inside else TO_FORWARD)]
        if lacking := [f"{each.verb} {each.resource}" for each in needed if not cluster.allows(each)]:
            yield (
                f"In the namespace {cluster.context.namespace}, {cluster.context.name} may not {', '.join(lacking)}. "
                "Ask for a Role that allows that, or change your context."
            )
            return
        name = f"{self._stem}-{secrets.token_hex(4)}"
        pod = manifest.manifest(self.spec, recipe, name, "").pod
        cluster.ask("accept the pod", "POST", "jobs", as_job(pod, name), dryRun="All", fieldValidation="Strict")
        claim = named(pod["spec"]["volumes"], CACHE).get("persistentVolumeClaim", {}).get("claimName")
        if claim and cluster.allows(Permission("list", "persistentvolumeclaims")):
            claims = cluster.ask("list the claims", "GET", "persistentvolumeclaims")["items"]
            if claim not in (each["metadata"]["name"] for each in claims):
                yield (
                    f"The namespace {cluster.context.namespace} has no PersistentVolumeClaim {claim} for the model "
                    f"cache. Create one with room for the models, or give `pod` another volume named {CACHE}."
                )

    def _open_tunnel(self, port: int) -> None:
        tunnel = self._undo.enter_context(closing(Tunnel(self._job.cluster, self._pod_name, port)))
        self.host, self.tunnel_port = tunnel.socket.getsockname()
        try:
            tunnel.connect().close()  # Or a tunnel that is refused would pass for an engine that is slow to start.
        except ClusterError:
            self.wait(_REPORTED_WITHIN_S)
            if not self.ending():
                raise

    def _name_gpus(self) -> None:
        """NVIDIA's runtime puts nvidia-smi into a container along with its GPUs."""
        names: list[str] = []
        with suppress(ClusterError):
            asking = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
            code, said = output.execute(self._job.cluster, self._pod_name, asking, timeout_s=30)
            names = [] if code else plain_text(said).strip().splitlines()
        if len(names) > len(self.spec.gpus):  # Some engines spread over all that they see.
            raise EngineError(
                f"The pod sees {len(names)} GPUs, and would be priced for {len(self.spec.gpus)}. A privileged "
                "container sees all of its node's, so remove that from `pod`, or list as many in `gpus`."
            )
        self.gpu_names = tuple(dict.fromkeys(names))
        if self.gpu_names:
            self.facts["gpu"] = " + ".join(self.gpu_names)
        else:
            self.warnings.append("nvidia-smi does not work in its pod, so it is not known which GPU it has, if any.")

    def _has_ended_with_its_log(self) -> bool:
        """The end of the log is the first sign of a death. Until the status agrees, nobody is told that it lives."""
        self._status_is_current.clear()
        deadline = time.monotonic() + _REPORTED_WITHIN_S
        while not self._look() and time.monotonic() < deadline:
            time.sleep(0.1)
        self._status_is_current.set()
        return bool(self._ending)

    def _look(self) -> str | None:
        if not self._ending:
            self._looked_at = time.monotonic()
            found = self._ask_how_it_ended()
            self._ending = self._ending or found  # Another thread may have seen more of it meanwhile.
        return self._ending

    def _ask_how_it_ended(self) -> str | None:
        try:
            pod = self._job.pod()
        except ClusterError as error:
            self._silent_since = self._silent_since or time.monotonic()
            return f"was lost with the cluster ({error})" if time.monotonic() - self._silent_since > LEASE_S else None
        self._silent_since = None
        if self._is_stopping:
            return status.exit_of(pod) if pod else "ended, and its pod was gone before its exit code was read"
        return (status.disruption(pod) or status.exit_of(pod)) if pod else status.REMOVED
