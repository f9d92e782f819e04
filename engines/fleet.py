"""The replicas of one entrant, which take its load together and are observed as one."""

from collections.abc import Sequence
from dataclasses import dataclass

from engines.running import RunningEngine
from engines.spec import EngineError
from engines.telemetry import host, nvml, server
from engines.telemetry.sampler import Sampler
from loadgen.destination import Destination
from loadgen.request import Api


@dataclass(frozen=True)
class Fleet:
    replicas: Sequence[RunningEngine]

    def __post_init__(self) -> None:
        if len(models := dict.fromkeys(engine.model for engine in self.replicas)) > 1:
            raise EngineError(f"Its addresses serve different models ({', '.join(models)}). Check `url`.")

    @property
    def first(self) -> RunningEngine:
        """Speaks for them all, where they are alike."""
        return self.replicas[0]

    @property
    def warnings(self) -> list[str]:
        said = [warning for engine in self.replicas for warning in engine.warnings]
        if len(versions := dict.fromkeys(engine.version for engine in self.replicas)) > 1:
            said.append(f"Its replicas run different versions: {', '.join(versions)}.")
        return list(dict.fromkeys(said))

    def destinations(self, api: Api) -> tuple[Destination, ...]:
        return tuple(engine.destination(api) for engine in self.replicas)

    def raise_if_dead(self) -> None:
        for engine in self.replicas:
            engine.raise_if_dead()

    def wait_idle(self, timeout_s: float) -> bool:
        return all(engine.wait_idle(timeout_s) for engine in self.replicas)

    def sampler(self) -> Sampler:
        engines, adapter = self.replicas, self.first.adapter
        scrapes = [server.scrapes(e.client, adapter.metrics_route, adapter.metrics, e.model) for e in engines]
        pids = [engine.root_pid for engine in engines]
        gpus = [gpu for engine in engines for gpu in engine.gpus]
        return Sampler(server.added_up(scrapes), nvml.cards(gpus, *pids), host.process_tree(*pids))
