"""What must be the same before figures from two runs may stand side by side."""

from typing import Any, NamedTuple

from deadheat.reports.store.run import Entrant, Host, Workload

_OF_THE_VERSION = {"version", "image", "conda", "pip", "environment"}
_OF_THE_ENGINE = ("args", "env", "extra_body", "url", "revision")


class Setup(NamedTuple):
    """All that the plan chose for an entrant and that may move its figures, besides its version and its hardware."""

    model: str | None
    revision: str | None
    settings: dict[str, Any]
    swept: dict[str, Any]
    engine_cpus: Any
    of_the_engine: dict[str, Any]

    def settings_by_name(self) -> dict[str, Any]:
        """For showing how two runs differ. The model and what a sweep varies are shown apart, and an address never."""
        own = {key: value for key, value in self.of_the_engine.items() if value and key != "url"}
        return {"revision": self.revision, "engine_cpus": self.engine_cpus} | own | self.settings


def setup_of(entrant: Entrant, plan: dict[str, Any]) -> Setup:
    planned = plan.get("engines", {}).get(entrant.sweep or entrant.id, {})
    return Setup(
        model=entrant.model,
        revision=plan.get("revision"),
        settings=entrant.settings,
        swept={name: value for name, value in entrant.swept.items() if name not in _OF_THE_VERSION},
        engine_cpus=plan.get("hardware", {}).get("engine_cpus") or None,
        of_the_engine={key: planned.get(key) or None for key in _OF_THE_ENGINE},
    )


def traffic_of(workload: Workload) -> dict[str, Any]:
    """All that shapes a workload's requests, and the targets that judge them."""
    waves = {"users": workload.users} if workload.users == "waves" else {}  # Only the exception is stated.
    return (workload.traffic or {"description": workload.description}) | {
        **waves,
        **({"batch": workload.batch} if workload.batch else {}),
        "api": workload.api,
        "files": workload.digest,
        "temperature": workload.temperature,
        "ignore_eos": workload.ignore_eos,
        "tokenizer": workload.tokenizer,
        "targets": workload.slo,
    }


def hardware_of(entrant: Entrant, host: Host) -> str | None:
    """None if it was not recorded: the machine that ran deadheat says nothing of a server elsewhere."""
    if entrant.gpu:
        return f"{entrant.gpu_count} × {entrant.gpu}" if entrant.gpu_count else entrant.gpu
    if entrant.gpu_count is None and entrant.local:
        return f"{host.cpu}, {host.cores} cores"
    return None
