"""Was it a fair race? Each check says what was seen and, if it failed, what to change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from deadheat.reports import units
from deadheat.reports.fairness import pictures
from deadheat.reports.fairness.pairing import MeanLengths, Sent, by_entrant, compare_work
from deadheat.reports.fairness.rivals import count_alike, work_pairs
from deadheat.reports.metrics import parse_targets
from deadheat.reports.steps.bracket import bracket, curve, is_sure
from deadheat.reports.steps.inputs import tolerated_gap
from deadheat.reports.steps.targets import requests_for
from deadheat.reports.store.run import Entrant, Launch, Workload
from deadheat.reports.store.summary import FLAGS, Check, Step

# A check that fails when any step has the flag: its name, the flag, what passing means, and the advice.
_FLAG_CHECKS = [
    (
        "client",
        "client_limited",
        "The load generator was never at its limit.",
        "Give it cores of its own (client_cpus, engine_cpus), more load_workers, or another machine.",
    ),
    (
        "cache",
        "cached_prompts",
        "No server reported cache hits that the workload did not ask for.",
        "Set prefix_caching = false, and give each entrant a server of its own.",
    ),
    (
        "cap",
        "cap_ignored",
        "Every server kept to the output cap.",
        "Set output_tokens to a cap that the server obeys.",
    ),
    (
        "prompt",
        "prompt_rewritten",
        "No server's prompt count was far from deadheat's own.",
        "Check its context limit, chat template and system prompt, and that the tokenizer is the model's.",
    ),
    (
        "thinking",
        "still_reasoning",
        "No entrant was seen to reason, as thinking = false asks.",
        "Use the engine's own adapter, check that the model's template can turn reasoning off, or send the field "
        "that it needs in extra_body.",
    ),
    ("streaming", "buffered", "Tokens arrived one by one.", "Turn off buffering in any proxy on the way."),
    (
        "token_counts",
        "estimated_tokens",
        "Token counts are the servers' own.",
        "Have it send usage, or give the model's tokenizer for a closer estimate.",
    ),
]


_OF_STREAMS = {"cap", "streaming", "token_counts"}


def run_checks(
    workload: Workload,
    entrants: Sequence[Entrant],
    steps: Sequence[Step],
    groups: Sequence[Sequence[Sent]],
    launches: Sequence[Launch] = (),
) -> list[Check]:
    """`steps` are the workload's complete steps, and `groups` those that pair up."""
    checks = [
        *_same_traffic(workload, steps, groups),
        *_same_work(workload, entrants, groups, launches),
        *pictures.pictures_counted(workload, steps, launches),
        *_counted_inputs(workload, steps),
        *_rough_counts(workload, steps),
        *_enough_requests(workload, steps),
    ]
    for name, flag, fine, advice in _FLAG_CHECKS:
        if name == "thinking" and workload.thinking is not False:
            continue
        if name in _OF_STREAMS and not workload.yardstick.streams:
            continue
        faulty = list(dict.fromkeys(step.entrant for step in steps if flag in step.flags))
        message = f"{units.some(faulty)}: {FLAGS[flag]} {advice}" if faulty else fine
        checks.append(Check(name=name, workload=workload.name, passed=not faulty, message=message, entrants=faulty))
    return checks


def _same_traffic(workload: Workload, steps: Sequence[Step], groups: Sequence[Sequence[Sent]]) -> Iterator[Check]:
    hashes = {step.id: step.traffic_hash for step in steps}
    hashed = ([record for record, _ in group if hashes[record.id]] for group in groups)
    shared = [group for group in hashed if len(group) > 1]
    differing = [group for group in shared if len({hashes[record.id] for record in group}) > 1]
    every_step = f"all {len(shared)} shared steps" if len(shared) > 1 else "the one shared step"
    if shared:
        yield Check(
            name="same_traffic",
            workload=workload.name,
            passed=not differing,
            entrants=list(dict.fromkeys(record.entrant for group in differing for record in group)),
            message=f"The requests differed in {len(differing)} of {len(shared)} shared steps. Run the race "
            "afresh, with one version of deadheat and unchanged files."
            if differing
            else f"The requests' hashes agree in {every_step}.",
        )


def _same_work(
    workload: Workload, entrants: Sequence[Entrant], groups: Sequence[Sequence[Sent]], launches: Sequence[Launch]
) -> Iterator[Check]:
    records, sent = {entrant.id: entrant for entrant in entrants}, by_entrant(groups)
    compared, unequal = {}, {}
    for first, second in work_pairs([entrant for entrant in entrants if entrant.id in sent]):
        alike = count_alike(records[first], records[second])
        lengths = compare_work(sent[first], sent[second], workload.batch, about_reasoning=workload.is_about_reasoning)
        compared[first, second] = [found for found in lengths if alike or found.what in ("output", "reasoning")]
        tiling = [*pictures.unequal_tiling(workload, launches, first, second)] if alike else []
        unequal[first, second] = tiling + [
            describe_unequal(first, second, found, workload)
            for found in compared[first, second]
            if found.unequal and not (tiling and found.what == "prompt")
        ]
    for pair, sentences in unequal.items():
        if message := " ".join(sentences):
            yield Check(name="same_work", workload=workload.name, passed=False, message=message, entrants=[*pair])
    if any(compared.values()) and not any(unequal.values()):
        message = "On the same requests, no prompt or output length differs by over 5% beyond sampling error."
        if workload.batch:
            message = "On the same requests, the servers' counts differ by no more than special tokens and 2%."
        yield Check(name="same_work", workload=workload.name, passed=True, message=message)


def _counted_inputs(workload: Workload, steps: Sequence[Step]) -> Iterator[Check]:
    silent = list(dict.fromkeys(step.entrant for step in steps if step.requests.ok and not step.prompt_tokens))
    if workload.batch and silent:
        message = (
            f"{units.some(silent)}: the server gave no token count, so it would not show if it cut long inputs. "
            "Make sure that the longest is within its limit."
        )
        yield Check(name="counted_inputs", workload=workload.name, passed=False, message=message, entrants=silent)


def _rough_counts(workload: Workload, steps: Sequence[Step]) -> Iterator[Check]:
    """A throughput of prompt tokens rests on our own count, which is a guess if there is no tokenizer."""
    counted = [step for step in steps if step.prompt_tokens and step.prompt_tokens_sent]
    if workload.tokenizer or not (workload.batch and counted):
        return
    requests = sum(step.requests.ok for step in counted)
    ours = sum(step.prompt_tokens_sent or 0 for step in counted) / requests
    theirs = sum(step.prompt_tokens or 0 for step in counted) / requests
    if abs(theirs - ours) > tolerated_gap(ours, workload.batch):
        message = (
            f"With no tokenizer, a request was taken as {ours:,.0f} tokens, and the servers counted {theirs:,.0f}. "
            f"Figures in tokens are that far off, but leads and figures in {workload.yardstick.input}s are not. "
            "Give the model's tokenizer."
        )
        yield Check(name="token_counts", workload=workload.name, passed=False, message=message)


def _enough_requests(workload: Workload, steps: Sequence[Step]) -> Iterator[Check]:
    if not workload.slo:
        return
    launches = defaultdict(list)
    for step in steps:
        launches[step.entrant, step.round].append(step)
    ends = (end for own in launches.values() for end in bracket(curve(own)) if end)
    faulty = list(dict.fromkeys(end.entrant for end in ends if not is_sure(end)))
    targets = parse_targets(workload.slo)
    needed = f"{requests_for(targets)} requests"
    if conversations := requests_for([target for target in targets if target.latency.of_conversations]):
        needed += f" and {conversations} conversations"
    message = (
        f"{units.some(faulty)}: a step next to its capacity had under the {needed} that the targets need, "
        "or tokens that were buffered or not streamed. Raise max_seconds, shorten the requests, or "
        "choose a lower percentile."
        if faulty
        else "The steps on either side of capacity had enough requests for the targets' percentiles."
    )
    yield Check(name="samples", workload=workload.name, passed=not faulty, message=message, entrants=faulty)


def describe_unequal(first: str, second: str, found: MeanLengths, workload: Workload) -> str:
    if found.what == "input":
        return (
            f"Unequal work: on the same {found.requests} requests {first} counted {found.first:,.0f} tokens an input "
            f"and {second} {found.second:,.0f}, so {first if found.first < found.second else second} may cut long "
            "inputs. Shorten them until both read them whole, or give both the same limit and the same model."
        )
    if found.what == "prompt":
        otherwise = f". {pictures.ADVICE}" if workload.pictures else ', or use api = "completions".'
        return (
            f"Unequal work: on the same {found.requests} requests {first} counted {found.first:,.0f} prompt "
            f"tokens each and {second} {found.second:,.0f}. Give both the same chat template and system "
            f"prompt{otherwise}"
        )
    if found.what == "reasoning":
        return (
            f"Unequal work: on the same {found.requests} requests {first} reasoned for {found.first:,.0f} tokens "
            f"each and {second} for {found.second:,.0f}. Set `thinking` in the workload, and give both the same "
            "chat template and a reasoning parser."
        )
    return (
        f"Unequal work: on the same {found.requests} requests {first} wrote {found.first:,.0f} tokens each "
        f"({found.first / found.cap:.0%} of the cap) and {second} {found.second:,.0f} "
        f"({found.second / found.cap:.0%} of the cap). Lower output_tokens until both reach it, and set "
        "ignore_eos only if both honour it."
    )
