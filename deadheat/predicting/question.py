"""The traffic that a prediction is about: a workload of the run, with whatever the user changed."""

import itertools
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.files.traces.rows import Trace
from deadheat.loadgen.schedule.arrivals import Steady
from deadheat.plan.flags import plan_from_tables
from deadheat.plan.lengths import LengthsPlan
from deadheat.plan.table import suggest
from deadheat.plan.workload import WorkloadPlan
from deadheat.prepare.content import check_prefix, trace_of
from deadheat.reports.prediction.estimates import Traffic
from deadheat.reports.prediction.samples import Sample
from deadheat.reports.prediction.simulator import Conversation, Turn
from deadheat.reports.store.run import Workload

_LENGTH_KEYS = ("preset", "prompt_tokens", "output_tokens", "shared_prefix_tokens", "turns", "think_s")
_TRACE_KEYS = ("trace", "speed", "columns", "time_unit", "time_format", "timezone", "day_first", "block_tokens")
_LOAD_KEYS = ("concurrency", "rate", "arrival", "burstiness")
KEYS = (*_LENGTH_KEYS, *_LOAD_KEYS, *_TRACE_KEYS, "from_s", "to_s", "encoding", "slo")
_CONVERSATIONS, _TRACE_ROWS = 1024, 10_000


@dataclass(frozen=True)
class Question:
    workload: Workload
    keys: Mapping[str, Any]
    """Of a workload's table."""

    def __post_init__(self) -> None:
        if unknown := next((key for key in self.keys if key not in KEYS), None):
            raise InputError(f"A prediction takes no {unknown!r}. {suggest(unknown, KEYS)}")

    @cached_property
    def plan(self) -> WorkloadPlan:
        """Checked as a plan's own workload is, so that a mistake gets the same message."""
        keys = dict(self.keys)
        if "arrival" in keys:
            keys.setdefault("rate", [1])
        tables = {"engines": {"any": {"url": "http://localhost"}}, "workloads": {self.workload.name: keys}}
        return plan_from_tables(tables).workloads[self.workload.name]

    @property
    def slo(self) -> dict[str, float]:
        return self.plan.slo or self.workload.slo

    @property
    def kind(self) -> str:
        if self.plan.trace:
            return "speed"
        if self.plan.concurrency or self.plan.rate:
            return "rate" if self.plan.rate else "concurrency"
        return "concurrency" if "concurrency" in self.workload.traffic.get("load", "concurrency") else "rate"

    @property
    def levels(self) -> list[float]:
        """The loads that were asked for."""
        if self.plan.trace:
            return sorted(set(self.plan.speed or [1]))
        return sorted(set(getattr(self.plan, self.kind))) if self.kind in self.keys else []

    @property
    def changes_lengths(self) -> bool:
        return any(key in self.keys for key in (*_LENGTH_KEYS, "trace"))

    def traffic(self, recorded: Sample, cache_tokens: float, requests: int) -> Traffic:
        """For one entrant, whose template shows in a `recorded` step. A rate is played for so many requests.

        `cache_tokens` is the room that it has for prompts to reuse: 0 if it reuses none, and infinite if not known.
        """
        step = recorded.step
        template = round(((step.prompt_tokens or 0) - (step.prompt_tokens_sent or 0)) / step.requests.ok)
        template = max(template, 0) if step.prompt_tokens_sent else 0
        if self._trace:
            return _of_trace(self._trace, template, cache_tokens)
        conversations = self._conversations(recorded, template, caches=cache_tokens > 0)
        turns = sum(map(len, conversations)) / len(conversations)
        pattern_s = list(itertools.islice(self._arrivals, round(requests / turns))) if self.kind == "rate" else ()
        return Traffic(conversations, self.kind, pattern_s, requests // 10)

    def __str__(self) -> str:
        if self._trace:
            cut = "the first " if len(self._trace.rows) == _TRACE_ROWS else ""
            return f"{cut}{len(self._trace.rows):,} requests of {self._trace.reading.name}"
        plan, process = self.plan, self._arrivals.process.replace("poisson", "random (Poisson)")
        changes = [
            f"prompts of {plan.prompt_tokens.lengths()} tokens" if plan.prompt_tokens else "",
            f"the first {self._prefix:,} tokens of each prompt shared"
            if self._changes_prompts and self._prefix
            else "",
            f"replies of {plan.output_tokens.lengths()} tokens" if plan.output_tokens else "",
            f"{plan.turns} turns" if plan.turns else "",
        ]
        lengths = ", ".join(filter(None, changes)) or "the lengths that were measured"
        return f"{self.workload.name} with {lengths}" + (f", and {process} arrivals" if self.kind == "rate" else "")

    @cached_property
    def _trace(self) -> Trace | None:
        return trace_of(self.plan.model_copy(update={"first_rows": _TRACE_ROWS}), None) if self.plan.trace else None

    @property
    def _arrivals(self) -> Steady:
        own = self.workload.traffic
        burstiness = self.plan.burstiness or own.get("burstiness", Steady.burstiness)
        return Steady(1, self.plan.arrival or own.get("arrival", "poisson"), burstiness, "predict")

    @property
    def _prefix(self) -> int:
        if self.plan.shared_prefix_tokens is None and not self.plan.preset:
            return int(self.workload.traffic.get("shared_prefix_tokens", 0))
        return self.plan.shared_prefix_tokens or 0

    @property
    def _changes_prompts(self) -> bool:
        return bool(self.plan.prompt_tokens or self.plan.shared_prefix_tokens)

    def _conversations(self, recorded: Sample, template: int, caches: bool) -> Sequence[Conversation]:
        if not self.changes_lengths:
            return recorded.conversations
        plan, own = self.plan, self.workload.traffic
        if plan.output_tokens and {*self.keys} & {*_LENGTH_KEYS} == {"output_tokens"}:
            repeated = itertools.islice(itertools.cycle(recorded.conversations), _CONVERSATIONS)
            return [_with_replies(each, plan.output_tokens, index) for index, each in enumerate(repeated)]
        think_ms = 1000 * (own.get("think_s", 0) if plan.think_s is None else plan.think_s)
        firsts = [conversation[0] for conversation in recorded.conversations]
        prefix, sizes = self._prefix, [turn.prompt - template for turn in firsts]
        if self._changes_prompts:
            check_prefix(
                prefix, plan.prompt_tokens.lengths() if plan.prompt_tokens else Lengths.between(min(sizes), max(sizes))
            )
        usual_turns = round(median(map(len, recorded.conversations)))

        def conversation(index: int) -> Conversation:
            turns: list[Turn] = []
            for place in range(plan.turns or (1 if plan.preset else own.get("turns", usual_turns))):
                like = firsts[(index + place) % len(firsts)]
                prompt = _deal(plan.prompt_tokens, f"prompt/{place}", index) or like.prompt - template
                output = _deal(plan.output_tokens, f"output/{place}", index) or like.output
                shared = min(prefix if self.workload.synthetic or plan.preset else prefix or like.cached, prompt - 1)
                if turns:
                    history = turns[-1].prompt + turns[-1].output
                    turns.append(Turn(history + prompt - shared, turns[-1].prompt * caches, output, think_ms))
                else:
                    turns.append(Turn(template + prompt, shared * caches, output))
            return turns

        return [conversation(index) for index in range(_CONVERSATIONS)]


def _deal(lengths: LengthsPlan | None, seed: str, index: int) -> int | None:
    return lengths.lengths().deal(seed, index) if lengths else None


def _with_replies(conversation: Conversation, lengths: LengthsPlan, index: int) -> Conversation:
    """Each reply is part of every later prompt, and is cached from the turn after that."""
    turns, grown, grown_before = [], 0, 0
    for place, turn in enumerate(conversation):
        output = lengths.lengths().deal(f"output/{place}", index)
        prompt = max(turn.prompt + grown, 1)
        cached = min(max(turn.cached + grown_before, 0), prompt - 1) if turn.cached else 0
        turns.append(Turn(prompt, cached, output, turn.think_ms))
        grown, grown_before = grown + output - turn.output, grown
    return turns


def _of_trace(trace: Trace, template: int, cache_tokens: float) -> Traffic:
    """A cache is taken to keep the blocks that it used last, and to drop a prompt's end before its beginning."""
    kept: OrderedDict[int, None] = OrderedDict()
    turns = []
    for row in trace.rows:
        hits = sum(1 for _ in itertools.takewhile(kept.__contains__, row.blocks))
        cached = min(hits * trace.block_tokens, row.prompt_tokens - 1)
        turns.append(Turn(template + row.prompt_tokens, cached, max(row.output_tokens, 1)))
        for block in reversed(row.blocks):
            kept[block] = None
            kept.move_to_end(block)
        while len(kept) * trace.block_tokens > cache_tokens:
            kept.popitem(last=False)
    kept_tokens = len(kept) * trace.block_tokens if any(turn.cached for turn in turns) else 0
    times_s = [row.at_us / 1e6 for row in trace.rows]
    return Traffic([[turn] for turn in turns], "speed", times_s, kept_tokens=kept_tokens)
