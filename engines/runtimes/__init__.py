"""A runtime starts things, and knows no engine."""

from collections.abc import Callable

from deadheat.engines.common.spec import EngineSpec
from deadheat.engines.runtimes import apptainer, docker, process, session
from deadheat.engines.runtimes.base import Runtime
from deadheat.engines.runtimes.kubernetes import job, pod
from deadheat.engines.runtimes.ownership import is_orphaned


def runtime_for(spec: EngineSpec) -> Runtime:
    if spec.runtime == "kubernetes":
        return pod.Pod(spec)
    if spec.runtime == "apptainer":
        return apptainer.Apptainer(spec)
    return docker.Container(spec) if spec.runtime == "docker" else process.Process(spec)


def remove_orphans(is_gone: Callable[[str], bool] = is_orphaned) -> list[str]:
    """End what a killed run left behind, and say what that was. `is_gone` is asked about each owner's mark."""
    return [*docker.remove_orphans(is_gone), *session.remove_orphans(is_gone), *job.remove_orphans(is_gone)]


def has_orphans() -> bool:
    """Whether `remove_orphans` would find any. It removes nothing."""
    owners: list[str] = []

    def spare(owner: str) -> bool:
        owners.append(owner)
        return False

    remove_orphans(spare)
    return any(map(is_orphaned, owners))
