"""Rules about the race itself, rather than the engine."""

import math

from deadheat.reports import units
from deadheat.reports.diagnosis.case import Case
from deadheat.reports.steps.flags import throttling
from deadheat.reports.store.readings import Finding
from deadheat.reports.verdict.saturation import is_saturated

_STILL_RISING = 0.4  # Throughput grows as load to this power: by a third for each doubling.


def unsaturated(case: Case) -> Finding | None:
    *lower, top = case.steps
    if (case.capacity and case.capacity.bound in ("bracketed", "none")) or is_saturated(case.steps):
        return None
    before, now = lower[-1].tokens_per_s if lower else None, top.tokens_per_s
    if top.load == {"concurrency": 1}:
        evidence = "there was only ever one user"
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
        if share := step.disturbed.get("short_of_cores"):
            return case.found(
                "short_of_cores",
                step,
                evidence=f"it waited for a core {units.share(share)} of the time that it had work",
                cause="Other work was using this machine, or the engine has more threads than it has cores.",
                advice="Stop that work, or give the engine cores of its own with engine_cpus, and race again.",
            )
    return None


def disturbed(case: Case) -> Finding | None:
    for step in case.steps:
        seen = []
        if step.gpu and "gpu_throttled" in step.flags:
            share = units.share(step.disturbed["gpu_throttled"])
            seen.append(f"the GPU was throttled ({', '.join(throttling(step.gpu))}) {share} of the time")
        if "gpu_shared" in step.flags:
            seen.append(f"another process was on the GPU {units.share(step.disturbed['gpu_shared'])} of the time")
        if seen:
            return case.found(
                "disturbed",
                step,
                evidence=" and ".join(seen),
                cause="The measurement itself is suspect.",
                advice="Free the GPU, check its cooling and power, and race again.",
            )
    return None
