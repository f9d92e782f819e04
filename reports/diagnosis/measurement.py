"""Rules about the race itself, rather than the engine."""

import math

from reports import units
from reports.diagnosis.case import Case
from reports.findings.bracket import fell_behind, keeps_up
from reports.readings import Finding

_STILL_RISING = 0.4  # Throughput grows as load to this power: by a third for each doubling.
_BUSY_CORES = 0.2
_TOLERATED_WAIT = 0.25


def unsaturated(case: Case) -> Finding | None:
    *lower, top = case.steps
    if (case.capacity and case.capacity.bound in ("bracketed", "none")) or not keeps_up(top) or fell_behind(top):
        return None
    before, now = lower[-1].output_tokens_per_s if lower else None, top.output_tokens_per_s
    if top.load == {"concurrency": 1}:
        evidence = "there was only ever one client"
    elif before and now and math.log(now / before) > _STILL_RISING * math.log(top.load.level / lower[-1].load.level):
        evidence = f"throughput was still rising, {now / before - 1:.0%} above that at {units.load(lower[-1].load)}"
    else:
        return None
    (kind,) = top.load
    finding = case.found(
        "unsaturated",
        top,
        evidence=evidence,
        cause="The load never saturated the engine, so its throughput is understated.",
        advice=f"Add higher loads to the workload (--{kind}, with --url).",
    )
    finding.plan_line = f"{kind} = [{', '.join(f'{top.load.level * times:g}' for times in (1, 4, 16))}]"
    return finding


def short_of_cores(case: Case) -> Finding | None:
    for step in case.steps:
        ran, waited = (step.host.cpu_cores, step.host.waiting_cores) if step.host else (None, None)
        if ran and waited and ran >= _BUSY_CORES and waited > _TOLERATED_WAIT * ran:
            return case.found(
                "short_of_cores",
                step,
                evidence=f"it waited for a core {units.share(waited / (ran + waited))} of the time that it had work",
                cause="Other work was using this machine, or the engine has more threads than it has cores.",
                advice="Stop that work, or give the engine cores of its own with engine_cpus, and race again.",
            )
    return None


def disturbed(case: Case) -> Finding | None:
    for step in case.steps:
        if not step.gpu:
            continue
        # A card under full load sits at its power cap by design.
        slowed = {
            reason: share for reason, share in step.gpu.throttled.items() if reason != "power_cap" and share > 0.05
        }
        seen = [
            f"the GPU was throttled ({reason}) {units.share(share)} of the time" for reason, share in slowed.items()
        ]
        if others := step.gpu.other_processes:
            seen.append(f"{others} other process{'es were' if others > 1 else ' was'} on the GPU")
        if seen:
            return case.found(
                "disturbed",
                step,
                evidence=" and ".join(seen),
                cause="The measurement itself is suspect.",
                advice="Free the GPU, check its cooling and power, and race again.",
            )
    return None
