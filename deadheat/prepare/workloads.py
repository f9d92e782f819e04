"""From a workload's table to the loads and the schedule of each step."""

import math
from dataclasses import replace
from typing import Any

from deadheat.engines.common.spec import PictureDemand, RequiredLimits
from deadheat.loadgen.common import limits
from deadheat.loadgen.schedule.arrivals import Phase, Shaped, Steady, ramp, spike
from deadheat.loadgen.schedule.steps import Schedule, WarmStart
from deadheat.loadgen.workloads.mix import WithPilot
from deadheat.loadgen.workloads.traffic import Seeds, Traffic
from deadheat.plan.workload import DEFAULT_SECONDS, WorkloadPlan
from deadheat.prepare.content import Content, ContentMaker
from deadheat.prepare.conversations import ConversationShape, check_targets
from deadheat.prepare.windows import Windows
from deadheat.reports.metrics import parse_targets
from deadheat.reports.steps.targets import requests_for
from deadheat.reports.store.run import Workload
from deadheat.reports.units import Load

GUESSED_TOKEN_S = 0.025
"""For sizing and time estimates, until an engine has been seen."""
_PROMPT_TOKENS_IN_A_PASS = 1024
_OPEN_LOOP_STREAMS = 1024
_LONGEST_STEP_S = 120.0
_USUAL_LOADS, _USUAL_SLOTS = (1, 4, 16), 64
# How far off a capacity can be in every round alike, with evenly spaced users and with random arrivals.
_EVEN_ERROR, _RANDOM_ERROR = 0.01, 0.02


class PreparedWorkload:
    def __init__(self, name: str, maker: ContentMaker, *, bare: bool, on_cluster: bool) -> None:
        self.name = name
        self._plan = plan = maker.workload
        self._maker = maker
        self.timeout_s, self.silence_timeout_s = plan.timeout_s, plan.silence_timeout_s
        self.lists_users = bool(plan.concurrency)
        self.conversation, targets = ConversationShape.of(plan), parse_targets(plan.slo or {})
        self.windows = Windows(
            seconds=plan.seconds,
            min_requests=plan.min_requests,
            max_seconds=plan.max_seconds or _LONGEST_STEP_S,
            needed_requests=requests_for(targets),
            needed_conversations=requests_for([target for target in targets if target.latency.of_conversations]),
            requests_a_conversation=self.conversation.requests,
        )
        self.content = content = maker.make()
        check_targets(name, plan, content, targets)
        self.as_listed = bare or bool(plan.requests)
        """Whether it sends the listed steps and no others: no scout, search, warm start or repeat."""
        is_steady = not (self.as_listed or content.trace or plan.shape in ("ramp", "spike"))
        self.climbs = plan.shape == "auto" or (is_steady and not plan.lists_loads and not plan.slo)
        """Whether its loads rise only until throughput stops rising."""
        self.load_kind, self.levels = _levels(plan, self.climbs)
        self.starts_warm = is_steady and self.load_kind == "rate"
        self.demand = self._demand(content, maker.ignore_eos)
        self.record = Workload(
            name=name,
            api=plan.api,
            batch=plan.batch,
            description="; ".join(filter(None, [content.description, _describe_load(plan)])),
            traffic=_traffic_keys(plan, self.load_kind, self.levels),
            temperature=self.demand.temperature,
            ignore_eos=maker.ignore_eos and content.has_lengths,
            thinking=plan.thinking,
            synthetic=content.synthetic,
            shares_prefixes=content.shares_prefixes,
            times_conversations=self.conversation.turns > 1,
            fan_out=self.conversation.fan_out,
            pictures=sorted({str(pictures) for pictures, _ in content.pictures}),
            tokenizer=maker.tokenizer.name,
            notes=list(content.notes),
            digest=content.digest or None,
            slo=plan.slo or {},
            searched=bool(plan.slo) and not self.as_listed,
            max_concurrency=self.demand.max_concurrency,
            peak_requests_per_s=plan.peak_requests_per_s,
            # Pairing cancels what a round's traffic or node does to all entrants. Dealt lengths leave little of that.
            interval="welch" if content.synthetic and not content.trace and not on_cluster else "paired",
        )
        if self.load_kind == "concurrency" and (self.levels[-1] > 1 or self.record.searched):
            self.record.users = "waves" if plan.requests else "staggered"
        is_even = self.load_kind == "concurrency" or self.record.has_even_arrivals
        self.record.shared_error = _EVEN_ERROR if is_even else _RANDOM_ERROR
        self.needs_bill_steps = is_steady and is_even and bool(plan.peak_requests_per_s)

    @property
    def loads(self) -> list[Load]:
        return [Load.of(self.load_kind, level) for level in self.levels]

    @property
    def passes(self) -> float:
        """About how often a request goes through the model, for guessing its time: once for each token of a reply."""
        if not (batch := self._plan.batch):
            return self.content.mean_output
        return max(batch * self.content.prompts.mean / _PROMPT_TOKENS_IN_A_PASS, 1)

    @property
    def most_open(self) -> int:
        """The most users that a search or a scout may have."""
        return self.users_within(min(self.demand.max_concurrency, self._plan.max_open or limits.STREAMS))

    def users_within(self, open_requests: int) -> int:
        """The most users who never have more requests than that open, or else one."""
        return max(open_requests // self.conversation.fan_out, 1)

    def schedule(self, load: Load, seed: str, *, for_bill: bool = False) -> Schedule:
        plan = self._plan
        if self.content.trace:
            return Schedule(arrivals=self.content.trace(load.level), max_open=plan.max_open)
        seconds = None if plan.requests else plan.seconds or DEFAULT_SECONDS
        steady = Schedule(seconds=seconds, requests=plan.requests, mean_output=self.content.mean_output)
        steady = replace(steady, judges_conversations=self.windows.needed_conversations > 0)
        if load.is_closed:
            return replace(steady, concurrency=int(load.level))
        process = "poisson" if for_bill else plan.arrival or "poisson"
        pattern = (process, plan.burstiness or Steady.burstiness, seed)
        if phases := self.phases(load.level):
            return Schedule(arrivals=Shaped(Steady(1, *pattern), phases), max_open=plan.max_open)
        return replace(steady, arrivals=Steady(load.level, *pattern), max_open=plan.max_open)

    def whole_s(self, load: Load) -> float:
        """How long the requests of a listed step go on arriving, if no budget shortens it."""
        return self.content.trace_s / load.level if self.content.trace else self._plan.seconds or DEFAULT_SECONDS

    def traffic(self, seeds: Seeds, schedule: Schedule) -> Traffic:
        traffic, tokens = self.content.traffic(seeds), self.content.pilot_tokens
        if not (tokens and schedule.seconds):
            return traffic
        return WithPilot(traffic, WarmStart.first_index if schedule.warm_start else 0, tokens)

    def with_lengths(self, prompt_tokens: int, output_tokens: int) -> "PreparedWorkload":
        """Plain synthetic prose of these lengths, under the same name and on the same API."""
        keys = {"api", "temperature", "thinking", "timeout_s", "silence_timeout_s"}
        kept = self._plan.model_dump(include=keys, exclude_unset=True)
        plan = WorkloadPlan.model_validate(kept | {"prompt_tokens": prompt_tokens, "output_tokens": output_tokens})
        return PreparedWorkload(self.name, replace(self._maker, workload=plan), bare=True, on_cluster=False)

    def phases(self, rate: float) -> tuple[Phase, ...]:
        plan, seconds = self._plan, self._plan.seconds or DEFAULT_SECONDS
        if plan.shape == "ramp":
            return ramp(plan.ramp_from or 0.0, rate, seconds)
        return spike(rate, plan.spike_factor or 4.0, *plan.spike_times, seconds) if plan.shape == "spike" else ()

    def _demand(self, content: Content, ignore_eos: bool) -> RequiredLimits:
        """The plan counts users, and an engine counts requests."""
        plan, fan_out = self._plan, self.conversation.fan_out
        if self.load_kind == "concurrency":
            top = int(self.levels[-1])
            most = plan.max_concurrency or min(4 * top if plan.slo else top, limits.STREAMS)
            if not (plan.lists_loads or self.as_listed):  # Engines with fixed slots could not hold all that may come.
                most = plan.max_concurrency or _OPEN_LOOP_STREAMS
                top = min(most, _USUAL_SLOTS)
            top, most = top * fan_out, most * fan_out
        else:
            most = (plan.max_concurrency or _OPEN_LOOP_STREAMS) * fan_out
            arrivals = self.schedule(self.loads[-1], "").arrivals
            requests_per_s = (arrivals.peak_rate if arrivals else 1) * self.conversation.requests
            open_at_once = requests_per_s * self.passes * GUESSED_TOKEN_S
            top = min(max(math.ceil(2 * open_at_once), 4 * fan_out), plan.max_open or most)
        return RequiredLimits(
            apis=frozenset({plan.api}),
            ignore_eos=ignore_eos,
            top_concurrency=top,
            max_concurrency=max(most, top),
            prompt_tokens=content.longest_prompt,
            output_tokens=content.longest_output,
            request_tokens=content.longest_request,
            temperature=max(plan.temperature, content.highest_temperature),
            features=content.features,
            options=frozenset((plan.api, name) for name in content.options),
            thinking=frozenset(() if plan.thinking is None else [(plan.api, plan.thinking)]),
            loras=content.loras,
            batch=plan.batch or 1,
            pictures=frozenset(PictureDemand(plan.api, *each) for each in content.pictures),
        )


def _levels(plan: WorkloadPlan, climbs: bool) -> tuple[str, list[float]]:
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
        case _ if climbs:
            most = plan.max_concurrency or _OPEN_LOOP_STREAMS
            doubled = (2**power for power in range(5, most.bit_length()))
            streams = [*(count for count in _USUAL_LOADS if count <= most), *doubled, most]
        case _:
            most = min(plan.max_concurrency or 16, plan.requests or 16)
            streams = plan.concurrency or [count for count in _USUAL_LOADS if count <= most]
    return "concurrency", sorted(set(streams))


def _traffic_keys(plan: WorkloadPlan, kind: str, levels: list[float]) -> dict[str, Any]:
    """The digest stands for a file and the system prompt. With targets, the search makes the listed loads moot."""
    digested = {"file", "trace", "system", "encoding", "max_skipped"}
    moot = {"slo", "seconds", "requests", "timeout_s", "silence_timeout_s", "min_requests", "max_seconds"}
    moot |= {"max_concurrency", "peak_requests_per_s"} | ({"concurrency", "rate", "speed"} if plan.slo else set())
    keys = plan.model_dump(mode="json", exclude_none=True, exclude=digested | moot)
    for part in keys.get("mix", {}).values():
        for name in digested:
            part.pop(name, None)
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
