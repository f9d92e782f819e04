"""The lengths and latency targets of a drafted plan, where the flags give none."""

import math
from typing import Any

from deadheat.plan.inputs import USUAL_BATCH
from deadheat.prepare.inputs import INPUT_TOKENS
from deadheat.prepare.prepared_race import PreparedRace

_GPU_TARGETS = {"ttft_p95_ms": 500, "tpot_p95_ms": 50}
_CPU_TARGETS = {"ttft_p50_ms": 2000, "tpot_p50_ms": 200}
_WHOLE_REPLY_MS = {"gpu": 100, "cpu": 1000}  # For each thousand tokens or so of a request.
_ROOM_ABOVE_THE_FLOOR = 2  # A target just over what one user gets would leave no load to search.
_PREFILLS_IN_A_TARGET = 3
_REACHABLE_FLOPS = 0.5
_GPU_REQUEST_TOKENS = 1536


def choose_lengths(workload: dict[str, Any], *, on_gpu: bool, model_context: int | None) -> list[str]:
    if workload.keys() & {"file", "trace", "preset", "prompt_tokens"}:
        return []
    if workload.get("api") in USUAL_BATCH:
        return [f"The traffic is made up, with inputs of {INPUT_TOKENS} tokens. Give --file to send your own."]
    if on_gpu and (model_context or math.inf) >= _GPU_REQUEST_TOKENS:
        workload["prompt_tokens"], about, reply = {"mean": 512, "stdev": 128}, "about 512", 256
    else:
        workload["prompt_tokens"], about, reply = 32, "32", 16
    replies = "" if "output_tokens" in workload else f" and replies of {reply}"
    workload.setdefault("output_tokens", reply)
    return [f"The traffic is made up, with prompts of {about} tokens{replies}. Give --file to send your own."]


def choose_targets(workload: dict[str, Any], trial: PreparedRace) -> list[str]:
    """Loads that the user listed are raced as they are, with no target."""
    if workload.keys() & {"slo", "concurrency", "rate", "trace", "shape", "requests"}:
        return []
    entrant = trial.entrants[0]
    if trial.demand.work != "generate":
        limit_ms = _WHOLE_REPLY_MS["gpu" if entrant.gpus else "cpu"] * math.ceil(trial.workloads[0].passes)
        workload["slo"] = {"e2e_p95_ms": limit_ms}
        return [
            f"The target is a whole reply within {limit_ms:,} ms, for 95% of the requests. Give --slo to set your own."
        ]
    targets = dict(_GPU_TARGETS if entrant.gpus else _CPU_TARGETS)
    card, shape = entrant.record.card, entrant.record.shape
    if entrant.gpus and (floor_s := trial.feasibility(entrant).floor_s):
        targets["tpot_p95_ms"] = _at_least(targets["tpot_p95_ms"], _ROOM_ABOVE_THE_FLOOR * floor_s)
    if entrant.gpus and card and shape and (flops := card.peak_flops(shape.precision)):
        work = 2 * shape.layer_parameters * trial.demand.prompt_tokens
        prefill_s = work / (_REACHABLE_FLOPS * flops * shape.shards)
        targets["ttft_p95_ms"] = _at_least(targets["ttft_p95_ms"], _PREFILLS_IN_A_TARGET * prefill_s)
    workload["slo"] = targets
    first, each = targets.values()
    share = "95%" if entrant.gpus else "half"
    return [
        f"The target is a first token within {first:,} ms and then one every {each:,} ms, for {share} of the requests. "
        "Give --slo to set your own."
    ]


def _at_least(usual_ms: int, needed_s: float) -> int:
    """A multiple of the usual target, so that it stays a round number."""
    return usual_ms * math.ceil(1000 * needed_s / usual_ms)
