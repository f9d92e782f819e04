"""Reasons to doubt a step's figures. deadheat.reports.store.summary.FLAGS has the words for each."""

import numpy as np

from deadheat.reports.steps.inputs import counts_exactly, has_cut_inputs
from deadheat.reports.steps.observations import Observations, RequestArray
from deadheat.reports.steps.stalls import stalled_share
from deadheat.reports.steps.targets import QUICKER_THAN_ANY_ENGINE_MS
from deadheat.reports.steps.tokens import EMPTY_THOUGHT_TOKENS
from deadheat.reports.store.readings import GpuReadings
from deadheat.reports.store.run import Entrant, StepRecord, Workload
from deadheat.reports.store.summary import Step

_TOLERATED_DELAY_MS = 5.0
_TOLERATED_SHARE_OF_WAIT = 0.05
_TOLERATED_IDLE_SHARE = 0.02  # A stream that waits for us is load that the engine did not get.
_FEWEST_FOR_THROUGHPUT = 5
_TEMPLATE_TOKENS = 100  # The longest chat templates in common use add about 70.
_TOLERATED_STALL_SHARE = 0.02
_TOLERATED_THROTTLED_SHARE = 0.05
_TOLERATED_REASONING_SHARE = 0.1  # Of the replies.
_BUSY_CORES = 0.2
_TOLERATED_WAIT = 0.25  # For a core, as a share of the time spent running.


def flags_for(step: Step, record: StepRecord, seen: Observations, workload: Workload, entrant: Entrant) -> list[str]:
    ok = seen.requests[seen.requests["ok"] & seen.requests["in_window"]]
    client_limited = _client_limited(step)
    holds = {
        "few_samples": bool(step.unsure_percentiles),
        "short_window": record.timed and step.requests.sent < _FEWEST_FOR_THROUGHPUT,
        "load_not_reached": not record.timed and (seen.requests["turn"] == 0).sum() < step.load.users,
        "still_filling": record.timed and not record.load.is_closed and not record.warm_users and _filling(step, ok),
        "client_limited": client_limited,
        "clock_stepped": record.client.clock_steps > 0,
        "python_stamps": not record.client.kernel_stamps,
        "buffered": not client_limited and _buffered(step, ok),
        "estimated_tokens": ok["estimated"].any(),
        "pace_unknown": ok["pace_unknown"].any(),
        "uncounted_tokens": np.isnan(seen.requests[step.yardstick.count][seen.requests["ok"]]).any(),
        "still_reasoning": workload.thinking is False and _reasoned(ok),
        "cap_ignored": _cap_ignored(ok),
        "prompt_rewritten": _prompt_rewritten(ok, workload, entrant) or has_cut_inputs(step, workload, entrant),
        "cached_prompts": not workload.shares_prefixes and _cached(ok, workload.batch or 1),
    }
    return [flag for flag, true in holds.items() if true]


def flag_stalls(step: Step, record: StepRecord, seen: Observations, workload: Workload) -> None:
    if "buffered" in step.flags:  # Its silences say nothing of when the engine was at work.
        return
    if (share := stalled_share(seen, record, workload.shares_prefixes, step.yardstick)) > _TOLERATED_STALL_SHARE:
        _disturb(step, "stalled", share)


def flag_readings(step: Step) -> None:
    """For a step that has its readings of the GPUs and the host."""
    if step.gpu and (reasons := throttling(step.gpu)):
        _disturb(step, "gpu_throttled", max(reasons.values()))
    if step.gpu and step.gpu.shared:
        _disturb(step, "gpu_shared", step.gpu.shared)
    ran, waited = (step.host.cpu_cores, step.host.waiting_cores) if step.host else (None, None)
    if ran and waited and ran >= _BUSY_CORES and waited > _TOLERATED_WAIT * ran:
        _disturb(step, "short_of_cores", waited / (ran + waited))


def throttling(gpu: GpuReadings) -> dict[str, float]:
    """The reasons that are a fault, with their shares. A card under full load sits at its power cap by design."""
    faults = {reason: share for reason, share in gpu.throttled.items() if reason != "power_cap"}
    return {reason: share for reason, share in faults.items() if share > _TOLERATED_THROTTLED_SHARE}


def _disturb(step: Step, flag: str, share: float) -> None:
    step.flags = [*step.flags, flag]
    step.disturbed = step.disturbed | {flag: share}


def _client_limited(step: Step) -> bool:
    added_ms = (step.client.added_delay_ms.p99 if step.client else None) or 0
    tolerated_ms = max(_TOLERATED_DELAY_MS, _TOLERATED_SHARE_OF_WAIT * (step.yardstick.wait.at("p50").read(step) or 0))
    idle_ms = (step.client.send_lag_ms.mean if step.client else None) or 0
    held_back = idle_ms > max(_TOLERATED_DELAY_MS, _TOLERATED_IDLE_SHARE * (step.e2e_ms.mean or 0))
    return added_ms > tolerated_ms or held_back or "client" in step.errors


def _filling(step: Step, ok: RequestArray) -> bool:
    """Fewer tokens came than were asked for, and the batch was still growing, which shows in each token's time."""
    paced = ok[~np.isnan(ok["tpot_ms"])]
    if len(paced) < 3 * _FEWEST_FOR_THROUGHPUT or not (step.output_tokens and step.window_s):
        return False
    early, _, late = np.array_split(paced[np.argsort(paced["start_ns"])]["tpot_ms"], 3)
    fell_short = (step.output_tokens_per_s or 0) * step.window_s < 0.98 * step.output_tokens
    return bool(fell_short and np.median(late) > 1.05 * np.median(early))


def _buffered(step: Step, ok: RequestArray) -> bool:
    in_one_piece = ((ok["chunks"] == 1) & (ok["output_tokens"] - ok["unseen_tokens"] >= 8)).sum() > len(ok) / 2
    return bool(in_one_piece) or (step.itl_ms.p50 is not None and step.itl_ms.p50 < QUICKER_THAN_ANY_ENGINE_MS)


def _reasoned(ok: RequestArray) -> bool:
    """A model that was told not to may still write an empty pair of tags, and a stray tag can pass for reasoning."""
    reasoning = ok["reasoning_tokens"]
    reasoned = (reasoning > EMPTY_THOUGHT_TOKENS) | ((reasoning > 0) & np.isnan(ok["first_answer_ms"]))
    return bool(reasoned.sum() > _TOLERATED_REASONING_SHARE * len(ok))


def _cap_ignored(ok: RequestArray) -> bool:
    allowed = np.where(ok["estimated"], 1.5 * ok["max_tokens"] + 4, ok["max_tokens"])
    return bool((ok["output_tokens"] > allowed).any())


def _prompt_rewritten(ok: RequestArray, workload: Workload, entrant: Entrant) -> bool:
    slack = 1.1 if counts_exactly(workload, entrant) else 2.0
    ours, theirs = ok["prompt_tokens_sent"], ok["prompt_tokens"]
    template = _TEMPLATE_TOKENS * (workload.batch or 1) + 10 * ok["turn"]
    return bool(((theirs > ours * slack + template) | (theirs < ours / slack - 2)).any())


def _cached(ok: RequestArray, prompts: int) -> bool:
    """The head of the chat template is the same for every request, so hits on it are no fault."""
    template = np.clip(np.nan_to_num(ok["prompt_tokens"] - ok["prompt_tokens_sent"]), 0, 64 * prompts)
    template[np.isnan(ok["prompt_tokens_sent"])] = 64  # With pictures or tools, we have no count to tell its length by.
    beyond = np.nansum(np.maximum(ok["cached_tokens"] - template - 2 * prompts, 0))
    return bool(beyond > 0.1 * np.nansum(ok["prompt_tokens"]))
