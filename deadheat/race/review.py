"""What a step's end says about the engine: advice for its errors, and whether it is still the one that was started."""

import socket
from pathlib import Path

from deadheat.race.entrants import PreparedEntrant
from engines.fleet import Fleet
from engines.spec import EngineError
from loadgen.endpoint import Endpoint
from loadgen.recording import read_recording
from reports.run import Launch, StepRecord


def review_step(record: StepRecord, recording: Path, entrant: PreparedEntrant, fleet: Fleet, launch: Launch) -> None:
    """Add the adapter's advice to the record. If the engine died, note that in both records and raise EngineError."""
    failures = read_recording(recording, ["error", "message"])
    examples = dict(zip(*failures.to_pydict().values(), strict=True))
    advice = (entrant.adapter.explain(kind, message, entrant.spec) for kind, message in examples.items() if kind)
    record.advice = list(dict.fromkeys(filter(None, advice)))
    try:
        fleet.raise_if_dead()
        if "connect" in examples:
            for replica in fleet.replicas:
                _raise_if_gone(replica.endpoint)
    except EngineError:
        record.status, record.error, launch.died = "failed", "The engine died during this step.", True
        raise


def _raise_if_gone(endpoint: Endpoint) -> None:
    try:
        socket.create_connection((endpoint.host, endpoint.port), timeout=10).close()
    except OSError:
        raise EngineError(f"{endpoint.authority} no longer answers. Start it again, then --resume.") from None
