"""Whether an entrant that was told not to reason obeyed."""

from collections.abc import Iterator, Sequence

from deadheat.reports import units
from deadheat.reports.store.run import Workload
from deadheat.reports.store.summary import FLAGS, Check, Step


def thinking_is_off(workload: Workload, steps: Sequence[Step]) -> Iterator[Check]:
    if workload.thinking is not False:
        return
    faulty = list(dict.fromkeys(step.entrant for step in steps if "still_reasoning" in step.flags))
    message = (
        f"{units.some(faulty)}: {FLAGS['still_reasoning']} Use the engine's own adapter, check that the model's "
        "template can turn reasoning off, or send the field that it needs in extra_body."
        if faulty
        else "No entrant was seen to reason, as thinking = false asks."
    )
    yield Check(name="thinking", workload=workload.name, passed=not faulty, message=message, entrants=faulty)
