"""What `site.json` holds: all that the index shows, so that publishing again needs no earlier run's folder."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import msgspec

from deadheat.reports.fairness.setups import setup_of, traffic_of
from deadheat.reports.intervals import Estimate
from deadheat.reports.render.site.listing import Listing
from deadheat.reports.store.run import Entrant, Run
from deadheat.reports.store.summary import Summary
from deadheat.reports.verdict.faults import caveat
from deadheat.reports.verdict.launches import Launches
from deadheat.reports.wording.sentences import load_of

FORMAT = 1


class Point(msgspec.Struct, kw_only=True):
    """One entrant on one workload, in its engine's history."""

    engine: str
    version: str
    entrant: str
    workload: str
    model: str | None
    hardware: str | None
    setup: str
    """A digest of the workload, targets, hardware, model and settings. Only equal ones are joined by a line."""
    unit: str
    throughput: Estimate
    at: str
    caveat: str | None
    """Why it is joined to no other."""


class Entry(msgspec.Struct, kw_only=True):
    id: str
    title: str
    started_at: str
    status: str
    about: list[str]
    answers: dict[str, str]
    warnings: int
    files: list[str]
    points: list[Point]
    listing: Listing | None = None
    """None if an earlier release published it."""
    too_large: list[str] = []
    """Files that were left out or compressed for their size."""

    @property
    def engines(self) -> list[str]:
        return [f"{point.engine} {point.version}".removesuffix(" unknown") for point in self.points]


class Catalogue(msgspec.Struct, kw_only=True):
    deadheat_site: int
    """Its format."""
    runs: list[Entry] = []


def run_id(run: Run) -> str:
    """The same when a run is moved, copied or resumed."""
    return f"{''.join(filter(str.isdigit, run.started_at[:10]))}-{_digest([run.started_at, run.salt])}"


def find_points(summary: Summary) -> Iterator[Point]:
    entrants = {entrant.id: entrant for entrant in summary.entrants}
    workloads = {workload.name: workload for workload in summary.workloads}
    launches = {workload.name: Launches(summary, workload) for workload in summary.workloads}
    for standing in summary.standings:
        entrant, workload = entrants[standing.entrant], workloads[standing.workload]
        if throughput := standing.tokens_per_gpu_hour or standing.tokens_per_hour:
            side = launches[workload.name].side(entrant)
            targets = ", ".join(f"{name} ≤ {limit:g}" for name, limit in workload.slo.items()) or "peak"
            tokens = "tokens" if workload.yardstick.streams else f"{workload.yardstick.token}s"
            yield Point(
                engine=entrant.id if entrant.adapter == "openai" else entrant.adapter,
                version=entrant.version or "unknown",
                entrant=entrant.id,
                workload=workload.name,
                model=entrant.model,
                hardware=side.hardware,
                setup=_digest([traffic_of(workload), side.hardware, _setup(summary, entrant)]),
                unit=f"{tokens} per {'GPU-hour' if standing.tokens_per_gpu_hour else 'hour'}",
                throughput=throughput,
                at=f"{load_of(standing)} ({targets})",
                caveat=caveat(side),
            )


def _setup(summary: Summary, entrant: Entrant) -> list[Any]:
    """In the shape that earlier releases digested, so that a site's lines go on across an upgrade."""
    *general, of_the_engine = setup_of(entrant, summary.plan)
    return [*general, list(of_the_engine.values())]


def _digest(value: Any) -> str:
    return blake2b(msgspec.json.encode(value, order="sorted"), digest_size=5).hexdigest()
