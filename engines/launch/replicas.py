"""The replicas of one entrant, which take its load together and are observed as one.

Each is warmed up and has its own log. Settings, start-up time and the prefix probe are the first one's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from deadheat.engines.common.spec import EngineError
from deadheat.engines.launch.running import RunningEngine
from deadheat.engines.telemetry import host, nvml, server
from deadheat.engines.telemetry.sampler import Sampler
from deadheat.loadgen.common.request import Api
from deadheat.loadgen.transport.destination import Destination


@dataclass
class Replicas:
    engines: Sequence[RunningEngine]
    _death: EngineError | None = field(default=None, init=False)
    """Once found, it stands, even if the engine comes back."""

    def __post_init__(self) -> None:
        if len(models := dict.fromkeys(engine.model for engine in self.engines)) > 1:
            raise EngineError(f"Its addresses serve different models ({', '.join(models)}). Check `url`.")

    @property
    def first(self) -> RunningEngine:
        """Speaks for them all, where they are alike."""
        return self.engines[0]

    @property
    def warnings(self) -> list[str]:
        said = [warning for engine in self.engines for warning in engine.warnings]
        if len(versions := dict.fromkeys(engine.version for engine in self.engines)) > 1:
            said.append(f"Its replicas run different versions: {', '.join(versions)}.")
        return list(dict.fromkeys(said))

    def destinations(self, api: Api) -> tuple[Destination, ...]:
        return tuple(engine.destination(api) for engine in self.engines)

    def raise_if_dead(self) -> None:
        """Raises if a replica that we started has ended, was restarted or is frozen, or any was found dead before."""
        if self._death:
            raise self._death
        try:
            for engine in self.engines:
                engine.raise_if_dead()
        except EngineError as error:
            self._death = error
            raise

    def raise_if_silent(self, unless: Callable[[], bool] = lambda: False) -> None:
        """Asks each replica, which is all that can be done for a server that is not ours."""
        for engine in self.engines:
            if not engine.answers() and not unless():
                self.raise_if_dead()  # That has more to say.
                self._death = EngineError(
                    f"{engine.endpoint.authority} no longer answers: it has ended or is frozen. Start it again if it "
                    "is your own server, then --resume."
                )
                raise self._death

    def wait_idle(self, timeout_s: float) -> bool:
        return all(engine.wait_idle(timeout_s) for engine in self.engines)

    def sampler(self) -> Sampler:
        engines = self.engines
        scrapes = [engine.scrapes() for engine in engines]
        pids = [engine.root_pid for engine in engines]
        gpus = [gpu for engine in engines for gpu in engine.gpus]
        return Sampler(server.added_up(scrapes), nvml.cards(gpus, *pids), host.process_tree(*pids))
