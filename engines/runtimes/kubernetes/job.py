"""Each pod belongs to a Job whose deadline we keep putting off. If we are killed, the cluster itself ends the pod.

A note of each Job stays on this machine while it lives. So `clean` knows which are ours, whatever the context is by
then, and no cluster is contacted unless a dead run left something in it.
"""

import json
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from deadheat.engines.common.cache import cache_dir
from deadheat.engines.runtimes import ownership
from deadheat.engines.runtimes.kubernetes.cluster import Cluster, ClusterError, Context, Json

LEASE_S = 120
"""For how long a pod outlives our last word to the cluster."""
_KEPT_S = 60  # A Job that has ended stays so long, for its exit code and its log to be read.
_GONE_WITHIN_S = 120
_FORGOTTEN_AFTER_S = 3600


class Job:
    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster, self.name = cluster, name
        self._note = _notes() / f"{name}.json"
        self._over = threading.Event()

    def create(self, pod: Json, secrets: dict[str, str]) -> None:
        """The Secret needs the Job as its owner, and the pod needs the Secret. So the Job begins with no pod."""
        cluster, began = self.cluster, time.monotonic()
        self._note.parent.mkdir(parents=True, exist_ok=True)
        self._note.write_text(json.dumps({"owner": ownership.mark(), "context": cluster.context}))
        body = as_job(pod, self.name)
        job = cluster.ask("create the pod's Job", "POST", "jobs", body)
        threading.Thread(target=self._keep_alive, args=[began], name="pod lease", daemon=True).start()
        if secrets:
            owner = {"apiVersion": "batch/v1", "kind": "Job", "name": self.name, "uid": job["metadata"]["uid"]}
            secret = {"metadata": body["metadata"] | {"ownerReferences": [owner]}, "stringData": secrets}
            cluster.ask("create the pod's Secret", "POST", "secrets", secret)
        self._set("parallelism", 1)

    def pod(self) -> Json | None:
        found = self.cluster.ask("find the pod", "GET", "pods", labelSelector=f"job-name={self.name}")
        return found["items"][0] if found["items"] else None

    def delete_pod(self, grace_s: int) -> None:
        """It gets SIGTERM now, and SIGKILL after its grace. With none, it would vanish while it still ran."""
        if pod := self.pod():
            self._delete(f"pods/{pod['metadata']['name']}", gracePeriodSeconds=grace_s)

    def remove(self) -> bool:
        """Waits until the pod is gone, and so its GPUs are free. False if there was nothing to remove."""
        self._over.set()
        existed = self._delete(f"jobs/{self.name}", propagationPolicy="Background")
        self.delete_pod(grace_s=1)
        deadline = time.monotonic() + _GONE_WITHIN_S
        while self.pod():
            if time.monotonic() > deadline:
                raise ClusterError(f"The pod of {self.name} is deleted, and has not ended. Check its node.")
            time.sleep(0.2)
        self._note.unlink(missing_ok=True)
        return existed

    def _delete(self, resource: str, **options: object) -> bool:
        try:
            self.cluster.ask(f"remove {resource}", "DELETE", resource, options)
        except ClusterError as error:
            if error.status != 404:
                raise
            return False
        return True

    def _keep_alive(self, began: float) -> None:
        while not self._over.wait(LEASE_S / 6):
            with suppress(ClusterError, OSError):  # There are five more tries.
                self._set("activeDeadlineSeconds", math.ceil(time.monotonic() - began + LEASE_S))
                self._note.touch()

    def _set(self, field: str, value: int) -> None:
        self.cluster.ask("update the pod's Job", "PATCH", f"jobs/{self.name}", {"spec": {field: value}})


def as_job(pod: Json, name: str) -> Json:
    metadata = {key: pod["metadata"].get(key, {}) for key in ("labels", "annotations")}
    return {
        "metadata": {"name": name, "labels": metadata["labels"]},
        "spec": {
            "parallelism": 0,
            "completions": 1,
            "backoffLimit": 0,
            "activeDeadlineSeconds": LEASE_S,
            "ttlSecondsAfterFinished": _KEPT_S,
            "template": {"metadata": metadata, "spec": pod["spec"]},
        },
    }


def remove_orphans(is_gone: Callable[[str], bool]) -> list[str]:
    removed = []
    for path in sorted(_notes().glob("*.json")):
        with suppress(ClusterError, OSError, ValueError):  # What is not reached now ends by its deadline.
            note = json.loads(path.read_text())
            if not is_gone(note["owner"]):
                continue
            if time.time() - path.stat().st_mtime > _FORGOTTEN_AFTER_S:
                path.unlink()
                continue
            with closing(Cluster(Context(*note["context"]))) as cluster:
                if Job(cluster, path.stem).remove():
                    removed.append(f"pod {path.stem} in the namespace {cluster.context.namespace}")
    return removed


def _notes() -> Path:
    return cache_dir() / "pods"
