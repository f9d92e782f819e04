"""Rules about which part of the machine is the bottleneck."""

from deadheat.reports import units
from deadheat.reports.diagnosis.case import Case, Change
from deadheat.reports.metrics import parse_targets
from deadheat.reports.store.readings import Finding
from deadheat.reports.store.summary import Step

_STALL_TIMES_USUAL = 5
_NOTICEABLE_STALL_MS = 100
_SMALLEST_CHUNK, _LARGEST_CHUNK = 32, 512


def interconnect(case: Case) -> Finding | None:
    if case.launch.interconnect != "pcie" or (shards := case.setting("tensor_parallel") or 1) < 2:
        return None
    return case.found(
        "interconnect",
        None,
        evidence=f"the model is split over {shards} GPUs that are joined by PCIe, not NVLink",
        cause="Each layer waits for the interconnect.",
        change=Change("tensor_parallel", 1, "If the model fits on one GPU, race one copy on each instead."),
    )


def memory_bound(case: Case) -> Finding | None:
    step = case.steps[-1]
    efficiency, ttft_ms, e2e_ms = step.efficiency, step.ttft_ms.mean, step.e2e_ms.mean
    if not (efficiency and ttft_ms and e2e_ms and efficiency.bandwidth_share and efficiency.flops_share):
        return None
    if ttft_ms > 0.3 * e2e_ms or efficiency.bandwidth_share < 0.6 or efficiency.flops_share > 0.25:
        return None
    quantized = case.setting("quantization") not in (None, "none")
    setting, what = ("kv_dtype", "KV cache") if quantized else ("quantization", "weights")
    advice = f"Read fewer bytes for each token, with the {what} in FP8. Check accuracy after."
    return case.found(
        "memory_bound",
        step,
        evidence=f"decoding took {units.share(1 - ttft_ms / e2e_ms)} of each request, using "
        f"{units.share(efficiency.bandwidth_share)} of memory bandwidth and "
        f"{units.share(efficiency.flops_share)} of FLOPs",
        cause="Decoding is bound by memory bandwidth.",
        change=None if "8" in str(case.setting(setting)) else Change(setting, "fp8", advice),
    )


def prefill_bound(case: Case) -> Finding | None:
    for step in reversed(case.steps):
        if _stalls_for_prompts(step, case.steps[0]):
            usual, worst = units.duration_ms(step.itl_ms.p50), units.duration_ms(step.itl_ms.p99)
            return case.found(
                "prefill_bound",
                step,
                evidence=f"the usual gap between tokens was {usual}, but 1 in 100 was {worst}, as when prompts arrive",
                cause="Prefill holds up the streams that are decoding.",
                change=_smaller_chunks(case, step),
            )
        flops = (step.efficiency.flops_share if step.efficiency else None) or 0
        times = (step.prompt_tokens or 0) / (step.output_tokens or 1)
        if times > 4 and flops >= 0.5:  # Smaller chunks would leave the same work to do, so there is no advice.
            return case.found(
                "prefill_bound",
                step,
                evidence=f"prompts were {times:,.0f} times as long as replies, and {units.share(flops)} of FLOPs "
                "were used",
                cause="Prefill is bound by compute.",
            )
    return None


def _smaller_chunks(case: Case, step: Step) -> Change | None:
    """The size comes from the traffic and not from the present size, so following it leads to no further advice."""
    prompt = (step.prompt_tokens or 0) // max(step.requests.ok, 1)
    streams = step.client.peak_open // case.entrant.replicas if step.client else 0
    # Each running stream takes a token of every iteration, and an engine may refuse fewer tokens than sequences.
    chunk = max(min(prompt // 4, _LARGEST_CHUNK), _SMALLEST_CHUNK, 2 * streams, case.setting("max_sequences") or 0)
    if case.setting("chunked_prefill") is False or 2 * chunk > min(prompt, case.setting("batch_tokens") or prompt):
        return None
    targets = {target.latency.name for target in parse_targets(case.workload.slo)}
    if targets and "itl" not in targets:  # It would only cost capacity.
        return None
    return Change("batch_tokens", chunk, "Prefill in smaller chunks. The longest gaps shrink, and TTFT rises.")


def _stalls_for_prompts(step: Step, lightest: Step) -> bool:
    usual, worst, prefill = step.itl_ms.p50, step.itl_ms.p99, lightest.ttft_ms.p50
    other_causes = {"buffered", "client_limited"} & set(step.flags) or (step.server and step.server.preemptions)
    if not (usual and worst and prefill and step.client) or other_causes or step.client.peak_open < 2:
        return False
    return max(_STALL_TIMES_USUAL * usual, _NOTICEABLE_STALL_MS, prefill / 2) < worst <= prefill * step.client.peak_open


def front_end_bound(case: Case) -> Finding | None:
    step = case.steps[-1]
    cores, busy = step.host and step.host.busiest_process_cores, step.gpu and step.gpu.utilization
    if not cores or not isinstance(busy, float) or cores < 0.9 or busy > 0.6:
        return None
    return case.found(
        "front_end_bound",
        step,
        evidence=f"one of the engine's processes used {units.share(cores)} of a core while the GPU was busy "
        f"{units.share(busy)} of the time",
        cause="The engine's front end cannot keep the GPU fed.",
        advice="Run more replicas or API workers, or give it a faster CPU.",
    )
