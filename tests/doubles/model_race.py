"""Races between simulated engines, through the product's own scheduler, search, step summaries and verdicts."""

import math
import random
from collections.abc import Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace

from deadheat.loadgen.schedule.arrivals import Steady
from deadheat.loadgen.schedule.steps import Schedule
from deadheat.loadgen.workers.recording import ClientReport
from deadheat.plan.model import Plan
from deadheat.prepare.prepared_race import PreparedRace
from deadheat.race.course import Course
from deadheat.race.scheduler import Scheduler
from deadheat.reports.intervals import LAUNCH_SPREAD
from deadheat.reports.steps.figures import summarize_step
from deadheat.reports.store.run import Entrant, Host, Launch, Role, Round, Run, StepRecord
from deadheat.reports.store.summary import Step, Summary
from deadheat.reports.units import Load
from deadheat.reports.wording.conclude import conclude
from tests.doubles.model_step import Engine, Traffic, play

TTFT_MS, TPOT_MS = 500.0, 50.0
SHIPPED: dict[str, Any] = {
    "prompt_tokens": {"mean": 512, "stdev": 128, "min": 16},
    "output_tokens": 256,
    "slo": {"ttft_p95_ms": TTFT_MS, "tpot_p95_ms": TPOT_MS},
}
CLOSED = SHIPPED | {"concurrency": [1, 4, 16, 64, 256]}
RATE = SHIPPED | {"rate": [2, 8]}
_STEP_SPREAD = 0.005
_STARTUP_S = (60, 90)
_BETWEEN_STEPS_S = 1
_HOST = Host(os="model", cpu="model", cores=1, memory_gib=1, python="3")


class Track:
    """A plan with one workload, on which any engines can be raced."""

    def __init__(self, workload: dict[str, Any], entrants: int = 2, spread: float = LAUNCH_SPREAD, **keys: Any) -> None:
        engines = {name: {"url": "http://127.0.0.1", "gpu_count": 1} for name in "abcdefgh"[:entrants]}
        plan = Plan.from_dict({"engines": engines, "workloads": {"chat": workload}, **keys})
        self.prepared = PreparedRace(plan, bare=False)
        (self.workload,) = self.prepared.workloads
        prompt, output = plan.workloads["chat"].prompt_tokens, plan.workloads["chat"].output_tokens
        assert prompt and output
        self.traffic = Traffic(prompt.lengths(), output.lengths(), self.workload.content.pilot_tokens)
        self.spread = spread

    def race(self, engines: Sequence[Engine], seed: str) -> Summary:
        """Up to its answer: a launch for the curves is left out."""
        return _Race(self, engines, seed).finish()

    def truth(self, engine: Engine) -> float:
        """The most tokens a second that it can hold within the targets."""
        return true_capacity(engine, self.traffic, closed=self.workload.load_kind == "concurrency")

    def with_lead(self, engine: Engine, over: Engine, lead: float) -> Engine:
        """The engine, at the speed at which its true capacity is so much above the other's."""
        wanted = self.truth(over) * (1 + lead)
        for _ in range(12):
            if abs(off := math.log(self.truth(engine) / wanted)) < 0.001:
                break
            engine = engine.faster(math.exp(-off / 1.25))
        return engine


class _Race:
    def __init__(self, track: Track, engines: Sequence[Engine], seed: str) -> None:
        self._track, self._seed, self._draw = track, seed, random.Random(seed)
        self._entrants = {
            e.spec.id: replace(e.record, runtime="docker", relaunched=None) for e in track.prepared.entrants
        }
        self._engines = dict(zip(self._entrants, engines, strict=True))
        self._steps: dict[str, list[list[Step]]] = {name: [] for name in self._entrants}
        self._clock_s = 0.0
        self._run = Run(
            deadheat="0",
            started_at="",
            plan={},
            salt="",
            rounds=0,
            budget_s=track.prepared.rules.budget_s,
            host=_HOST,
            entrants=list(self._entrants.values()),
            workloads=[track.workload.record],
        )

    def finish(self) -> Summary:
        scheduler = Scheduler(self._run, self._summary, most_rounds=self._track.prepared.rules.most_rounds, seed=0)
        for wave in scheduler.waves():
            if self._run.stopped:
                break
            began_s = self._clock_s
            for name in wave[0].entrants:
                self._launch(self._entrants[name], wave[0])
            scheduler.spend(wave, self._clock_s - began_s)
        return conclude(self._summary())

    def _summary(self) -> Summary:
        run = self._run
        return Summary(
            deadheat="0",
            started_at="",
            status="complete",
            provisional=False,
            rounds=run.rounds,
            budget_s=run.budget_s,
            spent_s=run.spent_s,
            stopped=run.stopped,
            plan={},
            host=_HOST,
            entrants=run.entrants,
            workloads=run.workloads,
            launches=run.launches,
            steps=[step for launches in self._steps.values() for steps in launches for step in steps],
        )

    def _launch(self, entrant: Entrant, round: Round) -> None:
        track, draw, seed = self._track, self._draw, f"{self._seed}/{round.number}"
        engine = self._engines[entrant.id].faster(math.exp(draw.gauss(0, track.spread)))
        launch = Launch(id=f"{entrant.id}{round.number}", entrant=entrant.id, round=round.number, status="ok")
        launch.version, launch.startup_s = "1", draw.uniform(*_STARTUP_S)
        warm_up_s = track.traffic.output.mean * (engine.iteration_s + 4 * engine.sequence_s)
        warm_up_s += 4 * track.traffic.prompt.mean * engine.prompt_token_s
        self._clock_s += launch.startup_s + warm_up_s

        def measure(load: Load, role: Role, schedule: Schedule) -> Step:
            played = play(engine.faster(math.exp(draw.gauss(0, _STEP_SPREAD))), track.traffic, schedule, seed)
            assert played, f"the search swamped the engine at {load}"
            self._clock_s += played.seconds + _BETWEEN_STEPS_S
            record = StepRecord(
                id=f"{launch.id}/{len(course.steps)}",
                launch=launch.id,
                entrant=entrant.id,
                workload="chat",
                round=round.number,
                load=load,
                status="complete",
                role=role,
                recording="",
                window_ns=(int(played.window_s[0] * 1e9), int(played.window_s[1] * 1e9)),
                timed=True,
                client=ClientReport(),
                warm_users=schedule.warm_start.users if schedule.warm_start else None,
            )
            return summarize_step(record, played.observations(), track.workload.record, entrant)

        course = Course(
            workload=track.workload,
            seed=seed,
            measure=measure,
            warm_up={4: warm_up_s},
            earlier=self._steps[entrant.id],
        )
        course.run_round()
        self._steps[entrant.id].append(course.steps)
        self._run.launches.append(launch)


def hold(engine: Engine, traffic: Traffic, load: Load, seconds: float) -> tuple[float, float]:
    """The worst p95 over its target, and the tokens a second, once the load has been on for five minutes."""
    arrivals = None if load.is_closed else Steady(load.level, seed="truth")
    schedule = Schedule(concurrency=round(load.level) if load.is_closed else None, arrivals=arrivals, seconds=seconds)
    if not (played := play(engine, traffic, schedule, "truth", settle_s=300)):
        return math.inf, 0.0
    ttft_ms, tpot_ms = played.p95_ms()
    return max(ttft_ms / TTFT_MS, tpot_ms / TPOT_MS), played.tokens_per_s


@cache
def true_capacity(engine: Engine, traffic: Traffic, *, closed: bool) -> float:
    """From long holds, and none of the product's analysis. A rate near capacity is held for 400,000 arrivals."""
    if closed:
        low, high = 1, 2048
        while high > low + 1:
            middle = (low + high) // 2
            low, high = (
                (middle, high) if hold(engine, traffic, Load(concurrency=middle), 300)[0] <= 1 else (low, middle)
            )
        return max(hold(engine, traffic, Load(concurrency=low * share / 50), 600)[1] for share in range(40, 51))
    most = true_capacity(engine, traffic, closed=True) / traffic.output.mean
    slow, fast = 0.3 * most, 1.01 * most
    while fast > 1.0005 * slow:
        rate = math.sqrt(slow * fast)
        arrivals = 400_000 if fast < 1.05 * slow else 50_000
        slow, fast = (rate, fast) if hold(engine, traffic, Load(rate=rate), arrivals / rate)[0] <= 1 else (slow, rate)
    return slow * traffic.output.mean
