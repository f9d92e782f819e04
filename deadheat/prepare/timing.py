"""Which steps of other lengths a race adds, so that the costs of prompts, sequences and context can be told apart."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from deadheat.engines.model.architecture import UnaccountedError
from deadheat.plan.lengths import TEMPLATE_TOKENS
from deadheat.prepare.content import Spread
from deadheat.prepare.entrants import PreparedEntrant
from deadheat.prepare.rules import Rules
from deadheat.prepare.sizing import settings_in_force
from deadheat.prepare.workloads import PreparedWorkload

_BUDGET_SHARE = 0.1
_WIDE = 3  # Lengths that differ by this factor tell the costs apart without help.
_FEW_USERS, _MORE_USERS = 4, 12
_FEWEST_TOKENS = 8
LONGEST_WINDOW_S = 10.0


@dataclass(frozen=True)
class TimingStep:
    users: int
    """The most. A slow engine gets fewer."""
    prompt_tokens: int
    output_tokens: int


@dataclass(frozen=True, kw_only=True)
class Timing:
    entrants: frozenset[str]
    """Those that the race starts. A running server may charge by the token, so it gets only the plan's traffic."""
    steps: tuple[TimingStep, ...]
    """Of other lengths."""
    alone: TimingStep
    """For an entrant that has had no step of one user."""
    round: int
    """The last that is sure to be run."""
    most_s: float
    """For all entrants together."""


def plan_timing(
    rules: Rules, workloads: Sequence[PreparedWorkload], entrants: Sequence[PreparedEntrant]
) -> Timing | None:
    started = [entrant for entrant in entrants if not entrant.spec.endpoint]
    if not (rules.budget_s and started) or any(workload.as_listed for workload in workloads):
        return None
    if workloads[0].demand.work != "generate" or workloads[0].content.pictures:  # The model is one of text alone.
        return None
    if all(workload.record.unmodelled for workload in workloads):  # No model would be asked about them.
        return None
    room, first = min(map(_room, started)), workloads[0].content
    prompt, output = round(first.prompts.mean), round(first.outputs.mean)
    short_prompt, short_output = max(prompt // 2, _FEWEST_TOKENS), max(output // 2, _FEWEST_TOKENS)
    slots = min(e.spec.settings.max_sequences or e.spec.demand.top_concurrency for e in started)
    more = min(_MORE_USERS, slots, *(workload.most_open for workload in workloads))
    few = min(_FEW_USERS, max(more // 2, 1))
    steps = []
    if not _is_wide([workload.content.prompts for workload in workloads]):
        steps.append(TimingStep(few, min(2 * prompt, room - short_output), short_output))
    if not _is_wide([workload.content.outputs for workload in workloads]):
        steps.append(TimingStep(more, short_prompt, min(2 * output, room - short_prompt)))
    return Timing(
        entrants=frozenset(entrant.spec.id for entrant in started),
        steps=tuple(step for step in steps if min(step.prompt_tokens, step.output_tokens) > 0),
        alone=TimingStep(1, prompt, output),
        round=min(2, rules.most_rounds or 2),
        most_s=_BUDGET_SHARE * rules.budget_s,
    )


def _is_wide(spreads: Sequence[Spread]) -> bool:
    return max(spread.high for spread in spreads) >= _WIDE * min(spread.low for spread in spreads)


def _room(entrant: PreparedEntrant) -> int:
    """For a prompt and its reply. If the context is not known, only the plan's longest request is sure to fit."""
    spec, context = entrant.spec, None
    with contextlib.suppress(UnaccountedError):
        context = settings_in_force(entrant.adapter, spec).max_context
        context = context or (spec.model_config or {}).get("max_position_embeddings")
    if not isinstance(context, int):
        return spec.demand.request_tokens
    # The engine's tokenizer may count more than ours.
    return max(int(0.95 * context) - TEMPLATE_TOKENS, min(spec.demand.request_tokens, context - TEMPLATE_TOKENS))
