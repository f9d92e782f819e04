"""Waiting for a pod to get its node, its images and its model. None of that is the engine's start-up."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Literal

from deadheat.engines.common.spec import EngineError, EngineSpec
from deadheat.engines.runtimes.base import Placed
from deadheat.engines.runtimes.kubernetes import download, output, status
from deadheat.engines.runtimes.kubernetes.cluster import ClusterError, Json
from deadheat.engines.runtimes.kubernetes.job import LEASE_S, Job
from deadheat.engines.runtimes.kubernetes.manifest import CLAIM, DOWNLOAD, ENGINE, named

_Stage = Literal["pulling", "downloading", "held up", "starting"]

_POLL_S = 0.25
_SILENT_FOR_S = 1800
_FAILED_PULLS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


class Arrival:
    def __init__(self, job: Job, spec: EngineSpec, on_status: Callable[[str], None]) -> None:
        self._job, self._spec, self._on_status = job, spec, on_status
        self._spent_s: dict[_Stage, float] = defaultdict(float)
        self._pod: Json | None = None

    def wait(self) -> tuple[Json, Placed]:
        """The pod, once its engine has been started. A pull or a download may take as long as it needs."""
        last, said = time.monotonic(), ""
        while True:
            try:
                if pod := self._started_pod():
                    return pod, self._placed(pod)
                stage, words = self._stage()
            except ClusterError as error:
                if time.monotonic() - last > LEASE_S or error.status in (401, 403):
                    raise
            else:
                self._spent_s[stage] += time.monotonic() - last
                last = time.monotonic()
                self._raise_if_too_long(stage, words)
                if words != said:
                    self._on_status(said := words)
            time.sleep(_POLL_S)

    def _started_pod(self) -> Json | None:
        before, pod = self._pod, self._job.pod()
        self._pod = pod
        if not pod:
            if before:
                raise EngineError(f"The pod {status.REMOVED} before its engine had started.")
            return None
        if ending := status.disruption(pod):
            raise EngineError(f"The pod {ending} before its engine had started.")
        for name, container in status.containers(pod).items():
            waiting, end = status.state(pod, name, "waiting") or {}, status.state(pod, name, "terminated") or {}
            if waiting.get("reason") in _FAILED_PULLS:
                key = "`image`" if name == ENGINE else f"the image of the container {name} in `pod`"
                raise EngineError(
                    f"Could not get the image {container['image']} ({waiting['reason']}): {waiting.get('message')}\n"
                    f"Check {key} and the node's network. A private image needs imagePullSecrets in `pod`."
                )
            if name != ENGINE and end.get("exitCode"):
                raise EngineError(self._failed_step(pod, name))
        has_ended = status.state(pod, ENGINE, "terminated") is not None
        return pod if has_ended or (status.state(pod, ENGINE, "running") and pod["status"].get("podIP")) else None

    def _stage(self) -> tuple[_Stage, str]:
        pod = self._pod
        if pod and (scheduling := status.condition(pod, "PodScheduled")).get("status") == "False":
            return "held up", f"the pod cannot be scheduled: {scheduling.get('message', '').strip()}"
        if pod and status.state(pod, DOWNLOAD, "running"):
            return "downloading", "downloading the model, unless the cache has it"
        events = self._events(pod["metadata"]["name"] if pod else self._job.name)
        latest = events[-1] if events else {}
        if latest.get("type") == "Warning" and latest["reason"] != "FailedScheduling":
            return "held up", f"the pod cannot be started: {latest['message'].strip()}"
        pulls = [event for event in events if event.get("reason") in ("Pulling", "Pulled")]
        if pulls and pulls[-1]["reason"] == "Pulling":
            return "pulling", pulls[-1]["message"].replace("Pulling image", "pulling").replace('"', "")
        return "starting", "waiting for its pod to start"

    def _events(self, about: str) -> list[Json]:
        """Oldest first. Their times are in whole seconds, but a name ends in the nanosecond at which it was made."""
        selector = f"involvedObject.name={about}"
        found = self._job.cluster.ask("list the pod's events", "GET", "events", fieldSelector=selector)
        return sorted(found["items"], key=lambda event: event["metadata"]["name"])

    def _raise_if_too_long(self, stage: _Stage, words: str) -> None:
        """An autoscaler may yet add a node, or someone else's pod may end. So even a refusal is waited on."""
        timeout_s = self._spec.startup_timeout_s
        if stage == "starting" and self._spent_s[stage] > _SILENT_FOR_S:
            raise EngineError(
                f"The pod had not started after {_SILENT_FOR_S} s, and the cluster gave no reason. "
                "Check its node, and any queue that holds Jobs back."
            )
        if stage == "held up" and self._spent_s[stage] > timeout_s / 10:
            advice = "Check `gpus` and `pod`."
            if CLAIM in words:
                advice = f"Create the PersistentVolumeClaim {CLAIM}, or give `pod` another volume named cache."
            elif self._spec.node and "scheduled" in words:
                advice = f"This race is held on the node {self._spec.node}. Make room there, or start a new race."
            raise EngineError(
                f"After {timeout_s / 10:g} s, {words}\n{advice} "
                "To wait longer, raise `startup_timeout_s`: this wait is a tenth of it."
            )

    def _failed_step(self, pod: Json, name: str) -> str:
        said = " ".join(output.whole_log(self._job.cluster, pod, name).splitlines()[-2:])
        if name != DOWNLOAD:
            return f"The pod's container {name} {status.exit_of(pod, name)}: {said}\nCheck it in `pod`."
        advice = "Check the pod's network, and that the model cache has room and can be written."
        if said.endswith(("error: 401", "error: 403")):
            advice = "If it is gated, accept its terms on the Hugging Face hub, and set HF_TOKEN to that account's."
        return f"Could not download the model. The pod's download {status.exit_of(pod, name)}: {said}\n{advice}"

    def _placed(self, pod: Json) -> Placed:
        about_engine = (
            event
            for event in self._events(pod["metadata"]["name"])
            if event.get("reason") == "Pulled" and f"{{{ENGINE}}}" in event["involvedObject"].get("fieldPath", "")
        )
        had_image = next(("already present" in event["message"] for event in about_engine), None)
        had_weights = None
        if named(pod["spec"].get("initContainers", []), DOWNLOAD):
            had_weights = download.FETCHING not in output.whole_log(self._job.cluster, pod, DOWNLOAD)
        return Placed(had_image, self._spent_s["pulling"], had_weights, self._spent_s["downloading"])
