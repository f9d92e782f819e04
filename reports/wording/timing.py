"""What the timing models say, and why one says nothing."""

import math

from deadheat.reports import units
from deadheat.reports.fairness.rivals import ranks_by_cost
from deadheat.reports.metrics import metric_at
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.timing import Cause, Doubt, DoubtCode, Lead, Span, TimingModel

_ABOUT_THE_SAME = 0.1
_DOUBTS: dict[DoubtCode, str] = {
    "no_steps": "{entrant} has no timing model, as none of its steps was undisturbed and had a few streamed replies.",
    "no_such_step": "{entrant} has no estimate, as none of its steps on this workload was undisturbed and complete.",
    "unfitted": "{entrant} has no timing model, as fitting one failed with {error}. That is a fault in deadheat.",
    "bursts": "{entrant} has no timing model, as its tokens came several at a time. A buffering proxy, speculation or "
    "hidden reasoning hides the engine's iterations.",
    "replicas": "{entrant} has no timing model, as its replies came from several copies. Race one copy.",
    "fan_out": "{entrant} has no estimate for traffic with fan_out, as a timing model plays one call at a time.",
    "pictures": "{entrant} has no timing model for requests with pictures, as the model has no cost for a picture.",
    "too_few_steps": "{entrant} has no timing model, as checking one takes steps at {needed} or more different "
    "loads or lengths.",
    "poor_fit": "{entrant}'s timing model fits badly: on steps that it was not fitted to, its {field} was typically "
    "{error:.0%} off.",
    "unreported_cache": "{entrant}'s timing model cannot price a prompt, as the prompts shared their beginnings and "
    "the server did not say how much of each it had cached.",
    "other_lengths": "{entrant} was measured with {what} of {measured} tokens, and {asked:,.0f} is too far from that "
    "to estimate. A model is trusted from half to twice the lengths that it has seen.",
    "longer_tail": "{entrant} was measured with {what} of up to {measured:,.0f} tokens, and one in a hundred of these "
    "has {asked:,.0f} or more. A model is trusted up to twice the lengths that it has seen.",
    "cache_too_small": "{entrant} has no estimate at {load}, as it would need to keep {asked:,.0f} tokens of "
    "conversations, and its cache holds {size:,.0f}. The model cannot tell how many of them it would read again.",
    "too_close": "{entrant} has no estimate of its capacity. Even at the lightest load, it is too close to the targets "
    "for the model to tell whether it meets them.",
    "large_sweep": "In a large sweep, only the baseline and the {most} setups that served most have a timing model.",
    "other_target": "{entrant}'s timing model cannot estimate {target}.",
    "more_sequences": "{entrant} would run {asked:,.0f} requests at once, and has been seen with only {seen:,.0f}. It "
    "may have a limit that the model does not know.",
    "unknown_cache_size": "{entrant} would hold {asked:,.0f} tokens at once. It has been seen with {seen:,.0f}, and "
    "did not say how large its cache is, so it may run out.",
}


def word_timing(summary: Summary) -> None:
    for doubt in summary.timing_doubts:
        doubt.sentence = of_doubt(doubt)
    for lead in summary.leads:
        lead.sentence = _of_lead(lead, summary)


def of_doubt(doubt: Doubt) -> str:
    figures = dict(doubt.figures)
    if "field" in figures:
        figures["field"] = metric_at(str(figures["field"])).in_words
    return _DOUBTS[doubt.code].format(entrant=doubt.entrant, **figures)


def _is_sure(summary: Summary, lead: Lead) -> bool:
    return any(v.winner and (v.workload, {*v.entrants}) == (lead.workload, {*lead.entrants}) for v in summary.verdicts)


def _of_lead(lead: Lead, summary: Summary) -> str:
    (leader, other), is_sure = lead.entrants, _is_sure(summary, lead)
    models = {model.entrant: model for model in summary.timing_models}
    outlay = "costs {:.0%} more an hour" if ranks_by_cost(summary.entrants) else "uses {:.0%} more GPUs"
    sequences = f"{lead.sequences:,} requests" if lead.sequences > 1 else "one request"
    facts: dict[Cause, str] = {
        "decoding": f"an iteration with {sequences} takes {_pair(lead, lead.iteration_ms)}",
        "prefill": f"a prompt of {lead.prompt_tokens:,} tokens takes {_pair(lead, lead.prefill_ms)}",
        "scheduling": _of_limits(models[other], models[leader]),
        "price": f"{other} {outlay.format(lead.gains['price'])}",
    }
    if not lead.causes:
        costs_alone = f"In them, {facts['decoding']}, and {facts['prefill']}."
        return f"The timing models do not account for {leader}'s lead over {other}. {costs_alone}"
    first, *more = lead.causes
    opening = f"{leader}'s lead over {other}" if is_sure else f"{leader}'s unconfirmed lead over {other}"
    said = [f"{opening} comes {'mostly ' if more else ''}from {first}: {facts[first]}."]
    said += [f"Some comes from {cause}: {facts[cause]}." for cause in more]
    costs: dict[Cause, Span] = {"decoding": lead.iteration_ms, "prefill": lead.prefill_ms}
    for cause, (ours, theirs) in costs.items():
        if cause in lead.causes:
            continue
        if math.isclose(ours, theirs, rel_tol=_ABOUT_THE_SAME):
            said.append(f"Their {cause} costs about the same.")
        elif theirs < ours:
            said.append(f"{other} is quicker at {cause}: {facts[cause]}.")
    return " ".join([*said, *_of_other_prompts(lead)])


def _pair(lead: Lead, times_ms: Span) -> str:
    ours, theirs = map(units.duration_ms, times_ms)
    return f"{ours} on {lead.entrants[0]} and {theirs} on {lead.entrants[1]}"


def _of_limits(model: TimingModel, leaders: TimingModel) -> str:
    sequences, cache = model.max_sequences or math.inf, model.kv_cache_tokens or math.inf
    if sequences <= model.seen_sequences and sequences < (leaders.max_sequences or math.inf):
        return f"{model.entrant} runs at most {model.max_sequences:,} requests at once, and queues the rest"
    if 0.8 * cache < model.seen_context_tokens and cache < (leaders.kv_cache_tokens or math.inf):
        return f"{model.entrant}'s cache is full at about {model.kv_cache_tokens:,} tokens"
    return "they differ in how they fit new prompts between their iterations"


def _of_other_prompts(lead: Lead) -> list[str]:
    if not lead.holds_for_prompt_tokens:
        return []
    (leader, other), (shortest, longest) = lead.entrants, lead.holds_for_prompt_tokens
    changes = [
        f"{'shorter' if abs(at - shortest) < abs(at - longest) else 'longer'} than about {at:,} tokens"
        for at in lead.changes_hands_at_prompt_tokens
    ]
    if changes:
        return [f"By this estimate, {other} would lead with prompts {' or '.join(changes)}."]
    return [f"By this estimate, {leader} stays level or ahead with prompts of {shortest:,} to {longest:,} tokens."]
