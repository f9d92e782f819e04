"""Races on the engine model, through the product's own schedules, search, step summaries and verdicts."""

import math
import random
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from deadheat.plan.model import Plan
from deadheat.race.lineup import Lineup
from loadgen.arrivals import Steady
from loadgen.recording import ClientReport
from loadgen.schedule import Schedule
from reports.findings.bracket import bracket
from reports.findings.capacity import find_capacity
from reports.findings.conclude import conclude
from reports.findings.values import Capacity
from reports.load import Load
from reports.run import Entrant, Host, Launch, StepRecord
from reports.steps import summarize_step
from reports.summary import Step, Summary
from tests.doubles.engine_model import Model
from tests.doubles.model_load import OUTPUT_TOKENS, play

SLO = {"ttft_p95_ms": 500.0, "tpot_p95_ms": 35.0}
LOADS: dict[str, dict[str, Any]] = {
    "concurrency": {"concurrency": [1, 4, 16], "max_concurrency": 256},
    "rate": {"rate": [2, 8]},
}
NOTCH = 0.0075
"""A launch's speed is a whole number of these, as a logarithm, so that its steps can be cached."""
_HOST = Host(os="model", cpu="model", cores=1, memory_gib=1, python="3")


def _entrant(name: str) -> Entrant:
    return Entrant(id=name, adapter="model", runtime="process", gpu_count=1)


def model_at(notches: int) -> Model:
    return Model().faster(math.exp(notches * NOTCH))


class Track:
    """One workload. Each step is simulated once for each speed, traffic seed and load."""

    def __init__(self, kind: str, traffic_seeds: int = 1, **keys: Any) -> None:
        workload = {**LOADS[kind], "slo": SLO, **keys}
        plan = Plan.from_dict({"engines": {"a": {"url": "http://127.0.0.1"}}, "workloads": {"chat": workload}})
        (self.workload,) = Lineup(plan, bare=False).workloads
        self.kind, self._traffic_seeds = kind, traffic_seeds
        self._steps: dict[tuple[Any, ...], Step] = {}
        self._launches: dict[tuple[Any, ...], list[Step]] = {}

    def launch(self, notches: int, seed: int, earlier: tuple[float | None, float | None] = (None, None)) -> list[Step]:
        if (key := (notches, seed, earlier)) not in self._launches:
            steps = [self._step(notches, seed, load, "listed") for load in self.workload.levels]
            search = self.workload.search(earlier)
            while wanted := search.next_level(steps):
                steps.append(self._step(notches, seed, wanted, "search"))
            self._launches[key] = steps
        return self._launches[key]

    def capacity(self, notches: int, seed: int) -> Capacity:
        launch = Launch(id="a", entrant="a", round=1)
        return find_capacity(self.launch(notches, seed), self.workload.record, _entrant("a"), launch)

    def race(self, notches: Sequence[int], rounds: int, draw: random.Random) -> Summary:
        """Each round draws one traffic seed for all entrants, and each launch its own speed."""
        seeds = [draw.randrange(self._traffic_seeds) for _ in range(rounds)]
        entrants = [_entrant(name) for name in "abcdefgh"[: len(notches)]]
        launches, steps = [], []
        for entrant, typical in zip(entrants, notches, strict=True):
            earlier: tuple[float | None, float | None] = (None, None)
            for number, seed in enumerate(seeds, 1):
                own = self.launch(typical + round(draw.gauss(0, Model.launch_noise / NOTCH)), seed, earlier)
                if number == 1:
                    low, high = bracket(own)
                    earlier = (low.load.level if low else None, high.load.level if high else None)
                launches.append(Launch(id=f"{entrant.id}{number}", entrant=entrant.id, round=number, status="ok"))
                steps += [msgspec.structs.replace(step, entrant=entrant.id, round=number) for step in own]
        summary = Summary(
            deadheat="0",
            started_at="",
            status="complete",
            provisional=False,
            rounds=rounds,
            plan={},
            host=_HOST,
            entrants=entrants,
            workloads=[self.workload.record],
            launches=launches,
            steps=steps,
        )
        return conclude(summary)

    def _step(self, notches: int, seed: int, value: float, role: Literal["listed", "search"]) -> Step:
        if (key := (notches, seed, value, role)) not in self._steps:
            load, workload = Load.of(self.kind, value), self.workload
            schedule = (workload.schedule if role == "listed" else workload.longer_schedule)(load, str(seed))
            played = play(model_at(notches), schedule, str(seed))
            opens, closes = played.window_s
            record = StepRecord(
                id=str(key),
                launch="a",
                entrant="a",
                workload="chat",
                round=1,
                load=load,
                status="complete",
                role=role,
                recording="",
                window_ns=(round(opens * 1e9), round(closes * 1e9)),
                timed=True,
                client=ClientReport(),
            )
            self._steps[key] = summarize_step(record, played.observations(), workload.record, _entrant("a"))
        return self._steps[key]


def true_capacity(kind: str, notches: int, requests: int) -> tuple[float, float]:
    """The load at which SLO is just met and its tokens per hour, from long steps and none of the product's analysis."""

    def measure(load: float, requests: int) -> tuple[float, float, float]:
        closed = kind == "concurrency"
        schedule = Schedule(
            concurrency=round(load) if closed else None,
            arrivals=None if closed else Steady(load, seed="truth"),
            seconds=1,
            min_requests=requests,
            max_seconds=math.inf,
        )
        played = play(model_at(notches), schedule, "truth")
        opens, closes = played.window_s
        jobs = [job for job in played.jobs if job.arrived_s >= opens]
        began, first, last, output = np.array(
            [(job.arrived_s, played.ticks[job.spans[0][0]], job.ended_s, job.output) for job in jobs]
        ).T
        ttft_ms, tpot_ms = np.percentile([first - began, (last - first) / (output - 1)], 95, axis=1) * 1e3
        tokens_per_s = output.sum() / (closes - opens)
        reached = round(load) if closed else tokens_per_s / np.mean(OUTPUT_TOKENS)
        return max(ttft_ms / SLO["ttft_p95_ms"], tpot_ms / SLO["tpot_p95_ms"]), reached, tokens_per_s * 3600

    low, high = (16.0, 256.0) if kind == "concurrency" else (6.0, 24.0)
    for _ in range(7):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if measure(middle, 2000)[0] <= 1 else (low, middle)
    strains, loads, tokens = zip(*(measure(low * factor, requests) for factor in (0.94, 1, 1.06)), strict=True)
    assert strains[0] < 1 < strains[-1], "the long steps do not bracket capacity"
    return float(np.interp(1, strains, loads)), float(np.interp(1, strains, tokens))
