"""Rules about a limit that holds an engine back before its hardware does."""

import math

from deadheat.reports import units
from deadheat.reports.diagnosis.case import Case, Change
from deadheat.reports.store.readings import Finding
from deadheat.reports.store.summary import Step

_FULL = 0.95
_ROOM_TO_SPARE = 0.85
_A_QUEUE = 0.5
_NO_HITS = 0.05
_NO_GAIN = 0.8


def kv_cache_full(case: Case) -> Finding | None:
    for step in case.steps:
        if not (seen := _cache_filled(step) or _cache_spoken_for(case, step)):
            continue
        used = step.gpu.memory_share if step.gpu else case.entrant.gpu_count and case.setting("memory_share")
        if used and used < _ROOM_TO_SPARE and "memory_share" in case.launch.flags:
            return case.found(
                "memory_share",
                step,
                evidence=f"{seen}, while only {units.share(used)} of GPU memory was given to it",
                cause="The memory share is too low.",
                change=Change("memory_share", 0.92, "Give the engine more of the GPU's memory."),
            )
        halved = Change("kv_dtype", "fp8", "Store it in FP8 and check accuracy after, or give it more memory.")
        return case.found(
            "kv_cache_full",
            step,
            evidence=seen,
            cause="The KV cache is too small for this load.",
            advice="Give it more memory.",
            change=None if "8" in str(case.setting("kv_dtype")) else halved,
        )
    return None


def _cache_filled(step: Step) -> str | None:
    server = step.server
    if not server or not (server.preemptions or ((server.kv_cache_max or 0) >= _FULL and server.waiting_max)):
        return None
    seen = [f"the KV cache reached {units.share(server.kv_cache_max)}"] if server.kv_cache_max else []
    seen += [f"{server.preemptions:,} requests were preempted"] if server.preemptions else []
    return " and ".join(seen)


def _cache_spoken_for(case: Case, step: Step) -> str | None:
    """An engine may hold room for each reply to come, and so keep requests out of a cache that never looks full."""
    server, size, done = step.server, case.launch.facts.get("kv_cache_tokens"), step.requests.ok
    if not (server and server.running_max and isinstance(size, int) and step.prompt_tokens and step.output_tokens):
        return None
    running = server.running_max / case.entrant.replicas
    if (server.waiting_mean or 0) < _A_QUEUE or running >= (case.setting("max_sequences") or math.inf):
        return None
    prompt, output = step.prompt_tokens / done, step.output_tokens / done
    prompts = running * prompt
    if server.kv_cache_max is not None:
        prompts = min(prompts, server.kv_cache_max * size)  # A shared prefix is held once.
    elif case.workload.shares_prefixes:
        return None
    one_more = prompt * (1 - (step.cached_share or 0)) + output
    if prompts + running * output + one_more < _FULL * size:
        return None
    return (
        f"{units.number(server.waiting_mean)} requests waited while {running:,.0f} ran, and at {prompt + output:,.0f} "
        f"tokens each with their replies, those left no room for more in a KV cache of {size:,} tokens"
    )


def sequence_cap(case: Case) -> Finding | None:
    for step in reversed(case.steps):
        server = step.server
        if (
            not server
            or not server.running_max
            or (server.running_at_max_share or 0) < 0.5
            or (server.waiting_mean or 0) < _A_QUEUE
            or _cache_spoken_for(case, step)
        ):
            continue
        replicas = case.entrant.replicas  # The readings are their sum, and the setting is each one's.
        cap, cache = round(server.running_max / replicas), server.kv_cache_max
        asked = step.client.peak_open / replicas if step.client else 0
        asked *= case.workload.batch or 1  # An engine runs each input as a request of its own.
        if cap < _FULL * (case.setting("max_sequences") or 0) or cap > 0.8 * asked:  # Prefill alone queues a few.
            continue
        # Every request waits for the pass in hand to end, which is a large share of a short reply's life.
        share_waiting = (server.waiting_mean or 0) / (asked * replicas)
        if step.output_tokens and share_waiting < 2 * step.requests.ok / step.output_tokens:
            continue
        # With no figure for the cache, only the setting itself tells a cap from a full cache.
        if case.setting("max_sequences") == cap if cache is None else cache < 0.9 and not server.preemptions:
            wanted = cap + round((server.waiting_max or 0) / replicas or cap)
            # No more than the cache holds, or than an iteration has tokens for.
            wanted = min(wanted, int(cap / cache) if cache else wanted, case.setting("batch_tokens") or wanted)
            room = f" and the KV cache was at most {units.share(cache)} full" if cache is not None else ""
            return case.found(
                "max_sequences",
                step,
                evidence=f"running requests stayed at {cap}{' a replica' if replicas > 1 else ''} while "
                f"{units.number(server.waiting_mean)} waited{room}",
                cause="The cap on sequences is too low.",
                change=Change("max_sequences", wanted, "Let more requests run at once.") if wanted > cap else None,
            )
    return None


def prefix_caching_off(case: Case) -> Finding | None:
    if not (case.workload.shares_prefixes and case.workload.synthetic):  # A file's rows may share nothing.
        return None
    shares = (
        share
        for step in case.steps
        for share in (step.cached_share, step.server.prefix_hit_rate if step.server else None)
    )
    hits, probe = max((share for share in shares if share is not None), default=None), case.launch.prefix_probe
    if (hits or 0) >= _NO_HITS or (probe and probe.cached_ttft_ms < _NO_GAIN * probe.unique_ttft_ms):
        return None
    if case.setting("prefix_caching") is True or (hits is None and not probe):
        return None
    seen = [f"{units.share(hits)} of prompt tokens were cache hits"] if hits is not None else []
    if probe:
        again, new = units.duration_ms(probe.cached_ttft_ms), units.duration_ms(probe.unique_ttft_ms)
        seen.append(f"a prompt sent again took {again} to its first token, against {new} when new")
    return case.found(
        "prefix_caching",
        None,
        evidence=f"the prompts share prefixes, but {' and '.join(seen)}",
        cause="Prefix caching is off.",
        change=Change("prefix_caching", True, "Turn it on."),
    )


def admission_limit(case: Case) -> Finding | None:
    if not (step := next((step for step in case.steps if step.refused_at_open), None)):
        return None
    return case.found(
        "admission_limit",
        step,
        evidence=f"{step.requests.failed:,} failed, with refusals whenever {step.refused_at_open:,} were open",
        cause="The engine, or a gateway in front of it, admits no more than that.",
        advice=step.advice[0] if step.advice else "Raise that limit, so that requests queue instead.",
    )


def queueing(case: Case) -> Finding | None:
    for step in case.steps:
        queue_ms, rest_ms = (step.server.queue_ms, step.server.ttft_less_queue_ms) if step.server else (None, None)
        if queue_ms and rest_ms is not None and queue_ms > rest_ms:
            waited, whole = units.duration_ms(queue_ms), units.duration_ms(queue_ms + rest_ms)
            return case.found(
                "queueing",
                step,
                evidence=f"requests spent {waited} in the engine's queue, of a mean TTFT of {whole}",
                cause="The wait is for capacity, not for the model.",
                advice="Serve this load with more replicas, or keep each below it.",
            )
    return None
