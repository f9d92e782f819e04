"""From a workload's table to the loads and the schedule of each step."""

import math
from dataclasses import replace
from typing import Any

from deadheat.plan.workload import DEFAULT_SECONDS, WorkloadPlan
from deadheat.race.content import Content, ContentMaker
from deadheat.race.search import Search
from engines.spec import Demand
from loadgen import limits
from loadgen.arrivals import Phase, Shaped, Steady, ramp, spike
from loadgen.schedule import Schedule
from reports.load import Load
from reports.run import Workload
from reports.targets import parse_targets, requests_for

GUESSED_TOKEN_S = 0.025
"""For sizing and time estimates, until an engine has been seen."""
_OPEN_LOOP_STREAMS = 1024
_MIN_REQUESTS, _MAX_SECONDS = 200, 120.0


class PreparedWorkload:
    def __init__(self, name: str, maker: ContentMaker, bare: bool) -> None:
        self.name, self.plan = name, maker.workload
        self.content = content = maker.make()
        self.load_kind, self.levels = _levels(self.plan)
        self.demand = self._demand(content)
        self.record = Workload(
            name=name,
            api=self.plan.api,
            description="; ".join(filter(None, [content.description, _describe_load(self.plan)])),
            traffic=_traffic_keys(self.plan),
            temperature=self.plan.temperature,
            ignore_eos=maker.ignore_eos,
            synthetic=content.synthetic,
            shares_prefixes=content.shares_prefixes,
            tokenizer=maker.tokenizer.name,
            notes=list(content.notes),
            digest=content.digest or None,
            slo=self.plan.slo or {},
            searched=bool(self.plan.slo) and not bare,
            max_concurrency=self.demand.max_concurrency,
            peak_requests_per_s=self.plan.peak_requests_per_s,
        )

    @property
    def loads(self) -> list[Load]:
        return [Load.of(self.load_kind, level) for level in self.levels]

    def schedule(self, load: Load, seed: str) -> Schedule:
        plan, level = self.plan, load[self.load_kind]
        if self.content.trace:
            return Schedule(arrivals=self.content.trace(level), max_open=plan.max_open)
        seconds = None if plan.requests else plan.seconds or DEFAULT_SECONDS
        if self.load_kind == "concurrency":
            return Schedule(concurrency=int(level), seconds=seconds, requests=plan.requests)
        pattern = (plan.arrival or "poisson", plan.burstiness or Steady.burstiness, seed)
        if phases := self.phases(level):
            return Schedule(arrivals=Shaped(Steady(1, *pattern), phases), max_open=plan.max_open)
        return Schedule(
            arrivals=Steady(level, *pattern), seconds=seconds, requests=plan.requests, max_open=plan.max_open
        )

    def longer_schedule(self, load: Load, seed: str) -> Schedule:
        """For a step that may bracket capacity, and so needs enough requests for the targets."""
        plan, schedule = self.plan, self.schedule(load, seed)
        if schedule.seconds:
            return replace(schedule, min_requests=self._min_requests, max_seconds=plan.max_seconds or _MAX_SECONDS)
        if not schedule.requests:
            return schedule
        in_proportion = math.ceil(schedule.requests * load[self.load_kind] / self.levels[-1])
        return replace(
            schedule, requests=max(schedule.requests, in_proportion, self._min_requests, schedule.concurrency or 0)
        )

    def search(self, earlier: tuple[float | None, float | None]) -> Search:
        closed, schedule = self.load_kind == "concurrency", self.schedule(self.loads[0], "")
        return Search(
            whole_numbers=closed,
            floor=1 if closed else self.levels[0] / (2 if self.content.trace else 16),  # A slower trace takes longer.
            ceiling=self.demand.max_concurrency if closed else min(self.levels[-1] * 64, limits.RATE),
            most_open=self.demand.max_concurrency,
            min_requests=self._min_requests if schedule.seconds or schedule.requests else 0,
            earlier=earlier,
        )

    @property
    def _min_requests(self) -> int:
        """A step of so many requests has no time limit, so it is only lengthened as far as it must be."""
        wanted = self.plan.min_requests or (0 if self.plan.requests else _MIN_REQUESTS)
        return max(wanted, requests_for(parse_targets(self.plan.slo or {})))

    def phases(self, rate: float) -> tuple[Phase, ...]:
        plan, seconds = self.plan, self.plan.seconds or DEFAULT_SECONDS
        if plan.shape == "ramp":
            return ramp(plan.ramp_from or 0.0, rate, seconds)
        return spike(rate, plan.spike_factor or 4.0, *plan.spike_times, seconds) if plan.shape == "spike" else ()

    def _demand(self, content: Content) -> Demand:
        plan = self.plan
        if self.load_kind == "concurrency":
            top = int(self.levels[-1])
            most = plan.max_concurrency or min(4 * top if plan.slo else top, limits.STREAMS)
        else:
            most = plan.max_concurrency or _OPEN_LOOP_STREAMS
            arrivals = self.schedule(self.loads[-1], "").arrivals
            open_at_once = (arrivals.peak_rate if arrivals else 1) * content.mean_output * GUESSED_TOKEN_S
            top = min(max(math.ceil(2 * open_at_once), 4), plan.max_open or most)
        return Demand(
            top_concurrency=top,
            max_concurrency=max(most, top),
            prompt_tokens=content.longest_prompt,
            output_tokens=content.longest_output,
            request_tokens=content.longest_request,
            temperature=plan.temperature,
            features=content.features,
            loras=content.loras,
        )


def _levels(plan: WorkloadPlan) -> tuple[str, list[float]]:
    if plan.trace:
        return "speed", sorted(set(plan.speed or [1]))
    if plan.rate:
        return "rate", sorted(set(plan.rate))
    match plan.shape:
        case "sequential":
            streams = [1]
        case "at_once":
            streams = [plan.requests or 1]
        case "auto":
            most = min(plan.max_concurrency or _OPEN_LOOP_STREAMS, plan.requests or 2**31)
            streams = [*(2**power for power in range(most.bit_length())), most]
        case _:
            most = min(plan.max_concurrency or 16, plan.requests or 16)
            streams = plan.concurrency or [count for count in (1, 4, 16) if count <= most]
    return "concurrency", sorted(set(streams))


def _traffic_keys(plan: WorkloadPlan) -> dict[str, Any]:
    """Paths are left out, as the digest stands for a file. With targets, the search makes the listed loads moot."""
    paths = {"file", "trace"}
    moot = {"slo", "seconds", "requests", "timeout_s", "silence_timeout_s", "min_requests", "max_seconds"}
    moot |= {"max_concurrency", "peak_requests_per_s"} | ({"concurrency", "rate", "speed"} if plan.slo else set())
    keys = plan.model_dump(mode="json", exclude_none=True, exclude=paths | moot)
    for part in keys.get("mix", {}).values():
        part.pop("file", None)
    kind, levels = _levels(plan)
    return keys | {"load": kind if plan.slo else {kind: levels}}


def _describe_load(plan: WorkloadPlan) -> str:
    if not plan.rate:
        return "all sent at once" if plan.shape == "at_once" else ""
    burstiness = f" of burstiness {plan.burstiness or Steady.burstiness:g}" if plan.arrival == "gamma" else ""
    words = [f"{(plan.arrival or 'poisson').replace('poisson', 'Poisson')} arrivals{burstiness}"]
    if plan.shape == "ramp":
        words.append(f"rising from {plan.ramp_from or 0:g}/s over {plan.seconds or DEFAULT_SECONDS:g} s")
    if plan.shape == "spike":
        after_s, lasting_s = plan.spike_times
        words.append(f"{plan.spike_factor or 4:g} times as many for {lasting_s:g} s after {after_s:g} s")
    if plan.max_open:
        words.append(f"at most {plan.max_open} open")
    return ", ".join(words)
