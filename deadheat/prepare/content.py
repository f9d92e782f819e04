"""From a workload's content keys to its traffic. Files are read here, before any engine starts."""

import dataclasses
from collections.abc import Callable, Sequence

from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.common.pictures import Pictures
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.files.common.reading import Percentiles
from deadheat.loadgen.files.prompts.rows import PromptFile
from deadheat.loadgen.files.traces.rows import Trace
from deadheat.loadgen.schedule.steps import Arrivals
from deadheat.loadgen.workloads.from_file import FileTraffic
from deadheat.loadgen.workloads.from_trace import TraceTraffic
from deadheat.loadgen.workloads.mix import Mix, WithExtras, WithThinking
from deadheat.loadgen.workloads.mosaic import Mosaic, WithMosaics
from deadheat.loadgen.workloads.prose import Prose
from deadheat.loadgen.workloads.synthetic import SyntheticTraffic
from deadheat.loadgen.workloads.traffic import Seeds, Traffic
from deadheat.plan.content import ContentPlan
from deadheat.plan.lengths import LengthsPlan
from deadheat.plan.workload import WorkloadPlan

_PILOT_SHARE = 0.95
_OWN_TOKENS = 8  # After a shared prefix, it takes about this many to make a prompt unlike any other.


@dataclasses.dataclass(frozen=True)
class Spread:
    """The mean of some lengths, and roughly the range that four in five lie in."""

    mean: float
    low: float
    high: float

    @staticmethod
    def dealt(lengths: Lengths) -> "Spread":
        return Spread(lengths.mean, lengths.quantile(0.1), lengths.quantile(0.9))

    @staticmethod
    def read(lengths: Percentiles) -> "Spread":
        """Short ones are taken to lie below the median by the factor that long ones lie above it."""
        return Spread(lengths.mean, lengths.p50**2 / max(lengths.p90, 1), lengths.p90)

    @staticmethod
    def mixed(parts: Sequence[tuple[float, "Spread"]]) -> "Spread":
        """Each part comes with its share."""
        present = [part for share, part in parts if share]
        mean = sum(share * part.mean for share, part in parts)
        return Spread(mean, min(part.low for part in present), max(part.high for part in present))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Content:
    traffic: Callable[[Seeds], Traffic]
    description: str
    longest_prompt: int
    longest_output: int
    longest_request: int
    prompts: Spread
    """Of a synthetic conversation, the first."""
    outputs: Spread
    pilot_tokens: int | None = None
    """The length of a timed step's first reply, if replies vary and any prompt has room for a long one."""
    has_lengths: bool = True
    """Whether any reply has a length to reach, and not only a cap to stay within."""
    highest_temperature: float = 0.0
    """Of those that a file's rows bring."""
    synthetic: bool = True
    shares_prefixes: bool = False
    features: frozenset[str] = frozenset()
    options: frozenset[str] = frozenset()
    """The further fields that the plan or a file's rows put in their requests."""
    loras: frozenset[str] = frozenset()
    pictures: frozenset[tuple[Pictures, int]] = frozenset()
    """Those of its heaviest requests, each with the request's other tokens. The lengths above leave pictures out."""
    notes: tuple[str, ...] = ()
    digest: str = ""
    """Of the files' content."""
    file_rows: int | None = None
    """After so many rows, a prompt file starts again."""
    rows_per_request: int = 1
    trace: Callable[[float], Arrivals] | None = None
    trace_s: float = 0.0

    @property
    def mean_output(self) -> float:
        return self.outputs.mean


@dataclasses.dataclass(frozen=True, kw_only=True)
class ContentMaker:
    workload: WorkloadPlan
    tokenizer: Tokenizer
    prose: Prose
    max_context: int | None
    ignore_eos: bool

    def make(self) -> Content:
        if not (mix := self.workload.mix):
            return self._part(self.workload)
        parts = {name: self._part(part) for name, part in mix.items()}
        total = sum(part.weight for part in mix.values())
        weights = {name: part.weight / total for name, part in mix.items()}
        each = parts.values()

        def traffic(seeds: Seeds) -> Traffic:
            own = {name: Seeds(f"{seeds.lengths}/{name}", f"{seeds.text}/{name}") for name in parts}
            return Mix({name: part.traffic(own[name]) for name, part in parts.items()}, weights)

        return Content(
            traffic=traffic,
            description="; ".join(f"{weights[name]:.0%} {name}: {part.description}" for name, part in parts.items()),
            longest_prompt=max(part.longest_prompt for part in each),
            longest_output=max(part.longest_output for part in each),
            longest_request=max(part.longest_request for part in each),
            prompts=Spread.mixed([(weights[name], part.prompts) for name, part in parts.items()]),
            outputs=Spread.mixed([(weights[name], part.outputs) for name, part in parts.items()]),
            has_lengths=any(part.has_lengths for part in each),
            highest_temperature=max(part.highest_temperature for part in each),
            options=frozenset().union(*(part.options for part in each)),
            synthetic=any(part.synthetic for part in each),
            shares_prefixes=any(part.shares_prefixes for part in each),
            features=frozenset().union(*(part.features for part in each)),
            loras=frozenset().union(*(part.loras for part in each)),
            pictures=frozenset().union(*(part.pictures for part in each)),
            notes=tuple(note for part in each for note in part.notes),
            digest="".join(part.digest for part in each),
            file_rows=min((part.file_rows for part in each if part.file_rows), default=None),
        )

    def _part(self, plan: ContentPlan) -> Content:
        if self.workload.trace:
            content = self._trace()
        else:
            content = self._file(plan, plan.file) if plan.file else self._synthetic(plan)
        if (plan.turns or 1) > 1:
            pause = f", {plan.think_s:g} s apart" if plan.think_s else ""
            calls = f", each after the first as {plan.fan_out} calls at once" if (plan.fan_out or 1) > 1 else ""
            turns = f"in {plan.turns} turns{pause}{calls}"
            content = dataclasses.replace(content, description=f"{content.description}, {turns}")
        return _with_extras(_with_thinking(_with_images(content, plan), self.workload.thinking), plan)

    def _synthetic(self, plan: ContentPlan) -> Content:
        prompt, output = _lengths(plan.prompt_tokens, 512), _lengths(plan.output_tokens, 256)
        prefix, groups, turns = plan.shared_prefix_tokens or 0, plan.shared_prefix_groups or 1, plan.turns or 1
        check_prefix(prefix, prompt)
        if prefix:
            prompt = dataclasses.replace(prompt, low=max(prompt.low, prefix + _OWN_TOKENS))
        in_groups = f" in {groups} groups" if groups > 1 else ""
        shared = f", the first {prefix:,} shared{in_groups}" if prefix else ""
        longest = prefix + turns * (prompt.high - prefix + output.high)
        return Content(
            traffic=lambda seeds: SyntheticTraffic(
                prose=self.prose,
                seeds=seeds,
                api=self.workload.api,
                prompt_tokens=prompt,
                output_tokens=output,
                temperature=self.workload.temperature,
                ignore_eos=self.ignore_eos,
                prefix_tokens=prefix,
                prefix_groups=groups,
                turns=turns,
                fan_out=plan.fan_out or 1,
                think_s=plan.think_s or 0.0,
            ),
            description=f"synthetic prose, {prompt} tokens in{shared} and {output} out",
            longest_prompt=longest - output.high,
            longest_output=output.high,
            longest_request=longest,
            prompts=Spread.dealt(prompt),
            outputs=Spread.dealt(output),
            pilot_tokens=output.quantile(_PILOT_SHARE) if turns == 1 and output.low < output.high else None,
            shares_prefixes=bool(prefix) or turns > 1,
        )

    def _file(self, plan: ContentPlan, source: str) -> Content:
        from deadheat.loadgen.files.prompts.read import read_prompts

        output = _lengths(plan.output_tokens, 256)
        prompts = read_prompts(
            source,
            api=self.workload.api,
            tokenizer=self.tokenizer,
            output_tokens=output,
            own_caps=not plan.output_tokens,
            columns=[plan.column] if isinstance(plan.column, str) else plan.column or [],
            system=plan.system,
            turns=plan.turns or 1,
            first_rows=plan.first_rows,
            max_skipped=plan.max_skipped,
            encoding=plan.encoding,
            max_context=self.max_context,
            reuse=bool(plan.reuse),
        )
        reading, force_caps = prompts.reading, self.workload.ignore_eos is True
        caps, own_share = reading.output_tokens, prompts.rows_with_caps / reading.rows
        own_outputs = [(own_share, Spread.read(caps))] if caps else []
        return Content(
            traffic=lambda seeds: FileTraffic(
                prompts=prompts,
                prose=self.prose,
                seeds=seeds,
                output_tokens=output,
                temperature=self.workload.temperature,
                ignore_eos=self.ignore_eos,
                force_caps=force_caps,
                shuffle=plan.shuffle is not False,
                reuse=bool(plan.reuse),
                think_s=plan.think_s or 0.0,
            ),
            description=f"{reading.rows:,} prompts from {reading.name}, {_replies(prompts, output, force_caps)}",
            longest_prompt=reading.prompt_tokens.max,
            longest_output=max(caps.max if caps else 0, output.high if own_share < 1 else 0),
            longest_request=reading.longest_request,
            prompts=Spread.read(reading.prompt_tokens),
            outputs=Spread.mixed([*own_outputs, (1 - own_share, Spread.dealt(output))]),
            has_lengths=force_caps or prompts.rows_with_lengths > 0,
            highest_temperature=prompts.highest_temperature or 0.0,
            synthetic=False,
            shares_prefixes=True,
            features=frozenset(prompts.features),
            options=frozenset(prompts.options),
            pictures=frozenset(prompts.pictures.items()),
            notes=(*reading.lines(), *prompts.notes),
            digest=reading.digest,
            file_rows=reading.rows,
        )

    def _trace(self) -> Content:
        plan = self.workload
        trace = trace_of(plan, self.max_context)
        reading = trace.reading
        assert reading.output_tokens is not None
        return Content(
            traffic=lambda seeds: TraceTraffic(
                trace=trace,
                prose=self.prose,
                seeds=seeds,
                api=plan.api,
                temperature=plan.temperature,
                ignore_eos=self.ignore_eos,
            ),
            description=f"{reading.rows:,} requests over {trace.duration_s:,.1f} s from {reading.name}",
            longest_prompt=reading.prompt_tokens.max,
            longest_output=reading.output_tokens.max,
            longest_request=reading.longest_request,
            prompts=Spread.read(reading.prompt_tokens),
            outputs=Spread.read(reading.output_tokens),
            shares_prefixes=trace.shares_prefixes,
            notes=tuple(reading.lines()),
            digest=reading.digest,
            trace=trace.arrivals,
            trace_s=trace.duration_s,
        )


def check_prefix(prefix: int, prompt: Lengths) -> None:
    if prefix and prefix + _OWN_TOKENS > (prompt.mean if prompt.stdev else prompt.low):
        raise InputError(
            f"prompt_tokens ({prompt}) counts the shared prefix ({prefix:,}) too, and must leave at least "
            f"{_OWN_TOKENS} tokens after it. Raise prompt_tokens."
        )


def trace_of(plan: WorkloadPlan, max_context: int | None) -> Trace:
    from deadheat.loadgen.files.traces.read import read_trace

    assert plan.trace
    return read_trace(
        plan.trace,
        columns={str(role): name for role, name in (plan.columns or {}).items()},
        time_unit=plan.time_unit,
        day_first=plan.day_first,
        timezone=plan.timezone,
        time_format=plan.time_format,
        block_tokens=plan.block_tokens,
        max_skipped=plan.max_skipped,
        encoding=plan.encoding,
        from_s=plan.from_s,
        to_s=(plan.from_s or 0) + plan.seconds if plan.seconds else plan.to_s,
        first_rows=plan.first_rows or plan.requests,
        max_context=max_context,
    )


def _lengths(given: LengthsPlan | None, default: int) -> Lengths:
    return given.lengths() if given else Lengths.between(default, default)


def _replies(prompts: PromptFile, output: Lengths, force_caps: bool) -> str:
    all_are_lengths = force_caps or prompts.rows_with_lengths == len(prompts.rows)
    if not prompts.rows_with_caps:
        return f"{output} out" if all_are_lengths else f"up to {output} out"
    own = "its own output lengths" if all_are_lengths else "its own caps"
    return own if prompts.rows_with_caps == len(prompts.rows) else f"{own} or else up to {output} out"


def _with_thinking(content: Content, thinking: bool | None) -> Content:
    if thinking is None:
        return content
    if own := sorted(content.options & {"reasoning_effort", "thinking"}):  # Engines differ in which they would obey.
        raise InputError(f"The prompt file's rows set {own[0]}, and the workload sets `thinking`. Remove one.")
    return dataclasses.replace(
        content,
        traffic=lambda seeds: WithThinking(content.traffic(seeds), thinking),
        description=f"{content.description}, thinking {'on' if thinking else 'off'}",
    )


def _with_images(content: Content, plan: ContentPlan) -> Content:
    if not plan.images:
        return content
    pictures, mosaic = plan.images.pictures(), Mosaic(plan.images.width, plan.images.height)
    return dataclasses.replace(
        content,
        traffic=lambda seeds: WithMosaics(content.traffic(seeds), pictures, mosaic, seeds.text),
        description=f"{content.description}, with {pictures}",
        pictures=frozenset({(plan.images.pictures(plan.turns or 1), content.longest_request)}),
    )


def _with_extras(content: Content, plan: ContentPlan) -> Content:
    schema = plan.json_schema and {"type": "json_schema", "json_schema": {"name": "answer", "schema": plan.json_schema}}
    given = {"tools": plan.tools, "tool_choice": plan.tool_choice, "response_format": schema}
    options = {name: value for name, value in given.items() if value}
    if not options and not plan.lora:
        return content
    features = [name for name in ("tools", "json_schema") if getattr(plan, name)]
    extras = [*features, *(f"LoRA {name}" for name in plan.lora or ())]
    return dataclasses.replace(
        content,
        traffic=lambda seeds: WithExtras(content.traffic(seeds), options, plan.lora or {}),
        description=f"{content.description}, with {', '.join(extras)}",
        shares_prefixes=content.shares_prefixes or bool(plan.tools),
        features=content.features | set(features),
        options=content.options | set(options),
        loras=frozenset(plan.lora or ()),
    )
