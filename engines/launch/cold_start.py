"""Times one launch, from before its pull until its first token."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from deadheat.engines.common.cache import hub_repo_dir
from deadheat.engines.runtimes.base import Fetched, Recipe, Runtime
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.pauses import Since

_WEIGHT_SUFFIXES = (".safetensors", ".bin")


class StartTimer:
    def __init__(self, model: str, runtime: Runtime) -> None:
        self._model, self._runtime = model, runtime
        self._weights_before = _cached_weights(model)
        self._fetched: Fetched | None = None
        self._pull_s = self._download_s = 0.0
        self._since = Since()

    def prepare(self, recipe: Recipe, on_status: Callable[[str], None]) -> Fetched | None:
        began = time.monotonic()
        self._runtime.prepare(recipe, on_status)
        self._pull_s = time.monotonic() - began
        self._fetched = self._runtime.download(recipe, on_status)
        self._download_s = time.monotonic() - began - self._pull_s
        return self._fetched

    def place(self, recipe: Recipe, on_status: Callable[[str], None]) -> None:
        """On a cluster the node pulls and downloads, so its figures replace those of `prepare`."""
        if not (placed := self._runtime.place(recipe, on_status)):
            return
        self._runtime.was_present, self._pull_s, self._download_s = placed.had_image, placed.pull_s, placed.download_s
        self._fetched = None if placed.had_weights is None else Fetched(placed.had_weights, None)

    def finish(self, logged: ColdStart, ready_s: float | None, first_token_s: float | None) -> ColdStart:
        """What the engine's log told, and what only we can know."""
        warm = {"program": self._runtime.was_present, "weights": self._weights_were_present()}
        timed = msgspec.structs.replace(
            logged,
            pull_s=self._pull_s if self._runtime.was_present is False else None,
            download_s=self._download_s if self._fetched else logged.download_s,
            ready_s=ready_s,
            first_token_s=first_token_s,
            warm={cache: state for cache, state in warm.items() if state is not None} | logged.warm,
        )
        return ColdStart(warm=timed.warm) if self._since.paused_s else timed  # It went on while we did not look.

    def _weights_were_present(self) -> bool | None:
        """Engines log a download even when they only check their cache, so the cache itself is asked."""
        if self._fetched:
            return self._fetched.was_present
        if Path(self._model).is_absolute():
            return True
        weights = _cached_weights(self._model)
        return weights <= self._weights_before if weights else None


def _cached_weights(model: str) -> set[Path]:
    snapshots = hub_repo_dir(model) / "snapshots"
    with suppress(OSError):
        return {path.resolve() for path in snapshots.rglob("*") if path.suffix in _WEIGHT_SUFFIXES}
    return set()
