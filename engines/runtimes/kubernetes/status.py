"""What a pod's status means."""

from deadheat.engines.runtimes.kubernetes.cluster import Json
from deadheat.engines.runtimes.kubernetes.manifest import ENGINE

REMOVED = "was removed by someone else"


def containers(pod: Json) -> dict[str, Json]:
    """Each one's status by its name, in the order that they start."""
    status = pod["status"]
    return {
        each["name"]: each for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    }


def state(pod: Json, container: str, kind: str) -> Json | None:
    """The details, if the container is `waiting`, `running` or `terminated`, whichever `kind` is."""
    found: Json | None = containers(pod).get(container, {}).get("state", {}).get(kind)
    return found


def condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})


def disruption(pod: Json) -> str | None:
    """How something other than its own containers has ended it."""
    if (target := condition(pod, "DisruptionTarget")).get("status") == "True":
        return f"was evicted from its node ({target.get('message') or target.get('reason')})"
    if pod["status"].get("phase") == "Failed" and (reason := pod["status"].get("reason")):
        return f"was refused by its node ({reason}: {pod['status'].get('message', '').strip()})"
    return REMOVED if pod["metadata"].get("deletionTimestamp") else None


def exit_of(pod: Json, container: str = ENGINE) -> str | None:
    if not (end := state(pod, container, "terminated")):
        return None
    if end.get("reason") in ("StartError", "ContainerCannotRun"):
        return f"could not be started ({end.get('message', '').strip()})"
    cause = ", killed because its pod ran out of memory (OOMKilled)" if end.get("reason") == "OOMKilled" else ""
    return f"exited with code {end['exitCode']}{cause}"
